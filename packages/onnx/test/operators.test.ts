import { InferenceSession } from '@heddle/onnx';
import { describe, expect, test } from 'vitest';
import { domains, findForm } from '../dist/operators/table.js';
import { runOracle } from './support/oracle.js';
import { bool, expectClose, f32, i32, i64, random } from './support/tensors.js';
import { float, model, node, stored } from './support/writer.js';

const x = random([2, 3, 4]);
const row = random([4]);
const positive = random([2, 3, 4], { low: 0.1, high: 3 });
const image = random([2, 4, 7, 9]);
const [truths, others] = [bool([true, false, true, false], [2, 2]), bool([true, false])];
const [whole, masks] = [i32([5, -7, 0, 12], [2, 2]), i32([3, -2])];
const statistics = (dims) =>
  [1, 2, 3].map((seed) => random(dims, { seed })).concat(random(dims, { low: 0.2, high: 2 }));
const END = 2n ** 63n - 1n;

const each = (names, opset, ...rest) => names.split(' ').map((op) => [op, opset, ...rest]);
const reductions = 'ReduceMean ReduceProd ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum ReduceMax ReduceMin';

/** Each is [operator, opset, inputs, attributes, output types]. The one output has the first input's type by default. */
const cases = [
  ...each('Add Sub Mul Div PRelu', 9, [x, row]),
  ...each('Add Sub Mul Div', 14, [whole, masks]),
  ['Add', 14, [i64([2n ** 60n + 1n, -5n]), i64(3)]],
  ['Pow', 7, [positive, row]],
  ['Pow', 15, [x, i64(3)]],
  ['Pow', 15, [i32([4, 9, 10]), f32(0.5)]],
  ...each('Abs Neg Reciprocal Exp Sin Cos Erf Floor Ceil Round Identity', 11, [x]),
  ...each('Sqrt Log', 7, [positive]),
  ...each('Sum Mean Max Min', 8, [x, row, f32(0.5)]),
  ...each('Equal Less Greater LessOrEqual GreaterOrEqual', 16, [f32([1, 2, 3, NaN]), f32(2)], {}, ['bool']),
  ['IsNaN', 9, [f32([1, NaN, Infinity])], {}, ['bool']],
  ['Not', 7, [truths]],
  ...each('And Or Xor', 7, [truths, others]),
  ['BitwiseNot', 18, [whole]],
  ...each('BitwiseAnd BitwiseOr BitwiseXor', 18, [whole, masks]),
  ['Where', 9, [truths, f32([1, 2]), f32(7)], {}, ['float32']],

  ...each('Relu Sigmoid Tanh Softplus Softsign HardSwish LeakyRelu Elu HardSigmoid Gelu', 20, [x]),
  ...each('LeakyRelu Elu', 7, [x], { alpha: float(0.3) }),
  ['HardSigmoid', 7, [x], { alpha: float(0.4), beta: float(0.1) }],
  ['Gelu', 20, [x], { approximate: 'tanh' }],
  ['Clip', 7, [x], { min: float(-0.5), max: float(0) }],
  ['Clip', 7, [x], { max: float(1) }],
  ['Clip', 11, [x, undefined, f32(0.5)]],
  ['Clip', 13, [x, f32(1), f32(-1)]],
  ...[9, 13].flatMap((opset) =>
    [{}, { axis: 0 }].flatMap((attributes) => each('Softmax LogSoftmax', opset, [x], attributes)),
  ),
  ['BatchNormalization', 7, [x, ...statistics([3, 4])], { spatial: 0 }],
  ['BatchNormalization', 9, [image, ...statistics([4])], { epsilon: float(0.01), momentum: float(0.9) }],
  ['BatchNormalization', 15, [random([5, 3]), ...statistics([3])], { training_mode: 0 }],

  ['MatMul', 9, [random([2, 1, 3, 4]), random([3, 4, 5])]],
  ['MatMul', 13, [x, row]],
  [
    'Gemm',
    7,
    [random([4, 3]), random([5, 4]), random([3, 1])],
    { transA: 1, transB: 1, alpha: float(0.5), beta: float(2) },
  ],
  ['Gemm', 11, [random([3, 4]), random([4, 5])]],
  [
    'Conv',
    7,
    [image, random([6, 2, 3, 2]), random([6])],
    { group: 2, strides: [2, 1], dilations: [1, 2], pads: [1, 0, 2, 3] },
  ],
  ['Conv', 11, [image, random([8, 1, 3, 3])], { group: 4, kernel_shape: [3, 3], auto_pad: 'VALID' }],
  ['Conv', 11, [image, random([3, 4, 2, 4])], { auto_pad: 'SAME_LOWER', strides: [2, 2] }],
  ['Conv', 11, [image, random([3, 4, 2, 4])], { auto_pad: 'SAME_UPPER' }],
  ['Conv', 11, [x, random([5, 3, 2])], { pads: [1, 0] }],
  ['Conv', 11, [random([1, 2, 4, 5, 3]), random([3, 2, 2, 3, 2])], { pads: [1, 0, 1, 0, 1, 0] }],
  ...each('MaxPool AveragePool', 7, [image], { kernel_shape: [3, 2], strides: [2, 2], pads: [1, 0, 2, 1] }),
  ...each('MaxPool AveragePool', 10, [image], { kernel_shape: [2, 2], strides: [2, 2], ceil_mode: 1 }),
  ...each('MaxPool AveragePool', 19, [image], { kernel_shape: [2, 3], dilations: [2, 2] }),
  ...each('MaxPool AveragePool', 11, [x], { kernel_shape: [2], auto_pad: 'SAME_LOWER' }),
  ['AveragePool', 7, [image], { kernel_shape: [3, 3], pads: [1, 1, 1, 1], count_include_pad: 1 }],
  ...[0, 1].map((storage_order) => [
    'MaxPool',
    12,
    [image],
    { kernel_shape: [2, 3], dilations: [2, 1], pads: [1, 1, 0, 2], storage_order },
    ['float32', 'int64'],
  ]),
  ...each('GlobalAveragePool GlobalMaxPool', 7, [image]),
  ...each(`ReduceSum ${reductions}`, 11, [positive], { axes: [0, -1], keepdims: 0 }),
  ...each(`ReduceSum ${reductions}`, 18, [positive, i64([1])]),
  ['ReduceMean', 11, [x]],
  ['ReduceSum', 13, [x], { keepdims: 0 }],
  ['ReduceSum', 13, [x, i64([])], { noop_with_empty_axes: 1 }],

  ['Reshape', 7, [x, i64([0, -1, 2])]],
  ['Reshape', 14, [f32([], [0, 3]), i64([3, 0])], { allowzero: 1 }],
  ...[0, -1, 3].map((axis) => ['Flatten', 11, [x], { axis }]),
  ['Squeeze', 7, [random([1, 3, 1])]],
  ['Squeeze', 11, [random([1, 3, 1])], { axes: [-1] }],
  ['Squeeze', 13, [random([1, 3, 1]), i64([0])]],
  ['Unsqueeze', 11, [x], { axes: [-1, 0] }],
  ['Unsqueeze', 13, [x, i64([3, 1])]],
  ['Transpose', 7, [x]],
  ['Transpose', 7, [x], { perm: [1, 2, 0] }],
  ['Concat', 11, [x, random([2, 3, 1]), f32([], [2, 3, 0])], { axis: -1 }],
  ['Expand', 8, [random([3, 1]), i64([2, 1, 5])]],
  ['Expand', 13, [x, i64([1])]],
  ['Gather', 11, [x, i64([0, -1, 2, 2], [2, 2])], { axis: 1 }],
  ['Gather', 7, [x, i32(1)]],
  ['GatherElements', 11, [random([2, 3]), i64([2, 0, -1, 1], [2, 2])], { axis: 1 }],
  ['Slice', 7, [x], { starts: [1, -3], ends: [END, -1], axes: [1, 2] }],
  ['Slice', 10, [x, i32([1]), i32([1])]],
  ['Slice', 11, [x, i64([END, 0]), i64([-END, 9]), i64([-1, 1]), i64([-2, 2])]],
  ['Slice', 13, [x, i64([1, 2]), i64([-9, 0]), undefined, i64([-1, -1])]],

  ['Constant', 9, [], { value: random([20, 20]) }, ['float32']],
  ['Constant', 12, [], { value_float: float(1.5) }, ['float32']],
  ['Constant', 12, [], { value_floats: [float(1.5), float(-2)] }, ['float32']],
  ['Constant', 12, [], { value_int: END }, ['int64']],
  ['Constant', 12, [], { value_ints: [1, -END] }, ['int64']],
  ['ConstantOfShape', 9, [i64([2, 3])], {}, ['float32']],
  ['ConstantOfShape', 9, [i64([])], { value: i32([7]) }, ['int32']],
  ['Range', 11, [f32(1), f32(2.1), f32(0.25)]],
  ['Range', 11, [i64(10), i64(3), i64(-3)]],
  ['Range', 11, [i32(4), i32(1), i32(1)]],
  ...each('Shape Size', 7, [x], {}, ['int64']),
  ['Shape', 15, [x], { start: -2, end: 9 }, ['int64']],
  ['Cast', 7, [x], { to: 7 }, ['int64']],
  ['Cast', 19, [whole], { to: 9, saturate: 1 }, ['bool']],
  ['CastLike', 15, [whole, x], {}, ['float32']],
];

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

