import { hostStat } from '@heddle/mem-stats';
import { InferenceSession, Tensor } from '@heddle/onnx';
import { describeModel, explainModel, readTensor } from '@heddle/onnx/tools';
import { describe, expect, test } from 'vitest';
import { external, graph, model, node, repeated, stored } from './support/writer.js';

const floats = (dims, value = 1) =>
  new Tensor('float32', new Float32Array(dims.reduce((a, b) => a * b, 1)).fill(value), dims);
const int64 = (value) => new Tensor('int64', [value], []);
const port = (dims, type = 'float32') => ({ type, dims });

const layers = model({
  nodes: [node('MatMul', ['x', 'w'], ['h']), node('Relu', ['h'], ['r']), node('MatMul', ['r', 'w'], ['y'])],
  inputs: { x: port(['batch', 64]), w: port([64, 64]) },
  outputs: { y: port(undefined) },
  initializers: [stored('w', floats([64, 64]))],
});

const branch = (op) => graph({ nodes: [node(op, ['x'], [op])], outputs: { [op]: port([4]) } });
const switched = (then = 'Exp') => ({
  nodes: [
    node('Constant', [], ['usual'], { value: int64(44100n) }),
    node('Equal', ['rate', 'usual'], ['isUsual']),
    node('If', ['isUsual'], ['y'], { then_branch: branch(then), else_branch: branch('Tanh') }),
  ],
  inputs: { x: port([4]), rate: port([], 'int64') },
  outputs: { y: port([4]) },
});

describe('describeModel', () => {
  test('gives the ports, opsets and operators, and leaves out inputs that are weights', async () => {
    expect(await describeModel(layers)).toEqual({
      inputs: [{ name: 'x', type: 'float32', shape: ['batch', 64] }],
      outputs: [{ name: 'y', type: 'float32', shape: undefined }],
      opsets: { 'ai.onnx': 17 },
      operators: [
        { name: 'MatMul', count: 2 },
        { name: 'Relu', count: 1 },
      ],
      unsupported: [],
    });
  });

  test('lists all that is unsupported: operators, nested ones, ports and stored tensors', async () => {
    const parts = switched('Levitate');
    const { operators, unsupported, inputs } = await describeModel(
      model({
        ...parts,
        domains: { acme: 2 },
        nodes: [...parts.nodes, node('acme:Spell', ['words', 'table'], ['z'])],
        inputs: { ...parts.inputs, words: port([1], 'complex64') },
        initializers: [stored('table', { type: 'complex64', dims: [1] }, [9, new Uint8Array(8)])],
      }),
    );
    expect(inputs.map(({ type }) => type)).toEqual(['float32', 'int64', 'complex64']);
    expect(operators.map(({ name }) => name)).toEqual(['Constant', 'Equal', 'If', 'Levitate', 'Tanh', 'acme.Spell']);
    expect(unsupported).toEqual([
      'Levitate (opset 17, node "make_Levitate")',
      'acme.Spell (opset 2, node "make_z")',
      'the input "words": the element type complex64 is not supported.',
      'the tensor "table": the element type complex64 is not supported.',
    ]);
  });

  test('goes on past a sparse initializer', async () => {
    const { inputs, unsupported } = await describeModel(
      model({ nodes: [node('Levitate', ['w'], ['y'])], outputs: { y: port([2]) }, sparse: [stored('w', floats([2]))] }),
    );
    expect([inputs, unsupported]).toEqual([[], [expect.stringMatching(/^Levitate/), expect.stringMatching(/^sparse/)]]);
  });

  test('finds the range of an index from its table, and of a setting from its branch', async () => {
    const lookUp = model({
      nodes: [node('Identity', ['ids'], ['same']), node('Gather', ['table', 'same'], ['y'], { axis: 1 })],
      inputs: { ids: port([3], 'int64'), unused: port([3], 'int64') },
      outputs: { y: port([2, 3]) },
      initializers: [stored('table', floats([2, 50]))],
    });
    const rangesOf = async (bytes) => (await describeModel(bytes)).inputs.map(({ range }) => range);
    expect(await rangesOf(lookUp)).toEqual([[0, 49], undefined]);
    expect(await rangesOf(model(switched()))).toEqual([undefined, [44100, 44100]]);
  });

  test('refuses a damaged file as a session does', async () => {
    const cut = layers.subarray(0, 200);
    const { code, message } = await InferenceSession.create(cut).catch((error) => error);
    await expect(describeModel(cut)).rejects.toMatchObject({ code, message });
  });
});

