import { ThreadPool } from '@heddle/tasking';
import { availableTargets, constant, ConvolutionThunk, DotThunk, FusionThunk, tensor } from '@heddle/xnn-fusion';
import { describe, expect, test } from 'vitest';
import { recordActivity } from '@heddle/hip-callbacks';
import { threadId } from 'node:worker_threads';
import { sizeOf } from './support/random.js';
import { firstMismatch } from './support/reference.js';
import { coded, floats, operand, owned, zeros } from './support/thunks.js';

const info = { opName: 'op' };
const flags = [false, true];
const settings = flags.flatMap((useThreadPool) =>
  flags.flatMap((useSlinky) => flags.map((capture) => ({ useThreadPool, useSlinky, capture }))),
);
const indicesOf = (shape) =>
  shape.reduce((all, n) => all.flatMap((at) => Array.from({ length: n }, (_, i) => [...at, i])), [[]]);
const flat = (at, shape) => at.reduce((sum, i, axis) => sum * shape[axis] + (shape[axis] === 1 ? 0 : i), 0);

/** From the definition: each tap joins a position of the dense side to one of the strided side. */
function convolveByLoops(x, w, { input, filter, result, strides, dilations, padding, groups = 1, transposed }) {
  const y = new Float64Array(sizeOf(result));
  const [depth, outputs] = filter.slice(-2);
  const [dense, strided] = transposed ? [input, result] : [result, input];
  for (const [n, ...at] of indicesOf(dense.slice(0, -1))) {
    for (const tap of indicesOf(filter.slice(0, -2))) {
      const other = at.map((i, a) => i * (strides?.[a] ?? 1) + tap[a] * (dilations?.[a] ?? 1) - (padding?.[a][0] ?? 0));
      if (other.some((i, a) => i < 0 || i >= strided[a + 1])) continue;
      const [from, to] = transposed ? [at, other] : [other, at];
      for (const [c, o] of indicesOf([depth, outputs])) {
        const channel = Math.floor(o / (outputs / groups)) * depth + c;
        y[flat([n, ...to, o], result)] += x[flat([n, ...from, channel], input)] * w[flat([...tap, c, o], filter)];
      }
    }
  }
  return y;
}

