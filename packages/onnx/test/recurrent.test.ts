import { InferenceSession, Tensor } from '@heddle/onnx';
import { describe, expect, test } from 'vitest';
import { runOracle } from './support/oracle.js';
import { expectClose, i32, random } from './support/tensors.js';
import { float, model, node, stored } from './support/writer.js';

const [batch, size, hidden] = [3, 5, 6];
const gates = { RNN: 1, GRU: 3, LSTM: 4 };
const tolerance = { absolute: 2e-5, relative: 1e-4 };
const small = (dims, seed) => random(dims, { seed, low: -0.4, high: 0.4 });

/** With `full`, the layer has every optional input. */
function layer(op, attributes, full) {
  const directions = attributes.direction === 'bidirectional' ? 2 : 1;
  const width = gates[op] * hidden;
  const states = op === 'LSTM' ? ['h', 'c'] : ['h'];
  const weights = { w: small([directions, width, size], 1), r: small([directions, width, hidden], 2) };
  if (full) weights.b = small([directions, 2 * width], 3);
  if (full && op === 'LSTM') weights.p = small([directions, 3 * hidden], 4);
  const feeds = (steps) => ({
    x: random([steps, batch, size]),
    ...(full && { lengths: i32([steps, 0, Math.ceil(steps / 3)]) }),
    ...(full && Object.fromEntries(states.map((name, i) => [name, small([directions, batch, hidden], 5 + i)]))),
  });
  const inputs = full ? ['x', 'w', 'r', 'b', 'lengths', ...states, ...(weights.p ? ['p'] : [])] : ['x', 'w', 'r'];
  const outputs = ['y', ...states.map((name) => `y_${name}`)];
  const bytes = model({
    nodes: [node(op, inputs, outputs, { hidden_size: hidden, ...attributes })],
    inputs: Object.fromEntries(Object.entries(feeds(1)).map(([name, { type }]) => [name, { type }])),
    outputs: Object.fromEntries(outputs.map((name) => [name, { type: 'float32' }])),
    initializers: Object.entries(weights).map(([name, value]) => stored(name, value)),
  });
  return { bytes, feeds };
}

function transposed({ type, dims, data }, order) {
  const strides = dims.map((_, axis) => dims.slice(axis + 1).reduce((a, b) => a * b, 1));
  const offsets = order.reduce(
    (all, axis) => all.flatMap((at) => Array.from({ length: dims[axis] }, (_, i) => at + i * strides[axis])),
    [0],
  );
  return new Tensor(
    type,
    data.map((_, i) => data[offsets[i]]),
    order.map((axis) => dims[axis]),
  );
}

// The longer sequence is run in pieces, of which the last is not full.
const lengths = [4, 75];

describe.for(Object.keys(gates))('%s', (op) => {
  const own = {
    RNN: [
      { activations: ['Relu'] },
      { direction: 'bidirectional', activations: ['Softsign', 'Sigmoid'] },
      { activations: ['ScaledTanh'], activation_alpha: [float(0.7)], activation_beta: [float(1.3)] },
    ],
    GRU: [
      { linear_before_reset: 1, direction: 'bidirectional' },
      { linear_before_reset: 1, clip: float(0.3) },
      { activations: ['Sigmoid', 'LeakyRelu'], activation_alpha: [float(0.2)] },
    ],
    LSTM: [
      { input_forget: 1 },
      {
        activations: ['HardSigmoid', 'Elu', 'Softsign'],
        activation_alpha: [float(0.3), float(0.8)],
        activation_beta: [float(0.4)],
      },
    ],
  }[op];
  const cases = [{}, { direction: 'reverse' }, { direction: 'bidirectional' }, { clip: float(0.3) }, ...own];

  test.for([[{}, false], ...cases.map((attributes) => [attributes, true])])(
    'agrees with onnxruntime-node on short and long sequences: %j, all inputs: %s',
    async ([attributes, full]) => {
      const { bytes, feeds } = layer(op, attributes, full);
      const feedSets = lengths.map(feeds);
      const expected = await runOracle(bytes, ...feedSets);
      await using session = await InferenceSession.create(bytes);
      for (const [i, feedSet] of feedSets.entries()) {
        for (const actual of [await session.run(feedSet), session.runSync(feedSet)])
          for (const name of session.outputNames)
            expectClose(actual[name], expected[i][name], tolerance, `${name} ${i}`);
      }
    },
  );

  test.for(lengths)('gives the same with the batch first, over %i steps', async (steps) => {
    const [plain, batchFirst] = [0, 1].map((layout) => layer(op, { direction: 'bidirectional', layout }, true));
    const swap = (x) => (x.dims.length === 1 ? x : transposed(x, x.dims.length === 3 ? [1, 0, 2] : [2, 0, 1, 3]));
    const feeds = plain.feeds(steps);
    const [expected] = await runOracle(plain.bytes, feeds);
    await using session = await InferenceSession.create(batchFirst.bytes);
    const actual = await session.run(Object.fromEntries(Object.entries(feeds).map(([name, x]) => [name, swap(x)])));
    for (const name of session.outputNames) expectClose(actual[name], swap(expected[name]), tolerance, name);
  });
});

test.for(lengths)('a length outside a sequence of %i is refused', async (steps) => {
  const { bytes, feeds } = layer('GRU', {}, true);
  await using session = await InferenceSession.create(bytes);
  for (const length of [steps + 1, -1]) {
    const run = session.run({ ...feeds(steps), lengths: i32([1, length, 1]) });
    await expect(run).rejects.toMatchObject({ code: expect.stringMatching(/OUT_OF_RANGE|INVALID_ARGUMENT/) });
  }
});

test('a very long sequence runs, on the input as it was when run() was called', async () => {
  const { bytes, feeds } = layer('LSTM', {}, false);
  const { x } = feeds(20_000);
  const [expected] = await runOracle(bytes, { x });
  await using session = await InferenceSession.create(bytes);
  const run = session.run({ x });
  x.data.fill(NaN);
  expectClose((await run).y, expected.y, tolerance);
});
