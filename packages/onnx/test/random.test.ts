import { InferenceSession } from '@heddle/onnx';
import { expect, test } from 'vitest';
import { f32 } from './support/tensors.js';
import { float, model, node, stored } from './support/writer.js';

const COUNT = 20_000;
const meanOf = (list) => list.reduce((a, b) => a + b) / list.length;

/** Two runs of a node whose input, if it has one, is a constant: the case that must not be folded. */
async function drawTwice(op, attributes, input, type = 'float32') {
  const nodes = [node(op, input ? ['x'] : [], ['drawn'], attributes), node('Identity', ['drawn'], ['y'])];
  const initializers = input ? [stored('x', input)] : [];
  await using session = await InferenceSession.create(model({ nodes, initializers, outputs: { y: { type } } }));
  return [await session.run({}), await session.run({})].map(({ y }) => Array.from(y.data, Number));
}

test.for([
  ['RandomNormal', 3, 4, { shape: [COUNT], mean: float(3), scale: float(2) }],
  ['RandomNormalLike', 0, 1, {}, f32(new Array(COUNT).fill(0))],
  ['RandomUniform', 2, 3, { shape: [2, COUNT / 2], low: float(-1), high: float(5) }],
  ['Multinomial', 1.5, 0.75, { sample_size: COUNT, dtype: 7 }, f32([0, -Infinity, Math.log(3)], [1, 3]), 'int64'],
])('%s has its mean and variance, differs from run to run, and repeats only with a seed', async (entry) => {
  const [op, mean, variance, attributes, ...rest] = entry;
  const draw = (seed) => drawTwice(op, { ...attributes, ...seed }, ...rest);
  const [first, second] = await draw({ seed: float(7) });
  expect(first).toHaveLength(COUNT);
  expect(meanOf(first)).toBeCloseTo(mean, 1);
  expect(meanOf(first.map((x) => (x - mean) ** 2)) / variance).toBeCloseTo(1, 1);
  expect(second).not.toEqual(first);
  expect(await draw({ seed: float(7) })).toEqual([first, second]);
  expect(await draw()).not.toEqual(await draw());
});
