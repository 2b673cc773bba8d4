import { getPriority } from 'node:os';
import { threadId } from 'node:worker_threads';
import { recordActivity } from '@heddle/hip-callbacks';
import { hostStat } from '@heddle/mem-stats';
import { threads } from '@heddle/per-thread';
import * as tasking from '@heddle/tasking';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { cgroupQuota, chooseSize, usableCpus } from '../dist/size.js';
import { everyWorker, featuresUrl, ints, raise, reached, script, start, workUrl } from './support.js';

const { getTaskGroup, getThreadPool, initializeThreadPool, join, setup, shutdown, threadPoolState } = tasking;
const named = (prefix) => threads().filter(({ name }) => name.startsWith(prefix));

afterEach(() => vi.unstubAllEnvs());

describe('size', () => {
  test('it is the setting, else the environment, else the CPUs', () => {
    vi.stubEnv('HEDDLE_THREAD_POOL_SIZE', '');
    expect(chooseSize(undefined, 6, false)).toBe(6);
    expect([1, 6, 64].map((cpus) => chooseSize(undefined, cpus, true))).toEqual([1, 3, 4]);
    vi.stubEnv('HEDDLE_THREAD_POOL_SIZE', '3');
    expect([chooseSize(undefined, 6, false), chooseSize(0, 6, false)]).toEqual([3, 0]);
  });

  test.each([2.5, NaN, -1])('%d is refused by name', (size) => {
    expect(() => new tasking.ThreadPool({ size })).toThrow(new RegExp(`size .* got ${size}`));
    vi.stubEnv('HEDDLE_THREAD_POOL_SIZE', String(size));
    expect(() => new tasking.ThreadPool()).toThrow(new RegExp(`HEDDLE_THREAD_POOL_SIZE .*${size}`));
  });

  test('cgroup v1 and v2 quotas count, also those of ancestors', () => {
    const files = (cgroup, rest) => (path) => (path === '/proc/self/cgroup' ? cgroup : rest[path.slice(15)]);
    expect(cgroupQuota(files('0::/a/b\n', { 'a/b/cpu.max': 'max 100000\n', 'a/cpu.max': '300000 100000\n' }))).toBe(3);
    const v1 = (quota) =>
      files('4:cpu,cpuacct:/docker/x\n', { 'cpu/cpu.cfs_quota_us': quota, 'cpu/cpu.cfs_period_us': '100000\n' });
    expect([cgroupQuota(v1('25000\n')), usableCpus(v1('25000\n'))]).toEqual([0.25, 1]);
    expect([cgroupQuota(v1('-1\n')), cgroupQuota(() => undefined)]).toEqual([Infinity, Infinity]);
  });

  test('growing and shrinking lose no task', async () => {
    const { pool, work } = await start(1, { name: 'resized' });
    const runs = [];
    for (const size of [3, 1, 0, 2]) {
      runs.push(...Array.from({ length: 30 }, () => pool.run(work.nestedFib, [5])));
      await runs.at(-25);
      pool.resize(size);
    }
    expect(await Promise.all(runs)).toEqual(runs.map(() => 5));
    expect(new Set(await everyWorker(pool, work)).size).toBe(2);
    await vi.waitUntil(() => named('resized.').length === 2, { timeout: 30_000 });
  });
});

describe('death', () => {
  test.each(['exit', 'throw', 'heap'])('after %s, only the running task fails and the pool refills', async (how) => {
    const { pool, work } = await start(2, { resourceLimits: { maxOldGenerationSizeMb: 24 } });
    const before = await everyWorker(pool, work);
    const doomed = pool.run(work.die, [how]);
    const queued = Array.from({ length: 500 }, (_, i) => pool.run(work.add, [i, 0]));
    await expect(doomed).rejects.toMatchObject({ code: 'WORKER_DIED', message: expect.stringContaining('"die"') });
    expect(await Promise.all(queued)).toEqual(queued.map((_, i) => i));
    expect(new Set([...before, ...(await everyWorker(pool, work))]).size).toBe(3);
  });

  test('tasks that were sent ahead to a worker that dies run on its replacement', async () => {
    const { pool, work } = await start(1);
    await Promise.all(Array.from({ length: 200 }, () => pool.run(work.die, ['no'])));
    const outcomes = await Promise.allSettled(['no', 'exit', 'no', 'no'].map((how) => pool.run(work.die, [how])));
    expect(outcomes.map((each) => each.value ?? each.reason.code)).toEqual(['alive', 'WORKER_DIED', 'alive', 'alive']);
  });

  test('workers that cannot boot fail the tasks instead of respawning for ever', async () => {
    const preload = `import { isMainThread } from 'node:worker_threads'; if (!isMainThread) throw new Error('no boot');`;
    const text = `await new tasking.ThreadPool({ size: 1 }).run(work.add, [1, 2]).catch((e) => console.log(e.code, e.cause.message));`;
    expect(await script(text, '--import', `data:text/javascript,${preload}`)).toBe('WORKER_DIED no boot');
  });
});

