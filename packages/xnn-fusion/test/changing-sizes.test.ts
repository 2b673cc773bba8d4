import { recordActivity } from '@heddle/hip-callbacks';
import { availableTargets, dim, fuse } from '@heddle/xnn-fusion';
import { describe, expect, test } from 'vitest';
import { withInputs } from '../dist/graph/node.js';
import { parameter } from '../dist/graph/primitives.js';
import { verifyGraph } from '../dist/rewrite/verify.js';
import { firstMismatch, g, interpret, runToArrays } from './support/reference.js';
import { coded } from './support/thunks.js';

const ramp = (...shape) => ({
  shape,
  data: Float32Array.from({ length: shape.reduce((a, b) => a * b, 1) }, (_, i) => Math.sin(i + shape.length)),
});
const ints = (values, shape = [values.length]) => ({ data: Int32Array.from(values), shape });

function countCompiles(act) {
  const recording = recordActivity({ domain: 'xnn-fusion' });
  act();
  return recording.stop().records.filter(({ op }) => op === 'compile').length;
}

test.for([
  ['a size that is seen to change takes one more program', (g, x) => g.softmax(x), {}, 2],
  ['varyingAxes saves that one', (g, x) => g.softmax(x), { varyingAxes: [[0]] }, 1],
  ['arithmetic on dims keeps it', (g, x) => g.reshape(x, [dim.mul(x.dims[0], 2), 4]), { varyingAxes: [[0]] }, 1],
  [
    'a comparison takes one for each answer',
    (g, x) => (dim.isAtLeast(x.dims[0], 10) ? g.neg(x) : g.abs(x)),
    { varyingAxes: [[0]] },
    2,
  ],
  ['reading shape takes one for each size', (g, x) => g.mul(x, x.shape[0]), {}, 5],
])('%s', ([, build, options, programs]) => {
  using fused = fuse(build, options);
  const compiles = countCompiles(() => {
    for (const x of [3, 5, 9, 17, 40].map((rows) => ramp(rows, 8))) {
      expect(firstMismatch(runToArrays(fused, [x])[0], interpret(build, [x]).data, 1e-6)).toBeUndefined();
    }
  });
  expect(compiles).toBe(programs);
});

test('a size that changes cannot be used as a number by mistake', () => {
  using fused = fuse((g, x) => g.mul(x, x.dims[0] + 1), { varyingAxes: [[0]] });
  expect(() => fused.runSync([ramp(4)])).toThrow(/dim\.toNumber/);
});

test('a size that its type cannot hold is refused, whatever came before', () => {
  using fused = fuse((g, x) => g.sizes(x.dims, [1], 'u8'), { varyingAxes: [[0]] });
  expect([...runToArrays(fused, [ramp(255)])[0]]).toEqual([255]);
  expect(() => fused.runSync([ramp(256)])).toThrow(/256 does not fit in u8/);
});

test('equal products run once', () => {
  using fused = fuse((g, a, b) => g.add(g.exp(g.dot(a, b)), g.dot(a, b)));
  expect(fused.explain([ramp(8, 8), ramp(8, 8)]).kernels.filter(({ name }) => /^dot/.test(name))).toHaveLength(1);
});

test('the verifier names the pass that made a wrong shape', () => {
  const [x, y] = [3, 4].map((size, i) => parameter(i, { dtype: 'f32', dims: [size] }));
  const sum = g.add(x, x);
  expect(() => verifyGraph([sum], [sum], 'some')).not.toThrow();
  expect(() => verifyGraph([withInputs(sum, [x, y])], [sum], 'some')).toThrow(/"some": map of f32\[3\], f32\[4\]/);
});

const plainAttention = (g, q, k, v) => g.dot(g.softmax(g.mul(g.dot(q, k, { transposeB: true }), 0.25)), v);

