import { threadId } from 'node:worker_threads';
import { task } from '@heddle/tasking';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { everyWorker, ints, node, raise, reached, start, workUrl } from './support.js';

test.each([0, 1, 3])('every index is visited once and none beyond, with %i workers', async (size) => {
  const { pool, work } = await start(size);
  await everyWorker(pool, work);
  const visits = ints(70_000);
  using loop = await pool.loop(work.visit, [visits]);
  const counts = fc.oneof(fc.nat(40), fc.nat(69_000));
  const runs = fc.asyncProperty(counts, fc.nat(50), fc.nat(5), fc.boolean(), async (count, grain, threads, sync) => {
    visits.fill(0);
    const options = { grain: grain + 1, threads: threads + 1 };
    if (sync) loop.runSync(count, options);
    else await loop.run(count, options);
    return visits.every((times, i) => times === (i < count ? 1 : 0));
  });
  await fc.assert(runs, { seed: 1, numRuns: 150 });
});

test('runs that follow each other closely lose and repeat nothing', async () => {
  const { pool, work } = await start(2);
  await everyWorker(pool, work);
  const total = new BigInt64Array(new SharedArrayBuffer(8));
  using loop = await pool.loop(work.sumLengths, [total]);
  let wrong = 0;
  for (let run = 0; run < 50_000; run++) {
    const count = run % 1000 === 0 ? 2 ** 40 + 1 : run % 97;
    loop.runSync(count, { threads: 2 + (run % 2) });
    if (Atomics.exchange(total, 0, 0n) !== BigInt(count)) wrong++;
  }
  expect(wrong).toBe(0);
});

test('the same workers get the same shares each time, in a few pieces, and the cap keeps the rest out', async () => {
  const { pool, work } = await start(3);
  await everyWorker(pool, work);
  const [flags, log] = [ints(), ints(4000)];
  using loop = await pool.loop(work.together, [flags, log, 3]);
  const casts = new Set();
  for (let run = 0; run < 10; run++) {
    flags.fill(0);
    loop.runSync(2995, { threads: 3, grain: 10 });
    const pieces = Array.from({ length: flags[1] }, (_, i) => [...log.subarray(4 * i, 4 * i + 4)]);
    const firsts = [0, 1, 2].map((index) => pieces.find(([participant]) => participant === index));
    expect(firsts.map(([, , begin]) => begin)).toEqual([0, 1000, 2000]);
    expect(firsts[0][1]).toBe(threadId);
    expect(new Set(pieces.map(([, thread]) => thread)).size).toBe(3);
    expect(pieces.length).toBeLessThanOrEqual(15);
    expect(pieces.filter(([, , begin, end]) => begin % 10 !== 0 || (end % 10 !== 0 && end !== 2995))).toEqual([]);
    casts.add(firsts.map(([, thread]) => thread).join());
  }
  expect(casts.size).toBe(1);
});

test("a thread that finishes steals from the far end of a slow one's share", async () => {
  const { pool, work } = await start(1);
  const owners = ints(16);
  using loop = await pool.loop(work.slowHelper, [ints(), owners]);
  loop.runSync(16, { threads: 2 });
  expect(owners.join('')).toBe('0000000011110000');
});

test('a synchronous loop completes on the caller while every worker is busy', async () => {
  const { pool, work } = await start(1);
  const [flags, visits] = [ints(), ints(100)];
  const busy = pool.run(work.block, [flags]);
  await reached(flags, 0);
  pool.loopSync(work.visit, [visits]).runSync(100, { threads: 2 });
  expect(new Set(visits)).toEqual(new Set([1]));
  raise(flags, 1);
  await busy;
});

test('workers join a caller that never awaits, on the main thread and in a Worker with its own pool', async () => {
  expect(await node('test/fixtures/never-awaits.js')).toBe('pre-init 300\npre-init 300');
});

test('a task drives its own long-lived loop, helped by another worker', async () => {
  const { pool, work } = await start(2);
  const memory = new WebAssembly.Memory({ initial: 1, maximum: 1, shared: true });
  const flags = ints();
  const drive = work.drive.bind(memory, flags);
  for (let call = 0; call < 5; call++) {
    flags.fill(0);
    await pool.run(drive, [500, 20]);
    expect(flags[0]).toBe(2);
  }
  expect(new Set(new Int32Array(memory.buffer, 0, 500))).toEqual(new Set([100]));
});

test('loops nest', async () => {
  const { pool, work } = await start(2);
  const visits = ints(40 * 50);
  using loop = await pool.loop(work.outer, [visits, 50]);
  await loop.run(40);
  loop.runSync(40, { threads: 3 });
  expect(new Set(visits)).toEqual(new Set([2]));
});