describe('ending', () => {
  test('closing finishes what was submitted, refuses the rest, and gives everything back', async () => {
    const before = hostStat('ThreadPool').current;
    const { pool, work } = await start(2, { name: 'closed' });
    pool.loopSync(work.visit, [ints()]);
    expect(hostStat('ThreadPool').current).toBeGreaterThan(before);
    const run = pool.run(work.nestedFib, [8]);
    const closing = pool.close();
    await expect(pool.run(work.add, [1, 2])).rejects.toMatchObject({ code: 'FAILED_PRECONDITION' });
    await Promise.all([closing, pool.close()]);
    expect(await run).toBe(21);
    expect(named('closed.')).toEqual([]);
    expect(hostStat('ThreadPool').current).toBe(before);
  });

  test('closing with a stuck worker ends by the deadline', async () => {
    const { pool, work } = await start(1, { name: 'stuck' });
    const flags = ints();
    const runs = Promise.allSettled([pool.run(work.block, [flags]), pool.run(work.add, [1, 2])]);
    await reached(flags, 0);
    await pool.close({ timeout: 20 });
    expect((await runs).map(({ reason }) => reason.code)).toEqual(['DEADLINE_EXCEEDED', 'DEADLINE_EXCEEDED']);
    await vi.waitUntil(() => named('stuck.').length === 0, { timeout: 20_000 });
  });

  test('a script that never closes its pool exits by itself, after its results and its logs', async () => {
    const late = `new tasking.ThreadPool({ size: 2 }).run(work.later, ['late', 200]).then(console.log);`;
    expect(await script(late)).toBe('late');
    expect((await script(`tasking.getThreadPool().run(work.log, [500]);`)).split('\n')).toHaveLength(500);
  });

  test('an idle pool stops using the CPU', async () => {
    const text = `
      const pool = new tasking.ThreadPool({ size: 2 });
      const flags = new Int32Array(new SharedArrayBuffer(32));
      await Promise.all([0, 1].map(() => pool.run(work.barrier, [flags, 2])));
      pool.loopSync(work.add, []).runSync(100, { threads: 3 });
      // The compiler's threads may still be busy at first. A spinning worker never has a quiet spell.
      let quiet = false;
      for (let spell = 0; spell < 30 && !quiet; spell++) {
        const start = process.cpuUsage();
        await new Promise((resolve) => setTimeout(resolve, 300));
        const { user, system } = process.cpuUsage(start);
        quiet = user + system < 3000;
      }
      console.log(String(quiet));`;
    expect(await script(text)).toBe('true');
  });

  test('ten 1 ms tasks a second use under 5% of a core', async () => {
    const text = `
      const pool = new tasking.ThreadPool({ size: 2 });
      const busy = tasking.task('${featuresUrl}', 'busy');
      await pool.runOnAll(busy, [1]);
      // This counts CPU time, which a loaded machine does not add to, and one calm spell is enough.
      let calm = false;
      for (let spell = 0; spell < 30 && !calm; spell++) {
        const start = process.cpuUsage();
        for (let i = 0; i < 5; i++) await Promise.all([pool.run(busy, [1]), fns.later(0, 100)]);
        const { user, system } = process.cpuUsage(start);
        calm = user + system < 25_000;
      }
      console.log(String(calm));`;
    expect(await script(text)).toBe('true');
  });
});

