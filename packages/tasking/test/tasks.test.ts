import { AsyncLocalStorage } from 'node:async_hooks';
import { getEventListeners } from 'node:events';
import { threadId } from 'node:worker_threads';
import { currentTask, task } from '@heddle/tasking';
import { HeddleError } from '@heddle/types';
import { describe, expect, test } from 'vitest';
import { everyWorker, ints, raise, reached, start, workUrl } from './support.js';

const range = (length) => Array.from({ length }, (_, i) => i);

describe('running', () => {
  test('tasks run on workers, never on the owner', async () => {
    const { pool, work } = await start(2);
    const ids = await Promise.all(range(200).map(() => pool.run(work.whoAmI, [])));
    expect(ids).not.toContain(threadId);
    expect(await pool.run(work.later, ['async', 1])).toBe('async');
    expect(currentTask()).toBeUndefined();
  });

  test('a pool of size 0 runs tasks, nested ones too, on the caller', async () => {
    const { pool, work } = await start(0);
    expect(await pool.run(work.whoAmI, [])).toBe(threadId);
    expect(await pool.run(work.nestedFib, [8])).toBe(21);
  });

  test('many tasks, small and large mixed, each get their own result', async () => {
    const { pool, work } = await start(2);
    const args = range(20_000).map((i) => [i % 7 === 0 ? new Map([[i, 1n]]) : { i, name: `n${i}` }, i / 3]);
    expect(await Promise.all(args.map((each) => pool.run(work.echo, each)))).toEqual(args);
  });

  test('a worker runs one task at a time, even asynchronous ones', async () => {
    const { pool, work } = await start(1);
    expect(new Set(await Promise.all(range(300).map(() => pool.run(work.overlap, []))))).toEqual(new Set([1]));
  });

  test('the most recently used idle worker gets the next task', async () => {
    const { pool, work } = await start(3);
    await everyWorker(pool, work);
    const gates = range(3).map(() => ints());
    const runs = gates.map((flags) => pool.run(work.block, [flags]));
    await Promise.all(gates.map((flags) => reached(flags, 0)));
    for (const i of [0, 2, 1]) {
      raise(gates[i], 1);
      await runs[i];
    }
    const flags = ints();
    raise(flags, 1);
    const next = pool.run(work.block, [flags]);
    // Blocking keeps the owner from moving the task if a loaded machine is slow to wake that worker.
    Atomics.wait(flags, 0, 0, 30_000);
    expect(await next).toBe(await runs[1]);
  });

  test('no task waits behind a long one while another worker idles', async () => {
    const { pool, work } = await start(2);
    await everyWorker(pool, work);
    await Promise.all(range(500).map(() => pool.run(work.step, [ints(), false])));
    const flags = ints();
    const [long, ...short] = range(400).map((i) => pool.run(work.step, [flags, i === 0]));
    await Promise.all(short);
    expect(flags[2]).toBe(399);
    raise(flags, 1);
    await long;
  });

  test('a task does not wait for a worker that a loop is holding', async () => {
    const { pool, work } = await start(3);
    await everyWorker(pool, work);
    const flags = ints();
    const run = (await pool.loop(work.held, [flags])).run(2, { threads: 2 });
    await reached(flags, 0, 2);
    const ids = await Promise.all(range(6).map(() => pool.run(work.whoAmI, [])));
    expect(new Set(ids).size).toBe(1);
    raise(flags, 1);
    await run;
  });

  test("the owner's timers fire during an endless series of round trips", async () => {
    const { pool, work } = await start(1);
    let ticks = 0;
    const timer = setInterval(() => ticks++, 5);
    for (const deadline = Date.now() + 20_000; ticks < 10 && Date.now() < deadline;) await pool.run(work.add, [1, 2]);
    clearInterval(timer);
    expect(ticks).toBeGreaterThanOrEqual(10);
  });

  test("the caller's AsyncLocalStorage context survives awaiting a task", async () => {
    const { pool, work } = await start(1);
    const storage = new AsyncLocalStorage();
    const after = (id) => storage.run(id, () => pool.run(work.add, [id, 0]).then(() => storage.getStore()));
    expect(await Promise.all([after(1), after(2)])).toEqual([1, 2]);
  });

  test('transferred buffers are moved, also for a task that had to queue', async () => {
    const { pool, work } = await start(1);
    const arrays = range(3).map((i) => Uint8Array.of(i));
    const results = await Promise.all(arrays.map((each) => pool.run(work.echo, [each], { transfer: [each.buffer] })));
    expect(results.map(([each]) => each[0])).toEqual([0, 1, 2]);
    expect(arrays.map((each) => each.length)).toEqual([0, 0, 0]);
  });

  test('bound arguments are cloned once for each worker, replacements included', async () => {
    const { pool, work } = await start(1);
    const bound = work.isNewObject.bind({ large: true });
    const thrice = () => Promise.all(range(3).map(() => pool.run(bound, [])));
    expect(await thrice()).toEqual([true, false, false]);
    await expect(pool.run(work.die, ['exit'])).rejects.toMatchObject({ code: 'WORKER_DIED' });
    expect(await thrice()).toEqual([true, false, false]);
    expect(await pool.run(work.echo.bind(1).bind(2), [3])).toEqual([1, 2, 3]);
  });
});

