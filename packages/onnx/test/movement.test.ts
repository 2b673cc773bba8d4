import { InferenceSession } from '@heddle/onnx';
import { describe, expect, test } from 'vitest';
import { narrow, widen } from '../dist/operators/host-tensors.js';
import { movementCases } from './support/movement-cases.js';
import { runOracle } from './support/oracle.js';
import { bool, expectClose, f32, i64, random } from './support/tensors.js';
import { model, node, stored } from './support/writer.js';

/** A model of one node, whose inputs from `firstStored` on are initializers, and its feeds. */
function build([op, opset, inputs, attributes = {}, types = [inputs[0].type]], firstStored) {
  const names = inputs.map((input, i) => (input ? `x${i}` : ''));
  const given = inputs.flatMap((input, i) => (input ? [{ name: names[i], input, isStored: i >= firstStored }] : []));
  const feeds = Object.fromEntries(given.filter(({ isStored }) => !isStored).map(({ name, input }) => [name, input]));
  const outputs = Object.fromEntries(types.map((type, i) => [`y${i}`, { type }]));
  const initializers = given.filter(({ isStored }) => isStored).map(({ name, input }) => stored(name, input));
  const nodes = [node(op, names, Object.keys(outputs), attributes)];
  return [model({ opset, nodes, inputs: feeds, outputs, initializers }), feeds];
}

describe('agrees with onnxruntime-node, whether inputs are fed or stored', () => {
  test.for(movementCases.map((entry) => [entry[0], entry[1], JSON.stringify(entry[3] ?? {}), entry]))(
    '%s in opset %i %s (%#)',
    async ([, , , entry]) => {
      const [expected] = await runOracle(...build(entry, Infinity));
      for (const firstStored of [Infinity, 1, 0]) {
        const [bytes, feeds] = build(entry, firstStored);
        await using session = await InferenceSession.create(bytes);
        const actual = await session.run(feeds);
        for (const name of Object.keys(expected)) expectClose(actual[name], expected[name], undefined, name);
      }
    },
  );
});

const x = random([2, 3]);
const image = random([1, 2, 4, 4]);

test.for([
  ['Resize', [image], 'INVALID_ARGUMENT', /exactly one of scales and sizes/],
  ['Resize', [image, undefined, f32([1, 1, 0, 2])], 'INVALID_ARGUMENT', /scales must be above 0/],
  ['Resize', [f32([1]), undefined, undefined, i64([2 ** 26])], 'UNIMPLEMENTED', /the limit is/],
  ['Pad', [x, i64([0, -2, 0, -2])], 'INVALID_ARGUMENT', /remove more than there is/],
  ['Tile', [x, i64([2])], 'INVALID_ARGUMENT', /a count for each axis/],
  ['GatherND', [x, i64([0, 3])], 'OUT_OF_RANGE', /./],
  ['ScatterND', [x, i64([0, 3]), f32(1)], 'OUT_OF_RANGE', /index 3 is outside an axis of 3/],
  ['ScatterElements', [x, i64([-3], [1, 1]), f32([1], [1, 1])], 'OUT_OF_RANGE', /index -3 is outside an axis of 2/],
  ['TensorScatter', [image, random([1, 2, 2, 4]), i64([3])], 'OUT_OF_RANGE', /do not fit in a cache of 4/],
  ['Compress', [f32([1]), bool([false, true])], 'OUT_OF_RANGE', /picks position 1/],
  ['RoiAlign', [image, f32([0, 0, 1, 1], [1, 4]), i64([1])], 'OUT_OF_RANGE', /of image 1, in a batch of 1/],
  ['GridSample', [image, random([1, 2, 2, 3])], 'INVALID_ARGUMENT', /does not suit/],
])('%s refuses inputs that do not suit it (%#)', async ([op, inputs, code, message]) => {
  const [bytes, feeds] = build([op, 24, inputs], Infinity);
  await using session = await InferenceSession.create(bytes);
  await expect(session.run(feeds)).rejects.toMatchObject({ code, message: expect.stringMatching(message) });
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
