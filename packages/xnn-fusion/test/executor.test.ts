import { availableTargets, constant, FusionThunk, tensor, ThunkExecutor } from '@heddle/xnn-fusion';
import { setImmediate } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { seeded } from './support/random.js';
import { coded, owned, zeros } from './support/thunks.js';

const ints = (index, first, count) => ({
  slice: { index, offset: 4 * first, size: 4 * count },
  shape: [count],
  dtype: 'i32',
});
const read = (offset, size, index = 0) => ({ slice: { index, offset, size }, access: 'read' });
const write = (...slice) => ({ ...read(...slice), access: 'write' });

/** A thunk that runs until the test ends it. */
function gated(...uses) {
  const thunk = {
    info: { opName: 'gated' },
    started: false,
    bufferUses: () => uses,
    executeSync: () => void (thunk.started = true),
    execute: () => new Promise((finish, fail) => Object.assign(thunk, { started: true, finish, fail })),
  };
  return thunk;
}
const startedOf = async (thunks) => (await setImmediate(), thunks.map((thunk) => thunk.started));

describe.each(availableTargets())('on %s', (target) => {
  const thunkOf = (from, to, build, captured) =>
    FusionThunk.create({
      info: { opName: 'step' },
      options: { target },
      arguments: from,
      results: [to],
      build,
      captured,
    });

  test.each(['execute', 'executeSync'])('%s doubles overlapping slices in order', async (method) => {
    using thunks = owned(
      [0, 10, 5].map((first) => thunkOf([ints(0, first, 10)], ints(0, first, 10), (g, x) => g.add(x, x))),
    );
    using buffer = tensor(new Int32Array(20).fill(1));
    const executor = ThunkExecutor.create(thunks);
    expect(executor.dependencies()).toEqual([[], [], [0, 1]]);
    await executor[method]({ buffers: [buffer] });
    expect([...buffer.read()]).toEqual([2, 4, 4, 2].flatMap((value) => Array(5).fill(value)));
  });

  test('an execution keeps its buffers from start to finish, against writes, disposal and other executions', async () => {
    const gate = gated(write(0, 4));
    using step = thunkOf([ints(0, 0, 1), ints(1, 0, 1)], ints(2, 0, 1), (g, x, w) => g.mul(x, w), [1]);
    using next = thunkOf([ints(0, 0, 1)], ints(0, 0, 1), (g, x) => g.add(x, 1));
    using buffers = owned([tensor(Int32Array.of(6)), constant(Int32Array.of(7)), tensor(Int32Array.of(0))]);
    const runs = [new ThunkExecutor([gate, step]).execute({ buffers }), next.execute({ buffers: [buffers[2]] })];
    expect(() => buffers[0].write([1])).toThrow(coded('FAILED_PRECONDITION'));
    buffers[0].dispose();
    buffers[1].dispose();
    expect(() => buffers[1].read()).toThrow(coded('FAILED_PRECONDITION', /disposed/));
    using _reuse = owned([zeros(1), zeros(1)]);
    gate.finish();
    await Promise.all(runs);
    expect([...buffers[2].read()]).toEqual([43]);
  });
});

test('random sequences, nested and over aliased buffers, equal sequential execution', async () => {
  for (let seed = 0; seed < 150; seed++) {
    const random = seeded(seed);
    const make = () => {
      const count = random.int(0, 8);
      const [from, to] = [0, 1].map(() => ({ index: random.int(0, 2), first: random.int(0, 24 - count) }));
      const [salt, delays] = [random.int(1, 99), random.int(0, 9)];
      const load = (buffers) => buffers[from.index].unsafeView().slice(from.first, from.first + count);
      const store = (buffers, data) =>
        buffers[to.index].write(
          data.map((x) => 3 * x + salt),
          to.first,
        );
      return {
        info: { opName: 'mix' },
        bufferUses: () => [read(4 * from.first, 4 * count, from.index), write(4 * to.first, 4 * count, to.index)],
        executeSync: ({ buffers }) => store(buffers, load(buffers)),
        async execute({ buffers }) {
          for (let i = 0; i < delays; i++) await null;
          store(buffers, load(buffers));
        },
      };
    };
    const thunks = random.list(30, () => (random.chance(0.1) ? new ThunkExecutor(random.list(3, make)) : make()));
    using all = owned(random.list(6, (i) => tensor(Int32Array.from({ length: 24 }, (_, j) => 100 * (i % 3) + j))));
    const [actual, expected] = [0, 3].map((first) => [0, 1, seed % 2 ? 0 : 2].map((i) => all[first + i]));
    for (const thunk of thunks) thunk.executeSync({ buffers: expected });
    await new ThunkExecutor(thunks).execute({ buffers: actual });
    expect(
      actual.map((x) => x.read()),
      `seed ${seed}`,
    ).toEqual(expected.map((x) => x.read()));
  }
});