describe.for([
  ['with every input fed at run time', Infinity],
  ['with all but the first input stored', 1],
])('agrees with onnxruntime-node %s', ([, firstStored]) => {
  const distinct = cases.filter(([, , inputs]) => firstStored === Infinity || inputs.length > firstStored);
  test.for(distinct)('%s in opset %i (%#)', async (entry) => {
    const [bytes, feeds] = build(entry, firstStored);
    const [expected] = await runOracle(bytes, feeds);
    await using session = await InferenceSession.create(bytes);
    const actual = await session.run(feeds);
    expect(Object.keys(actual)).toEqual(Object.keys(expected));
    for (const name of session.outputNames) expectClose(actual[name], expected[name], undefined, name);
  });
});

// The other families have files of their own, and the conformance cases.
test('every form of each operator in this file has a case', () => {
  const tested = new Set(cases.map(([op, opset]) => findForm('', op, opset)));
  const listed = [...domains.get('').operators].filter(([op]) => cases.some(([name]) => name === op));
  const forms = listed.flatMap(([op, forms]) => [forms].flat().map((form) => [op, form]));
  expect(forms.filter(([, form]) => !tested.has(form)).map(([op, form]) => `${op} ${form.since}`)).toEqual([]);
});

test.for([
  [['Reshape', 17, [x, i64([5, -1])]], /^Reshape node "make_y0": .*24 elements/],
  [['Squeeze', 11, [x], { axes: [1] }], /^Squeeze node "make_y0": .*size 1/],
  [['Slice', 13, [x, i64([0]), i64([1]), i64([0]), i64([0])]], /step cannot be 0/],
  [['Slice', 13, [x, i64([0]), i64([1]), i64([3])]], /no axis 3/],
  [['Conv', 11, [image, random([3, 4, 2, 2])], { kernel_shape: [3, 3] }], /kernel_shape is \[3, 3\]/],
  [['Conv', 11, [image, random([3, 4, 2, 2])], { pads: [1, 1] }], /pads must have 4 entries/],
  [['Gemm', 11, [random([1, 4]), random([4, 5]), random([3, 5])]], /C is \[3, 5\]/],
  [['Range', 11, [i64(0), i64(3), i64(0)]], /no range from 0 to 3 by 0/],
])('a node that does not suit its inputs fails the run, and is named (%#)', async ([entry, message]) => {
  const [bytes, feeds] = build(entry, 1);
  await using session = await InferenceSession.create(bytes);
  await expect(session.run(feeds)).rejects.toMatchObject({
    code: 'INVALID_ARGUMENT',
    message: expect.stringMatching(message),
  });
});
