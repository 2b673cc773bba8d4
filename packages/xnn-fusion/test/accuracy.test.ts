// The error bounds that docs/compiler.md states, in units in the last place of the exact result.
import { availableTargets, fuse } from '@heddle/xnn-fusion';
import { describe, expect, test } from 'vitest';
import { seeded } from './support/random.js';
import { interpret, runToArrays } from './support/reference.js';

const BOUNDS = { sqrt: 0.5, exp: 2, log: 2, sin: 4, cos: 4, tanh: 8, erf: 8, sigmoid: 4, pow: 8 };
const LEAST_NORMAL = 2 ** -126;

const r = seeded(5);
const edges = [0, 1, 2, 3, 0.5, 1.5, 2 ** -149, LEAST_NORMAL, 2 ** 24 - 1, 3.4028235e38, Infinity, NaN].flatMap((x) => [
  x,
  -x,
]);
/** Evenly spaced bit patterns, which take in every exponent, and then the range where the functions bend. */
const everywhere = Float32Array.from([
  ...new Float32Array(Uint32Array.from({ length: 2 ** 17 }, (_, i) => i * 2 ** 15 + r.int(0, 2 ** 15 - 1)).buffer),
  ...r.list(2 ** 16, () => (r.next() * 2 - 1) * r.pick([1, 4, 10, 105])),
  ...r.list(2 ** 14, (i) => (i * Math.PI) / 2),
  // The floats that come nearest to a multiple of pi / 2.
  16367173 * 2 ** 72,
  16367173 * 2 ** 73,
  252.89820861816406,
  ...edges,
]);

function ulps(actual, exact) {
  if (Object.is(actual, Math.fround(exact))) return Math.min(Math.abs(actual - exact) / unit(exact) || 0, 0.5);
  if (exact === 0 && actual === 0) return Infinity;
  // Infinity stands for the first value past the largest float.
  const finite = (x) => Math.min(Math.max(x, -(2 ** 128)), 2 ** 128);
  const error = Math.abs(finite(actual) - finite(exact)) / unit(finite(exact));
  return Number.isNaN(error) ? Infinity : error;
}
const unit = (x) => 2 ** (Math.floor(Math.log2(Math.max(Math.abs(x), LEAST_NORMAL))) - 23);

function expectWithinBound(name, target, ...arrays) {
  const build = (g, ...operands) => g[name](...operands);
  const exact = interpret(
    build,
    arrays.map((data) => ({ data: Float64Array.from(data) })),
  ).data;
  using fused = fuse(build, { target });
  const [actual] = runToArrays(
    fused,
    arrays.map((data) => ({ data, shape: [data.length] })),
  );
  let worst = { error: 0 };
  actual.forEach((value, i) => {
    const isFlushed = name === 'sigmoid' && value === 0 && exact[i] < LEAST_NORMAL;
    const error = isFlushed ? 0 : ulps(value, exact[i]);
    if (error > worst.error) worst = { error, at: arrays.map((data) => data[i]), value, exact: exact[i] };
  });
  expect(
    worst.error,
    JSON.stringify(worst, (_, x) => (typeof x === 'number' ? String(x) : x)),
  ).toBeLessThanOrEqual(BOUNDS[name]);
  expect(fused.explain(arrays.map(({ length }) => ({ shape: [length] }))).kernels).toMatchObject([
    { interpreted: false },
  ]);
}

describe.each(availableTargets())('on %s', (target) => {
  test.each(Object.keys(BOUNDS).filter((name) => name !== 'pow'))('%s meets its bound over its whole range', (name) => {
    expectWithinBound(name, target, everywhere);
  });

  test('pow meets its bound over its whole range, and has the special cases of C', () => {
    const pairs = [
      ...edges.flatMap((x) => edges.map((y) => [x, y])),
      ...Array.from(everywhere, (x) => [
        x,
        r.chance(0.2) ? r.int(-9, 9) : ((r.next() * 2 - 1) * 110) / Math.log(Math.abs(x)),
      ]),
    ];
    expectWithinBound('pow', target, ...[0, 1].map((i) => Float32Array.from(pairs, (pair) => pair[i])));
  });

  test.each(['f16', 'bf16'])('conversions from and to %s are exact', (dtype) => {
    const cases = [
      [
        (g, x) => g.convert(x, 'f32'),
        { data: Uint16Array.from({ length: 65536 }, (_, i) => i), shape: [65536], dtype },
      ],
      [(g, x) => g.convert(x, dtype), { data: everywhere, shape: [everywhere.length] }],
      [
        (g, x) => g.convert(x, dtype),
        { data: new Float32Array(Uint32Array.from({ length: 2 ** 19 }, (_, i) => i << 12).buffer), shape: [2 ** 19] },
      ],
    ];
    for (const [build, input] of cases) {
      using fused = fuse(build, { target });
      const expected = interpret(build, [input]).data;
      expect(runToArrays(fused, [input])[0].findIndex((x, i) => !Object.is(x, expected[i]))).toBe(-1);
    }
  });
});

test("the interpreter's erf and half floats have their known values", () => {
  const of = (build, data, dtype) => [...interpret(build, [{ data, dtype }]).data];
  const known = [0.5204998778130465, -0.8427007929497149, 0.9999779095030014];
  of((g, x) => g.erf(x), [0.5, -1, 3], 'f64').forEach((value, i) => expect(value).toBeCloseTo(known[i], 14));
  expect(of((g, x) => g.convert(x, 'f16'), [1, -2, 65504, 65520, 2 ** -24, 2 ** -25, 1 + 2 ** -11])).toEqual([
    0x3c00, 0xc000, 0x7bff, 0x7c00, 1, 0, 0x3c00,
  ]);
});