describe('the default pool', () => {
  afterEach(() => shutdown());

  test('it goes pre-init, active, finalized, and can start again', async () => {
    await shutdown();
    expect(tasking.defaultPoolSize()).toBeGreaterThan(0);
    expect(threadPoolState()).toBe('pre-init');
    setup({ size: 1 });
    const pool = getThreadPool();
    setup({ size: 3 });
    expect([threadPoolState(), getThreadPool() === pool, pool.size]).toEqual(['active', true, 1]);
    expect(tasking.defaultPoolSize()).toBe(1);
    expect([initializeThreadPool(2), pool.size]).toEqual([2, 2]);
    await Promise.all([shutdown(), shutdown()]);
    expect(threadPoolState()).toBe('finalized');
    initializeThreadPool(1);
    expect(await getThreadPool().run(tasking.task(workUrl, 'add'), [1, 2])).toBe(3);
  });

  test('a group is the same group on every thread, and ids keep groups apart', async () => {
    setup({ size: 1 });
    const pool = getThreadPool();
    const work = await pool.load(workUrl);
    expect(getTaskGroup()).toBe(getTaskGroup(threadId));
    getTaskGroup(7).run(work.add, [1, 1]);
    getTaskGroup(8).run(work.add, [4, 4]);
    expect(await pool.run(work.addToGroup, [7, 'add', 2, 2])).toBe(true);
    expect(await pool.run(work.joinGroup, [7])).toEqual([2, 4]);
    expect(await getTaskGroup(8).join()).toEqual([8]);
  });

  test("join waits for the workers' groups, and shutdown drains and reports a failure", async () => {
    setup({ size: 2 });
    const work = await getThreadPool().load(workUrl);
    const flags = ints();
    getTaskGroup().run(work.addToGroup, [undefined, 'block', flags]);
    let joined = false;
    const joining = join().then(() => (joined = true));
    await reached(flags, 0);
    await getThreadPool().run(work.add, [1, 2]);
    expect(joined).toBe(false);
    raise(flags, 1);
    await joining;
    getTaskGroup().run(work.addToGroup, [undefined, 'fail', 'unjoined']);
    await expect(shutdown()).rejects.toThrow('unjoined');
    expect(threadPoolState()).toBe('finalized');
  });
});

describe('reporting', () => {
  test('tasks and loops are recorded on named threads, each task with its submission', async () => {
    const { pool, work } = await start(1, { name: 'traced' });
    const recording = recordActivity({ domain: 'tasking' });
    expect(await pool.run(work.forward, ['add', 1, 2])).toBe(3);
    pool.loopSync(work.together, [ints(), ints(400), 2]).runSync(10, { threads: 2 });
    const { records } = recording.stop();
    const find = (op, label) => records.find((each) => each.op === op && each.label === label);
    for (const label of ['forward', 'add']) {
      const causeId = find('submit', label).correlationId;
      expect(find('task', label)).toMatchObject({ causeId, thread: { name: 'traced.0' } });
    }
    expect(find('loop', 'together')).toMatchObject({ thread: { id: threadId }, attributes: { count: 10, threads: 2 } });
    expect(find('help', 'together')).toMatchObject({ thread: { name: 'traced.0' }, attributes: { participant: 1 } });
  });

  test('a body can name the parts of its runs, or leave them out', async () => {
    const { pool, work } = await start(1);
    const recording = recordActivity({ domain: 'tasking' });
    pool.loopSync(work.described, [ints(), ints(400), 'blur']).runSync(10, { threads: 2 });
    expect(recording.stop().records).toMatchObject([{ op: 'help', label: 'blur', detail: 'more' }]);
  });

  test("background workers are left out of recordings, and lower their own priority and not the owner's", async () => {
    const before = getPriority();
    const { pool, work } = await start(1, { preset: 'background' });
    const recording = recordActivity({ domain: 'tasking' });
    expect(await pool.run(work.priority, [])).toBe(process.platform === 'linux' ? Math.max(before, 5) : before);
    expect(recording.stop().records.map(({ op }) => op)).toEqual(['submit']);
    expect(getPriority()).toBe(before);
  });
});
