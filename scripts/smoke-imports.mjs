// The part of smoke.mjs that runs in the other runtime: each library loads both ways, and threads share their registry.
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);
for (const name of require('../package.json').bundleDependencies.filter((each) => each !== '@heddle/cli')) {
  const [required, imported] = [require(name), await import(name)];
  for (const key of Object.keys(imported)) assert.equal(required[key], imported[key], `${key} of ${name}`);
}

const { counter } = require('@heddle/per-thread');
const pool = new (require('@heddle/tasking').ThreadPool)({ size: 2 });
const work = await pool.load(new URL('../e2e/tools/deployed/work.cjs', import.meta.url));
assert.deepEqual(await Promise.all([3, 4].map((x) => pool.run(work.square, [x]))), [9, 16]);
assert.equal(counter('squares').total(), 2);
await pool.close();
