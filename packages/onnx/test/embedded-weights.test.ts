// A large model file is never read whole: its weights go from the file straight to their places.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { hostStat } from '@heddle/mem-stats';
import { InferenceSession } from '@heddle/onnx';
import { expect, onTestFinished, test } from 'vitest';
import { run } from './support/one-node.js';
import { random } from './support/tensors.js';
import { model, node, stored } from './support/writer.js';

const weights = random([1024, 1100]);
const feeds = { x: random([2, 1024]) };
const bytesWith = (w) =>
  model({
    inputs: { x: { type: 'float32', dims: ['rows', 1024] } },
    outputs: { y: { type: 'float32' } },
    initializers: [stored('bias', random([1100])), stored('w', w)],
    nodes: [node('Gemm', ['x', 'w', 'bias'], ['y'])],
  });

function save(bytes) {
  const folder = mkdtempSync(path.join(tmpdir(), 'heddle-model-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(path.join(folder, 'model.onnx'), bytes);
  return path.join(folder, 'model.onnx');
}

test('the results are those from its bytes, and a packed matrix is held once', async () => {
  const expected = await run(bytesWith(weights), feeds);
  const before = hostStat('Allocated').current;
  await using session = await InferenceSession.create(save(bytesWith(weights)));
  expect((await session.run(feeds)).y.data).toEqual(expected.y.data);
  expect(hostStat('Allocated').current - before).toBeLessThan(1.2 * weights.data.byteLength);
});

test('the memory that a large matrix took before it was packed is given back', async ({ skip }) => {
  const large = random([1024, 8000]);
  const nodes = [node('MatMul', ['x', 'w'], ['y'])];
  const ports = { inputs: { x: { type: 'float32', dims: [2, 1024] } }, outputs: { y: { type: 'float32' } } };
  await using session = await InferenceSession.create(
    save(model({ ...ports, initializers: [stored('w', large)], nodes })),
  );
  skip(session.target.name === 'wasm', 'WebAssembly cannot give memory back.');
  const before = hostStat('Reserved').current;
  await session.run(feeds);
  expect(hostStat('Reserved').current - before).toBeLessThan(0.7 * large.data.byteLength);
});

test.for(['before', 'after'])('the file may be overwritten %s the first run', async (when) => {
  const file = save(bytesWith(weights));
  await using session = await InferenceSession.create(file);
  if (when === 'after') await session.run(feeds);
  writeFileSync(file, bytesWith(random([1024, 1100], { seed: 5 })));
  for (const x of [feeds.x, random([1, 1024]), random([9, 1024])]) {
    expect((await session.run({ x })).y.data).toEqual((await run(bytesWith(weights), { x })).y.data);
  }
});

test('a truncated file, and weights of the wrong length, are named as damaged', async () => {
  const short = save(readFileSync(save(bytesWith(weights))).subarray(0, 4_400_000));
  await expect(InferenceSession.create(short)).rejects.toThrow(/truncated or damaged/);
  const wrong = save(bytesWith({ ...weights, dims: [1024, 1101] }));
  await expect(InferenceSession.create(wrong)).rejects.toThrow(/"w": its data does not fit its shape/);
});