test.for([
  ['written as attention', (g, q, k, v) => g.attention(q, k, v)],
  ['found in a plain graph', plainAttention],
])('with 32 heads, scratch grows with the length and not its square, %s', ([, build]) => {
  using fused = fuse(build, { threads: 2 });
  const scratchAt = (length) => fused.explain(new Array(3).fill({ shape: [32, length, 16] })).scratchBytes;
  expect(scratchAt(8192)).toBeLessThan(2.1 * scratchAt(4096));
  expect(scratchAt(8192)).toBeLessThan(1.1 * 2 * 32 * 8192 * 16 * 4); // packed keys and values
});

test('attention with 32 heads runs at 8,192 tokens', { timeout: 240_000 }, () => {
  using fused = fuse(plainAttention);
  const x = ramp(32, 8192, 16);
  const head = { shape: [8192, 16], data: x.data.subarray(-8192 * 16) };
  const expected = interpret(plainAttention, [{ shape: [2, 16], data: x.data.subarray(-32) }, head, head]);
  expect(firstMismatch(runToArrays(fused, [x, x, x])[0].subarray(-32), expected.data, 1e-4)).toBeUndefined();
});

describe.each(availableTargets())('on %s', (target) => {
  const run = (build, ...inputs) => {
    using fused = fuse(build, { target });
    return runToArrays(fused, inputs).map((data) => [...data]);
  };

  test('attention sees only the keys between its bounds', () => {
    const build = (g, x, v, from, to) => g.attention(x, x, v, { scale: 0, from, to, zeroMasked: true });
    const v = { shape: [4, 1], data: Float32Array.of(1, 3, 8, 4) };
    expect(run(build, ramp(4, 8), v, ints([0, 0, 2, 3], [4, 1]), ints([1, 2, 4, 3], [4, 1]))).toEqual([[1, 2, 6, 0]]);
  });

  test('a scatter applies its updates in order, and refuses an index outside its axis', () => {
    const build = (g, x, at, by) => ['copy', 'add'].map((combine) => g.scatter(x, at, by, { combine }));
    expect(run(build, ints([1, 2, 3]), ints([0, -1, 0]), ints([10, 20, 30]))).toEqual([
      [30, 2, 20],
      [41, 2, 23],
    ]);
    expect(() => run(build, ints([1, 2, 3]), ints([3]), ints([1]))).toThrow(coded('OUT_OF_RANGE'));
  });

  test('a loop carries its states, collects from each trip, and ends when its condition does', () => {
    const build = (g, x) => {
      const body = (trip, [value]) => {
        const next = g.mul(value, 2);
        return { states: [next, g.less(next, 20)], collected: [g.add(next, trip)] };
      };
      const { states, collected, trips } = g.loop(5, [x, g.scalar(true, 'bool')], body, { condition: 1 });
      return [states[0], collected[0], trips];
    };
    expect(run(build, ints([3], []))).toEqual([[24], [6, 13, 26, 0, 0], [3]]);
  });

  test('int64 converts in a kernel, with its high word', () => {
    const values = [0n, -1n, 5n, 2n ** 32n, -(2n ** 40n), 2n ** 31n, 2n ** 33n + 2n ** 31n];
    const build = (g, x) => ['f32', 'i32', 'bool'].map((dtype) => g.convert(x, dtype));
    const x = { shape: [values.length], data: BigInt64Array.from(values) };
    using fused = fuse(build, { target });
    expect(fused.explain([x]).kernels.some(({ interpreted }) => interpreted)).toBe(false);
    expect(run(build, x)).toEqual(interpret(build, [x]).map(({ data }) => [...data]));
  });
});

const byLength = (g, a, b) => g.mul(a, b.shape[0] > 1 ? b : g.neg(b));

test.for([
  ['input 1 changes', byLength, (a, b) => [a, b]],
  ['`b` changes', (g, { a, b }) => byLength(g, a, b), (a, b) => ({ a, b })],
])('a compile after the first says that %s', ([reason, build, inputsOf]) => {
  using fused = fuse(build);
  const recording = recordActivity({ domain: 'xnn-fusion' });
  for (const length of [2, 3]) fused.runSync(inputsOf(ints([1]), ints(Array(length).fill(1)))).dispose();
  const compiles = recording.stop().records.filter(({ op }) => op === 'compile');
  expect(compiles.map(({ detail }) => detail)).toEqual([undefined, reason]);
});
