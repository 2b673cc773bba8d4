// Node aborts the process if a thread is terminated at the wrong moment of a `require`, so the pool holds back.
import { task } from '@heddle/tasking';
import { expect, test } from 'vitest';
import { everyWorker, ints, raise, reached, script, start } from './support.js';

const requiresUrl = new URL('./fixtures/requires.cjs', import.meta.url);

async function killInsideRequire(pool, flags) {
  const controller = new AbortController();
  const run = pool.run(task(requiresUrl, 'load'), [flags], { signal: controller.signal, killAfter: 0 });
  await reached(flags, 0);
  controller.abort();
  await expect(run).rejects.toMatchObject({ code: 'ABORTED' });
}

test('a worker that is killed inside require finishes loading, and goes no further', async () => {
  const flags = ints();
  const threads = [];
  const onWorkerStart = (thread) => {
    // The replacement starts right after the kill. Blocking here keeps the pool's time limit from running out.
    if (threads.push(thread) !== 2) return;
    raise(flags, 1);
    Atomics.wait(flags, 2, 0, 30_000);
  };
  const { pool, work } = await start(1, { onWorkerStart });
  await killInsideRequire(pool, flags);
  await expect.poll(() => threads[0].threadId).toBe(-1);
  expect([flags[2], flags[3]]).toEqual([1, 0]);
  expect(await everyWorker(pool, work)).toEqual([threads[1].threadId]);
});

test('a worker is killed all the same if its module never finishes loading', async () => {
  const threads = [];
  const { pool } = await start(1, { onWorkerStart: (thread) => threads.push(thread) });
  await killInsideRequire(pool, ints());
  await expect.poll(() => threads[0].threadId).toBe(-1);
});

test('the end of the process waits for a worker inside require, but not for ever', async () => {
  const waitedMs = await script(`
    const flags = new Int32Array(new SharedArrayBuffer(16));
    new tasking.ThreadPool({ size: 1 }).run(tasking.task('${requiresUrl}', 'load'), [flags]);
    await Atomics.waitAsync(flags, 0, 0).value;
    const before = performance.now();
    process.on('exit', () => console.log(String(performance.now() - before)));
    process.exit();`);
  expect(Number(waitedMs)).toBeGreaterThan(400);
});

test('a closed pool leaves no listener on the process', async () => {
  const counts = await script(`
    const counts = [process.listenerCount('exit')];
    const pool = new tasking.ThreadPool({ size: 2 });
    counts.push(process.listenerCount('exit'));
    await pool.close();
    console.log([...counts, process.listenerCount('exit')].map((count) => count - counts[0]).join());`);
  expect(counts).toBe('0,1,0');
});
