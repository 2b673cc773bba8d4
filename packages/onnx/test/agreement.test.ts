// Corners in which a plausible answer differs from onnxruntime-node's. Each is checked against it, on every target.
import { InferenceSession, Tensor } from '@heddle/onnx';
import { describe, expect, test } from 'vitest';
import { compare, oneNode, run } from './support/one-node.js';
import { bool, expectClose, f32, i32, i64, random } from './support/tensors.js';
import { external, float, graph, model, node, stored } from './support/writer.js';

const close = (actual, expected, what) => expectClose(actual, expected, undefined, what);
const same = (actual, expected, what) => expectClose(actual, expected, { absolute: 0, relative: 0 }, what);
const counting = (dims) => f32([...Array(dims.reduce((a, b) => a * b)).keys()], dims);

/** A model and its feeds. Its one output is `y`. */
function chain(feeds, weights, nodes, type = 'float32', parts = {}) {
  const initializers = Object.entries(weights).map(([name, tensor]) => stored(name, tensor));
  return [model({ opset: 18, inputs: feeds, initializers, nodes, outputs: { y: { type } }, ...parts }), feeds];
}
const cast = (from, to, code) => node('Cast', [from], [to], { to: code });
const [FLOAT, INT64, HALF] = [1, 7, 10];

describe('a division by a constant stays exact', () => {
  const divisors = [3, 7, 41, 49];
  const quotient = node('Div', ['x', 'c'], ['q']);

  test.each(divisors)('before a size is taken from it: %d', async (c) => {
    const range = node('Range', ['zero', 'q', 'one'], ['y']);
    for (const k of [1, 2, 3, 6])
      await compare(chain({ x: f32(k * c) }, { c: f32(c), zero: f32(0), one: f32(1) }, [quotient, range]), same);
  });

  const movements = {
    Concat: node('Concat', ['q', 'x'], ['m'], { axis: 0 }),
    Gather: node('Gather', ['q', 'at'], ['m']),
    ReduceMax: node('ReduceMax', ['q', 'axes'], ['m']),
    'a node in JavaScript': node('Compress', ['q', 'keep'], ['m'], { axis: 0 }),
  };
  test.each(Object.keys(movements))('through %s, before a cast', async (name) => {
    for (const c of divisors) {
      const x = f32(
        [...Array(60).keys()].map((k) => k * c),
        [60, 1],
      );
      const weights = {
        c: f32(c),
        at: i64([...Array(60).keys()].reverse()),
        axes: i64([1]),
        keep: bool(Array(60).fill(true)),
      };
      await compare(chain({ x }, weights, [quotient, movements[name], cast('m', 'y', INT64)], 'int64'), same);
    }
  });
});

describe('float16 is kept in float32 between nodes', () => {
  const half = (bits, dims = [bits.length]) => new Tensor('float16', Uint16Array.from(bits), dims);
  const [ONE, TWO, THREE_HUNDRED] = [0x3c00, 0x4000, 0x5cb0];
  const x = half([THREE_HUNDRED, TWO]);
  const [square, root] = [node('Mul', ['x', 'x'], ['s']), node('Sqrt', ['s'], ['y'])];

  test('so that a square need not fit', async () => {
    await compare(chain({ x }, {}, [square, root], 'float16'), (y) => expect(y.data).toEqual(x.data));
  });

  test('and from one segment to a later one', async () => {
    const nodes = [
      square,
      node('NonZero', ['s32'], ['found']),
      cast('s', 's32', FLOAT),
      node('Gather', ['s', 'found'], ['picked']),
      node('Sqrt', ['picked'], ['y']),
    ];
    await compare(chain({ x }, {}, nodes, 'float16'), (y) => expect(y.data).toEqual(x.data));
  });

  test('but a Cast rounds', async () => {
    const [bytes, feeds] = chain({ x: f32([2049, 1e6]) }, {}, [cast('x', 'h', HALF), cast('h', 'y', FLOAT)]);
    expect([...(await run(bytes, feeds)).y.data]).toEqual([2048, Infinity]);
  });

  test('and an output of mixed operands has the type that is declared', async () => {
    const norm = node('LayerNormalization', ['x', 'scale'], ['y']);
    await compare(
      chain({ x: half([ONE, TWO], [1, 2]) }, { scale: f32([2, 3]) }, [norm], 'float32', { opset: 13 }),
      close,
    );
  });
});

