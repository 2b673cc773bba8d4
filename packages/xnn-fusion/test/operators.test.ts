import { availableTargets, fuse } from '@heddle/xnn-fusion';
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { seeded } from './support/random.js';
import { firstMismatch, g, interpret, runToArrays } from './support/reference.js';
import { coded } from './support/thunks.js';

const range = (length) => Array.from({ length }, (_, i) => i);
const sum = (list) => list.reduce((a, b) => a + b, 0);
const matrix = (rows, dtype = 'f32') => ({ data: rows.flat(), shape: [rows.length, rows[0].length], dtype });
const list = (data, dtype = 'f32') => ({ data, shape: [data.length], dtype });
const columnsOf = (rows) => rows[0].map((_, j) => rows.map((row) => row[j]));
const valuesOf = (build, ...inputs) => [...interpret(build, inputs).data];

/** Small whole numbers, so that sums are exact and there are ties. */
function randomRows(height, width) {
  const floats = seeded(height * width).floats(height * width);
  return range(height).map((i) => range(width).map((j) => Math.abs(Math.round(floats[i * width + j] * 1000)) % 4));
}

const sortedPositions = (row, sign) => range(row.length).sort((a, b) => sign * (row[a] - row[b]));

/** Each is a builder on one matrix, and the same in plain JavaScript. */
const cases = {
  iota: [(g, x) => g.iota(x.dims[1]), (rows) => range(rows[0].length)],
  oneHot: [
    (g, x) => g.oneHot(g.convert(x, 'i64'), x.dims[1], { axis: 1 }),
    (rows) => rows.map((row) => row.map((_, at) => row.map((index) => Number(index === at)))),
  ],
  stack: [(g, x) => g.stack([x, g.add(x, 9)], -1), (rows) => rows.flat().map((x) => [x, x + 9])],
  cumsum: [(g, x) => g.cumsum(x), (rows) => rows.map((row) => row.map((_, j) => sum(row.slice(0, j + 1))))],
  'cumsum from the end, without each element': [
    (g, x) => g.cumsum(x, 0, { exclusive: true, reverse: true }),
    (rows) => rows.map((row, i) => row.map((_, j) => sum(columnsOf(rows)[j].slice(i + 1)))),
  ],
  cumprod: [
    (g, x) => g.cumprod(x, 0),
    (rows) => rows.map((row, i) => row.map((_, j) => rows.slice(0, i + 1).reduce((all, each) => all * each[j], 1))),
  ],
  scatterAdd: [
    (g, x) => g.scatterAdd(x, g.and(g.iota(x.dims[1]), 1), x, 1),
    (rows) => rows.map((row) => row.map((x, j) => x + sum(row.filter((_, at) => at % 2 === j)))),
  ],
  'scatterAdd of a number': [
    (g, x) => g.scatterAdd(g.constant([0, 0, 0, 0]), g.convert(x, 'i32'), 1),
    (rows) => range(4).map((bin) => rows.flat().filter((x) => x === bin).length),
  ],
  sort: [(g, x) => g.sort(x, 0), (rows) => columnsOf(columnsOf(rows).map((column) => column.sort()))],
  argSort: [(g, x) => g.argSort(x), (rows) => rows.map((row) => sortedPositions(row, 1))],
  'argSort, descending': [
    (g, x) => g.argSort(x, -1, { descending: true }),
    (rows) => rows.map((row) => sortedPositions(row, -1)),
  ],
  einsum: [
    (g, x) => g.einsum('ik,jk->ij', x, g.add(x, 1)),
    (rows) => rows.map((a) => rows.map((b) => sum(a.map((x, k) => x * (b[k] + 1))))),
  ],
  'einsum of a diagonal': [
    (g, x) => g.einsum('ii->i', g.dot(x, x, { transposeB: true })),
    (rows) => rows.map((row) => sum(row.map((x) => x * x))),
  ],
};

const logOfSum = (x) => Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x)));
const functions = {
  ...Object.fromEntries(
    'tan asin acos atan sinh cosh asinh acosh atanh sign'.split(' ').map((name) => [name, Math[name]]),
  ),
  isNaN: (x) => Number(Number.isNaN(x)),
  softplus: logOfSum,
  softsign: (x) => x / (1 + Math.abs(x)),
  mish: (x) => x * Math.tanh(logOfSum(x)),
  selu: (x) => 1.0507009873554805 * (x < 0 ? 1.6732632423543772 * Math.expm1(x) : x),
  celu: (x) => (x < 0 ? Math.expm1(x) : x),
};