test('readers and disjoint writers run side by side, and a writer waits for all that it overlaps', async () => {
  using buffer = zeros(4);
  const thunks = [gated(read(0, 8)), gated(read(0, 8)), gated(write(8, 8)), gated(write(4, 4))];
  const run = new ThunkExecutor(thunks).execute({ buffers: [buffer] });
  thunks[0].finish();
  expect(await startedOf(thunks)).toEqual([true, true, true, false]);
  thunks[1].finish();
  expect(await startedOf(thunks)).toEqual([true, true, true, true]);
  thunks[2].finish();
  thunks[3].finish();
  await run;
});

test.each(['a failure', 'an abort'])(
  'after %s, unstarted thunks are skipped and running ones finish',
  async (cause) => {
    using buffer = zeros(4);
    const thunks = [gated(write(0, 4)), gated(write(4, 4)), gated(write(8, 4)), gated(read(4, 4)), gated(read(0, 4))];
    const controller = new AbortController();
    const first = new Error('first');
    let outcome;
    const run = new ThunkExecutor(thunks)
      .execute({ buffers: [buffer], signal: controller.signal })
      .catch((error) => (outcome = error));
    if (cause === 'a failure') thunks[0].fail(first);
    else controller.abort();
    thunks[0].finish();
    thunks[1].finish();
    expect([await startedOf(thunks), outcome]).toEqual([[true, true, true, false, false], undefined]);
    thunks[2].fail(new Error('second'));
    await run;
    expect(outcome).toEqual(cause === 'a failure' ? first : coded('ABORTED'));
  },
);

test('an execution that waits for another is aborted at once, and those behind it still wait', async () => {
  using buffers = owned([zeros(1)]);
  const thunks = [0, 1, 2].map(() => gated(write(0, 4)));
  const controller = new AbortController();
  const runs = thunks.map((thunk, i) =>
    new ThunkExecutor([thunk]).execute({ buffers, signal: i === 1 ? controller.signal : undefined }),
  );
  controller.abort();
  await expect(runs[1]).rejects.toEqual(coded('ABORTED'));
  expect(await startedOf(thunks)).toEqual([true, false, false]);
  thunks[0].finish();
  expect(await startedOf(thunks)).toEqual([true, false, true]);
  thunks[2].finish();
  await runs[2];
});

test('bad thunks and buffers are refused before anything runs', async () => {
  expect(() => new ThunkExecutor([{}])).toThrow(coded('INVALID_ARGUMENT', /Thunk 0 needs the methods/));
  expect(() => new ThunkExecutor([gated(read(-1, 4))])).toThrow(coded('INVALID_ARGUMENT', /Use 0 of thunk 0/));
  using buffer = zeros(1);
  const thunks = [gated(write(0, 4)), gated(write(0, 8))];
  await expect(new ThunkExecutor(thunks).execute({ buffers: [buffer] })).rejects.toEqual(coded('OUT_OF_RANGE'));
  expect(thunks[0].started).toBe(false);
});

test('a chain of 20,000 thunks runs in order', async () => {
  using buffer = zeros(1);
  let ran = 0;
  const thunks = Array.from({ length: 20_000 }, (_, i) => ({
    ...gated(write(0, 4)),
    execute: () => void (ran += +(ran === i)),
  }));
  await new ThunkExecutor(thunks).execute({ buffers: [buffer] });
  expect(ran).toBe(20_000);
});
