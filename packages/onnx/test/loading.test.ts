import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { InferenceSession, Tensor } from '@heddle/onnx';
import { afterAll, describe, expect, test } from 'vitest';
import { f32, i64, random, seeded } from './support/tensors.js';
import { bytesOf, external, float, graph, model, node, repeated, stored } from './support/writer.js';

const root = mkdtempSync(path.join(tmpdir(), 'heddle-onnx-'));
afterAll(() => rmSync(root, { recursive: true }));

/** Writes files into a new folder, and gives the path of its model.onnx. */
function folderWith(files) {
  const folder = mkdtempSync(path.join(root, 'modèle '));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
    writeFileSync(path.join(folder, name), content);
  }
  return path.join(folder, 'model.onnx');
}

async function expectRefusal(source, code, message, options?) {
  const error = await InferenceSession.create(source, options).catch((error) => error);
  expect(error).toMatchObject({ name: 'HeddleError', code, message: expect.stringMatching(message) });
  expect(error.message).not.toContain('\n');
  return error.message;
}

async function outputOf(source, options?) {
  await using session = await InferenceSession.create(source, options);
  return (await session.run({})).y.data;
}

const floats = { type: 'float32' };
const ofNodes = (nodes, more = {}) => model({ nodes, inputs: { x: floats }, outputs: { y: floats }, ...more });
const ofWeight = (weight, ...fields) =>
  model({
    nodes: [node('Identity', ['w'], ['y'])],
    outputs: { y: { type: weight.type } },
    initializers: [stored('w', weight, ...fields)],
  });
const weight = random([20, 20]);
const POINTER = 'version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1600\n';

describe('a file that is not a model is named for what it is', () => {
  test.for([
    ['empty', ''],
    ['truncated', ofWeight(weight).subarray(0, 900)],
    ['HTML page', '<!DOCTYPE html>\n<html><body>Sign in</body></html>'],
    ['Git LFS pointer', POINTER],
    ['ZIP archive', 'PK\x03\x04archive/data.pkl'],
    ['TensorFlow Lite', '\x1c\0\0\0TFL3\0\0'],
    ['GGUF', 'GGUF\x03\0\0\0'],
    ['safetensors', '\x40\0\0\0\0\0\0\0{"w":{"dtype":"F32"}}'],
    ['JSON', '{\n  "model_type": "bert"\n}'],
    ['not an ONNX model', 'Some notes on the model.'],
  ])('%s', async ([kind, content]) => {
    const file = folderWith({ 'model.onnx': content });
    expect(await expectRefusal(file, 'INVALID_ARGUMENT', kind)).toContain(file);
  });

  test('a missing file', () =>
    expectRefusal(path.join(root, 'none.onnx'), 'NOT_FOUND', /none\.onnx: there is no such file/));
  test('a folder', () => expectRefusal(root, 'INVALID_ARGUMENT', /is a folder/));
});

