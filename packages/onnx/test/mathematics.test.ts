import { InferenceSession, Tensor } from '@heddle/onnx';
import { describe, expect, test } from 'vitest';
import { countCompiles } from './support/compiles.js';
import { runOracle } from './support/oracle.js';
import { bool, expectClose, expectWithin, f32, i32, i64, random } from './support/tensors.js';
import { float, model, node } from './support/writer.js';

const x = random([2, 3, 4]);
const image = random([2, 6, 5, 4]);
const whole = i32([5, -7, 0, 12, 12, -7], [2, 3]);
const targets = i64([0, 2, 1, 1, 2, 2, 0, 1], [2, 4]);
const weights = f32([0.5, 2, 1]);
const each = (names, ...rest) => names.split(' ').map((op) => [op, ...rest]);

/** A model of one node, and its feeds. The one output has the first input's type by default. */
function build([op, opset, inputs, attributes = {}, types = [inputs[0].type]]) {
  const names = inputs.map((input, i) => (input ? `x${i}` : ''));
  const feeds = Object.fromEntries(names.map((name, i) => [name, inputs[i]]).filter(([name]) => name));
  const outputs = Object.fromEntries(types.map((type, i) => [`y${i}`, { type }]));
  return [model({ opset, nodes: [node(op, names, Object.keys(outputs), attributes)], inputs: feeds, outputs }), feeds];
}

async function run(entry, target) {
  const [bytes, feeds] = build(entry);
  await using session = await InferenceSession.create(bytes, { target });
  return Object.values(session.runSync(feeds));
}

const oracle = async (entry) => Object.values((await runOracle(...build(entry)))[0]);

const einsum = (equation, ...shapes) => [
  'Einsum',
  12,
  shapes.map((dims, i) => random(dims, { seed: i + 1 })),
  { equation },
];
const transposed = (attributes, opset = 11) => ['ConvTranspose', opset, [image, random([6, 2, 3, 2])], attributes];