describe('Resize', () => {
  const resize = (x, sizes, attributes) =>
    oneNode(['Resize', 18, [x, undefined, undefined, i64(sizes)], attributes], 1);

  test.each(['round_prefer_floor', 'round_prefer_ceil', 'floor', 'ceil'])(
    'picks the same elements by %s',
    async (nearest_mode) => {
      for (const [from, to] of [
        [20, 94],
        [20, 6],
        [14, 35],
        [26, 39],
        [6, 21],
        [34, 85],
      ])
        await compare(resize(counting([from]), [to], { nearest_mode }), same);
    },
  );

  test.each(['not_smaller', 'not_larger'])('rounds a half in a size that is %s', async (keep_aspect_ratio_policy) => {
    for (const sizes of [
      [9, 3],
      [9, 7],
      [7, 3],
      [7, 9],
    ])
      await compare(resize(counting([10, 5]), sizes, { keep_aspect_ratio_policy }), same);
  });

  test('truncates int32', () => compare(resize(i32([1, 8, -3, -10], [2, 2]), [2, 8], { mode: 'linear' }), same));
});

describe('pooling', () => {
  const ops = [
    ['MaxPool', {}],
    ['AveragePool', {}],
    ['AveragePool', { count_include_pad: 1 }],
    ['LpPool', {}],
  ];
  test.each(ops)('%s %j takes a window that is larger than its input', async (op, attributes) => {
    for (const strides of [
      [7, 7],
      [3, 2],
      [1, 2],
    ])
      await compare(oneNode([op, 18, [random([1, 2, 6, 6])], { kernel_shape: [7, 7], strides, ...attributes }]), close);
  });

  test.each([
    [5, 5],
    [4, 7],
    [6, 6],
  ])('MaxUnpool undoes MaxPool of %d by %d', async (height, width) => {
    const window = { kernel_shape: [2, 2], strides: [2, 2] };
    const nodes = [node('MaxPool', ['x'], ['p', 'at'], window), node('MaxUnpool', ['p', 'at', 'shape'], ['y'], window)];
    const dims = [2, 2, height, width];
    await compare(chain({ x: random(dims) }, { shape: i64(dims) }, nodes), same);
  });
});

describe('a loop that never runs gives its collected outputs the shape of an item', () => {
  const body = (last) =>
    graph({
      inputs: { i: i64(0), go: bool(true), v: f32([0, 0]) },
      nodes: [node('Identity', ['go'], ['on']), node('Add', ['v', 'v'], ['w']), last],
      outputs: { on: bool(true), w: f32([0, 0]), item: { type: 'float32' } },
    });
  const loop = (last, feeds = {}) =>
    chain({ x: f32([1, 2]), n: i64(0), ...feeds }, {}, [
      node('Loop', ['n', '', 'x'], ['end', 'y'], { body: body(last) }),
    ]);

  test('where the model does not declare it', () => compare(loop(node('Identity', ['v'], ['item'])), same));

  test('and does not fail for a body that would have', async () => {
    const { y } = await run(...loop(node('Reshape', ['v', 'to'], ['item']), { to: i64([3]) }));
    expect(y.dims).toEqual([0]);
  });
});

describe("com.microsoft's Attention", () => {
  const attention = (mask, attributes) =>
    oneNode([
      'com.microsoft:Attention',
      17,
      [random([2, 3, 4]), random([4, 12]), random([12]), mask],
      { num_heads: 2, ...attributes },
    ]);

  test('ignores a mask of one flag for each sequence', () => compare(attention(i32([0, 1], [2, 1])), close));

  test.each([-Infinity, -10000])('has an answer for padding on the left, filtered with %d', (value) =>
    compare(attention(i32([0, 1, 1, 0, 0, 1], [2, 3]), { unidirectional: 1, mask_filter_value: float(value) }), close),
  );
});

