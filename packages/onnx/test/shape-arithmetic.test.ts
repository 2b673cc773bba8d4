// Arithmetic on a Shape is folded into symbolic sizes. It must give what it gives on any other tensor.
import { InferenceSession } from '@heddle/onnx';
import { expect, test } from 'vitest';
import { f32, i64, random } from './support/tensors.js';
import { model, node, stored } from './support/writer.js';

const K = 1_103_515_245n;

/** Each is the type of `n`, the steps from it as an operator and a constant, and the same in JavaScript. */
// prettier-ignore
const cases = {
  'a product past 2^53': ['int64', [['Mul', 2n ** 52n + 1n]], (n) => BigInt(n) * (2n ** 52n + 1n)],
  'a hash that wraps': ['int64', [['Mul', K], ['Add', 12_345n], ['Mul', K]], (n) => BigInt.asIntN(64, (BigInt(n) * K + 12_345n) * K)],
  'a negative zero': ['float32', [['Sub', 5], ['Mul', -1]], (n) => (n - 5) * -1],
};

test.for(Object.keys(cases))('%s', async (name) => {
  const [type, steps, expected] = cases[name];
  const nodes = [
    node('Shape', ['x'], ['n']),
    node('Cast', ['n'], ['v0'], { to: type === 'int64' ? 7 : 1 }),
    ...steps.map(([op], i) => node(op, [`v${i}`, `c${i}`], [`v${i + 1}`])),
  ];
  const initializers = steps.map(([, value], i) => stored(`c${i}`, (type === 'int64' ? i64 : f32)([value])));
  const output = `v${steps.length}`;
  const ports = { inputs: { x: { type: 'float32', dims: ['n'] } }, outputs: { [output]: { type } } };
  await using session = await InferenceSession.create(model({ nodes, initializers, ...ports }));
  for (const n of [3, 4, 5, 13]) expect((await session.run({ x: random([n]) }))[output].data[0]).toBe(expected(n));
});
