// One test for each line of the README's differences from onnxruntime-node, under that line's name. Where the peer's
// behaviour is the same on every machine it is checked too, so that a line that stops being true is noticed.
import { mkdtempSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import ours from '@heddle/onnx';
import { HeddleError } from '@heddle/types';
import peer from 'onnxruntime-node';
import { expect, onTestFinished, test, vi } from 'vitest';
import { oneNode, run } from './support/one-node.js';
import { countCompiles } from './support/compiles.js';
import { runOracle } from './support/oracle.js';
import { expectWithin, f32, i32, i64, random } from './support/tensors.js';
import { external, model, node, stored } from './support/writer.js';

const { Tensor } = ours;
peer.env.logLevel = 'fatal';

/** These need a process of their own, and are tested with the rest of a session's life under load. */
const testedElsewhere = ['Released memory', 'Terminated Workers'];
const tested = [];

function difference(name, check) {
  tested.push(name);
  test(name, check);
}

test('every line of the README has a test', () => {
  const readme = readFileSync(new URL('../README.md', import.meta.url), 'utf8');
  const [section] = /^## Differences from onnxruntime-node$.*?^## /ms.exec(readme);
  const names = section.match(/^- .*/gm).map((line) => /^- \*\*(.*?)\.\*\*/.exec(line)?.[1] ?? line);
  expect(names.sort()).toEqual([...tested, ...testedElsewhere].sort());
});

const floats = (dims?) => ({ type: 'float32', dims });
const negation = (input, output = floats()) =>
  model({ nodes: [node('Neg', ['x'], ['y'])], inputs: { x: input }, outputs: { y: output } });
const negate = negation(floats(['length']));
const x = f32([1, 2]);
const refusal = (code) => expect.objectContaining({ name: 'HeddleError', code });
const valuesOf = (outputs) => Array.from(Object.values(outputs)[0].data, Number);

/** What `action` gives or throws, with this package and then with the peer. It can open sessions with `create`. */
async function onBoth(action) {
  const outcomes = [];
  for (const ort of [ours, peer]) {
    const create = async (...args) => {
      const session = await ort.InferenceSession.create(...args);
      onTestFinished(() => session.release().catch(() => {}));
      return session;
    };
    outcomes.push(await action(create, ort).catch((error) => error));
  }
  return outcomes;
}

const runBoth = (bytes, feeds, options = {}) =>
  onBoth(async (create) => valuesOf(await (await create(bytes, options)).run(feeds)));
const nodeOnBoth = (...description) => runBoth(...oneNode(description));

function newFolder() {
  const folder = mkdtempSync(path.join(tmpdir(), 'heddle-differences-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** A product whose weights lie in a file of their own. */
function withWeightsFile() {
  const [folder, weight] = [newFolder(), random([512, 512])];
  const bytes = model({
    nodes: [node('MatMul', ['x', 'w'], ['y'])],
    inputs: { x: floats() },
    outputs: { y: floats() },
    initializers: [stored('w', weight, ...external({ location: 'weights.bin' }))],
  });
  const [file, weights] = [path.join(folder, 'model.onnx'), path.join(folder, 'weights.bin')];
  writeFileSync(file, bytes);
  writeFileSync(weights, weight.data);
  return { folder, bytes, file, weights, feeds: { x: random([1, 512]) } };
}

difference('Compiling', async () => {
  await using session = await ours.InferenceSession.create(negate);
  const compilesFor = (lengths) =>
    countCompiles(() => lengths.forEach((length) => session.runSync({ x: random([length]) })));
  const lengths = Array.from({ length: 32 }, (_, i) => i + 1);
  // A length of 1 broadcasts, so it has a program of its own.
  expect(await compilesFor(lengths)).toBe(2);
  expect(await compilesFor([...lengths, 33, 1000, 1])).toBe(0);
});

difference('Weights files', async () => {
  const after = (change) =>
    onBoth(async (create) => {
      const { file, weights, feeds } = withWeightsFile();
      const session = await create(file);
      change(weights);
      return (await session.run(feeds)).y.dims;
    });
  const dims = [1, 512];
  expect(await after(rmSync)).toEqual([dims, dims]);

  // The peer may have mapped the file, so it is not shown a shortened one.
  const { file, weights, feeds } = withWeightsFile();
  await using session = await ours.InferenceSession.create(file);
  truncateSync(weights, 1000);
  await expect(session.run(feeds)).rejects.toEqual(refusal('FAILED_PRECONDITION'));
});

difference('Coverage', async () => {
  const digits = new Tensor('string', ['7']);
  expect(await nodeOnBoth('Unique', 11, [digits])).toEqual([refusal('UNIMPLEMENTED'), [7]]);
  expect(await nodeOnBoth('Neg', 13, [f32(1, Array(17).fill(1))])).toEqual([refusal('INVALID_ARGUMENT'), [-1]]);

  const optimizedModelFilePath = path.join(newFolder(), 'model.ort');
  const extra = { session: { save_model_format: 'ORT' } };
  await (await peer.InferenceSession.create(negate, { optimizedModelFilePath, extra })).release();
  const [error, values] = await runBoth(optimizedModelFilePath, { x });
  expect([error.message, values]).toEqual([expect.stringContaining('.ort format'), [-1, -2]]);
});

difference('Late checks', async () => {
  const [mismatched, feeds] = oneNode(['Add', 14, [x, f32([1, 2, 3])]]);
  for (const [bytes, given] of [
    [mismatched, feeds],
    [negation(x, { type: 'int32' }), { x }],
  ]) {
    const [session, error] = await onBoth((create) => create(bytes));
    expect(error).toBeInstanceOf(Error);
    await expect(session.run(given)).rejects.toEqual(refusal('INVALID_ARGUMENT'));
  }
});

difference('Output metadata', async () => {
  expect(await onBoth(async (create) => (await create(negate)).outputMetadata[0].shape)).toEqual([[], ['length']]);
});

difference('Rounding', async () => {
  const [image, filter] = [random([1, 64, 32, 32]), random([64, 64, 3, 3])];
  const [bytes, feeds] = oneNode(['Conv', 11, [image, filter]], 1);
  expectWithin(1e-4, (await run(bytes, feeds)).y0, (await runOracle(bytes, feeds))[0].y0, 'the convolution');

  // One NaN lies in 3 by 3 windows, which touch at most 2 by 2 blocks of 4 by 4 pixels.
  image.data[10 * 32 + 10] = NaN;
  const [here, there] = (await runBoth(bytes, feeds)).map((values) => values.filter(Number.isNaN).length / 64);
  expect(there).toBe(9);
  expect(here).toSatisfy((pixels) => pixels >= 9 && pixels <= 64);

  // In float16, 2048 + 1 + 1 + 1 + 1 would stay 2048. It is 2052, which is two steps up.
  const halves = new Tensor('float16', Uint16Array.of(0x6800, 0x3c00, 0x3c00, 0x3c00, 0x3c00));
  const { y0 } = await run(...oneNode(['ReduceSum', 13, [halves]]));
  expect(new Uint16Array(y0.data.buffer)).toEqual(Uint16Array.of(0x6802));
});

difference('8-bit products', async () => {
  const [a, b] = [new Tensor('uint8', [255, 255], [1, 2]), new Tensor('int8', [127, 127], [2, 1])];
  const [bytes, feeds] = oneNode(['MatMulInteger', 10, [a, b], {}, ['int32']], 1);
  const exact = [2 * 255 * 127];
  expect(await runBoth(bytes, feeds, { extra: { session: { x64quantprecision: '1' } } })).toEqual([exact, exact]);
  expect(await runBoth(bytes, feeds)).toEqual([exact, expect.toBeOneOf([exact, [2 ** 15 - 1]])]);
});

difference('4-bit weights', async () => {
  const codes = new Tensor(
    'int4',
    new Uint8Array(32 * 4).map((_, i) => 37 * i),
    [32, 8],
  );
  const bytes = model({
    opset: 21,
    inputs: { x: floats([2, 32]) },
    outputs: { y: floats() },
    initializers: [stored('codes', codes), stored('scales', random([1, 8]))],
    nodes: [
      node('DequantizeLinear', ['codes', 'scales'], ['w'], { axis: 0, block_size: 32 }),
      node('MatMul', ['x', 'w'], ['y']),
    ],
  });
  const feeds = { x: random([2, 32]) };
  const [own] = await runBoth(bytes, feeds);
  const [, asWritten] = await runBoth(bytes, feeds, { graphOptimizationLevel: 'disabled' });
  expect(own).toEqual(near(...asWritten));
});

const row = (values) => f32(values, [1, 1, 1, values.length]);
const resizeRow = (values, scale, coordinate_transformation_mode) =>
  nodeOnBoth('Resize', 19, [row(values), undefined, f32([1, 1, 1, scale])], {
    mode: 'linear',
    coordinate_transformation_mode,
  });
const near = (...values) => values.map((value) => expect.closeTo(value, 4));

difference("ONNX's test cases", async () => {
  expect(await resizeRow([1, 2, 3, 4], 0.6, 'align_corners')).toEqual([near(1, 1 + 3 / 1.4), near(1, 4)]);
  const pooled = [row([5]), i64([2], [1, 1, 1, 1]), i64([1, 1, 3, 3])];
  const unpooled = await nodeOnBoth('MaxUnpool', 11, pooled, { kernel_shape: [2, 2], strides: [2, 2] });
  expect(unpooled.map((values) => values.indexOf(5))).toEqual([3, 2]);
});

difference('Edge cases', async () => {
  expect(await resizeRow([0, 5, 10], 1.25, 'asymmetric')).toEqual([near(0, 4, 8), near(0, 5, 10)]);
  const backward = [x, i64([1]), i64([2n ** 63n - 1n]), i64([0]), i64([-1])];
  expect(await nodeOnBoth('Slice', 13, backward)).toEqual([[], [2, 1]]);
  expect((await nodeOnBoth('OneHot', 11, [f32([1.5]), f32(3), f32([0, 1])])).map(String)).toEqual(['0,1,0', '0,0,0']);
  expect(await nodeOnBoth('NonZero', 13, [f32(1)], {}, ['int64'])).toEqual([[], [0]]);
});

// What the peer gives for the first three depends on the instructions that its CPU has.
difference('Undefined results', async () => {
  const here = async (...description) => valuesOf(await run(...oneNode(description)));
  expect(await here('Cast', 13, [f32([300, -1, NaN])], { to: 2 }, ['uint8'])).toEqual([255, 0, 0]);
  expect(await here('ReduceMax', 13, [f32([1, NaN, 2])])).toEqual([NaN]);
  expect(await here('MaxPool', 12, [row([1, NaN])], { kernel_shape: [1, 2] })).toEqual([NaN]);
  for (const op of ['Div', 'Mod']) {
    expect(await nodeOnBoth(op, 14, [i32([7]), i32([0])]), op).toEqual([[0], expect.any(Error)]);
  }
});

difference('Providers', async () => {
  expect(ours.listSupportedBackends()).toEqual([{ name: 'cpu', bundled: true }]);
  const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  const outcomes = await onBoth(async (create, ort) => {
    await create(negate, { executionProviders: ['absent', 'cpu'] });
    const warnings = warn.mock.calls.length;
    const handler = { inputNames: ['registered'], dispose: async () => {} };
    ort.registerBackend('own', { init: async () => {}, createInferenceSessionHandler: async () => handler }, -1);
    return [warnings, await create(negate, { executionProviders: ['own'] }).catch((error) => error)];
  });
  expect(outcomes).toMatchObject([
    [0, { code: 'UNAVAILABLE' }],
    [1, { inputNames: ['registered'] }],
  ]);
});

difference('Ignored options', async () => {
  const filesWritten = await onBoth(async (create) => {
    const folder = newFolder();
    const [profileFilePrefix, optimizedModelFilePath] = ['profile', 'model.onnx'].map((name) =>
      path.join(folder, name),
    );
    (await create(negate, { enableProfiling: true, profileFilePrefix, optimizedModelFilePath })).endProfiling();
    return readdirSync(folder).length;
  });
  expect(filesWritten).toEqual([0, 2]);
  expect(await runBoth(negate, { x }, { executionMode: 'sideways' })).toEqual([[-1, -2], expect.any(TypeError)]);

  const { folder, bytes, feeds } = withWeightsFile();
  const extra = { session: { model_external_initializers_file_folder_path: folder } };
  expect(await runBoth(bytes, feeds, { extra })).toEqual([refusal('NOT_FOUND'), expect.any(Array)]);
});

difference('Stricter options', async () => {
  const fixed = { freeDimensionOverrides: { length: 5 } };
  expect(await runBoth(negate, { x }, fixed)).toEqual([refusal('INVALID_ARGUMENT'), [-1, -2]]);
  for (const options of [{ terminate: true }, { signal: AbortSignal.abort() }]) {
    const outcomes = await onBoth(async (create) => valuesOf(await (await create(negate)).run({ x }, options)));
    expect(outcomes).toEqual([refusal('ABORTED'), [-1, -2]]);
  }
});

difference('Looser arguments', async () => {
  const shared = new Float32Array(new SharedArrayBuffer(8));
  shared.set(x.data);
  for (const [options, ...args] of [
    [null, { x }],
    [{ intraOpNumThreads: null }, { x }],
    [{}, { x }, null],
    [{}, { x }, ['y'], null],
    [{}, { x: { type: 'float32', dims: [2], data: x.data } }],
    [{}, { x: new Tensor(shared) }],
  ]) {
    const outcomes = await onBoth(async (create) => valuesOf(await (await create(negate, options)).run(...args)));
    expect(outcomes).toEqual([[-1, -2], expect.any(Error)]);
  }
});

difference('Scalar inputs', async () => {
  expect(await runBoth(negation(floats([])), { x })).toEqual([refusal('INVALID_ARGUMENT'), [-1, -2]]);
  expect(await runBoth(negation(floats([])), { x: f32([]) })).toEqual([refusal('INVALID_ARGUMENT'), []]);
  const [shapeOfScalar] = oneNode(['Shape', 13, [f32(0)], {}, ['int64']]);
  expect(await runBoth(shapeOfScalar, { x0: f32([7]) })).toEqual([[1], []]);
});

difference('Copied feeds', async () => {
  const outcomes = await onBoth(async (create) => {
    const feed = f32([1]);
    const running = (await create(negate)).run({ x: feed });
    feed.data[0] = 2;
    return valuesOf(await running);
  });
  expect(outcomes).toEqual([[-1], [-2]]);
});

difference('Releasing', async () => {
  const outcomes = await onBoth(async (create) => {
    const session = await create(negate);
    const settled = await Promise.allSettled([session.run({ x }), session.release(), session.release()]);
    return settled.map(({ status }) => status);
  });
  expect(outcomes).toEqual([Array(3).fill('fulfilled'), ['rejected', 'fulfilled', 'rejected']]);
});

difference('Tensors', async () => {
  const [here, there] = await onBoth(async (create) => (await (await create(negate)).run({ x })).y);
  expect(Object.keys(here)).toEqual([...Object.keys(there), 'data']);
  for (const copy of [(y) => ({ ...y }), (y) => structuredClone(y), (y) => JSON.parse(JSON.stringify(y))]) {
    expect([copy(here).data[1], copy(there).data]).toEqual([-2, undefined]);
  }
});

difference('Errors', async () => {
  const [here, there] = await onBoth(async (create) => (await create(negate)).run({ x }, ['absent']));
  expect([here.code, here instanceof HeddleError, here instanceof RangeError]).toEqual([
    'INVALID_ARGUMENT',
    true,
    false,
  ]);
  expect(there).toBeInstanceOf(RangeError);
  const adapters = await onBoth((_, ort) => ort.LoraAdapter.create(new Uint8Array(1)));
  expect(adapters).toEqual([refusal('UNIMPLEMENTED'), expect.any(Error)]);
});