describe.each(availableTargets())('on %s', (target) => {
  test.each(['f32', 'bf16'])('a sum and a product of %s have their known values under every option', async (dtype) => {
    for (const { capture, ...rest } of settings) {
      const options = { target, ...rest };
      const [lhs, rhs, result] = [0, 1, 2].map((index) => operand(index, [2, 2], dtype));
      using buffers = owned([
        tensor([1, 2, 3, 4], [4], dtype),
        (capture ? constant : tensor)([4, 3, 2, 1], [4], dtype),
        tensor([0, 0, 0, 0], [4], dtype),
      ]);
      using sum = FusionThunk.create({
        info,
        options,
        arguments: [lhs, rhs],
        results: [result],
        captured: capture ? [1] : [],
        build: (g, a, b) => g.add(a, b),
      });
      using product = DotThunk.create({ info, options, lhs, rhs, result, captureRhs: capture });
      for (const [thunk, values] of [
        [sum, [5, 5, 5, 5]],
        [product, [8, 5, 20, 13]],
      ]) {
        await thunk.execute({ buffers });
        using expected = tensor(values, [4], dtype);
        expect(buffers[2].read()).toEqual(expected.read());
      }
    }
  });

  test.each([
    ['bf16', 'f32', [256, 1], 257],
    ['i8', 'i32', [127, 127], 254],
  ])('a product of %s widens to %s without rounding', (from, to, row, expected) => {
    using thunk = new DotThunk({
      info,
      options: { target },
      lhs: operand(0, [1, 2], from),
      rhs: operand(1, [2, 1], from),
      result: operand(2, [1, 1], to),
    });
    using buffers = owned([tensor(row, [2], from), tensor([1, 1], [2], from), tensor([0], [1], to)]);
    thunk.executeSync({ buffers });
    expect([...buffers[2].read()]).toEqual([expected]);
  });

  test.each(indicesOf([2, 2, 2]))(
    'a batched product is right with transposeLhs %i, transposeRhs %i and captureRhs %i',
    (ta, tb, capture) => {
      const [m, k, n] = [5, 7, 19];
      const shapes = [
        [2, 3, ...(ta ? [k, m] : [m, k])],
        [1, 3, ...(tb ? [n, k] : [k, n])],
        [2, 3, m, n],
      ];
      const [a, b] = [floats(1, shapes[0]), floats(2, shapes[1])];
      const [lhs, rhs, result] = shapes.map((shape, index) => operand(index, shape));
      using thunk = DotThunk.create({
        info,
        options: { target },
        lhs,
        rhs,
        result,
        transposeLhs: !!ta,
        transposeRhs: !!tb,
        captureRhs: !!capture,
      });
      using buffers = owned([tensor(a), (capture ? constant : tensor)(b), zeros(...shapes[2])]);
      thunk.executeSync({ buffers });
      const expected = indicesOf(shapes[2]).map(([p, q, i, j]) =>
        indicesOf([k]).reduce(
          (sum, [l]) =>
            sum +
            a[flat([p, q, ...(ta ? [l, i] : [i, l])], shapes[0])] *
              b[flat([p, q, ...(tb ? [j, l] : [l, j])], shapes[1])],
          0,
        ),
      );
      expect(firstMismatch(buffers[2].read(), expected, 1e-5)).toBeUndefined();
    },
  );

  // prettier-ignore
  test.each([
    ['plain', { input: [2, 6, 7, 3], filter: [3, 2, 3, 5], result: [2, 4, 6, 5] }],
    ['strided, with uneven padding', { input: [1, 7, 8, 3], filter: [3, 3, 3, 4], result: [1, 4, 3, 4], strides: [2, 3], padding: [[0, 2], [1, 0]] }],
    ['dilated', { input: [1, 8, 9, 2], filter: [3, 2, 2, 3], result: [1, 4, 6, 3], dilations: [2, 3] }],
    ['grouped', { input: [1, 5, 5, 6], filter: [2, 2, 2, 9], result: [1, 4, 4, 9], groups: 3 }],
    ['depthwise', { input: [1, 5, 5, 17], filter: [3, 3, 1, 17], result: [1, 5, 5, 17], groups: 17, padding: [[1, 1], [2, 0]] }],
    ['1-D', { input: [2, 11, 4], filter: [3, 2, 6], result: [2, 5, 6], strides: [2], dilations: [2], groups: 2, padding: [[3, 0]] }],
    ['transposed', { input: [1, 3, 4, 4], filter: [3, 2, 2, 6], result: [1, 7, 11, 6], transposed: true, strides: [2, 3], dilations: [1, 2], groups: 2, padding: [[1, 0], [0, 1]], outputPadding: [1, 0] }],
    ['transposed 1-D', { input: [2, 5, 3], filter: [4, 3, 2], result: [2, 12, 2], transposed: true, strides: [2] }],
  ])('a convolution follows its definition: %s', async (_, spec) => {
    const [x, w] = [floats(1, spec.input), floats(2, spec.filter)];
    const [input, filter, result] = [spec.input, spec.filter, spec.result].map((shape, index) => operand(index, shape));
    for (const captureFilter of flags) {
      using thunk = ConvolutionThunk.create({ ...spec, info, options: { target }, input, filter, result, captureFilter });
      using buffers = owned([tensor(x), (captureFilter ? constant : tensor)(w), zeros(...spec.result)]);
      await thunk.execute({ buffers });
      expect(firstMismatch(buffers[2].read(), convolveByLoops(x, w, spec), 1e-5)).toBeUndefined();
    }
  });

  test('results are bit-identical for every thread count, and useThreadPool decides whether others take part', async () => {
    await using pool = new ThreadPool({ size: 3 });
    using buffers = owned([tensor(floats(1, [200, 300])), tensor(floats(2, [300, 250])), zeros(200, 250), zeros()]);
    const make = (options) =>
      FusionThunk.create({
        info,
        options: { target, ...options },
        arguments: [operand(0, [200, 300]), operand(1, [300, 250])],
        results: [operand(2, [200, 250]), operand(3, [])],
        build: (g, a, b) => [g.softmax(g.dot(a, b)), g.reduceSum(a)],
      });
    const bits = () => Buffer.concat([2, 3].map((i) => new Uint8Array(buffers[i].read().buffer)));
    const isHelped = (thunk) => {
      const recording = recordActivity({ domain: 'tasking' });
      thunk.executeSync({ buffers, pool });
      return recording
        .stop()
        .records.some(({ op, label, thread }) => op === 'help' && label.includes('f32[') && thread.id !== threadId);
    };
    using alone = make({ useThreadPool: false, threads: 4 });
    alone.executeSync({ buffers, pool });
    const expected = bits();
    for (const threads of [undefined, 2, 3, 4]) {
      using shared = make({ threads });
      buffers[2].unsafeView().fill(0);
      await expect.poll(() => isHelped(shared), { timeout: 30_000, interval: 1 }).toBe(true);
      expect(bits().equals(expected)).toBe(true);
    }
    for (let i = 0; i < 10; i++) expect(isHelped(alone)).toBe(false);
  });
});

