import { recordActivity } from '@heddle/hip-callbacks';
import { hostStat } from '@heddle/mem-stats';
import { ThreadPool } from '@heddle/tasking';
import { availableTargets, constant, DotThunk, fuse, FusionThunk, tensor, ThunkExecutor } from '@heddle/xnn-fusion';
import { setImmediate } from 'node:timers/promises';
import { afterAll, describe, expect, test, vi } from 'vitest';
import { runToArrays } from './support/reference.js';
import { coded, floats, operand, owned, zeros } from './support/thunks.js';

const [allocated, reserved] = [hostStat('Allocated'), hostStat('Reserved')];
const pool = new ThreadPool({ size: 2 });
afterAll(() => pool.close());

const info = { opName: 'op' };
const N = 256;
const matrix = (index) => operand(index, [N, N]);
const filled = (value) => new Float32Array(N * N).fill(value);
const scaling = (by) => filled(0).map((_, i) => (i % (N + 1) === 0 ? by : 0));
const valuesOf = (x) => [...new Set(x.read())];
/** More than a program's code, text and frame take, and much less than a matrix. */
const SLACK = 32 * 1024;

async function countPackings(act) {
  const recording = recordActivity({ domain: 'xnn-fusion' });
  await act();
  return recording.stop().records.filter((record) => record.label === 'pack weights').length;
}

