import { once } from 'node:events';
import { SHARE_ENV } from 'node:worker_threads';
import { counter, histogram, threads } from '@heddle/per-thread';
import { getThreadPool, setup, shutdown, task, ThreadPool, threadPoolState } from '@heddle/tasking';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { everyWorker, feature, featuresUrl, ints, raise, reached, script, start, workUrl } from './support.js';

const hooks = (flags) => ({
  initializer: feature('initialize').bind(flags),
  finalizer: feature('finalize').bind(flags),
});

describe('initializers and finalizers', () => {
  test('the initializer runs once in each worker, replacements included, before any task', async () => {
    const flags = ints();
    const { pool, work } = await start(2, hooks(flags));
    expect(await pool.run(feature('initialized'), [])).toBe(1);
    await expect(pool.run(work.die, ['exit'])).rejects.toMatchObject({ code: 'WORKER_DIED' });
    expect(await pool.runOnAll(feature('initialized'), [])).toEqual([1, 1]);
    expect([flags[4], flags[5]]).toEqual([3, 0]);
  });

  test('the finalizer runs once in each worker that a resize or a close ends', async () => {
    const flags = ints();
    const { pool } = await start(3, hooks(flags));
    pool.resize(2);
    await reached(flags, 5);
    await Promise.all([pool.close(), pool.close()]);
    expect([flags[4], flags[5]]).toEqual([3, 3]);
  });

  test('a pool of size 0 runs both on the caller', async () => {
    const flags = ints();
    const { pool, work } = await start(0, hooks(flags));
    await Promise.all([pool.run(work.add, [1, 2]), pool.run(work.add, [1, 2])]);
    expect([flags[4], flags[5]]).toEqual([1, 0]);
    await pool.close();
    expect(flags[5]).toBe(1);
  });

  test.each([0, 1])(
    'a failing initializer fails tasks, and is tried again only for a new one, at size %i',
    async (size) => {
      const flags = ints();
      const { pool, work } = await start(size, { initializer: feature('flaky').bind(flags) });
      const buffer = new ArrayBuffer(8);
      const runs = [pool.run(work.echo, [buffer], { transfer: [buffer] }), pool.run(work.add, [1, 2])];
      for (const { reason } of await Promise.allSettled(runs)) {
        expect(reason).toMatchObject({ code: 'FAILED_PRECONDITION', cause: { message: 'no database' } });
      }
      raise(flags, 5);
      expect(await pool.run(work.add, [1, 2])).toBe(3);
      expect(flags[4]).toBe(2);
    },
  );

  test('an initializer that submits a task is refused instead of waiting for itself', async () => {
    setup({ size: 1, initializer: feature('submitEarly') });
    onTestFinished(() => shutdown());
    await expect(getThreadPool().run(feature('thread'), [])).rejects.toThrow('An initializer cannot submit');
  });

  test("closing and shutting down throw a finalizer's error, once the pool has closed", async () => {
    const finalizer = task(workUrl, 'fail').bind('not flushed');
    const { pool } = await start(2, { finalizer });
    await expect(pool.close()).rejects.toMatchObject({ message: 'not flushed', suppressed: [{ code: 'E_MINE' }] });
    setup({ size: 1, finalizer });
    await expect(shutdown()).rejects.toThrow('not flushed');
    expect(threadPoolState()).toBe('finalized');
  });

  test('a stuck finalizer ends by the deadline, and what a finalizer logs is printed', async () => {
    const { pool } = await start(1, { name: 'final', finalizer: feature('stuck').bind(ints()) });
    await pool.run(feature('thread'), []);
    await pool.close({ timeout: 50 });
    await vi.waitUntil(() => !threads().some(({ name }) => name === 'final.0'), { timeout: 30_000 });
    const text = `await new tasking.ThreadPool({ size: 2, finalizer: tasking.task('${featuresUrl}', 'farewell') }).close();`;
    expect(await script(text)).toBe('farewell\nfarewell');
  });
});