const square = { info, lhs: operand(0, [2, 2]), rhs: operand(1, [2, 2]), result: operand(2, [2, 2]) };
const line = {
  info,
  input: operand(0, [1, 5, 1]),
  filter: operand(1, [3, 1, 1]),
  result: operand(2, [1, 2, 1]),
  strides: [2],
};

test.each([
  ['sides that do not fit', () => DotThunk.create({ ...square, rhs: operand(1, [3, 2]) }), /has 2 columns/],
  ['a missing side', () => DotThunk.create({ ...square, rhs: undefined }), /argument 1 must be/],
  [
    'a result of the wrong shape',
    () => ConvolutionThunk.create({ ...line, strides: [1] }),
    /f32\[1, ?3, ?1\]|f32\[1x3x1\]/,
  ],
  ['a stride of 0', () => ConvolutionThunk.create({ ...line, strides: [0] }), /strides/],
  ['stray output padding', () => ConvolutionThunk.create({ ...line, outputPadding: [1] }), /Set transposed/],
  [
    'a flag that is not one',
    () => DotThunk.create({ ...square, options: { useSlinky: 'yes' } }),
    /useSlinky must be true or false/,
  ],
])('creation refuses %s', (_, create, message) => {
  expect(create).toThrow(coded('INVALID_ARGUMENT', message));
});

test('a thunk prints its kind and its named operands, which a subclass can refine', () => {
  const spec = { info, arguments: [operand(0, [4])], results: [operand(1, [4])], build: (g, x) => g.neg(x) };
  class Negation extends FusionThunk {
    description() {
      return 'minus x';
    }
    details() {
      return ['exact'];
    }
    argumentName() {
      return 'x';
    }
  }
  const heads = (thunk) =>
    String(thunk)
      .split('\n  ')
      .map((text) => text.replace(/: f32.* in /, ' in '));
  expect(heads(FusionThunk.create(spec))).toEqual([
    'xnn-fusion op',
    'argument 0 in buffer 0 [0, 16)',
    'result 0 in buffer 1 [0, 16)',
  ]);
  expect(heads(Negation.create(spec)).slice(0, 3)).toEqual([
    'xnn-fusion op: minus x',
    'exact',
    'x in buffer 0 [0, 16)',
  ]);
  expect(heads(DotThunk.create({ ...square, transposeRhs: true, captureRhs: true }))).toEqual([
    'xnn-dot op: lhs x transposed rhs',
    'lhs in buffer 0 [0, 16)',
    'rhs in buffer 1 [0, 16), captured',
    'result in buffer 2 [0, 16)',
  ]);
  expect(heads(ConvolutionThunk.create(line)).slice(0, 4)).toEqual([
    'xnn-convolution op: 1-D',
    'strides: [2]',
    'input in buffer 0 [0, 20)',
    'filter in buffer 1 [0, 12)',
  ]);
});
