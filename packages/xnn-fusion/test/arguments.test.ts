import { hostStat } from '@heddle/mem-stats';
import {
  availableTargets,
  constant,
  ConvolutionThunk,
  DotThunk,
  fuse,
  fuseResident,
  FusionThunk,
  tensor,
  ThunkExecutor,
} from '@heddle/xnn-fusion';
import { setImmediate } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { g, runToArrays } from './support/reference.js';
import { coded, operand, zeros } from './support/thunks.js';

const summary = (x) => [x.dtype, x.shape, [...x.read()]];

test('a number, a bigint, a boolean or a typed array is an input, and a new number needs no new graph', () => {
  let builds = 0;
  using scale = fuse((g, x, factor, count, flag) => (builds++, [g.mul(x, factor), count, flag]));
  const run = (factor) => scale.runSync([Float32Array.of(1, 2), factor, 5n, true]).map(summary);
  expect(run(3)).toEqual([
    ['f32', [2], [3, 6]],
    ['i64', [], [5n]],
    ['bool', [], [1]],
  ]);
  expect(run(4)[0][2]).toEqual([4, 8]);
  expect(builds).toBe(1);
  expect(summary(tensor(7, [], 'i32'))).toEqual(['i32', [], [7]]);
});

test('a Uint8ClampedArray is u8 wherever data is taken', () => {
  const pixels = Uint8ClampedArray.of(9, 0, 255, 7).subarray(1);
  const expected = ['u8', [3], [0, 255, 7]];
  using copy = fuse((g, x) => [x, g.constant(pixels)]);
  using written = tensor(new Uint8Array(3));
  written.write(pixels);
  const made = [
    tensor(pixels),
    constant(pixels),
    written,
    ...copy.runSync([{ data: pixels, shape: [3] }]),
    ...copy.runSync([pixels]),
  ];
  expect(made.map(summary)).toEqual(Array(7).fill(expected));
  expect(() => tensor(pixels, [3], 'f32')).toThrow(coded('INVALID_ARGUMENT', /f32 is held in a Float32Array/));
});

test('inputs may come by name, in any order', async () => {
  using subtract = fuse((g, { a, b }) => g.sub(a, b), { name: 'subtract' });
  const [five, two] = [tensor([5]), tensor([2])];
  expect([...subtract.runSync({ a: five, b: two }).read()]).toEqual([3]);
  expect([...subtract.runSync({ b: five, a: two }).read()]).toEqual([-3]);
  expect([...(await subtract.run({ a: 1, b: constant([4]) })).read()]).toEqual([-3]);
  expect(subtract.explain({ a: { shape: [8] }, b: 1 }).kernels).toHaveLength(1);
  expect(() => subtract.runSync({ a: five, b: 'two' })).toThrow(coded('INVALID_ARGUMENT', /Input b of subtract/));
  expect(() => subtract.runSync(five)).toThrow(coded('INVALID_ARGUMENT', /in an array, or by name/));
  expect(() => fuse((g, a, b) => g.sub(a, b)).runSync({ a: 1, b: 2 })).toThrow(/takes 2 inputs in an array/);
});

test('an input that is missing by name may be optional, and is named if the builder fails', () => {
  using shift = fuse((g, { x, bias }) => (bias ? g.add(x, bias) : g.neg(x)), { name: 'shift' });
  expect([...shift.runSync({ x: 2 }).read()]).toEqual([-2]);
  expect(() => shift.runSync({ X: 2, bias: 1 })).toThrow(
    coded('INVALID_ARGUMENT', /shift has no input named x\. It was given: X, bias\./),
  );
});

test.each(['sort', 'cumsum'])('%s says that options come after the axis', (name) => {
  using misused = fuse((g, x) => g[name](x, {}));
  expect(() => misused.runSync([new Float32Array(2)])).toThrow(coded('INVALID_ARGUMENT', /Options come after it/));
});