describe.each(availableTargets())('on %s', (target) => {
  test.for(Object.keys(cases))('%s is compiled, and one graph serves every size', (name) => {
    const [build, reference] = cases[name];
    let builds = 0;
    using fused = fuse((g, x) => (builds++, build(g, x)), { target, varyingAxes: [[0, 1]] });
    for (const rows of [randomRows(3, 5), randomRows(6, 41), randomRows(2, 3)])
      expect([...runToArrays(fused, [matrix(rows)])[0]]).toEqual(reference(rows).flat(2));
    expect(builds).toBe(1);
    expect(fused.explain([{ shape: [3, 5] }]).kernels.filter((kernel) => kernel.interpreted)).toEqual([]);
  });

  test.for(Object.keys(cases))('%s takes a value whose sizes the builder has since fixed', (name) => {
    const [build, reference] = cases[name];
    const rows = randomRows(3, 5);
    for (const axis of [0, 1]) {
      using fused = fuse((g, x) => x.shape[axis] && build(g, x), { target, varyingAxes: [[0, 1]] });
      expect([...runToArrays(fused, [matrix(rows)])[0]]).toEqual(reference(rows).flat(2));
    }
  });

  test('the composed functions agree with their definitions', () => {
    const x = Float32Array.of(-30, -2, -1, -0.75, -0.25, 0, 1e-6, 0.3, 0.5, 1, 1.5, 20, NaN);
    const names = Object.keys(functions);
    using fused = fuse((g, x) => names.map((name) => g[name](x)), { target, varyingAxes: [[0]] });
    runToArrays(fused, [x]).forEach((actual, i) =>
      x.forEach((value, at) => {
        const expected = functions[names[i]](value);
        const isClose = Math.abs(actual[at] - expected) <= 2e-6 * Math.abs(expected);
        if (!isClose) expect(actual[at], `${names[i]}(${value})`).toBe(expected);
      }),
    );
  });

  test('long rows are merge-sorted, on any thread', () => {
    const [rows, length] = [3, 20_001];
    const data = seeded(1).floats(rows * length);
    using fused = fuse((g, x) => g.sort(x), { target });
    const input = { data, shape: [rows, length] };
    expect(String(fused.explain([input]))).toContain(`sort i32[${rows}x${length}]`);
    const expected = range(rows).flatMap((i) => [...data.slice(i * length, (i + 1) * length).sort()]);
    expect(firstMismatch(runToArrays(fused, [input])[0], expected)).toBeUndefined();
  });

  test('sort puts NaN last, or first if it descends, and takes the ends of every type', () => {
    using fused = fuse((g, x) => [g.sort(x), g.sort(x, 0, { descending: true })], { target });
    for (const data of [
      Float32Array.of(2, NaN, -Infinity, Infinity, -1),
      Float64Array.of(1 + 2 ** -40, NaN, 1),
      Int32Array.of(2 ** 31 - 1, -(2 ** 31), 0, -(2 ** 31)),
      Uint8Array.of(255, 0, 7),
      BigInt64Array.of(2n ** 62n + 1n, -1n, 2n ** 62n),
      Float32Array.of(7),
      Float32Array.of(),
    ]) {
      expect(runToArrays(fused, [data])).toEqual([data.toSorted(), data.toSorted().reverse()]);
    }
  });
});

test.for(Object.keys(cases))('%s gives the same for fixed sizes', (name) => {
  const [build, reference] = cases[name];
  const rows = randomRows(3, 7);
  using fused = fuse(build);
  expect([...runToArrays(fused, [matrix(rows)])[0]]).toEqual(reference(rows).flat(2));
});

test('mod has the sign of the divisor', () => {
  expect(valuesOf((g, a, b) => g.mod(a, b), list([7, -7, 7, -6], 'i32'), list([3, 3, -3, 3], 'i32'))).toEqual([
    1, 2, -2, 0,
  ]);
});

test('reduceLogSumExp does not overflow', () => {
  const rows = [
    [1000, 1000],
    [-Infinity, -Infinity],
  ];
  const actual = valuesOf((g, x) => g.reduceLogSumExp(x, 1), matrix(rows));
  expect(firstMismatch(actual, [1000 + Math.LN2, -Infinity], 1e-6)).toBeUndefined();
});

test('oneHot gives zeros for an index outside its axis, however large', () => {
  const indices = list([-1n, 2n, 2n ** 32n, 1n], 'i64');
  expect(valuesOf((g, x) => g.oneHot(x, 2, { dtype: 'u8' }), indices)).toEqual([0, 0, 0, 0, 0, 0, 0, 1]);
});

test('scatterAdd fails the run for an index outside its axis', () => {
  using fused = fuse((g, x, indices) => g.scatterAdd(x, indices, 1));
  expect(() => fused.runSync([list([0, 0]), Int32Array.of(2)])).toThrow(coded('OUT_OF_RANGE'));
});

test.for([
  [(g, x) => g.stack([x, g.reshape(x, [2, 1])]), /stack: the shapes \[2\] and \[2, 1\] differ/],
  [(g, x) => g.oneHot(x, 3), /oneHot: f32\[2\] cannot be indices/],
  [(g) => g.oneHot(g.iota(2), -1), /oneHot: the depth must be a whole number, 0 or more, not -1/],
  [(g) => g.oneHot(g.iota(2), 3, 0), /as an option: { axis: 0 }/],
  [(g, x) => g.cumsum(x, 1), /cumsum: there is no axis 1/],
  [(g, x) => g.sort(x, 2), /sort: there is no axis 2/],
  [(g, x) => g.scatterAdd(x, g.iota(1), x), /updates of \[2\] do not broadcast to \[1\]/],
  [(g, x) => g.einsum('ij->i', x), /einsum: input 0 is \[2\]/],
  [(g, x) => g.einsum('i,i', x), /2 term\(s\) for 1 input/],
  [(g, x) => g.einsum(x, x), /pass an equation/],
  [(g) => g.atan(g.iota(2)), /atan: takes floats/],
])('bad operands are refused with the cause (%#)', ([build, message]) => {
  expect(() => interpret(build, [list([1, 2])])).toThrow(coded('INVALID_ARGUMENT', message));
});

test('the README lists every method of the builder, and no other', () => {
  const readme = readFileSync(new URL('../README.md', import.meta.url), 'utf8');
  const table = readme.split('## Operators')[1].trim().split('\n\n')[0].split('\n').slice(2).join();
  const listed = [...table.matchAll(/`(\w+)`/g)].map(([, name]) => name);
  expect(listed.sort()).toEqual(Object.keys(g).sort());
  for (const [, name] of readme.matchAll(/\bg\.(\w+)/g)) expect(listed).toContain(name);
});