describe('what is unsupported', () => {
  test('is listed in one error, each operator once, with its opset and a node, from nested graphs too', async () => {
    const branch = graph({ nodes: [node('Scrabble', ['x'], ['inner'])] });
    const nodes = [
      node('ImageDecoder', ['x'], ['a']),
      node('ImageDecoder', ['a'], ['b']),
      node('com.example:Relu', ['b'], ['c'], { body: branch }),
      node('Relu', ['c'], ['y'], { slope: float(1) }),
    ];
    const message = await expectRefusal(
      ofNodes(nodes, { opset: 20, domains: { 'com.example': 3 } }),
      'UNIMPLEMENTED',
      /./,
    );
    expect(message).toBe(
      'Cannot load the model: it uses unsupported operators: ImageDecoder (opset 20, node "make_a"), ' +
        'Relu (opset 20, node "make_y": the attribute "slope" is not supported), ' +
        'Scrabble (opset 20, node "make_inner"), com.example.Relu (opset 3, node "make_c").',
    );
  });

  test.for([
    ['an opset that is too old', node('Add', ['x', 'x'], ['y']), 6, /Add \(opset 6/],
    ['an opset that is too new', node('Relu', ['x'], ['y']), 999, /Relu \(opset 999/],
    ["an earlier form's attribute", node('Clip', ['x'], ['y'], { min: float(0) }), 11, /"min" is not supported/],
    ['an unknown choice', node('Gelu', ['x'], ['y'], { approximate: 'fast' }), 20, /"fast" is not one of none, tanh/],
    ['training', node('BatchNormalization', Array(5).fill('x'), ['y'], { training_mode: 1 }), 15, /training/],
    ['a cast to complex numbers', node('Cast', ['x'], ['y'], { to: 14 }), 17, /type complex64/],
  ])('includes %s', ([, one, opset, message]) => expectRefusal(ofNodes([one], { opset }), 'UNIMPLEMENTED', message));
});

describe('a malformed graph is refused when it is loaded', () => {
  test.for([
    [/cycle through Add node "make_a"/, [node('Add', ['x', 'y'], ['a']), node('Relu', ['a'], ['y'])]],
    [/Relu node "make_y" reads "lost", which nothing defines/, [node('Relu', ['lost'], ['y'])]],
    [/nothing defines the output "y"/, [node('Relu', ['x'], ['a'])]],
    [/"y" is defined twice/, [node('Relu', ['x'], ['y']), node('Abs', ['x'], ['y'])]],
    [/Add node "make_y": it takes 2 input/, [node('Add', ['x'], ['y'])]],
    [/"axis": it is required/, [node('Concat', ['x'], ['y'])]],
    [/"alpha": it must be of the kind float/, [node('Elu', ['x'], ['y'], { alpha: 'one' })]],
  ])('%s', ([message, nodes]) => expectRefusal(ofNodes(nodes), 'INVALID_ARGUMENT', message));

  test('a size that overflows', () =>
    expectRefusal(
      ofWeight({ ...floats, dims: [2 ** 40, 2 ** 40], data: weight.data }),
      'RESOURCE_EXHAUSTED',
      /"w".*2 GiB/,
    ));
  test('a shape that its data does not fill', () =>
    expectRefusal(ofWeight({ ...floats, dims: [401], data: weight.data }), 'INVALID_ARGUMENT', /"w".*does not fit/));

  test('graphs that nest too deeply', async () => {
    let body = graph({});
    for (let depth = 0; depth < 40; depth++) body = graph({ nodes: [node('Loop', [], ['y'], { body })] });
    await expectRefusal(ofNodes([node('Loop', [], ['y'], { body })]), 'RESOURCE_EXHAUSTED', /limit of 32/);
  });

  test('a mutated file loads, or fails with a code', async () => {
    const nodes = [
      node('Constant', [], ['s'], { value: i64([4, -1]) }),
      node('Reshape', ['x', 's'], ['a']),
      node('Gemm', ['a', 'w'], ['y'], { transB: 1, alpha: float(2) }),
    ];
    const original = ofNodes(nodes, { initializers: [stored('w', random([2, 2]))] });
    const next = seeded(1);
    const outcomes = new Set();
    for (let round = 0; round < 1500; round++) {
      const bytes = original.with(Math.floor(next() * original.length), Math.floor(next() * 256));
      outcomes.add(
        await InferenceSession.create(bytes).then(
          (session) => session.release().then(() => 'loaded'),
          (error) => error.code,
        ),
      );
    }
    outcomes.delete('RESOURCE_EXHAUSTED');
    expect([...outcomes].sort()).toEqual(['INVALID_ARGUMENT', 'UNIMPLEMENTED', 'loaded']);
  });
});

test('nodes may come in any order', async () => {
  await using session = await InferenceSession.create(ofNodes([node('Neg', ['a'], ['y']), node('Relu', ['x'], ['a'])]));
  expect([...(await session.run({ x: f32([1, 2]) })).y.data]).toEqual([-1, -2]);
});

test.for([
  ['float_data, one by one', f32([1.5, -2]), repeated(4, [float(1.5), float(-2)])],
  ['float_data, packed', f32([1.5, -2]), [[4, bytesOf(Float32Array.of(1.5, -2))]]],
  ['double_data', new Tensor('float64', [0.1]), [[10, bytesOf(Float64Array.of(0.1))]]],
  ['int32_data', new Tensor('int8', [-3, 100]), repeated(5, [-3, 100])],
  ['int64_data', i64([-(2n ** 62n) - 1n, 5]), repeated(7, [-(2n ** 62n) - 1n, 5])],
  ['uint64_data', new Tensor('uint64', [2n ** 64n - 2n]), repeated(11, [-2])],
])('elements stored as %s are read exactly', async ([, tensor, fields]) => {
  expect(await outputOf(ofWeight(tensor, ...fields))).toEqual(tensor.data);
});

describe('external data', () => {
  const at = (location, more = {}) => ofWeight(weight, ...external({ location, ...more }));
  const bytes = bytesOf(weight.data);

  test('is read from a range of a file in or under the folder of the model', async () => {
    const file = folderWith({
      'model.onnx': at('sub/w.bin', { offset: 3, length: 1600 }),
      'sub/w.bin': Buffer.concat([Buffer.alloc(3), bytes, Buffer.alloc(9)]),
    });
    expect(await outputOf(file)).toEqual(weight.data);
  });

  test('is found in a cache of symbolic links', async () => {
    const cache = path.dirname(folderWith({ 'blobs/1': at('w.bin'), 'blobs/2': bytes, 'snapshot/config.json': '{}' }));
    symlinkSync('../blobs/1', path.join(cache, 'snapshot/model.onnx'));
    symlinkSync('../blobs/2', path.join(cache, 'snapshot/w.bin'));
    expect(await outputOf(path.join(cache, 'snapshot/model.onnx'))).toEqual(weight.data);
  });

  test("cannot be outside the model's folder", async () => {
    const outside = path.join(root, 'outside.bin');
    writeFileSync(outside, bytes);
    for (const location of ['../outside.bin', 'sub/../../outside.bin', '..\\outside.bin', outside]) {
      await expectRefusal(folderWith({ 'model.onnx': at(location), 'sub/x': '' }), 'INVALID_ARGUMENT', /stay inside/);
    }
  });

  test('comes from the externalData option for a model given as bytes', async () => {
    const file = path.join(path.dirname(folderWith({ 'w.bin': bytes })), 'w.bin');
    for (const entry of [
      file,
      ...[bytes, bytes.buffer, [...bytes], new Blob([bytes]), file].map((data) => ({ path: './w.bin', data })),
    ]) {
      expect(await outputOf(at('w.bin'), { externalData: [entry] })).toEqual(weight.data);
    }
    await expectRefusal(at('w.bin'), 'NOT_FOUND', /externalData option/);
  });

  test.for([
    ['missing', {}, 'NOT_FOUND', /weights file "w.bin": there is no such file/],
    ['truncated', { 'w.bin': bytes.subarray(4) }, 'INVALID_ARGUMENT', /"w.bin": it is truncated/],
    [
      'a long HTML page',
      { 'w.bin': '<!doctype html>'.padEnd(9000) },
      'INVALID_ARGUMENT',
      /"w.bin": it is an HTML page/,
    ],
    ['a Git LFS pointer', { 'w.bin': POINTER }, 'INVALID_ARGUMENT', /"w.bin": it is a Git LFS pointer/],
  ])('that is %s is named so', ([, files, code, message]) =>
    expectRefusal(folderWith({ 'model.onnx': at('w.bin'), ...files }), code, message),
  );
});