describe.each(availableTargets())('on %s, out', (target) => {
  test('takes the results, and nothing stays allocated', async () => {
    using one = fuse((g, x) => g.neg(x), { target });
    using two = fuse((g, x) => [g.neg(x), g.reduceSum(x)], { target });
    const [x, y, total] = [tensor([1, 2]), zeros(2), zeros()];
    expect(one.runSync([x], { out: y })).toBe(y);
    expect((await two.run([x], { out: [y, total] }))[1]).toBe(total);
    const before = hostStat('Allocated').current;
    x.write([3, 4]);
    two.runSync([x], { out: [y, total] });
    expect([...y.read(), ...total.read()]).toEqual([-3, -4, 7]);
    x.write([5, 6]);
    expect([...one.runSync([x], { out: y }).read()]).toEqual([-5, -6]);
    expect(hostStat('Allocated').current).toBe(before);
  });

  test('may be an input, also after a run in which it was not', async () => {
    using square = fuse((g, x) => g.add(g.transpose(x), g.dot(x, x)), { target });
    for (const size of [40, 50, 60]) {
      using x = tensor(
        Float32Array.from({ length: size * size }, (_, i) => i % 7),
        [size, size],
      );
      for (const run of [square.runSync, square.run]) {
        const [expected] = runToArrays(square, [x]);
        await run.call(square, [x], { out: x });
        expect(x.read()).toEqual(expected);
      }
    }
  });
});

test('an out that does not suit is refused, and left as it was', async () => {
  using one = fuse((g, x) => g.neg(x), { name: 'one' });
  using two = fuse((g, x) => [x, g.neg(x)]);
  const [x, y, long] = [tensor([1, 2]), zeros(2), tensor([7, 7, 7])];
  for (let i = 0; i < 2; i++)
    expect(() => one.runSync([x], { out: long })).toThrow(/one: out is \(f32\[3\]\), and the results are \(f32\[2\]\)/);
  expect([...long.read()]).toEqual([7, 7, 7]);
  expect(() => one.runSync([x], { out: constant([0, 0]) })).toThrow(coded('INVALID_ARGUMENT', /out must be a tensor/));
  expect(() => two.runSync([x], { out: y })).toThrow(coded('INVALID_ARGUMENT', /the results are/));
  expect(() => two.runSync([x], { out: [y, y] })).toThrow(coded('INVALID_ARGUMENT', /one tensor twice/));
  const reading = one.run([y]);
  expect(() => one.runSync([x], { out: y })).toThrow(coded('FAILED_PRECONDITION', /Await it first/));
  await reading;
});

test('a value throws when it is used as a number, and can be shown', () => {
  const x = g.constant([1, 2]);
  for (const use of [() => x * 2, () => x > 0, () => x + 1, () => -x, () => Math.sqrt(x)])
    expect(use).toThrow(coded('INVALID_ARGUMENT', /f32\[2\] is not a number.*g\.mul\(x, 2\)/));
  expect([String(x), `${x}`]).toEqual(['f32[2]', 'f32[2]']);
  const shown = [];
  using fused = fuse((g, x) => (shown.push(`${x}`), g.neg(x)), { varyingAxes: [[0]] });
  for (const rows of [2, 3]) runToArrays(fused, [zeros(rows, 4)]);
  expect(shown).toEqual(['f32[n0, 4]']);
});

test("a thunk's builder can be given the results", () => {
  const spec = { info: { opName: 'fill' }, arguments: [operand(0, [1])], results: [operand(1, [3], 'i32')] };
  let seen;
  const buildResults = (g, [x], results) => (
    (seen = results),
    g.broadcast(g.convert(x, results[0].dtype), results[0].shape)
  );
  using thunk = FusionThunk.create({ ...spec, buildResults });
  const buffers = [tensor([4.5]), tensor(new Int32Array(3))];
  thunk.executeSync({ buffers });
  expect([seen, [...buffers[1].read()]]).toEqual([spec.results, [4, 4, 4]]);
  expect(() => FusionThunk.create({ ...spec, buildResults, build: (g, x) => x })).toThrow(/not both/);
});

