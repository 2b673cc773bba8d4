import { expect, test } from 'vitest';
import { feature, ints, raise, reached, start } from './support.js';

test('workers get on with a burst of tasks while it is still being submitted', async () => {
  const { pool, work } = await start(1);
  const flags = ints();
  const runs = [];
  for (const deadline = Date.now() + 30_000; pool.stats().completed < 1000 && Date.now() < deadline;) {
    for (let i = 0; i < 256; i++) runs.push(pool.run(work.add, [runs.length, 0]));
    // Leaves the CPU to the worker without turning the event loop.
    Atomics.wait(flags, 0, 0, 5);
  }
  expect(pool.stats().completed).toBeGreaterThanOrEqual(1000);
  expect(await Promise.all(runs)).toEqual(runs.map((_, i) => i));
});

test('a task that outlasts many turns of the ring can still be aborted, and gives its own result', async () => {
  const { pool, work } = await start(1, { tasksPerWorker: 2 });
  const [flags, controller] = [ints(), new AbortController()];
  const long = pool.run(work.awaitAbort, [flags], { signal: controller.signal });
  await reached(flags, 0);
  const sums = await Promise.all(Array.from({ length: 2000 }, (_, i) => pool.run(work.add, [i, 0])));
  expect([sums, pool.stats().running]).toEqual([sums.map((_, i) => i), 1]);
  controller.abort();
  expect(await long).toBe('saw it');
});

test("a worker's timers run while the pool is idle", async () => {
  const { pool } = await start(1);
  const flags = ints();
  await pool.run(feature('tick'), [flags]);
  await reached(flags, 0, Atomics.load(flags, 0) + 5);
  expect(pool.stats()).toMatchObject({ running: 0, completed: 1 });
});

test("a task's asynchronous loop runs after the pool has shrunk to nothing", async () => {
  const { pool } = await start(1);
  const [flags, visits] = [ints(), ints(50)];
  const run = pool.run(feature('loopLater'), [flags, visits]);
  await reached(flags, 0);
  pool.resize(0);
  raise(flags, 1);
  await run;
  expect([...new Set(visits)]).toEqual([1]);
});
