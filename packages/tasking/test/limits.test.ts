import { describe, expect, test } from 'vitest';
import { everyWorker, feature, ints, raise, reached, start } from './support.js';

describe('a bounded queue', () => {
  test('a full queue rejects with a code, keeps what was to be transferred, and takes tasks again later', async () => {
    const { pool, work } = await start(1, { maxQueue: 2 });
    const [flags, buffer] = [ints(), new ArrayBuffer(8)];
    const runs = [pool.run(work.block, [flags]), pool.run(work.add, [1, 2])];
    expect(pool.isFull).toBe(false);
    runs.push(pool.run(work.add, [1, 2]));
    const refused = pool.run(work.echo, [buffer], { transfer: [buffer] });
    await expect(refused).rejects.toMatchObject({ code: 'RESOURCE_EXHAUSTED' });
    expect([pool.isFull, buffer.byteLength]).toEqual([true, 8]);
    raise(flags, 1);
    await Promise.all(runs);
    expect(await pool.run(work.add, [1, 2])).toBe(3);
  });

  test.each([0, 2])('producers that wait for room are never refused, and take turns, at size %i', async (size) => {
    const { pool, work } = await start(size, { maxQueue: 1 });
    const [runs, turns] = [[], []];
    const produce = async (producer) => {
      for (let i = 0; i < 200; i++) {
        await pool.waitForRoom();
        turns.push(producer);
        runs.push(pool.run(work.add, [runs.length, 0]));
      }
    };
    await Promise.all([0, 1, 2, 3, 4].map(produce));
    expect(await Promise.all(runs)).toEqual(runs.map((_, i) => i));
    expect(turns).toEqual(turns.map((_, i) => i % 5));
  });

  test('a place that is not used goes to the next waiter', async () => {
    const { pool, work } = await start(1, { maxQueue: 0 });
    await Promise.all([pool.waitForRoom(), pool.waitForRoom(), pool.waitForRoom()]);
    expect(await pool.run(work.add, [1, 2])).toBe(3);
  });

  test('a wait ends with an abort, a resize or a close', async () => {
    const { pool, work } = await start(1, { maxQueue: 0 });
    const [flags, controller] = [ints(), new AbortController()];
    const runs = [pool.run(work.block, [flags])];
    const [first, second, third] = [{ signal: controller.signal }, {}, {}].map((each) => pool.waitForRoom(each));
    controller.abort('enough');
    await expect(first).rejects.toMatchObject({ code: 'ABORTED', cause: 'enough' });
    pool.resize(2);
    await second;
    runs.push(pool.run(work.block, [flags]));
    const closed = pool.close();
    await expect(third).rejects.toMatchObject({ code: 'FAILED_PRECONDITION' });
    raise(flags, 1);
    await Promise.all([closed, ...runs]);
  });

  test.each([0, 1])('nested tasks are never refused, at size %i', async (size) => {
    const { pool, work } = await start(size, { maxQueue: 0 });
    expect(await pool.run(work.nestedFib, [8])).toBe(21);
  });
});

describe('killAfter', () => {
  test('a stuck task is stopped before it rejects, its worker is replaced, and queued tasks run', async () => {
    const { pool, work } = await start(1);
    const [flags, controller] = [ints(), new AbortController()];
    const run = pool.run(feature('stuck'), [flags], { signal: controller.signal, killAfter: 0 });
    const queued = Array.from({ length: 300 }, (_, i) => pool.run(work.add, [i, 0]));
    await reached(flags, 0);
    controller.abort('too slow');
    await expect(run).rejects.toMatchObject({ code: 'ABORTED', cause: 'too slow' });
    const spins = Atomics.load(flags, 3);
    expect(await Promise.all(queued)).toEqual(queued.map((_, i) => i));
    expect(Atomics.load(flags, 3)).toBe(spins);
  });

  test('a task that heeds the abort in time, or had not started, costs no worker', async () => {
    const { pool, work } = await start(1);
    const before = await everyWorker(pool, work);
    const [flags, controller] = [ints(), new AbortController()];
    const { signal } = controller;
    const runs = Promise.allSettled([
      pool.run(work.spinUntilAborted, [flags], { signal, killAfter: 30_000 }),
      pool.run(feature('stuck'), [flags], { signal, killAfter: 0 }),
    ]);
    await reached(flags, 0);
    controller.abort();
    expect((await runs).map(({ reason }) => reason.code)).toEqual(['ABORTED', 'ABORTED']);
    expect(await everyWorker(pool, work)).toEqual(before);
  });

  test('a task that shared the worker rejects with WORKER_DIED, and says why', async () => {
    const { pool } = await start(1, { tasksPerWorker: 2 });
    const [flags, controller] = [ints(), new AbortController()];
    const runs = Promise.allSettled([
      pool.run(feature('linger'), [flags]),
      pool.run(feature('linger'), [flags], { signal: controller.signal, killAfter: 5 }),
    ]);
    await reached(flags, 0, 2);
    controller.abort();
    expect((await runs).map(({ reason }) => reason)).toMatchObject([
      { code: 'WORKER_DIED', message: expect.stringContaining('killed to stop another task') },
      { code: 'ABORTED' },
    ]);
  });

  test('a task can kill a nested one, and a bad delay is refused', async () => {
    const { pool, work } = await start(2);
    await everyWorker(pool, work);
    expect(await pool.run(feature('killNested'), [ints()])).toBe('ABORTED');
    await expect(pool.run(work.add, [1, 2], { killAfter: -1 })).rejects.toThrow('killAfter');
  });
});
