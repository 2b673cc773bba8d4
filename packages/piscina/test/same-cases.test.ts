// Every case runs on piscina itself too, which shows that it asks for what piscina does.
import { AsyncLocalStorage } from 'node:async_hooks';
import { execFile } from 'node:child_process';
import { EventEmitter, getEventListeners, once } from 'node:events';
import { getPriority } from 'node:os';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { describe, expect, test } from 'vitest';
import { blocked, failure, fixture, ints, release, require, starter, until } from './support.js';

describe.each(['piscina', '@heddle/piscina'])('%s', (name) => {
  const Piscina = require(name);
  const start = starter(name);
  // Piscina replaces a worker whose module throws, and emits the next one's error too if the pool still lives by then.
  const startBroken = () => start({ filename: fixture('broken.cjs') }).on('error', () => {});

  test('require gives the class, and import gives it as the default and with the same names', async () => {
    const imported = await import(name);
    const names =
      'ArrayTaskQueue FixedQueue Piscina isWorkerThread move queueOptionsSymbol transferableSymbol valueSymbol version workerData';
    expect(Object.keys(imported).sort()).toEqual([...names.split(' '), 'default'].sort());
    for (const key of names.split(' ')) expect(imported[key]).toBe(Piscina[key]);
    expect(imported.default).toBe(Piscina);
    expect([Piscina.name, Piscina.isWorkerThread, Piscina.workerData]).toEqual(['Piscina', false, undefined]);
  });

  test('finds handlers by default, by name and by file, in every kind of module', async () => {
    const pool = start({ workerData: { factor: 3 } });
    const runs = [
      pool.run({ a: 1, b: 2 }),
      pool.run(new Map([[1, 2]]), { name: 'echo' }),
      pool.run(2, { filename: pathToFileURL(fixture('module.mjs')).href }),
      pool.run(2, { filename: fixture('module.mjs'), name: 'negate' }),
      pool.run(2, { filename: fixture('promised.cjs') }),
      pool.run(2, { filename: fixture('compiled.cjs'), name: null, signal: null }),
    ];
    expect(await Promise.all(runs)).toEqual([3, new Map([[1, 2]]), 6, -2, 3, 4]);
    await expect(pool.run(1, { name: 'missing' })).rejects.toThrow(/^No handler function exported from .*handlers/);
    await expect(pool.run(1, { filename: fixture('none.cjs') })).rejects.toThrow('Cannot find module');
    await expect(start({ filename: null, minThreads: 0 }).run(1)).rejects.toThrow('filename must be provided');
    expect(pool.completed).toBe(8);
  });

  test("a subclass gives its workers their options, and a task keeps its caller's context", async () => {
    class Tuned extends Piscina {
      constructor(options) {
        super({ name: 'surroundings', workerData: { a: 1 }, argv: ['last'], execArgv: ['--no-warnings'], ...options });
      }
      run(task) {
        return super.run(task).then((result) => ({ ...result, store: storage.getStore() }));
      }
    }
    const storage = new AsyncLocalStorage();
    const pool = start({ env: { GREETING: 'hi' }, resourceLimits: { stackSizeMb: 3 }, niceIncrement: 2 }, Tuned);
    expect(pool).toBeInstanceOf(EventEmitter);
    expect(await storage.run('mine', () => pool.run())).toEqual({
      isWorkerThread: true,
      workerData: [{ a: 1 }, { a: 1 }],
      greeting: 'hi',
      argument: 'last',
      execArgv: ['--no-warnings'],
      stackSizeMb: 3,
      nice: process.platform === 'linux' ? Math.min(getPriority() + 2, 19) : expect.any(Number),
      store: 'mine',
    });
  });

  test('fills in options, and refuses malformed ones', async () => {
    const pool = start({ minThreads: 0, maxThreads: 3, maxQueue: 'auto' });
    expect(pool).toMatchObject({ minThreads: 0, maxThreads: 3, threads: [], queueSize: 0, utilization: 0 });
    expect(pool.options).toMatchObject({ name: 'default', maxQueue: 9, idleTimeout: 0, closeTimeout: 30_000 });
    const bad = {
      filename: 1,
      minThreads: -1,
      maxThreads: 0,
      idleTimeout: '1',
      maxQueue: 'all',
      atomics: true,
      taskQueue: {},
    };
    for (const [key, value] of Object.entries(bad)) expect(() => new Piscina({ [key]: value }), key).toThrow(TypeError);
    expect(() => new Piscina({ minThreads: 2, maxThreads: 1 })).toThrow(RangeError);
    for (const options of [null, { transferList: 1 }, { name: 1 }, { signal: 1 }]) {
      await expect(pool.run(1, options)).rejects.toThrow(TypeError);
    }
    await expect(pool.close({ force: 1 })).rejects.toThrow(TypeError);
  });

  test('a task rejects with what it threw, or with why its worker ended, and the pool goes on', async () => {
    const pool = start();
    expect(await failure(pool.run(null, { name: 'fail' }))).toEqual(new RangeError('too far'));
    expect(await failure(pool.run([], { name: 'fail' }))).toEqual([]);
    expect(await failure(pool.run(() => {}))).toMatchObject({ name: 'DataCloneError' });
    await expect(pool.run(0, { name: 'uncloneable' })).rejects.toBeDefined();
    await expect(pool.run(3, { name: 'exit' })).rejects.toThrow(/^worker exited with code: 3$/);
    await expect(pool.run(0, { name: 'crash' })).rejects.toThrow(/^too far$/);
    expect(await pool.run({ a: 1, b: 1 })).toBe(2);
    await expect(startBroken().run(1)).rejects.toThrow(/^no handler today$/);
  });

  test('emits the messages of workers, and the errors that no task gets', async () => {
    const pool = start({ atomics: 'disabled' });
    const [[message]] = await Promise.all([once(pool, 'message'), pool.run({ progress: 1 }, { name: 'post' })]);
    expect(message).toEqual({ progress: 1 });
    const flags = ints();
    await pool.run(flags, { name: 'crashLater' });
    release(flags);
    expect(await once(pool, 'error')).toEqual([new RangeError('too far')]);
    const [error] = await once(startBroken(), 'error');
    expect(error.message).toBe('no handler today');
  });

  test('move and transferList transfer memory both ways', async () => {
    const pool = start();
    const [first, second] = [new Uint8Array([1, 2]), new Uint8Array([3])];
    expect(await pool.run(Piscina.move(first), { name: 'echo' })).toEqual(new Uint8Array([1, 2]));
    expect(await pool.run([second], { name: 'echo', transferList: [second.buffer] })).toEqual([new Uint8Array([3])]);
    expect([first.length, second.length]).toEqual([0, 0]);
    expect(await pool.run(2, { name: 'bytes' })).toEqual(new Uint8Array([7, 7]));
    expect(await pool.run(0, { name: 'movedLength' })).toBe(0);
    expect(await pool.run(1, { name: 'wrapped' })).toEqual({ bytes: new Uint8Array(1) });
    expect(await pool.run(0, { name: 'movedLength' })).toBe(0);
  });

  test('an abort rejects with an AbortError, and ends the worker of a running task', async () => {
    const pool = start();
    const aborted = { name: 'AbortError', message: 'The task has been aborted' };
    expect(await failure(pool.run(1, { signal: AbortSignal.abort('early') }))).toMatchObject({
      ...aborted,
      cause: 'early',
    });
    const [flags, controller, emitter] = [ints(), new AbortController(), new EventEmitter()];
    const [thread] = pool.threads;
    const running = failure(pool.run(flags, { name: 'block', signal: controller.signal }));
    const queued = failure(pool.run({ flags }, { name: 'turn', signal: emitter }));
    await blocked(flags);
    emitter.emit('abort');
    expect(await queued).toMatchObject(aborted);
    const exit = once(thread, 'exit');
    controller.abort('enough');
    expect(await running).toMatchObject({ ...aborted, cause: 'enough' });
    await exit;
    const { signal } = new AbortController();
    expect(await pool.run({ flags }, { name: 'turn', signal })).toBe(0);
    expect(getEventListeners(signal, 'abort')).toEqual([]);
  });

  test.each([
    [0, 'No task queue available and all Workers are busy'],
    [2, 'Task queue is at limit'],
  ])('a queue of %d refuses more, and says when to pause and go on', async (maxQueue, message) => {
    const pool = start({ maxQueue });
    const flags = ints();
    const full = once(pool, 'needsDrain');
    const runs = Array.from({ length: 1 + maxQueue }, () => pool.run(flags, { name: 'block' }));
    await expect(pool.run(1)).rejects.toThrow(message);
    await full;
    expect(pool).toMatchObject({ needsDrain: true, queueSize: maxQueue, idleThreads: 0 });
    release(flags);
    await Promise.all([once(pool, 'drain'), ...runs]);
    expect(pool).toMatchObject({ needsDrain: false, queueSize: 0, idleThreads: 1, completed: runs.length });
  });

  test('grows to maxThreads and shrinks to minThreads, with an event for each worker', async () => {
    const pool = start({ maxThreads: 2, idleTimeout: 1, workerHistogram: true });
    const [created, destroyed, flags] = [[], [], ints()];
    pool.on('workerCreate', (worker) => created.push(worker)).on('workerDestroy', (worker) => destroyed.push(worker));
    expect(pool.threads).toHaveLength(1);
    const runs = [0, 1, 2].map(() => pool.run(flags, { name: 'block' }));
    await blocked(flags, 2);
    expect(created).toMatchObject(
      pool.threads.map(({ threadId }) => ({ id: threadId, currentUsage: 1, destroyed: false })),
    );
    release(flags);
    expect(new Set(await Promise.all(runs)).size).toBe(2);
    await until(() => destroyed.length > 0);
    expect([pool.threads.length, destroyed[0].destroyed]).toEqual([1, true]);
    expect(destroyed[0].histogram.max).toBeGreaterThan(0);
  });

  test('a worker has concurrentTasksPerWorker under way', async () => {
    const pool = start({ concurrentTasksPerWorker: 3 });
    const flags = ints();
    const runs = [0, 1, 2, 3].map(() => pool.run(flags, { name: 'linger' }));
    await blocked(flags, 3);
    expect([flags[0], pool.queueSize]).toEqual([3, 1]);
    release(flags);
    await Promise.all(runs);
  });

  test('a custom queue decides the order', async () => {
    class ByRank extends Piscina.ArrayTaskQueue {
      push(task) {
        super.push(task);
        this.tasks.sort((a, b) => a[Piscina.queueOptionsSymbol].rank - b[Piscina.queueOptionsSymbol].rank);
      }
    }
    const taskQueue = new ByRank();
    const pool = start({ taskQueue });
    const [flags, controller] = [ints(), new AbortController()];
    const ranked = (rank, signal) =>
      pool.run({ flags, [Piscina.queueOptionsSymbol]: { rank } }, { name: 'turn', signal });
    const first = pool.run(flags, { name: 'block' });
    const runs = [3, 1, 2].map((rank) => ranked(rank));
    const dropped = failure(ranked(0, controller.signal));
    controller.abort();
    expect([(await dropped).name, taskQueue.size, pool.queueSize]).toEqual(['AbortError', 3, 3]);
    release(flags);
    await first;
    expect(await Promise.all(runs)).toEqual([2, 0, 1]);
  });

  test('histograms give the milliseconds that tasks ran and waited', async () => {
    const pool = start();
    await Promise.all([20, 5].map((ms) => pool.run(ms, { name: 'busy' })));
    const { runTime, waitTime } = pool.histogram;
    const keys =
      'average mean stddev min max p0_001 p0_01 p0_1 p1 p2_5 p10 p25 p50 p75 p90 p97_5 p99 p99_9 p99_99 p99_999';
    expect(Object.keys(runTime).join(' ')).toBe(keys);
    expect(runTime.min).toBeGreaterThan(4.9);
    for (const longest of [runTime.max, runTime.p99, waitTime.max]) {
      expect(longest).toBeGreaterThan(19.9);
      expect(longest).toBeLessThan(1.01 * pool.duration);
    }
    expect(pool.utilization).toBeGreaterThan(0);
    pool.histogram.resetRunTime();
    expect([pool.histogram.runTime.max, pool.histogram.waitTime.max]).toEqual([0, waitTime.max]);
    expect(start({ recordTiming: false, minThreads: 0 }).histogram.runTime).toBeUndefined();
  });

  test.each([false, true])('close with force: %s lets a running task finish, and refuses new ones', async (force) => {
    const pool = start();
    const flags = ints();
    const [running, queued] = [pool.run(flags, { name: 'block' }), failure(pool.run({ a: 1, b: 2 }))];
    await blocked(flags);
    const closed = Promise.all([once(pool, 'close'), pool.close({ force })]);
    expect(await failure(pool.run(1))).toMatchObject({ name: 'AbortError', cause: 'queue is being terminated' });
    release(flags);
    await closed;
    expect(await running).toBeGreaterThan(0);
    expect(await queued).toMatchObject(force ? { name: 'AbortError', cause: 'pool is closed' } : { resolvedWith: 3 });
    expect(pool.threads).toEqual([]);
  });

  test.each(['destroy', 'close'])('%s ends stuck tasks, and the pool can be used again', async (method) => {
    const pool = start({ closeTimeout: 1 });
    const [flags, errors] = [ints(), []];
    pool.on('error', ({ message }) => errors.push(message));
    const runs = [0, 1].map(() => failure(pool.run(flags, { name: 'block' })));
    await blocked(flags);
    await pool[method]();
    for (const run of runs) expect((await run).message).toBe('Terminating worker thread');
    expect(errors).toEqual(method === 'close' ? ['Close operation timed out'] : []);
    expect(await pool.run({ a: 1, b: 2 })).toBe(3);
  });

  test('an idle pool lets the process end, and destroying one loses nothing that a task printed', async () => {
    const script = `
      const make = () => new (require('${name}'))({ filename: ${JSON.stringify(fixture('handlers.cjs'))}, minThreads: 1 });
      const [kept, destroyed] = [make(), make()];
      kept.run({ a: 1, b: 2 }).then(() => destroyed.run(100, { name: 'print' })).then(() => destroyed.destroy());`;
    const options = { cwd: import.meta.dirname, env: { ...process.env, POOL_PACKAGE: name }, timeout: 50_000 };
    const { stdout, stderr } = await promisify(execFile)(process.execPath, ['-e', script], options);
    expect([stdout.trim().split('\n').length, stderr]).toEqual([100, '']);
  });
});
