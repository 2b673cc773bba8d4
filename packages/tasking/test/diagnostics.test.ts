import { counter } from '@heddle/per-thread';
import { setup, shutdown, tasks, ThreadPool } from '@heddle/tasking';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { feature, ints, raise, script, start } from './support.js';

/** The warnings of this process from now until the test ends, which are not printed. */
function catchWarnings() {
  const warnings = [];
  const spy = vi
    .spyOn(process, 'emitWarning')
    .mockImplementation((message, more) => warnings.push({ message, ...more }));
  onTestFinished(() => spy.mockRestore());
  return warnings;
}

async function dieBetweenTasks(pool, how) {
  const flags = ints();
  await pool.run(feature('dieLater'), [flags, how]);
  raise(flags, 1);
}

describe('a worker that dies between tasks', () => {
  test('is a warning with its error, is counted, and is replaced', async () => {
    const warnings = catchWarnings();
    const { pool, work } = await start(1, { name: 'mortal' });
    await dieBetweenTasks(pool, 'throw');
    await vi.waitUntil(() => warnings.length > 0, { timeout: 30_000 });
    expect(await pool.run(work.add, [1, 2])).toBe(3);
    expect(warnings).toEqual([
      {
        code: 'HEDDLE_WORKER_DIED',
        message: expect.stringContaining('mortal.0 failed with RangeError: in a timer'),
        detail: expect.stringContaining('features.js'),
      },
    ]);
    expect(pool.stats().workerDeaths).toBe(1);
    expect(counter('heddle_pool_worker_deaths_total', { pool: 'mortal' }).total()).toBe(1);
  });

  test('goes to the handler instead, which hears of no death that a task rejects for and of no close', async () => {
    const warnings = catchWarnings();
    const errors = [];
    const { pool, work } = await start(1, { onWorkerError: (error) => errors.push(error) });
    for (const [i, how] of ['throw', 'exit'].entries()) {
      await dieBetweenTasks(pool, how);
      await vi.waitUntil(() => errors.length > i, { timeout: 30_000 });
    }
    await expect(pool.run(work.die, ['exit'])).rejects.toMatchObject({ code: 'WORKER_DIED' });
    await pool.close();
    expect(errors).toMatchObject([
      { code: 'WORKER_DIED', cause: { message: 'in a timer', code: 'E_MINE' } },
      { code: 'WORKER_DIED', message: expect.stringContaining('exited with code 7') },
    ]);
    expect([warnings, pool.stats().workerDeaths]).toEqual([[], 3]);
  });
});

describe('a module that reads workerData', () => {
  const url = new URL('./fixtures/worker-only.js', import.meta.url);

  test('runs through tasks(), and pool.load() says so', async () => {
    const { pool } = await start(1, { workerData: { factor: 3 } });
    const work = await Promise.resolve(tasks(url));
    expect([await pool.run(work.scale, [2]), work.scale === work.scale]).toEqual([6, true]);
    await expect(pool.run(work.missing, [])).rejects.toMatchObject({ code: 'NOT_FOUND' });
    const load = `await new tasking.ThreadPool({ size: 0 }).load('${url}').catch((error) => console.log(error.message));`;
    expect(await script(load)).toMatch(/factor.*use tasks\(url\)/);
  });

  test('finds it also when execArgv preloads the module', async () => {
    const preload = `import { workerData } from 'node:worker_threads'; globalThis.preloadedData = workerData;`;
    const { pool } = await start(1, {
      workerData: { a: 1 },
      execArgv: ['--import', `data:text/javascript,${preload}`],
    });
    expect(await pool.run(feature('preloadedData'), [])).toEqual({ a: 1 });
  });
});

test.runIf(process.platform === 'linux').each([
  [undefined, 'heddle.0'],
  ['thumbnails-géants', 'thumbnails-g.0'],
])('the system knows a worker of the pool %s as %s', async (name, expected) => {
  const { pool } = await start(1, { name });
  expect(await pool.run(feature('systemName'), [])).toBe(expected);
});

test("NODE_DEBUG logs the life of a pool's workers", async () => {
  const text = `
    process.stderr.write = (line) => process.stdout.write(line);
    const pool = new tasking.ThreadPool({ size: 1, name: 'logged' });
    await pool.run(work.add, [1, 2]);
    await pool.close();`;
  expect(await script(text)).toBe('');
  vi.stubEnv('NODE_DEBUG', 'heddle-tasking');
  onTestFinished(() => void vi.unstubAllEnvs());
  expect((await script(text)).replace(/^HEDDLE-TASKING \d+: /gm, '').split('\n')).toEqual([
    'logged: size 1',
    expect.stringMatching(/^logged.0 started, as thread \d+$/),
    'logged.0 is ready',
    'logged: closing, with 0 tasks to finish',
    'logged: size 0',
    'logged.0 retires, because the pool has shrunk',
    'logged.0 exited with code 0',
    'logged: closed',
  ]);
});

test('an unknown option warns once by name, wherever options are taken', async () => {
  const warnings = catchWarnings();
  setup({ size: 0 });
  for (let twice = 0; twice < 2; twice++) {
    const pool = new ThreadPool({ size: 0, maxThreads: 2, resourceLimits: { heapMb: 1, stackSizeMb: 4 } });
    const work = await pool.load(new URL('./fixtures/work.js', import.meta.url));
    await pool.run(work.add, [1, 2], { transferList: [], priority: 1 });
    await pool.runOnAll(work.add, [1, 2], { each: true });
    await pool.taskGroup().run(work.add, [1, 2], { retries: 1 });
    await pool.waitForRoom({ timeout: 1 });
    const loop = pool.loopSync(work.add, []);
    loop.runSync(1, { grain: 1, signal: new AbortController().signal });
    await loop.run(1, { threads: 1, chunk: 1 });
    await pool.close({ force: true });
    setup({ workers: 1 });
    await shutdown({ wait: true });
  }
  expect(warnings.map(({ message }) => /no option "(\w+)"/.exec(message)[1]).join(' ')).toBe(
    'maxThreads heapMb transferList each retries timeout signal chunk force workers wait',
  );
});
