import { setImmediate } from 'node:timers/promises';
import { getTaskGroup, getThreadPool, setup, shutdown, task, ThreadPool } from '@heddle/tasking';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { JobQueue } from '../dist/owner/job-queue.js';
import { everyWorker, feature, ints, raise, reached, start, workUrl } from './support.js';

/** A pool with these options, and the threads that it has started and that are still alive. */
async function watched(options) {
  const started = [];
  const alive = new Set();
  const onWorkerStart = (thread) => {
    started.push(thread.threadId);
    alive.add(thread.once('exit', () => alive.delete(thread)));
  };
  const shrunkTo = (count) => vi.waitUntil(() => alive.size === count, { timeout: 30_000, interval: 2 });
  return { ...(await start(undefined, { ...options, onWorkerStart })), started, alive, shrunkTo };
}

const countsOf = (ids) => [...new Set(ids)].map((id) => ids.filter((each) => each === id).length);

describe('an elastic pool', () => {
  test('starts workers as tasks need them, up to its most', async () => {
    const { pool, work, started } = await watched({ maxWorkers: 2 });
    expect([pool.size, started]).toEqual([2, []]);
    for (let i = 0; i < 5; i++) expect(await pool.run(work.whoAmI, [])).toBe(started[0]);
    expect(started).toHaveLength(1);
    const flags = ints();
    const runs = Array.from({ length: 5 }, () => pool.run(work.block, [flags]));
    await reached(flags, 0, 2);
    expect(pool.stats()).toMatchObject({ running: 2, queued: 3 });
    raise(flags, 1);
    expect(new Set(await Promise.all(runs))).toEqual(new Set(started));
    expect(started).toHaveLength(2);
  });

  test.each([0, 1])('ends idle workers in good order down to %d, never a busy one, and grows again', async (least) => {
    const flags = ints();
    const finalizer = feature('finalize').bind(flags);
    const { pool, work, shrunkTo } = await watched({ minWorkers: least, maxWorkers: 2, idleTimeout: 0, finalizer });
    const busy = pool.run(work.block, [flags]);
    await reached(flags, 0);
    await pool.run(work.add, [1, 2]);
    await reached(flags, 5);
    raise(flags, 1);
    await busy;
    await shrunkTo(least);
    expect([flags[5], pool.stats().workerDeaths]).toEqual([2 - least, 0]);
    expect(new Set(await everyWorker(pool, work)).size).toBe(2);
  });

  test('grows for a short task that was sent ahead to a worker that is then stuck', async () => {
    const { pool, work, started } = await watched({ maxWorkers: 2 });
    for (let i = 0; i < 50; i++) await pool.run(work.step, [ints(), false]);
    expect(started).toHaveLength(1);
    const flags = ints();
    const stuck = pool.run(work.step, [flags, true]);
    await pool.run(work.step, [flags, false]);
    raise(flags, 1);
    await stuck;
    expect(started).toHaveLength(2);
  });

  test.each([2, 8])(
    'grows for tasks that wait behind blocked ones, with %d tasks to a worker',
    async (tasksPerWorker) => {
      const { pool, work, started } = await watched({ maxWorkers: 3, tasksPerWorker });
      // Each round leaves one more worker ready, so that the next round's tasks first go to workers that exist.
      for (const count of [1, 2, 3]) {
        const flags = ints();
        const threads = await Promise.all(Array.from({ length: count }, () => pool.run(work.barrier, [flags, count])));
        expect(new Set(threads).size).toBe(count);
      }
      expect(started).toHaveLength(3);
    },
  );

  test("grows for the owner's loops and a task's, and shrinks after them", async () => {
    const { pool, work, shrunkTo, started } = await watched({ maxWorkers: 2, idleTimeout: 0 });
    const flags = ints();
    pool.loopSync(work.together, [flags, ints(400), 3]).runSync(30, { threads: 3 });
    expect(flags[0]).toBe(3);
    await expect.poll(() => started.length).toBeGreaterThanOrEqual(2);
    await shrunkTo(0);
    await pool.run(feature('loopUntilHelped'), [ints()]);
    expect(started.length).toBeGreaterThanOrEqual(4);
  });

  test("keeps a worker that a loop asks for while it imports the loop's module", async () => {
    const { pool, started } = await watched({ maxWorkers: 1, idleTimeout: 0 });
    const helped = ints();
    using loop = await pool.loop(task(new URL('./fixtures/slow-import.js', import.meta.url), 'noteHelper'), [helped]);
    while (Atomics.load(helped, 0) === 0 && started.length < 3) {
      loop.runSync(2, { threads: 2 });
      await setImmediate();
    }
    expect(Atomics.load(helped, 0)).toBeGreaterThan(0);
  });

  test('fails its tasks if its workers cannot start, and recovers', async () => {
    const flags = ints();
    const { pool, work } = await watched({
      maxWorkers: 1,
      initializer: feature('flaky').bind(flags),
      onWorkerError() {},
    });
    await expect(pool.run(work.add, [1, 2])).rejects.toThrow('no database');
    raise(flags, 5);
    expect([await pool.run(work.add, [1, 2]), flags[4]]).toEqual([3, 2]);
  });

  test.each([
    ['minWorkers', { minWorkers: 3, maxWorkers: 2 }],
    ['minWorkers', { minWorkers: 0.5 }],
    ['maxWorkers', { maxWorkers: 513 }],
    ['maxWorkers', { maxWorkers: 2, size: 2 }],
    ['idleTimeout', { idleTimeout: NaN }],
    ['recycleAfterTasks', { recycleAfterTasks: 0 }],
    ['recycleAboveMb', { recycleAboveMb: '1' }],
    ['onWorkerStart', { onWorkerStart: true }],
    ['onWorkerError', { onWorkerError: 'log' }],
  ])('refuses a bad %s by name', (key, options) => {
    expect(() => new ThreadPool(options)).toThrow(`A pool's ${key} `);
  });
});

