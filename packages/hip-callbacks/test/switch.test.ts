import { expect, test } from 'vitest';
import { runScript } from './helpers.js';

const CONDITION = '--conditions=heddle-no-tracing';

test.each([
  ['a flag', { flags: [CONDITION] }],
  ['NODE_OPTIONS', { env: { NODE_OPTIONS: CONDITION } }],
])('the condition, given by %s, makes the table a no-op on every thread', (_, options) => {
  const off = {
    sum: 6,
    setters: [false, false, false],
    heard: 0,
    records: 0,
    states: [false, false, false],
    bare: [true, true, true],
  };
  expect(runScript('switch.js', options)).toEqual([off, off]);
});

test('without the condition, the same program is traced', () => {
  const on = {
    sum: 6,
    setters: [true, true, true],
    heard: 14,
    records: 3,
    states: [true, true, true],
    bare: [false, false, false],
  };
  expect(runScript('switch.js')).toEqual([on, on]);
});