/** Each is [operator, opset, inputs, attributes, output types]. */
const cases = [
  ...each('Sign Mish Selu Celu ThresholdedRelu Shrink Hardmax', 18, [x]),
  ...each('Celu ThresholdedRelu', 12, [x], { alpha: float(0.4) }),
  ['Selu', 7, [x], { alpha: float(2), gamma: float(3) }],
  ['Swish', 24, [x], { alpha: float(0.7) }],
  ...[x, whole].map((input) => ['Shrink', 9, [input], { bias: float(2), lambd: float(1.5) }]),
  ['Sign', 13, [i64([2n ** 62n, -3n, 0n])]],
  ['Sign', 13, [new Tensor('uint8', [0, 200])]],
  ['Hardmax', 9, [x]],
  ['Hardmax', 13, [x], { axis: 1 }],
  ['Dropout', 7, [x], { ratio: float(0.3) }],
  ['Dropout', 10, [x]],
  ['Dropout', 13, [x, f32(0.3), bool(false)], {}, ['float32', 'bool']],
  ...[0, 1].map((fmod) => ['Mod', 13, [whole, i32([3, -2, 7])], { fmod }]),
  ['Mod', 13, [i64([2n ** 62n + 1n, -(2n ** 62n) - 1n]), i64(10)]],
  ['Mod', 10, [x, f32(0.3)], { fmod: 1 }],
  ['Pow', 15, [i64([3, -2]), i32([30, 5])]],
  ['Pow', 15, [i32([3, -2]), i64([3, 5])]],
  ['IsInf', 10, [f32([1, NaN, Infinity, -Infinity])], { detect_positive: 0 }, ['bool']],
  ['BitShift', 11, [new Tensor('uint32', [1, 3]), new Tensor('uint32', [31, 4])], { direction: 'LEFT' }],
  ['EyeLike', 9, [whole], { k: -1, dtype: 7 }, ['int64']],
  ['Det', 11, [random([2, 3, 5, 5])]],
  ['Det', 11, [f32([0, 1, 0, 2], [2, 2])]],

  ['ReduceLogSumExp', 11, [random([3, 4], { low: 100, high: 200 })], { axes: [0], keepdims: 0 }],
  ['ReduceLogSumExp', 18, [f32([-Infinity, -Infinity, 1, -Infinity], [2, 2]), i64([1])]],
  ['ReduceL2', 13, [whole], { axes: [1] }],
  ...each('ArgMax ArgMin', 7, [x], { axis: 1, keepdims: 0 }, ['int64']),
  ...each('ArgMax ArgMin', 13, [i32([1, 1, 0, 0], [1, 4])], { axis: -1, select_last_index: 1 }, ['int64']),
  ...[0, 1].flatMap((exclusive) => [0, 1].map((reverse) => ['CumSum', 11, [image, i32(1)], { exclusive, reverse }])),
  ['CumSum', 14, [i64([2n ** 60n, 1n, 1n]), i64(0)]],
  ['CumSum', 14, [f32([1, Infinity, 2]), i64(0)], { exclusive: 1 }],
  ['CumSum', 14, [f32([4]), i64(0)], { exclusive: 1 }],
  ['CumSum', 14, [random([2, 20_000], { low: 0 }), i64(-1)]],

  ['LayerNormalization', 17, [x, random([3, 4])], { axis: 1 }, ['float32', 'float32', 'float32']],
  ['RMSNormalization', 23, [x, random([4])], { epsilon: float(0.1) }],
  ['InstanceNormalization', 7, [x, weights, random([3])]],
  ['GroupNormalization', 21, [image, random([6]), random([6], { seed: 1 })], { num_groups: 3 }],
  ['MeanVarianceNormalization', 13, [image], { axes: [1, 3] }],
  ...[1, 2].map((p) => ['LpNormalization', 7, [f32([0, 0, 3, -4], [2, 2])], { p }]),
  ['LRN', 7, [image], { size: 5, alpha: float(0.5), beta: float(0.6), bias: float(2) }],
  ['NegativeLogLikelihoodLoss', 13, [x, targets, weights], { ignore_index: 1 }],
  ['SoftmaxCrossEntropyLoss', 13, [x, targets], { reduction: 'none', ignore_index: 2 }, ['float32', 'float32']],

  einsum('bhqd,bhkd->bhqk', [2, 3, 4, 5], [2, 3, 6, 5]),
  einsum('ij,jk,kl->li', [2, 3], [3, 4], [4, 5]),
  einsum('...ij,...jk', [2, 1, 3, 4], [1, 5, 4, 2]),
  einsum('i , j -> ij', [3], [4]),
  einsum('iji->j', [3, 2, 3]),
  einsum('ba', [2, 3]),
  einsum('ij,kj->', [2, 3], [4, 3]),
  einsum('ij,ij->i', [2, 1], [2, 3]),
  ['Einsum', 12, [whole, whole], { equation: 'ij,kj' }],

  transposed({ strides: [2, 3], pads: [1, 0, 0, 1], output_padding: [1, 2], dilations: [2, 1], group: 2 }, 7),
  ...['SAME_UPPER', 'SAME_LOWER', 'VALID'].map((auto_pad) => transposed({ strides: [2, 1], auto_pad })),
  transposed({ strides: [2, 2], output_shape: [10, 5] }),
  ['ConvTranspose', 11, [random([1, 4, 9]), random([4, 3, 8]), weights], { strides: [4], pads: [2, 2] }],

  ...[0, 1].flatMap((periodic) =>
    each('HannWindow HammingWindow BlackmanWindow', 17, [i64(9)], { periodic }, ['float32']),
  ),
  ['MelWeightMatrix', 17, [i64(80), i64(400), i64(16000), f32(20), f32(7600)], {}, ['float32']],
];

test.for(cases)('%s in opset %i agrees with onnxruntime-node (%#)', async (entry) => {
  const [actual, expected] = [await run(entry), await oracle(entry)];
  expected.forEach((tensor, i) => expectClose(actual[i], tensor));
});

test.for([
  ['DFT', 17, [random([2, 12, 3, 1]), i64(16)], { onesided: 1 }],
  ['DFT', 17, [random([2, 3, 12, 2]), i64(7)], { axis: 2, inverse: 1 }],
  ['DFT', 20, [random([2, 9, 2])], { inverse: 1, onesided: 1 }],
  ['DFT', 20, [random([2, 9, 2]), i64(17)], { inverse: 1, onesided: 1 }],
  ['DFT', 20, [random([2, 2048, 2])]],
  ['DFT', 20, [random([2, 1031, 1])], { onesided: 1 }],
  ['DFT', 20, [random([1, 1042, 2])], { inverse: 1 }],
  ['STFT', 17, [random([2, 4000, 1]), i64(160), random([400])]],
  ['STFT', 17, [random([1, 4000]), i64(256), random([1024]), i64(1024)]],
  ['STFT', 17, [random([1, 50, 1]), i64(11), undefined, i64(8)], { onesided: 0 }],
])('the spectrum of %s in opset %i agrees with onnxruntime-node (%#)', async (entry) => {
  expectWithin(1e-3, (await run(entry))[0], (await oracle(entry))[0]);
});