const f64 = (values) => new Tensor('float64', values);
const oneNodeCases = {
  'Clip has finite default bounds': ['Clip', 13, [f32([-Infinity, Infinity, 1])]],
  'Pow keeps the parity of a large exponent': ['Pow', 15, [f32([-1, -1]), i64([2 ** 24 + 1, 2 ** 24 + 2])]],
  'Pow takes a double exponent': ['Pow', 15, [f32([-1, 2]), f64([2 ** 24 + 1, 0.5])]],
  'ReduceMean of int32 does not overflow': ['ReduceMean', 13, [i32([2e9, 2e9, 2e9])]],
  'a reduction takes an axis twice': ['ReduceMax', 13, [random([2, 3])], { axes: [1, -1] }],
  'Dropout trains with a ratio of 0': ['Dropout', 13, [random([4]), f32(0), bool(true)]],
  "an attribute of a tool's own is ignored": ['Relu', 14, [random([4])], { __note: 1 }],
  'LayerNormalization takes a stash_type of 0': [
    'LayerNormalization',
    17,
    [random([2, 4]), random([4])],
    { stash_type: 0 },
  ],
  'ConvTranspose keeps an infinity to its own window': [
    'ConvTranspose',
    11,
    [f32([1, Infinity, 2, 3], [1, 1, 4]), f32([1, 2, 3], [1, 1, 3])],
    { strides: [2] },
  ],
};
test.each(Object.entries(oneNodeCases))('%s', (name, definition) =>
  compare(oneNode(definition, name.startsWith('Dropout') ? 1 : Infinity), close),
);

test('Concat skips an empty part of another shape', () => {
  const floats = { type: 'float32' };
  const nodes = [node('Concat', ['a', 'b'], ['y'], { axis: 1 })];
  const bytes = model({ nodes, inputs: { a: floats, b: floats }, outputs: { y: floats } });
  return compare([bytes, { a: f32([], [3, 0]), b: random([2, 2]) }], close);
});

test('an output with no declared type has the one that is computed', () => {
  const x = f32([1.5, -2]);
  const bytes = model({ nodes: [node('Cast', ['x'], ['y'], { to: 6 })], inputs: { x }, outputs: { y: {} } });
  return compare([bytes, { x }], close);
});

test('the layer norm of a constant row is 0', async () => {
  const x = f32(Array(768).fill(3.3), [1, 768]);
  const { y0 } = await run(
    ...oneNode(['LayerNormalization', 17, [x, f32(Array(768).fill(1))], { epsilon: float(1e-12) }], 1),
  );
  expect(new Set(y0.data)).toEqual(new Set([0]));
});

describe('a file is read as onnxruntime reads it', () => {
  const x = f32([1, 2]);
  const sum = { inputs: { x }, outputs: { y: x }, nodes: [node('Add', ['x', 'w'], ['y'])] };

  test('with two initializers of one name', () =>
    compare([model({ ...sum, initializers: [stored('w', f32([10, 20])), stored('w', f32([30, 40]))] }), { x }], same));

  test('with a domain that it does not import', () =>
    compare(chain({ x }, {}, [node('com.microsoft:Gelu', ['x'], ['y'])]), close));

  test('with an output that has no type', () =>
    compare([model({ inputs: { x }, outputs: { y: {} }, nodes: [cast('x', 'y', INT64)] }), { x }], same));

  test.each([
    ['a Float32Array', Float32Array.of(0, 10, 20).subarray(1)],
    ['a DataView', new DataView(Float32Array.of(0, 10, 20).buffer, 4)],
  ])('with weights of a stated length of 0, given as %s', async (_, data) => {
    const bytes = model({ ...sum, initializers: [stored('w', x, ...external({ location: 'w.bin', length: 0 }))] });
    await using session = await InferenceSession.create(bytes, { externalData: [{ path: 'w.bin', data }] });
    expect([...(await session.run({ x })).y.data]).toEqual([11, 22]);
  });
});
