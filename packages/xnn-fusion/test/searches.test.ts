// The kernels that branch on their data, beside the interpreter, between guard zones, and for changing sizes.
import { expect, test } from 'vitest';
import { symbol } from '../dist/graph/dim.js';
import { availableTargets, fuse } from '@heddle/xnn-fusion';
import { compileGuarded } from './support/guarded-program.js';
import { seeded } from './support/random.js';
import { firstMismatch, g, interpret } from './support/reference.js';

const r = seeded(17);
const filled = (shape, next, dtype = 'f32') => ({
  shape,
  dtype,
  data: (dtype === 'f32' ? Float32Array : Int32Array).from({ length: shape.reduce((a, b) => a * b, 1) }, next),
});
const coarse = () => (r.chance(0.03) ? r.pick([NaN, Infinity, -Infinity, -0]) : r.int(-20, 20) / 4);

/** `inputsFor` gives the inputs for a size. The first of the sizes must differ from all their others. */
function check(build, inputsFor, sizes, tolerance = 0) {
  const typesOf = (inputs, n) =>
    inputs.map(({ dtype, shape }) => ({ dtype, dims: shape.map((size) => (size === sizes[0] ? n : size)) }));
  for (const target of availableTargets()) {
    for (const n of [sizes[0], symbol(0)]) {
      using program = compileGuarded(build, typesOf(inputsFor(sizes[0]), n), [sizes[0]], { target, threads: 2 });
      expect(program.kernels.join()).not.toContain('interpreted');
      for (const size of n === sizes[0] ? [n] : sizes) {
        const inputs = inputsFor(size);
        const { outputs, isIntact } = program.run([size], inputs);
        expect([program.serves([size]), isIntact]).toEqual([true, true]);
        interpret(build, inputs).forEach(({ data }, i) =>
          expect(firstMismatch(outputs[i], data, tolerance), `${target} ${size}`).toBeUndefined(),
        );
      }
    }
  }
}

test.each([2, 7, 40])('the top %i keep ties in order, with NaN first', (k) =>
  check(
    (g, x) => [g.topK(x, k).indices, g.topK(x, k, { largest: false }).indices],
    (n) => [filled([3, n], coarse)],
    [41, 48, 1000],
  ),
);

test('a long top is right where its keys rise, fall, are all the lowest, or crowd into a few lanes', () => {
  const patterns = [(i) => i, (i) => -i, () => -(2 ** 31), (i) => (i % 16 === 3 ? i : -(2 ** 31)), () => r.int(0, 1e6)];
  const keys = (n) => Int32Array.from(patterns.flatMap((at) => Array.from({ length: n }, (_, i) => at(i))));
  check(
    (g, x) => [g.topK(x, 48).indices],
    (n) => [{ dtype: 'i32', shape: [patterns.length, n], data: keys(n) }],
    [95, 96, 1501],
  );
});

test('nonZero lists positions, and then zeros', () => {
  const build = (g, x) => Object.values(g.nonZero(x));
  check(build, (n) => [filled([n], () => (r.chance(0.8) ? 0 : coarse()))], [37, 2, 16, 500]);
  expect(interpret(build, [{ data: [0, NaN, -0, 2], shape: [2, 2] }]).map(({ data }) => [...data])).toEqual([
    [1, 3, 0, 0],
    [2],
  ]);
});

test.each([{ overlap: 0.3 }, { overlap: 0.6, leastScore: 1, limit: 11 }, {}])('suppress with %j', (options) =>
  check(
    (g, boxes, scores) => [g.suppress(boxes, scores, options)],
    (n) => [filled([2, n, 4], () => r.int(0, 30)), filled([2, 3, n], coarse)],
    [50, 12, 333],
  ),
);

test.each([{ samples: 2 }, {}, { mode: 'max' }])('alignRegions with %j', (options) =>
  check(
    (g, x, regions, images) => [g.alignRegions(x, regions, images, [2, 3], options)],
    (n) => [
      filled([2, 9, 8, 19], () => r.next()),
      filled([n, 4], () => 12 * r.next() - 2),
      filled([n], () => r.int(0, 1), 'i32'),
    ],
    [5, 2, 30],
    1e-5,
  ),
);

function forestOf(width, combine) {
  const [leaves, splits] = [20, 60];
  const earlier = () => Array.from({ length: splits }, (_, i) => r.int(Math.max(i - 5, 0), leaves + i - 1));
  const { data, shape } = filled([leaves, width], () => r.int(-9, 9));
  return {
    leaves: g.constant(data, shape),
    features: r.list(splits, () => r.int(0, 3)),
    thresholds: r.list(splits, () => r.int(-20, 20) / 4),
    yes: earlier(),
    no: earlier(),
    roots: [r.list(11, () => r.int(0, leaves + splits - 1)), [leaves + splits - 1]],
    combine,
  };
}

test.each([
  [1, 'sum'],
  [3, 'max'],
  [21, 'sum'],
])('trees with leaves of %i, by %s', (width, combine) => {
  const forest = forestOf(width, combine);
  check(
    (g, x) => [g.trees(x, forest)],
    (n) => [filled([n, 4], coarse)],
    [130, 2, 256],
  );
});

test('trees that could be walked for ever, or out of a row, are refused', () => {
  const forest = forestOf(1, 'sum');
  const x = g.constant([1, 2, 3, 4], [1, 4]);
  expect(() => g.trees(x, { ...forest, yes: forest.yes.with(3, 23) })).toThrow('split 3 needs');
  expect(() => g.trees(x, { ...forest, features: forest.features.with(0, 4) })).toThrow('has no column 4');
});

test.each(availableTargets())('64-bit arithmetic, division and shifts are compiled on %s', (target) => {
  const edges = [0n, 1n, -1n, 7n, -7n, 63n, 64n, 2n ** 63n - 1n, -(2n ** 63n), 2n ** 53n + 1n];
  const inputs = [[10, 1], [10]].map((shape) => ({ data: BigInt64Array.from(edges), shape }));
  const build = (g, a, b) => {
    const [x, y] = [a, b].map((each) => g.convert(each, 'f64'));
    const whole = ['div', 'rem', 'mul', 'shiftLeft', 'shiftRight', 'max'].map((fn) => g[fn](a, b));
    return [
      ...whole,
      g.convert(g.div(x, y), 'i64'),
      g.convert(g.mul(x, y), 'u32'),
      g.tanh(g.rem(x, y)),
      g.dot(g.add(a, b), g.sub(a, b)),
    ];
  };
  using fused = fuse(build, { target });
  expect(fused.runSync(inputs).map((result) => result.read())).toEqual(
    interpret(build, inputs).map(({ data }) => data),
  );
  // The two conversions of ten elements are not worth a kernel.
  expect(fused.explain(inputs).kernels.filter(({ interpreted }) => interpreted)).toHaveLength(2);
});

test.each(availableTargets())(
  'constant indices are checked against each length on %s, whatever came before',
  (target) => {
    using pick = fuse((g, x) => g.gather(x, g.constant([0, 7], undefined, 'i32')), { target });
    const run = (length) => {
      using picked = pick.runSync([{ shape: [length], data: Float32Array.from({ length }, (_, i) => i + length) }]);
      return [...picked.read()];
    };
    for (const length of [10, 12, 14]) expect(run(length)).toEqual([length, length + 7]);
    for (const length of [7, 3]) expect(() => run(length)).toThrow(expect.objectContaining({ code: 'OUT_OF_RANGE' }));
    expect(run(8)).toEqual([8, 15]);
  },
);