describe('failures', () => {
  test('an error keeps its type, message, stack, code and cause', async () => {
    const { pool, work } = await start(1);
    const error = await pool.run(work.fail, ['oops']).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(RangeError);
    expect(error).toMatchObject({ message: 'oops', code: 'E_MINE', cause: { code: 'NOT_FOUND' } });
    expect(error.stack).toContain('work.js');
    expect(error.cause).toBeInstanceOf(HeddleError);
  });

  test('an uncloneable argument or result fails that task alone', async () => {
    const { pool, work } = await start(1);
    const outcomes = await Promise.allSettled([
      pool.run(work.add, [1, 1]),
      pool.run(work.echo, [() => {}]),
      pool.run(work.echo.bind(Symbol()), []),
      pool.run(work.returnFunction, []),
      pool.run(work.add, [2, 2]),
    ]);
    const refused = 'INVALID_ARGUMENT';
    expect(outcomes.map((each) => each.value ?? each.reason.code)).toEqual([2, refused, refused, refused, 4]);
  });

  test('a module that fails to load gives its error and path, and costs no worker', async () => {
    const { pool, work } = await start(1);
    const worker = await pool.run(work.whoAmI, []);
    await expect(pool.load('/no/such.js')).rejects.toThrow('file:///no/such.js');
    await expect(pool.run(task('/no/such.js', 'f'), [])).rejects.toMatchObject({ code: 'NOT_FOUND' });
    await expect(pool.run(task(workUrl, 'absent'), [])).rejects.toThrow(/no function "absent".*add/);
    const broken = task(new URL('./main-only.js', workUrl), 'visit');
    await expect(pool.run(broken, [])).rejects.toThrow(/main-only\.js: Not in a worker/);
    expect(await pool.run(work.whoAmI, [])).toBe(worker);
  });

  test('bad input is refused by name', async () => {
    const { pool, work } = await start(0);
    await expect(pool.run(() => 1, [])).rejects.toThrow(/handle from pool\.load/);
    await expect(pool.run(work.add, 1)).rejects.toThrow(/arguments of "add" must be an array/);
    await expect(pool.run(work.add, [], { signal: {} })).rejects.toThrow(/signal must be/);
    await expect(pool.load('./work.js')).rejects.toThrow("absolute path, such as import.meta.resolve('./work.js')");
  });
});