describe('runOnAll', () => {
  test('it runs once on each worker, a busy one included, also from a task', async () => {
    const { pool, work } = await start(3);
    const ids = (await everyWorker(pool, work)).sort((a, b) => a - b);
    const flags = ints();
    const blocked = pool.run(work.block, [flags]);
    await reached(flags, 0);
    const all = pool.runOnAll(work.whoAmI, []);
    await Promise.all(Array.from({ length: 2000 }, () => pool.run(work.whoAmI, [])));
    raise(flags, 1);
    await blocked;
    expect(await all).toEqual(ids);
    expect(await pool.run(feature('onAll'), [])).toEqual(ids);
  });

  test('more calls than a ring holds all run, and a replacement takes those of a dead worker', async () => {
    const { pool, work } = await start(1);
    const doomed = pool.run(work.die, ['exit']).catch((error) => error.code);
    const results = await Promise.all(Array.from({ length: 600 }, (_, i) => pool.runOnAll(work.add, [i, 0])));
    expect([await doomed, results]).toEqual(['WORKER_DIED', results.map((_, i) => [i])]);
  });

  test('it reports every failure, can be aborted, and has nothing to do at size 0', async () => {
    const { pool, work } = await start(2);
    await expect(pool.runOnAll(work.fail, ['all'])).rejects.toMatchObject({ suppressed: [{ message: 'all' }] });
    const [flags, controller] = [ints(), new AbortController()];
    const spinning = pool.runOnAll(work.spinUntilAborted, [flags], { signal: controller.signal });
    await reached(flags, 0, 2);
    controller.abort();
    await expect(spinning).rejects.toMatchObject({ code: 'ABORTED' });
    pool.resize(0);
    expect(await pool.runOnAll(work.whoAmI, [])).toEqual([]);
  });
});

describe('options', () => {
  test('workerData, env, argv and execArgv reach workers and replacements as they were given', async () => {
    const options = { workerData: { a: [1] }, env: { GREETING: 'hi' }, argv: ['last'], execArgv: ['--no-warnings'] };
    const { pool, work } = await start(1, options);
    options.workerData.a.push(2);
    options.env.GREETING = 'changed';
    await pool.run(work.die, ['exit']).catch(() => {});
    expect(await pool.run(feature('surroundings'), [])).toEqual([{ a: [1] }, 'hi', 'last', ['--no-warnings']]);
  });

  test('SHARE_ENV shares the environment', async () => {
    const { pool } = await start(1, { env: SHARE_ENV });
    vi.stubEnv('GREETING', 'later');
    onTestFinished(() => void vi.unstubAllEnvs());
    expect((await pool.run(feature('surroundings'), []))[1]).toBe('later');
  });

  test('a flag that Node refuses for a worker fails the tasks by name', async () => {
    const { pool, work } = await start(1, { execArgv: ['--no-such-flag'] });
    await expect(pool.run(work.add, [1, 2])).rejects.toThrow('--no-such-flag');
  });

  test.each([
    ['maxQueue', -1],
    ['tasksPerWorker', 0],
    ['initializer', () => {}],
    ['finalizer', feature('finalize').bind(() => {})],
    ['workerData', Symbol()],
    ['env', 'A=1'],
    ['argv', 'a'],
    ['execArgv', [1]],
  ])('a bad %s is refused by name', (key, value) => {
    expect(() => new ThreadPool({ size: 0, [key]: value })).toThrow(`A pool's ${key} `);
  });
});

