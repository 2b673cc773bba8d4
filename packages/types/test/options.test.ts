import { optionChecker } from '@heddle/types';
import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';

async function warningsOf(action) {
  const warnings = [];
  const listener = ({ code, message }) => warnings.push(`${code} ${message}`);
  process.on('warning', listener);
  action(optionChecker('Pool', { size: true, name: true }));
  await setImmediate();
  process.off('warning', listener);
  return warnings;
}

test('an unknown option warns once, by name', async () => {
  expect(await warningsOf((check) => [{ size: 1, sise: 2 }, { sise: 3 }].forEach(check))).toEqual([
    'HEDDLE_UNKNOWN_OPTION Pool has no option "sise", and ignores it. Its options are: size, name.',
  ]);
});

test('known, unset and absent options do not warn', async () => {
  const options = [{ size: 1, name: 'a' }, { other: undefined }, undefined, null, 'text'];
  expect(await warningsOf((check) => options.forEach(check))).toEqual([]);
});

test('data in place of options gives a bounded number of warnings', async () => {
  expect(await warningsOf((check) => check(new Uint8Array(1000)))).toHaveLength(16);
});