describe('an unknown option warns once, by name:', () => {
  const [image, filter, square, ids] = [[1, 2, 2, 1], [1, 1, 1, 1], [2, 2], undefined].map((shape) =>
    shape ? g.broadcast(g.scalar(1), shape) : g.iota(2),
  );
  const codes = g.convert(square, 'u8');
  const negate = (g, x) => [g.neg(x)];
  const info = { opName: 'thunk' };
  const spec = { info, arguments: [operand(0, [2])], results: [operand(1, [2])], build: negate };
  const buffers = () => [zeros(2), zeros(2)];
  const [pixel, cell] = [operand(0, [1, 1, 1, 1]), operand(0, [1, 1])];
  const takers = {
    fuse: (o) => fuse(negate, o),
    run: (o) => fuse(negate).run([1], o),
    runSync: (o) => fuse(negate).runSync([1], o),
    fuseResident: (o) => fuseResident(negate, o),
    residentRun: (o) => fuseResident(negate).run([{ data: [1], shape: [] }], o),
    FusionThunk: (o) => new FusionThunk({ ...spec, ...o }),
    thunkOptions: (options) => new FusionThunk({ ...spec, options }),
    thunkOperand: (o) => new FusionThunk({ ...spec, results: [{ ...spec.results[0], ...o }] }),
    DotThunk: (o) => new DotThunk({ info, lhs: cell, rhs: cell, result: cell, ...o }),
    ConvolutionThunk: (o) => new ConvolutionThunk({ info, input: pixel, filter: pixel, result: pixel, ...o }),
    execute: (o) => new FusionThunk(spec).execute({ buffers: buffers(), ...o }),
    executeSync: (o) => new FusionThunk(spec).executeSync({ buffers: buffers(), ...o }),
    executor: (o) => new ThunkExecutor([]).execute({ buffers: [], ...o }),
    gelu: (o) => g.gelu(square, o),
    layerNorm: (o) => g.layerNorm(square, o),
    reduceSum: (o) => g.reduceSum(square, 0, o),
    argMax: (o) => g.argMax(square, 0, o),
    topK: (o) => g.topK(square, 1, o),
    sort: (o) => g.sort(square, 0, o),
    cumsum: (o) => g.cumsum(square, 0, o),
    oneHot: (o) => g.oneHot(ids, 2, o),
    scatter: (o) => g.scatter(square, ids, square, o),
    pad: (o) => g.pad(ids, [[1, 1]], o),
    loop: (o) => g.loop(1, [], () => ({ states: [] }), o),
    dot: (o) => g.dot(square, square, o),
    convolution: (o) => g.convolution(image, filter, o),
    transposedConvolution: (o) => g.transposedConvolution(image, filter, o),
    maxPool: (o) => g.maxPool(image, [1, 1], o),
    averagePool: (o) => g.averagePool(image, [1, 1], o),
    attention: (o) => g.attention(square, square, square, o),
    resize: (o) => g.resize(square, [3, 3], o),
    suppress: (o) => g.suppress(g.reshape(square, [1, 1, 4]), g.reshape(filter, [1, 1, 1]), o),
    alignRegions: (o) => g.alignRegions(image, g.reshape(square, [1, 4]), g.iota(1), [1, 1], o),
    trees: (o) =>
      g.trees(square, { leaves: square, features: [], thresholds: [], yes: [], no: [], roots: [[0]], ...o }),
    unpack: (o) => g.unpack(codes, 4, o),
    dequantize: (o) => g.dequantize(codes, g.constant([1, 1], [2, 1]), o),
  };

  test.for(Object.keys(takers))('%s', async (name) => {
    const warnings = [];
    const listener = ({ code, message }) => warnings.push({ code, message });
    process.on('warning', listener);
    for (const options of [{}, { [`${name}Typo`]: 1 }, { [`${name}Typo`]: 2 }]) await takers[name](options);
    await setImmediate();
    process.off('warning', listener);
    expect(warnings).toEqual([{ code: 'HEDDLE_UNKNOWN_OPTION', message: expect.stringContaining(`"${name}Typo"`) }]);
  });
});