describe('tasksPerWorker', () => {
  test('tasks spread over the workers, and each has that many under way and no more', async () => {
    const { pool, work } = await start(2, { tasksPerWorker: 3 });
    const ids = await everyWorker(pool, work);
    const flags = ints();
    const runs = Array.from({ length: 2 }, () => pool.run(feature('linger'), [flags]));
    await reached(flags, 0, 2);
    runs.push(...Array.from({ length: 8 }, () => pool.run(feature('linger'), [flags])));
    await reached(flags, 0, 6);
    expect(pool.stats()).toMatchObject({ running: 6, queued: 4 });
    raise(flags, 1);
    expect(new Set(await Promise.all(runs))).toEqual(new Set(ids));
    const overlaps = await Promise.all(Array.from({ length: 3000 }, () => pool.run(work.overlap, [])));
    expect(Math.max(...overlaps)).toBeLessThanOrEqual(3);
  });

  test('a task does not wait for a worker that has room but is blocked', async () => {
    const { pool, work } = await start(2, { tasksPerWorker: 4 });
    await pool.runOnAll(work.whoAmI, []);
    const flags = ints();
    const blocked = pool.run(feature('maybeBlock'), [flags, true]);
    await reached(flags, 0);
    const ids = await Promise.all(Array.from({ length: 50 }, () => pool.run(feature('maybeBlock'), [flags, false])));
    raise(flags, 1);
    expect(ids).not.toContain(await blocked);
  });
});

describe('moving results', () => {
  test('a whole buffer is moved, and a part of one is copied', async () => {
    const { pool } = await start(1);
    expect(await pool.run(feature('bytes'), [3])).toEqual(new Uint8Array([7, 7, 7]));
    expect(await pool.run(feature('lastLength'), [])).toBe(0);
    expect(await pool.run(feature('slice'), [])).toHaveLength(2);
    expect(await pool.run(feature('lastLength'), [])).toBe(8);
    await expect(pool.run(feature('moveObject'), [])).rejects.toThrow('transfer list');
  });

  test.each([0, 1])('a port passes through a nested task, at size %i', async (size) => {
    const { pool } = await start(size);
    const port = await pool.run(feature('relayPort'), []);
    expect(await once(port, 'message')).toEqual(['hello']);
    port.close();
  });
});

describe('figures', () => {
  test('a stuck worker is seen as busy and an idle one is not, and totals are in per-thread', async () => {
    const { pool, work } = await start(1, { name: 'figures' });
    await Promise.allSettled([pool.run(work.add, [1, 2]), pool.run(work.fail, ['x'])]);
    const flags = ints();
    const runs = [pool.run(work.block, [flags]), pool.run(work.add, [1, 2]), pool.run(work.add, [1, 2])];
    await reached(flags, 0);
    expect(pool.stats()).toMatchObject({ queued: 2, running: 1, completed: 1, failed: 1 });
    await vi.waitUntil(() => pool.stats().utilization > 0.6, { timeout: 30_000 });
    raise(flags, 1);
    await Promise.all(runs);
    const [{ busyMs }] = pool.stats().workers;
    await vi.waitUntil(() => pool.stats().utilization < 0.5, { timeout: 30_000 });
    expect(pool.stats()).toMatchObject({ queued: 0, running: 0, workers: [{ name: 'figures.0', tasks: 5, busyMs }] });

    const labels = { pool: 'figures' };
    const totals = ['submitted', 'completed', 'failed'].map((key) =>
      counter(`heddle_pool_${key}_total`, labels).total(),
    );
    expect(totals).toEqual([5, 4, 1]);
    const bounds = [1e-5, 1e-4, 1e-3, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 60];
    const [run, wait] = ['run', 'wait'].map((key) => histogram(`heddle_pool_${key}_seconds`, bounds, labels).total());
    expect([run.count, wait.count]).toEqual([5, 5]);
    expect(run.sum * 1000).toBeCloseTo(busyMs, 3);
    expect(wait.sum).toBeGreaterThan(0);
  });

  test("a loop's body counts as busy time", async () => {
    const { pool, work } = await start(1);
    pool.loopSync(work.goWrong, [ints(), 0, 'nothing']).runSync(100, { threads: 2 });
    expect(pool.stats().workers[0].busyMs).toBeGreaterThan(90);
  });
});