test.each([0, 1])("participant %i's error is thrown once the other has left the body", async (culprit) => {
  const { pool, work } = await start(1);
  const flags = ints();
  using loop = await pool.loop(work.goWrong, [flags, culprit, 'throw']);
  expect(() => loop.runSync(100, { threads: 2 })).toThrow(
    expect.objectContaining({ name: 'RangeError', message: 'in the body', code: 'E_MINE' }),
  );
  expect(flags[1]).toBe(1);
  raise(flags, 3);
  loop.runSync(100, { threads: 2 });
});

test.each(['exit', 'heap'])("a helper's death by %s throws in a blocked caller, and it is replaced", async (how) => {
  const { pool, work } = await start(1, { resourceLimits: { maxOldGenerationSizeMb: 24 } });
  using doomed = pool.loopSync(work.goWrong, [ints(), 1, how]);
  const flags = ints();
  using next = pool.loopSync(work.together, [flags, ints(400), 2]);
  expect(() => doomed.runSync(100, { threads: 2 })).toThrow(expect.objectContaining({ code: 'WORKER_DIED' }));
  next.runSync(100, { threads: 2 });
  expect(flags[0]).toBe(2);
});

test.each([0, 1])('an asynchronous run whose participant %i dies rejects once the other has left', async (culprit) => {
  const { pool, work } = await start(2);
  const flags = ints();
  using loop = await pool.loop(work.goWrong, [flags, culprit, 'exit']);
  await expect(loop.run(100)).rejects.toMatchObject({ code: 'WORKER_DIED' });
  expect(flags[1]).toBe(1);
  raise(flags, 3);
  await loop.run(100);
});

test('a task that dies while driving a loop rejects once its helper has left the body', async () => {
  const { pool, work } = await start(2);
  const flags = ints();
  await expect(pool.run(work.driveAndDie, [flags])).rejects.toMatchObject({ code: 'WORKER_DIED' });
  expect(flags[1]).toBe(1);
});

test('an abort skips the pieces that have not begun, and overlapping runs take turns', async () => {
  const { pool, work } = await start(1);
  const flags = ints();
  using loop = await pool.loop(work.held, [flags]);
  const controller = new AbortController();
  const run = loop.run(256, { signal: controller.signal });
  const second = loop.run(1000);
  await reached(flags, 0);
  expect(() => loop.runSync(1)).toThrow(/already running/);
  controller.abort('stop');
  raise(flags, 1);
  await expect(run).rejects.toMatchObject({ code: 'ABORTED', cause: 'stop' });
  await second;
  expect(flags[2]).toBe(1001);
});

test('a body whose module kills workers causes no respawn loop, and runs on the caller', async () => {
  const { pool, work } = await start(1);
  const { visit } = await pool.load(new URL('./main-only.js?exit', workUrl));
  let started = 0;
  const count = () => started++;
  process.on('worker', count);
  const visits = ints(10);
  const loop = pool.loopSync(visit, [visits]);
  await vi.waitUntil(() => started === 2, { timeout: 30_000 });
  loop.runSync(10);
  expect(new Set(visits)).toEqual(new Set([1]));
  const stuck = pool.run(task(new URL('./main-only.js?exit', workUrl), 'visit'), []);
  await expect(stuck).rejects.toMatchObject({ code: 'WORKER_DIED' });
  loop.dispose();
  await vi.waitFor(() => pool.run(work.add, [1, 2]), { timeout: 30_000 });
  process.off('worker', count);
  expect(started).toBeLessThan(6);
});

test('misuse is refused by name', async () => {
  const { pool, work } = await start(1);
  expect(() => pool.loopSync(task(workUrl, 'visit'), [])).toThrow(/has not imported "visit"/);
  expect(() => pool.loopSync(work.chain, [])).toThrow(/synchronous function/);
  expect(() => pool.loopSync(work.visit, [() => {}])).toThrow(/arguments of the loop "visit"/);
  const [loop, other] = [0, 1].map(() => pool.loopSync(work.visit, [ints()]));
  expect(() => loop.runSync(-1)).toThrow(/count .* -1/);
  expect(() => loop.runSync(1, { grain: 0 })).toThrow(/grain/);
  await expect(loop.run(1, { threads: 1.5 })).rejects.toThrow(/threads/);
  loop.dispose();
  expect(() => loop.runSync(1)).toThrow(/disposed/);
  await pool.close();
  expect(() => other.runSync(1)).toThrow(/closed/);
});