describe('explainModel', () => {
  test('tells the kernels and the memory for the shapes fed, and frees what it took', async () => {
    const before = hostStat('Allocated').current;
    const [stage, ...others] = await explainModel(layers, { x: floats([32, 64]) }, { target: 'wasm' });
    expect(others).toEqual([]);
    expect(stage).toMatchObject({ kind: 'compiled', weightBytes: 64 * 64 * 4, scratchBytes: 32 * 64 * 4 });
    expect(stage.kernels.map(({ origins }) => origins)).toEqual(['make_h, make_r', 'make_y']);
    expect(stage.kernels[0].name).toContain('wasm');
    expect(hostStat('Allocated').current).toBe(before);
  });

  test('does not run a model of one stage', async () => {
    const lookUp = model({
      nodes: [node('Gather', ['x', 'at'], ['y'])],
      inputs: { x: port([4]), at: port([], 'int64') },
      outputs: { y: port([]) },
    });
    const feeds = { x: floats([4]), at: int64(9n) };
    await using session = await InferenceSession.create(lookUp);
    await expect(session.run(feeds)).rejects.toThrow(/9/);
    expect(await explainModel(lookUp, feeds)).toHaveLength(1);
  });

  test('follows the branch that the feeds take', async () => {
    const lastOf = async (rate) =>
      (await explainModel(model(switched()), { x: floats([4]), rate: int64(rate) })).at(-1);
    expect((await lastOf(44100n)).kernels[0].name).toContain('exp');
    expect((await lastOf(8000n)).kernels[0].name).toContain('tanh');
  });

  test("shows a loop as interpreted, and its body's kernels once", async () => {
    const body = graph({
      nodes: [node('Tanh', ['state'], ['next'])],
      inputs: { i: port([], 'int64'), go: port([], 'bool'), state: port([4]) },
      outputs: { go: port([], 'bool'), next: port([4]) },
    });
    const loop = model({
      nodes: [node('Loop', ['n', '', 'x'], ['y'], { body })],
      inputs: { n: port([], 'int64'), x: port([4]) },
      outputs: { y: port([4]) },
    });
    const tanh = { name: expect.stringContaining('tanh'), origins: 'make_next' };
    const repeat = { name: 'repeat up to 5 times' };
    expect(await explainModel(loop, { n: int64(5n), x: floats([4]) })).toMatchObject([
      { kind: 'interpreted', node: 'Loop node "make_y"' },
      {
        kind: 'compiled',
        kernels: expect.arrayContaining([tanh, repeat].map((kernel) => expect.objectContaining(kernel))),
      },
    ]);
  });

  test('shows a recurrent layer as one stage, however long its sequence is', async () => {
    const long = model({
      nodes: [node('RNN', ['x', 'w', 'r'], ['y'], { hidden_size: 2 })],
      inputs: { x: port(['steps', 1, 2]) },
      outputs: { y: port(undefined) },
      initializers: [stored('w', floats([1, 2, 2])), stored('r', floats([1, 2, 2]))],
    });
    const kindsFor = async (steps) => (await explainModel(long, { x: floats([steps, 1, 2]) })).map(({ kind }) => kind);
    expect(await kindsFor(2)).toEqual(['compiled']);
    expect(await kindsFor(1000)).toEqual(['compiled']);
  });

  test('checks the feeds', async () => {
    await expect(explainModel(layers, { x: floats([3]) })).rejects.toThrow(
      /"x" must be a Tensor of float32 \[batch, 64]/,
    );
  });
});

describe('readTensor', () => {
  const big = new Tensor('int64', [2n ** 62n + 1n, -3n], [1, 2]);

  test('reads raw and typed elements, with the name', () => {
    expect(readTensor(stored('ids', big))).toEqual({ name: 'ids', tensor: big });
    expect(readTensor(stored('', big, ...repeated(7, big.data))).tensor).toEqual(big);
  });

  test.for([
    ['an empty file', new Uint8Array(), /not an ONNX TensorProto/],
    ['a model', layers, /not an ONNX TensorProto/],
    ['a truncated tensor', stored('ids', big).subarray(0, 20), /truncated/],
    ['too few elements', stored('ids', { ...big, dims: [3], data: big.data }), /does not fit its shape \[3]/],
    ['external data', stored('ids', big, ...external({ location: 'a.bin' })), /in another file/],
  ])('refuses %s', ([, bytes, message]) => {
    expect(() => readTensor(bytes)).toThrow(message);
  });
});
