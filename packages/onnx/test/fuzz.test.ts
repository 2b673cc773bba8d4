import { fork } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { availableTargets } from '@heddle/xnn-fusion';
import { expect, test } from 'vitest';
import { mutate, mutateTensor } from './support/mutate.js';
import { bool, f32, i64, random, readTensor, seeded, testData, withoutData } from './support/tensors.js';
import { external, float, graph, model, node, stored } from './support/writer.js';

const soakMs = Number(process.env.HEDDLE_SOAK_SECONDS ?? 0) * 1000;
const firstSeed = Number(process.env.HEDDLE_SEED ?? 0);
const MUTANTS = 1000;
/** Far more than any of these models takes on a loaded machine. */
const HANG_MS = 40_000;

const plain = ({ type, dims, data }) => ({ type, dims, data });
const floats = { type: 'float32' };

function original(name, inputs, weights, nodes) {
  const initializers = Object.entries(weights).map(([key, tensor]) => stored(key, tensor));
  const bytes = model({ nodes, inputs, outputs: { y: floats }, initializers });
  return { name, bytes, samples: Object.values(inputs).map(plain) };
}

const branch = (op) => graph({ nodes: [node(op, ['x'], [op])], outputs: { [op]: floats } });
const written = [
  original(
    'vision',
    { x: random([1, 2, 8, 8]) },
    { w: random([4, 2, 3, 3]), s: f32([1, 1, 2, 2]), d: random([3, 4]) },
    [
      node('Conv', ['x', 'w'], ['a'], { pads: [1, 1, 1, 1], strides: [1, 1], dilations: [1, 1], group: 1 }),
      node('MaxPool', ['a'], ['b'], { kernel_shape: [2, 2], strides: [2, 2], pads: [0, 0, 0, 0], ceil_mode: 0 }),
      node('Resize', ['b', '', 's'], ['c'], { mode: 'linear' }),
      node('GlobalAveragePool', ['c'], ['e']),
      node('Flatten', ['e'], ['f'], { axis: 1 }),
      node('Gemm', ['f', 'd'], ['y'], { transB: 1, alpha: float(2) }),
    ],
  ),
  original('language', { ids: i64([1, 4, 2], [1, 3]) }, { table: random([5, 8]), scale: random([8]) }, [
    node('Gather', ['table', 'ids'], ['a'], { axis: 0 }),
    node('LayerNormalization', ['a', 'scale'], ['b'], { axis: -1, epsilon: float(1e-5) }),
    node('Constant', [], ['heads'], { value: i64([0, -1, 2, 4]) }),
    node('Reshape', ['b', 'heads'], ['c']),
    node('Transpose', ['c'], ['d'], { perm: [0, 1, 3, 2] }),
    node('MatMul', ['c', 'd'], ['e']),
    node('Softmax', ['e'], ['y'], { axis: -1 }),
  ]),
  original('sizes', { x: random([4, 6]), k: i64([2]) }, { from: i64([1]), to: i64([3]), pads: i64([0, 1, 1, 0]) }, [
    node('TopK', ['x', 'k'], ['a', 'indices'], { axis: 1 }),
    node('Slice', ['a', 'from', 'to'], ['b']),
    node('Pad', ['b', 'pads'], ['c']),
    node('Shape', ['c'], ['shape']),
    node('ConstantOfShape', ['shape'], ['d'], { value: f32([1]) }),
    node('Concat', ['c', 'd'], ['y'], { axis: 0 }),
  ]),
  {
    name: 'external data',
    bytes: model({
      nodes: [node('MatMul', ['x', 'w'], ['y'])],
      inputs: { x: random([2, 8]) },
      outputs: { y: floats },
      initializers: [stored('w', random([8, 40]), ...external({ location: 'w.bin', offset: 16, length: 1280 }))],
    }),
    samples: [],
    externalData: [{ path: 'w.bin', data: new Uint8Array(2000) }],
  },
  original('control', { x: random([3]), flag: bool(true) }, { trips: i64(3) }, [
    node('If', ['flag'], ['a'], { then_branch: branch('Neg'), else_branch: branch('Abs') }),
    node('Loop', ['trips', 'flag', 'a'], ['y'], {
      body: graph({
        nodes: [node('Identity', ['go'], ['again']), node('Add', ['sum', 'x'], ['more'])],
        inputs: { i: i64(0), go: bool(true), sum: floats },
        outputs: { again: bool(true), more: floats },
      }),
    }),
  ]),
];

function operatorCase(name) {
  const folder = path.join(testData, 'node', name);
  const samples = [];
  for (let file; existsSync((file = path.join(folder, 'test_data_set_0', `input_${samples.length}.pb`)));) {
    try {
      samples.push(plain(readTensor(file)));
    } catch {
      samples.push(undefined); // A type that no `Tensor` holds.
    }
  }
  return { name, bytes: new Uint8Array(readFileSync(path.join(folder, 'model.onnx'))), samples };
}

/** Models run in a process of their own, so that a crash or a hang is seen and has a seed. */
function startRunner() {
  const child = fork(new URL('fixtures/try-models.js', import.meta.url), { serialization: 'advanced', execArgv: [] });
  let answer;
  child.on('message', (outcome) => answer(outcome));
  child.on('exit', (code, signal) => answer({ fault: `the process ended with ${signal ?? code}` }));
  return {
    attempt(job) {
      const timer = setTimeout(() => answer({ fault: 'it hung' }), HANG_MS);
      child.send(job);
      return new Promise((resolve) => (answer = resolve)).finally(() => clearTimeout(timer));
    },
    [Symbol.dispose]: () => child.kill('SIGKILL'),
  };
}

async function fuzz(chooseOriginal) {
  using runner = startRunner();
  const targets = availableTargets();
  const stages = new Set();
  const end = performance.now() + soakMs / (testData ? 2 : 1);
  for (let seed = firstSeed; seed < firstSeed + MUTANTS || performance.now() < end; seed++) {
    // Neighbouring seeds would begin with nearly the same numbers.
    const next = seeded(Math.imul(seed ^ (seed << 13) ^ (seed >>> 3), 0x9e3779b1));
    const job = chooseOriginal(next());
    const { name, bytes, samples } = job;
    const target = targets[seed % targets.length];
    const change =
      next() < 0.75
        ? { bytes: mutate(bytes, next) }
        : { samples: samples.map((sample) => (sample && next() < 0.6 ? mutateTensor(sample, next) : sample)) };
    const { stage, fault } = await runner.attempt({ ...job, target, ...change });
    expect(fault, `HEDDLE_SEED=${seed}, from ${name}, on ${target}`).toBeUndefined();
    stages.add(stage);
  }
  expect([...stages].sort(), 'how far the mutants got').toEqual(['create', 'done', 'run']);
}

const at = (list, share) => list[Math.floor(share * list.length)];
const options = { timeout: soakMs + 5 * HANG_MS };

test('the models that are mutated run as they are', async () => {
  using runner = startRunner();
  for (const job of written) expect(await runner.attempt(job), job.name).toEqual({ stage: 'done' });
});

test('a mutated model runs or fails with a code, and never crashes or hangs', options, () =>
  fuzz((share) => at(written, share)),
);

test('so does a mutated case of any operator', options, ({ skip }) => {
  skip(!testData, withoutData);
  const names = readdirSync(path.join(testData, 'node')).sort();
  return fuzz((share) => operatorCase(at(names, share)));
});
