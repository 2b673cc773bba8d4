import { availableTargets, fuse } from '@heddle/xnn-fusion';
import { expect, test } from 'vitest';
import { runGuarded } from './support/guarded.js';
import { seeded, sizeOf } from './support/random.js';
import { firstMismatch, runToArrays } from './support/reference.js';

const hostTensor = (r, shape) => ({ data: r.floats(sizeOf(shape)), shape, dtype: 'f32' });
const usesBlocks = (explanation) => String(explanation).includes('winograd-output');

/** A layer with a residual, and its results by the direct kernel, which is what a run-time filter gets. */
function layer(seed, image, [height, width, columns], padding) {
  const r = seeded(seed);
  const [x, filter, bias] = [image, [height, width, image[3], columns], [columns]].map((shape) => hostTensor(r, shape));
  const withFilter = (g, x, w) => {
    const y = g.add(g.convolution(x, w, { padding }), g.constant(bias.data, bias.shape));
    return g.add(g.relu(y), g.reduceMax(x, [1, 2, 3]));
  };
  using direct = fuse(withFilter);
  using y = direct.runSync([x, filter]);
  expect(usesBlocks(direct.explain([x, filter]))).toBe(false);
  return {
    inputs: [x],
    build: (g, x) => withFilter(g, x, g.constant(filter.data, filter.shape)),
    expected: [{ data: y.read(), shape: y.shape, dtype: 'f32' }],
  };
}

// prettier-ignore
test.each([
  ['whole blocks', [1, 16, 16, 64], [3, 3, 64], 'same'],
  ['ragged edges and channels', [1, 23, 18, 61], [3, 3, 43], 'same'],
  ['no padding', [1, 21, 27, 48], [3, 3, 56], 'valid'],
  ['uneven padding that is wider than the filter', [1, 19, 17, 48], [3, 3, 50], [[5, 0], [1, 7]]],
  ['long lines', [1, 9, 70, 40], [3, 3, 40], 'same'],
  ['a single line of blocks', [1, 3, 90, 64], [3, 3, 64], 'same'],
  ['a small image', [1, 7, 7, 160], [3, 3, 140], 'same'],
  ['a 5x5 filter', [1, 15, 15, 40], [5, 5, 40], 'same'],
  ['a 2x2 filter', [1, 30, 31, 64], [2, 2, 64], 'valid'],
  ['samples down a column', [1, 203, 1, 96], [5, 1, 100], 'valid'],
  ['samples along a line', [1, 1, 301, 100], [1, 3, 96], 'same'],
  ['a 1x7 filter', [1, 6, 18, 192], [1, 7, 192], 'same'],
])('a convolution in blocks agrees with the direct one, and stays in its buffers: %s', (_, ...shapes) => {
  const graph = layer(1, ...shapes);
  for (const target of availableTargets()) {
    const { outputs, explanation, isIntact } = runGuarded(graph, { target, threads: 1 });
    expect([usesBlocks(explanation), isIntact]).toEqual([true, true]);
    expect(firstMismatch(outputs[0], graph.expected[0].data, 1e-5)).toBeUndefined();
    const banded = runGuarded(graph, { target, threads: 2, useSlinky: true, useWinograd: true });
    expect([firstMismatch(banded.outputs[0], outputs[0]), banded.isIntact]).toEqual([undefined, true]);
  }
});

test('each picture of a batch gets the results that it gets alone', () => {
  const r = seeded(2);
  const [x, filter] = [hostTensor(r, [3, 14, 14, 96]), hostTensor(r, [3, 3, 96, 96])];
  using fused = fuse((g, x) => g.convolution(x, g.constant(filter.data, filter.shape), { padding: 'same' }));
  const [all] = runToArrays(fused, [x]);
  const [last] = runToArrays(fused, [{ data: x.data.subarray(-14 * 14 * 96), shape: [1, 14, 14, 96] }]);
  expect(usesBlocks(fused.explain([x]))).toBe(true);
  expect(firstMismatch(all.subarray(-last.length), last, 1e-5)).toBeUndefined();
});

test('a convolution that feeds a rounding stays direct, so that whole numbers stay whole', () => {
  const filter = new Float32Array(9 * 64 * 64).fill(1);
  using fused = fuse((g, x) => g.floor(g.convolution(x, g.constant(filter, [3, 3, 64, 64]))));
  const [y] = runToArrays(fused, [{ data: new Float32Array(32 * 32 * 64).fill(3), shape: [1, 32, 32, 64] }]);
  expect(new Set(y)).toEqual(new Set([3 * 9 * 64]));
});

test('without blocks, sums of whole numbers are exact, and a NaN reaches only the windows that hold it', () => {
  const filter = new Float32Array(9 * 64 * 64).fill(1);
  using fused = fuse((g, x) => g.convolution(x, g.constant(filter, [3, 3, 64, 64])), { useWinograd: false });
  const data = new Float32Array(32 * 32 * 64).fill(3).with((10 * 32 + 10) * 64, NaN);
  const [y] = runToArrays(fused, [{ data, shape: [1, 32, 32, 64] }]);
  expect([new Set(y), y.filter(Number.isNaN).length]).toEqual([new Set([3 * 9 * 64, NaN]), 9 * 64]);
});

test('blocks are left out for few channels or to save scratch, and those of a large picture never exist whole', () => {
  const explain = (side, channels, options) => {
    const filter = seeded(3).floats(9 * channels * channels);
    using fused = fuse((g, x) => g.convolution(x, g.constant(filter, [3, 3, channels, channels])), {
      threads: 2,
      ...options,
    });
    return fused.explain([{ shape: [1, side, side, channels] }]);
  };
  const plans = [explain(128, 32), explain(512, 16), explain(128, 32, { useSlinky: true }), explain(720, 64)];
  expect(plans.map(usesBlocks)).toEqual([true, false, false, true]);
  expect(plans[3].scratchBytes).toBeLessThan(2 ** 25);
});