describe.each(availableTargets())('on %s', (target) => {
  const twice = (g, x, w) => g.dot(g.dot(x, w), w);
  const thunkOf = (build = twice) =>
    FusionThunk.create({
      info,
      options: { target, useSlinky: false },
      arguments: [matrix(0), matrix(1)],
      results: [matrix(2)],
      captured: [1],
      build,
    });

  test('200 executions at once are right, and share one build, one packing and the scratch of a few', async () => {
    const build = vi.fn(twice);
    using thunk = thunkOf(build);
    using w = constant(scaling(2));
    using xs = owned(Array.from({ length: 200 }, (_, i) => tensor(filled(i))));
    using ys = owned(xs.map(() => zeros(N, N)));
    const { weightBytes, scratchBytes } = thunk.explain({ buffers: [xs[0], w, ys[0]] });
    expect(scratchBytes).toBeGreaterThan(SLACK);
    const before = allocated.current;
    allocated.resetPeak();
    const runAll = () => Promise.all(xs.map((x, i) => thunk.execute({ buffers: [x, w, ys[i]], pool })));
    expect([await countPackings(runAll), build.mock.calls.length]).toEqual([1, 1]);
    expect(allocated.peak - before).toBeLessThan(weightBytes + pool.size * scratchBytes + SLACK);
    expect(ys.map(valuesOf)).toEqual(xs.map((_, i) => [4 * i]));
  });

  test('only a new constant repacks, and disposing of one frees its packing', async () => {
    using thunk = DotThunk.create({
      info,
      options: { target },
      lhs: matrix(0),
      rhs: matrix(1),
      result: matrix(2),
      captureRhs: true,
    });
    using y = zeros(N, N);
    const run = (value, w) =>
      countPackings(() => {
        using x = tensor(filled(value));
        thunk.executeSync({ buffers: [x, w, y], pool });
      }).then((packings) => [packings, ...valuesOf(y)]);
    const before = allocated.current;
    const [two, three] = [constant(scaling(2)), constant(scaling(3))];
    expect([two.write, two.unsafeView]).toEqual([undefined, undefined]);
    expect([await run(1, two), await run(2, two), await run(1, three)]).toEqual([
      [1, 2],
      [0, 4],
      [1, 3],
    ]);
    expect([await run(5, two), await run(5, three)]).toEqual([
      [0, 10],
      [0, 15],
    ]);
    two.dispose();
    three.dispose();
    expect(allocated.current).toBe(before);
    using atTheSameAddress = constant(scaling(7));
    expect(await run(1, atTheSameAddress)).toEqual([1, 7]);
  });

  test('a failed rebuild leaves the thunk sound', async () => {
    const build = vi.fn(twice);
    using thunk = thunkOf(build);
    using all = owned([tensor(filled(1)), constant(scaling(2)), constant(scaling(3)), zeros(N, N)]);
    const run = (w) => thunk.execute({ buffers: [all[0], all[w], all[3]], pool }).then(() => valuesOf(all[3]));
    await run(1);
    build.mockImplementationOnce(() => expect.fail('no'));
    await expect(run(2)).rejects.toThrow('no');
    expect([await run(1), await run(2), build.mock.calls.length]).toEqual([[4], [9], 3]);
  });

  test('mem-stats agrees with the weight and scratch bytes that were stated before the run', () => {
    using thunk = thunkOf();
    using buffers = owned([zeros(N, N), constant(scaling(1)), zeros(N, N)]);
    const before = allocated.current;
    const { weightBytes, scratchBytes } = thunk.explain({ buffers });
    expect(allocated.current).toBe(before);
    allocated.resetPeak();
    thunk.executeSync({ buffers, pool });
    for (const excess of [
      allocated.current - before - weightBytes,
      allocated.peak - allocated.current - scratchBytes,
    ]) {
      expect(excess).toBeGreaterThanOrEqual(0);
      expect(excess).toBeLessThan(SLACK);
    }
  });

  test('100 cycles of build, run and dispose leave Allocated as it was, and Reserved, code included, level', async () => {
    const before = allocated.current;
    let early;
    for (let cycle = 0; cycle < 100; cycle++) {
      const n = 40 + (cycle % 10);
      using thunk = FusionThunk.create({
        info,
        options: { target },
        arguments: [operand(0, [n, n]), operand(1, [n, n])],
        results: [operand(2, [n, n])],
        captured: [1],
        build: twice,
      });
      using buffers = owned([zeros(n, n), constant(floats(cycle, [n, n]), [n, n]), zeros(n, n)]);
      await new ThunkExecutor([thunk]).execute({ buffers, pool });
      using fused = fuse((g, x, w) => g.tanh(g.add(g.dot(x, w), cycle)), { target, threads: 1 });
      for (let i = 0; i < 2; i++) fused.runSync(buffers.slice(0, 2)).dispose();
      if (cycle === 20) early = reserved.current;
    }
    expect([allocated.current, reserved.current]).toEqual([before, early]);
  });

  test('a tensor in use refuses writes, orders later executions, and outlives its disposal', async () => {
    const before = allocated.current;
    const thunk = thunkOf();
    const [x, w, y, z] = [tensor(filled(1)), constant(scaling(2)), zeros(N, N), zeros(N, N)];
    const runs = [
      [x, w, y],
      [y, w, z],
      [z, w, y],
    ].map((buffers) => thunk.execute({ buffers, pool }));
    using negate = fuse((g, x) => g.neg(x), { target, threads: 1 });
    negate.explain([y]);
    for (const use of [
      () => x.write([0]),
      () => y.read(),
      () => thunk.executeSync({ buffers: [x, w, z] }),
      () => negate.runSync([y]),
    ])
      expect(use).toThrow(coded('FAILED_PRECONDITION', /has not finished/));
    for (const item of [x, w, z, thunk, negate]) item.dispose();
    await Promise.all(runs);
    expect(valuesOf(y)).toEqual([64]);
    y.dispose();
    expect(allocated.current).toBe(before);
    await expect(thunk.execute({ buffers: [x, w, y] })).rejects.toEqual(coded('FAILED_PRECONDITION', /disposed/));
  });

  test('an abort stops an execution within one kernel, and frees its scratch', async () => {
    const steps = 100;
    using thunk = FusionThunk.create({
      info,
      options: { target, useSlinky: false, threads: 1 },
      arguments: [operand(0, [2 * N, N]), matrix(1)],
      results: Array.from({ length: steps }, (_, i) => operand(2 + i, [2 * N, N])),
      captured: [1],
      build: (g, x, w) => Array.from({ length: steps }, () => (x = twice(g, x, w))),
    });
    using buffers = owned([tensor(new Float32Array(2 * N * N).fill(1)), constant(scaling(1))]);
    for (let i = 0; i < steps; i++) buffers.push(zeros(2 * N, N));
    await thunk.execute({ buffers, pool });
    const before = allocated.current;
    const views = buffers.slice(2).map((buffer) => buffer.unsafeView());
    const progress = () => views.filter((view) => view[0] === 1).length;
    // On a loaded machine this thread may get no turn until the run is nearly over, so it tries until it is early enough.
    for (let atAbort = steps; atAbort > steps - 5;) {
      for (const view of views) view[0] = 0;
      const controller = new AbortController();
      const run = thunk.execute({ buffers, pool, signal: controller.signal }).catch((error) => error);
      while (progress() === 0) await setImmediate();
      controller.abort();
      atAbort = progress();
      const outcome = await run;
      expect(progress()).toBeLessThanOrEqual(atAbort + 1);
      expect(allocated.current).toBe(before);
      if (atAbort <= steps - 5) expect(outcome).toMatchObject({ code: 'ABORTED' });
    }
  });

  test('a repeated call notices another shape, type or constant, a disposal, and a failure', () => {
    using fused = fuse((g, x, at) => g.gather(x, at), { target });
    const at = (make, index) => make(Int32Array.of(index));
    using all = owned([
      tensor([1, 2, 3, 4]),
      tensor([1, 2, 3, 4], [2, 2]),
      tensor(Int32Array.of(5, 6, 7, 8)),
      at(constant, 0),
      at(constant, 1),
      at(tensor, 1),
    ]);
    const calls = [
      [0, 3],
      [0, 4],
      [1, 4],
      [0, 4],
      [2, 4],
      [2, 5],
    ].flatMap((call) => [call, call]);
    expect(
      calls.map((call) =>
        runToArrays(
          fused,
          call.map((i) => all[i]),
        )[0].join(),
      ),
    ).toEqual(['1', '2', '3,4', '2', '6', '6'].flatMap((text) => [text, text]));
    const before = allocated.current;
    all[5].write([9]);
    expect(() => fused.runSync([all[2], all[5]])).toThrow(coded('OUT_OF_RANGE'));
    expect(allocated.current).toBe(before);
    all[2].dispose();
    expect(() => fused.runSync([all[2], all[5]])).toThrow(coded('FAILED_PRECONDITION', /disposed/));
  });
});