describe('recycling', () => {
  test.each([{ size: 1 }, { maxWorkers: 1, tasksPerWorker: 4 }])(
    'a worker runs exactly its number of tasks, though more were sent ahead: %o',
    async (options) => {
      const flags = ints();
      const { pool, work } = await watched({
        ...options,
        recycleAfterTasks: 100,
        finalizer: feature('finalize').bind(flags),
      });
      const ids = await Promise.all(Array.from({ length: 250 }, () => pool.run(work.whoAmI, [])));
      expect(countsOf(ids)).toEqual([100, 100, 50]);
      expect(ids).toEqual(ids.toSorted((a, b) => a - b));
      await reached(flags, 5, 2);
      expect(pool.stats().workerDeaths).toBe(0);
    },
  );

  test('a task on a recycled worker gets its nested results, and what it left in a group is not lost', async () => {
    setup({ size: 1, recycleAfterTasks: 1 });
    onTestFinished(() => shutdown());
    const pool = getThreadPool();
    const work = await pool.load(workUrl);
    expect(await pool.run(work.chain, [1])).toBe(1);
    await pool.run(work.addToGroup, [3, 'add', 1, 2]);
    expect(await getTaskGroup(3).join()).toEqual([3]);
  });

  test.each(['heap', 'buffer'])('a worker is replaced once its %s holds too much', async (kind) => {
    const { pool } = await watched({ size: 1, recycleAboveMb: 60 });
    const ids = await Promise.all([1, 1, 64, 1].map((mb) => pool.run(feature('leak'), [kind, mb])));
    expect(countsOf(ids)).toEqual([3, 1]);
  });
});

describe('priorities', () => {
  test('waiting tasks start by priority and then by age, even those that were sent ahead', async () => {
    const { pool } = await start(1);
    const turn = feature('turn');
    for (let i = 0; i < 200; i++) await pool.run(turn, [ints()]);
    const flags = ints();
    const first = pool.run(turn, [flags, true]);
    const early = [-1, undefined, 0].map((priority) => pool.run(turn, [flags], { priority }));
    await reached(flags, 0);
    const late = [1, 2.5, 1, -2, 0].map((priority) => pool.run(turn, [flags], { priority }));
    raise(flags, 1);
    expect(await Promise.all([first, ...early, ...late])).toEqual([0, 7, 4, 5, 2, 1, 3, 8, 6]);
    await expect(pool.run(turn, [flags], { priority: NaN })).rejects.toThrow('priority must be a finite number');
  });

  test.each([
    [undefined, [0, 1]],
    [{ priority: 1 }, [1, 0]],
  ])("a nested task has its parent's, unless it is given one: %o", async (options, turns) => {
    const { pool } = await start(1);
    const flags = ints();
    const parent = pool.run(feature('nestedTurn'), [flags, options], { priority: 5 });
    await reached(flags, 0);
    const other = pool.run(feature('turn'), [flags], { priority: 3 });
    raise(flags, 1);
    expect(await Promise.all([parent, other])).toEqual(turns);
  });

  test('the queue gives jobs in the order of a stable sort', () => {
    const options = fc.record({ priority: fc.integer({ min: -9, max: 9 }), depth: fc.nat(2) });
    const steps = fc.array(fc.tuple(fc.constantFrom('push', 'unshift', 'shift'), options), { size: 'large' });
    const property = fc.property(steps, (list) => {
      const [queue, model] = [new JobQueue(), []];
      for (const [step, options] of [...list, ...list.map(() => ['shift'])]) {
        const job = { options, isDone: false };
        model.sort(({ options: a }, { options: b }) => b.priority - a.priority || b.depth - a.depth);
        if (step === 'shift') expect(queue.shift()).toBe(model.shift());
        else for (const each of [queue, model]) each[step](job);
      }
    });
    fc.assert(property, { seed: 1, numRuns: 50 });
  });
});