describe('aborting', () => {
  test('queued tasks are dropped, and one listener serves them all', async () => {
    const { pool, work } = await start(1);
    await Promise.all(range(100).map(() => pool.run(work.step, [ints(), false])));
    const flags = ints();
    const controller = new AbortController();
    const first = pool.run(work.step, [flags, true]);
    const rest = range(1000).map(() => pool.run(work.step, [flags, false], { signal: controller.signal }));
    await reached(flags, 0);
    expect(getEventListeners(controller.signal, 'abort')).toHaveLength(1);
    controller.abort('enough');
    for (const { reason } of await Promise.allSettled(rest)) {
      expect(reason).toMatchObject({ code: 'ABORTED', cause: 'enough' });
    }
    raise(flags, 1);
    await first;
    await pool.run(work.add, [1, 2]);
    expect(flags[2]).toBe(0);
    expect(getEventListeners(controller.signal, 'abort')).toHaveLength(0);
    await expect(pool.run(work.add, [1, 2], { signal: controller.signal })).rejects.toMatchObject({ code: 'ABORTED' });
  });

  test('a task that never yields sees the abort, and its worker lives on', async () => {
    const { pool, work } = await start(1);
    const worker = await pool.run(work.whoAmI, []);
    const flags = ints();
    const controller = new AbortController();
    const run = pool.run(work.spinUntilAborted, [flags], { signal: controller.signal });
    await reached(flags, 0);
    controller.abort('stop');
    await expect(run).rejects.toMatchObject({ code: 'ABORTED', cause: 'stop' });
    expect(await pool.run(work.whoAmI, [])).toBe(worker);
  });

  test.each([0, 1])('an abort reaches a nested task, which keeps its result, with %i workers', async (size) => {
    const { pool, work } = await start(size);
    const flags = ints();
    const controller = new AbortController();
    const run = pool.run(work.forward, ['awaitAbort', flags], { signal: controller.signal });
    await reached(flags, 0);
    controller.abort();
    expect(await run).toBe('saw it');
  });
});

describe('groups', () => {
  test('a join gives results in submission order, or their fold, and the group can be reused', async () => {
    const { pool, work } = await start(2);
    const group = pool.taskGroup();
    const flags = ints();
    const first = group.run(work.block, [flags]);
    await group.run(work.add, ['sec', 'ond']);
    raise(flags, 1);
    expect(await group.join()).toEqual([await first, 'second']);
    for (let i = 0; i < 100; i++) group.run(work.fib, [30 + (i % 4)]);
    expect(await group.join((a, b) => a + b, 0)).toBe(197_029_900);
    expect(await group.join()).toEqual([]);
  });

  test('groups join independently', async () => {
    const { pool, work } = await start(2);
    const [slow, quick] = [pool.taskGroup(), pool.taskGroup()];
    const flags = ints();
    slow.run(work.block, [flags]);
    quick.run(work.add, [1, 2]);
    expect(await quick.join()).toEqual([3]);
    raise(flags, 1);
    expect(await slow.join()).toHaveLength(1);
  });

  test('a join waits for siblings, then throws the first error with the others attached', async () => {
    const { pool, work } = await start(2);
    const [group, other] = [pool.taskGroup(), pool.taskGroup()];
    const flags = ints();
    group.run(work.block, [flags]);
    group.run(work.fail, ['first']);
    await group.run(work.fail, ['second']).catch(() => {});
    let joined = false;
    const join = group.join().finally(() => (joined = true));
    other.run(work.add, [1, 2]);
    expect(await other.join()).toEqual([3]);
    expect(joined).toBe(false);
    raise(flags, 1);
    await expect(join).rejects.toMatchObject({ message: 'first', suppressed: [{ message: 'second' }] });
  });

  test.each([1, 3])('tasks nest and join on a pool of %i, deeper and wider than its rings', async (size) => {
    const { pool, work } = await start(size);
    expect(await pool.run(work.nestedFib, [12])).toBe(144);
    expect(await pool.run(work.chain, [600])).toBe(600);
    expect(await pool.run(work.fanOut, [3000])).toEqual(range(3000).map((i) => i + 1));
    await expect(pool.run(work.forward, ['fail', 'deep'])).rejects.toMatchObject({ message: 'deep', code: 'E_MINE' });
  });
});