test('GroupNormalization takes a scale for each group before opset 21', async () => {
  const repeated = f32([0.5, 0.5, 2, 2, 1, 1]);
  const [actual] = await run(['GroupNormalization', 18, [image, weights, weights], { num_groups: 3 }]);
  expectClose(actual, (await oracle(['GroupNormalization', 21, [image, repeated, repeated], { num_groups: 3 }]))[0]);
});

test.for([
  [['CumProd', 26, [i32([2, 3, 4]), i32(0)], { reverse: 1 }], i32([24, 12, 4])],
  [['BitCast', 26, [f32([1, -0])], { to: 6 }, ['int32']], i32([0x3f800000, -(2 ** 31)])],
  [['SwiGLU', 28, [f32([0, Math.log(3)]), f32([5, 4])]], f32([0, 3 * Math.log(3)])],
  [['Sign', 13, [f32([NaN, -2])]], f32([NaN, -1])],
  [['LRN', 13, [f32([1, 2], [1, 2, 1])], { size: 2, alpha: float(2), beta: float(1) }], f32([1 / 6, 2 / 5], [1, 2, 1])],
])('gives what the specification says (%#)', async ([entry, expected]) => {
  expectClose((await run(entry))[0], expected);
});

describe.for([
  ['float32', undefined, 2e-6],
  ['float32', 'wasm', 2e-6],
  ['float64', undefined, 1e-14],
])('in %s on target %s', ([type, target, relative]) => {
  const softplus = (x) => Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x)));
  const references = { Softplus: softplus, Mish: (x) => x * Math.tanh(softplus(x)) };
  const sizes = [0, 1, 1 - 2 ** -20, 1 + 2 ** -20, 89, 1e9, 1e19, 1e30, Infinity, NaN];
  for (let size = 1e-12; size < 70; size *= 1.07) sizes.push(size);

  test.for('Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Softplus Mish'.split(' '))(
    '%s keeps its digits over its whole range',
    async (op) => {
      const input = new Tensor(type, [...sizes, ...sizes.map((size) => -size)]);
      const expected = new Tensor(type, [...input.data].map(references[op] ?? Math[op.toLowerCase()]));
      expectClose((await run([op, 22, [input]], target))[0], expected, { absolute: 1e-35, relative });
    },
  );
});

test.for([
  ['Einsum', { equation: 'ij,kj->ik' }, ['x', 'x']],
  ['Hardmax', {}, ['x']],
])('%s is not compiled again for each size', async ([op, attributes, inputs]) => {
  const open = { type: 'float32', dims: ['rows', 'columns'] };
  const nodes = [node(op, inputs, ['y'], attributes)];
  const bytes = model({ opset: 13, nodes, inputs: { x: open }, outputs: { y: { type: 'float32' } } });
  await using session = await InferenceSession.create(bytes);
  const feeds = [3, 4, 5, 6].map((size) => ({ x: random([size, size + 2]) }));
  const expected = await runOracle(bytes, ...feeds);
  const compiles = await countCompiles(() =>
    feeds.forEach((each, i) => expectClose(session.runSync(each).y, expected[i].y)),
  );
  expect(compiles).toBeLessThanOrEqual(2);
});

test.for([
  [einsum('ij,jk', [2, 3], [4, 5]), /input 1 is \[4, 5\]/],
  [['Det', 11, [x]], /square matrices/],
  [['DFT', 20, [x]], /1 for real or 2 for complex/],
  [['STFT', 17, [random([1, 8, 1]), i64(0)]], /frame_step must be at least 1/],
  [['GroupNormalization', 21, [x, weights, weights], { num_groups: 2 }], /do not divide into 2 groups/],
  [['BitShift', 11, [whole, whole]], /"direction": it is required/],
  [['Dropout', 13, [x, f32(0.5), bool(true)]], /training is not supported/],
  [['HannWindow', 17, [i64(2 ** 40)], {}, ['float32']], /past the limit/],
])('a node that cannot run says why (%#)', async ([entry, message]) => {
  await expect(run(entry)).rejects.toThrow(message);
});

test.for([
  ['ij->k', /no input has/],
  ['ij->ii', /repeats a letter/],
  ['i.j', /not an equation/],
  ['...i...', /not an equation/],
  ['ij->i->j', /not an equation/],
  ['ij->i,j', /not an equation/],
])('create() refuses the Einsum equation %s', async ([equation, message]) => {
  const nodes = [node('Einsum', ['x'], ['y'], { equation })];
  const bytes = model({ opset: 13, nodes, inputs: { x: { type: 'float32' } }, outputs: { y: { type: 'float32' } } });
  await expect(InferenceSession.create(bytes)).rejects.toMatchObject({
    code: 'INVALID_ARGUMENT',
    message: expect.stringMatching(message),
  });
});
