import { describe, expect, test } from 'vitest';
import { narrow, widen } from '../dist/operators/support/host-tensors.js';
import { movementCases } from './support/movement-cases.js';
import { compare, oneNode, run } from './support/one-node.js';
import { expectClose, f32, i64, random } from './support/tensors.js';

describe('agrees with onnxruntime-node on every target, whether inputs are fed or stored', () => {
  const named = movementCases.map((entry) => [entry[0], entry[1], JSON.stringify(entry[3] ?? {}), entry]);
  test.for(named)('%s in opset %i %s (%#)', async ([, , , entry]) => {
    for (const firstStored of [Infinity, 1, 0]) {
      await compare(oneNode(entry, firstStored), (actual, expected, what) =>
        expectClose(actual, expected, undefined, what),
      );
    }
  });
});

const x = random([2, 3]);
const image = random([1, 2, 4, 4]);

test.for([
  ['Resize', [image], 'INVALID_ARGUMENT', /exactly one of scales and sizes/],
  ['Resize', [image, undefined, f32([1, 1, 0, 2])], 'INVALID_ARGUMENT', /scales must be above 0/],
  ['Resize', [f32([1]), undefined, undefined, i64([2 ** 26])], 'RESOURCE_EXHAUSTED', /past the limit/],
  ['Pad', [x, i64([0, -2, 0, -2])], 'INVALID_ARGUMENT', /remove more than there is/],
  ['Tile', [x, i64([2])], 'INVALID_ARGUMENT', /a count for each axis/],
  ['GatherND', [x, i64([0, 3])], 'OUT_OF_RANGE', /./],
  [
    'ScatterND',
    [x, i64([0, 3]), f32(1)],
    'OUT_OF_RANGE',
    /^ScatterND node "make_y0": the index 3 is outside an axis of size 3/,
  ],
  [
    'ScatterElements',
    [x, i64([-3], [1, 1]), f32([1], [1, 1])],
    'OUT_OF_RANGE',
    /^ScatterElements node .* index -3 is outside an axis of size 2/,
  ],
  [
    'TensorScatter',
    [image, random([1, 2, 2, 4]), i64([3])],
    'OUT_OF_RANGE',
    /^TensorScatter node .* does not fit in a cache of 4/,
  ],
  ['GridSample', [image, random([1, 2, 2, 3])], 'INVALID_ARGUMENT', /does not suit/],
])('%s refuses inputs that do not suit it (%#)', async ([op, inputs, code, message]) => {
  await expect(run(...oneNode([op, 24, inputs]))).rejects.toMatchObject({
    code,
    message: expect.stringMatching(message),
  });
});

test.for([
  ['f16', 0x3c00, 0x7c00, 2 ** -10],
  ['bf16', 0x3f80, 0x7f80, 2 ** -7],
])('every %s survives widening, and halves round to even', ([dtype, one, infinity, step]) => {
  const data = new Uint16Array(2 ** 16).map((_, bits) => bits).filter((bits) => (bits & 0x7fff) <= infinity);
  const wide = widen({ dtype, shape: [data.length], data });
  expect([wide.data[one], wide.data[one + 1], wide.data[infinity]]).toEqual([1, 1 + step, Infinity]);
  expect(narrow(wide, dtype).data.findIndex((bits, i) => bits !== data[i])).toBe(-1);
  const ties = { dtype: 'f32', shape: [3], data: Float32Array.of(1 + step / 2, 1 + 1.5 * step, NaN) };
  expect([...widen(narrow(ties, dtype)).data]).toEqual([1, 1 + 2 * step, NaN]);
});
