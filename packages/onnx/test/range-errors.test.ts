import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { InferenceSession } from '@heddle/onnx';
import { afterAll, describe, expect, test } from 'vitest';
import { oneNode, run } from './support/one-node.js';
import { bool, f32, i64, random } from './support/tensors.js';
import { model, node } from './support/writer.js';

const folder = mkdtempSync(path.join(tmpdir(), 'heddle-range-'));
afterAll(() => rmSync(folder, { recursive: true }));

const image = random([1, 2, 4, 4]);
const region = (side) => f32([0, 0, side, side], [1, 4]);
const outOfRange = (pattern) => ({ code: 'OUT_OF_RANGE', message: expect.stringMatching(pattern) });
const ml = { 'ai.onnx.ml': 1 };
const noImage = /^RoiAlign node "make_y0": batch_indices names an image that is not in X, whose batch size is 1/;

describe.for([
  [
    'Compress',
    [f32([1, 2]), bool([true, false, true])],
    {},
    /^Compress node "make_y0": the condition is true at position 2, .* only 2/,
  ],
  ['RoiAlign', [image, region(1), i64([1])], {}, noImage],
  ['RoiAlign', [image, region(1), i64([-1])], {}, noImage],
  ['RoiAlign', [image, region(5000), i64([0])], {}, /^RoiAlign node "make_y0": a region in rois needs 5000 samples/],
  [
    'ai.onnx.ml:OneHotEncoder',
    [i64([3, 9])],
    { cats_int64s: [3, 4], zeros: 0 },
    /^OneHotEncoder node "make_y0": X holds .* 2 categories/,
  ],
])('%s names its own input (%#)', ([op, inputs, attributes, message]) => {
  const entry = [op, 16, inputs, attributes, ['float32']];

  test('in run() and runSync()', async () => {
    const [bytes, feeds] = oneNode(entry, Infinity, ml);
    await using session = await InferenceSession.create(bytes);
    await expect(session.run(feeds)).rejects.toMatchObject(outOfRange(message));
    for (let i = 0; i < 3; i++) expect(() => session.runSync(feeds)).toThrow(message);
  });
});

test('with nodes around it, and from the cache on disk', async () => {
  const feeds = { x: i64([3, -9]) };
  const nodes = [
    node('Abs', ['x'], ['a']),
    node('ai.onnx.ml:OneHotEncoder', ['a'], ['b'], { cats_int64s: [3, 4], zeros: 0 }),
    node('Exp', ['b'], ['y']),
  ];
  const file = path.join(folder, 'model.onnx');
  writeFileSync(file, model({ nodes, domains: ml, inputs: feeds, outputs: { y: { type: 'float32' } } }));
  for (let i = 0; i < 2; i++) {
    const running = run(file, feeds, { cacheDirectory: path.join(folder, 'cache') });
    await expect(running).rejects.toMatchObject(outOfRange(/^OneHotEncoder node "make_b": X holds/));
  }
});
