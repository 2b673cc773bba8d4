import { execFileSync } from 'node:child_process';
import { describe, expect, test } from 'vitest';

/** V8's tag for cached code is a hash of its flags. This gives whether they are changed at each point of some work. */
const SCRIPT = `const { runColdCode } = require('@heddle/types');
  const { cachedDataVersionTag } = require('node:v8');
  const [before, seen] = [cachedDataVersionTag(), []];
  const look = () => seen.push(cachedDataVersionTag() !== before);
  runColdCode(() => [runColdCode(look), look()]);
  look();
  try { runColdCode(() => { throw new Error(); }); } catch { look(); }
  console.log(JSON.stringify(seen));`;

const changes = (script, ...flags) =>
  JSON.parse(execFileSync(process.execPath, [...flags, '-e', script], { cwd: import.meta.dirname }));

const isNode20 = process.version.startsWith('v20.');

test("V8's flags change only on Node.js 20, and only while the work runs", () => {
  expect(changes(SCRIPT)).toEqual([isNode20, isNode20, false, false]);
});

describe.runIf(isNode20)('the flags are left alone', () => {
  test('if the user has set the budget', () => {
    expect(changes(SCRIPT, '--interrupt_budget=1000')).toEqual([false, false, false, false]);
  });

  test('in a Worker', () => {
    const inWorker = `new (require('node:worker_threads').Worker)(${JSON.stringify(SCRIPT)}, { eval: true })`;
    expect(changes(inWorker)).toEqual([false, false, false, false]);
  });
});
