import path from 'node:path';
import { InferenceSession, Tensor } from '@heddle/onnx';
import { availableTargets } from '@heddle/xnn-fusion';
import { describe, expect, test } from 'vitest';
import { openModel } from '../dist/session/open-model.js';
import { prepare } from '../dist/session/prepare.js';
import { runOracle } from './support/oracle.js';
import { bool, expectClose, f32, i64, random, testData, withoutData } from './support/tensors.js';
import { float, graph, localFunction, model, node, stored } from './support/writer.js';

const floats = { type: 'float32' };
const [flag, count] = ['bool', 'int64'].map((type) => ({ type, dims: [] }));
const ports = (...names) => Object.fromEntries(names.map((name) => [name, floats]));
const branch = (op, inputs, output) => graph({ nodes: [node(op, inputs, [output])], outputs: ports(output) });
const failure = (code, pattern) => ({ code, message: expect.stringMatching(pattern) });

async function expectAgreement(bytes, ...feedSets) {
  const expected = await runOracle(bytes, ...feedSets);
  await using session = await InferenceSession.create(bytes);
  for (const [i, feeds] of feedSets.entries()) {
    for (const actual of [await session.run(feeds), session.runSync(feeds)])
      for (const name of session.outputNames) expectClose(actual[name], expected[i][name], undefined, `${name} ${i}`);
  }
}

async function stagesOf(source) {
  const opened = await openModel(source, undefined);
  const { partition } = await prepare(opened, {});
  opened.weights.dispose();
  return partition.stages.map((stage) => stage.node?.opType ?? 'compiled');
}

describe('If', () => {
  const choice = (condition, inputs, then_branch = branch('Mul', ['a', 'w'], 'out')) =>
    model({
      nodes: [
        node('Abs', ['x'], ['a']),
        ...condition,
        node('If', ['c'], ['b'], { then_branch, else_branch: branch('Neg', ['a'], 'out') }),
        node('Add', ['b', 'x'], ['y']),
      ],
      inputs: { x: floats, ...inputs },
      outputs: ports('y'),
      initializers: [stored('w', f32(3)), stored('two', i64(2))],
    });
  const [short, long] = [f32([-1, -2]), f32([1, 2, -1])];

  test('on a shape cuts no segment', async () => {
    const bytes = choice([node('Size', ['a'], ['n']), node('Equal', ['n', 'two'], ['c'])]);
    await expectAgreement(bytes, { x: short }, { x: long });
    expect(await stagesOf(bytes)).toEqual(['compiled']);
  });

  test('on a small integer input cuts no segment, and follows that input', async () => {
    const bytes = choice([node('Greater', ['n', 'two'], ['c'])], { n: count });
    await expectAgreement(bytes, ...[1, 3, 3, 0, 4].map((n) => ({ x: long, n: i64(n) })));
    expect(await stagesOf(bytes)).toEqual(['compiled']);
  });

  test('on data takes the branch of each run', async () => {
    const bytes = choice([node('ReduceMax', ['x'], ['m'], { keepdims: 0 }), node('Less', ['m', 'w'], ['c'])]);
    await expectAgreement(bytes, { x: short }, { x: f32([1, 5]) }, { x: short });
  });

  test('may have a branch with shapes that depend on data', async () => {
    const nodes = [node('NonZero', ['a'], ['at']), node('Size', ['at'], ['n']), node('Cast', ['n'], ['m'], { to: 1 })];
    const then_branch = graph({ nodes: [...nodes, node('Mul', ['m', 'w'], ['out'])], outputs: ports('out') });
    const bytes = choice([], { c: flag }, then_branch);
    await expectAgreement(bytes, ...[true, false].map((c) => ({ x: f32([0, 4, 5]), c: bool(c) })));
    expect(await stagesOf(bytes)).toContain('If');
  });

  test('lists what is unsupported in its branches with the rest', async () => {
    const bytes = choice([node('Guess', ['x'], ['c'])], {}, branch('Wish', ['a'], 'out'));
    await expect(InferenceSession.create(bytes)).rejects.toMatchObject(failure('UNIMPLEMENTED', /Guess .*, Wish /));
  });

  test.for([
    ['nowhere', /"nowhere", which nothing defines/],
    ['y', /cycle/],
  ])('cannot read %s', async ([name, message]) => {
    const bytes = choice([], { c: flag }, branch('Neg', [name], 'out'));
    await expect(InferenceSession.create(bytes)).rejects.toMatchObject(failure('INVALID_ARGUMENT', message));
  });
});

describe('Loop', () => {
  test('carries values, collects outputs, and stops at its count or its condition', async () => {
    const body = graph({
      inputs: { i: count, go: flag, sum: floats, list: floats },
      nodes: [
        node('Gather', ['x', 'i'], ['row']),
        node('MatMul', ['row', 'wt'], ['product']),
        node('Add', ['sum', 'product'], ['next']),
        node('Concat', ['list', 'row'], ['longer'], { axis: 0 }),
        node('Less', ['i', 'stop'], ['again']),
      ],
      outputs: { again: flag, next: floats, longer: floats, product: { type: 'float32', dims: [20] } },
    });
    const bytes = model({
      nodes: [node('Transpose', ['w'], ['wt']), node('Loop', ['n', 'c', 's', 's'], ['y', 'z', 'all'], { body })],
      inputs: { n: count, stop: count, c: flag, ...ports('x', 's') },
      outputs: ports('y', 'z', 'all'),
      initializers: [stored('w', random([20, 20]))],
    });
    const feeds = (n, stop, c) => ({ n: i64(n), stop: i64(stop), c: bool(c), x: random([5, 20]), s: random([20]) });
    await expectAgreement(bytes, feeds(5, 9, true), feeds(5, 1, true), feeds(0, 9, true), feeds(5, 9, false));
  });

  test('nests, and reads from every graph around it', async () => {
    const loop = (id, start, output, nodes) => {
      const [i, go, again, value] = ['i', 'go', 'again', 'value'].map((name) => name + id);
      const body = graph({
        inputs: { [i]: count, [go]: flag, [value]: floats },
        nodes: [node('Identity', [go], [again]), ...nodes],
        outputs: { [again]: flag, [`next${id}`]: floats },
      });
      return node('Loop', ['n', '', start], [output], { body });
    };
    const inner = [node('Cast', ['i1'], ['k'], { to: 1 }), node('Sum', ['value2', 'k', 'x', 'w'], ['next2'])];
    const bytes = model({
      nodes: [loop(1, 'x', 'y', [loop(2, 'value1', 'next1', inner)])],
      inputs: { n: count, x: floats },
      outputs: ports('y'),
      initializers: [stored('w', f32(0.5))],
    });
    await expectAgreement(bytes, { n: i64(3), x: f32([1, 2]) });
  });

  test('that never ends lets the event loop turn, and is stopped by a signal', async () => {
    const body = graph({
      nodes: [node('Neg', ['v'], ['w'])],
      inputs: { i: count, go: flag, v: floats },
      outputs: { go: flag, w: floats },
    });
    const bytes = model({
      nodes: [node('Loop', ['n', '', 'x'], ['y'], { body })],
      inputs: { n: count, x: floats },
      outputs: ports('y'),
    });
    await using session = await InferenceSession.create(bytes);
    const controller = new AbortController();
    const x = f32([1]);
    const run = session.run({ n: i64(2 ** 60), x }, { signal: controller.signal });
    setImmediate(() => setImmediate(() => controller.abort()));
    await expect(run).rejects.toMatchObject({ code: 'ABORTED' });
    const { y } = session.runSync({ n: i64(2), x });
    expect(y).toEqual(x);
    expect(y.data.buffer).not.toBe(x.data.buffer);
  });
});

describe('Scan', () => {
  const matrix = { type: 'float32', dims: [2, 3] };
  const body = graph({
    inputs: ports('sum', 'a', 'b'),
    nodes: [
      node('Mul', ['a', 'b'], ['product']),
      node('Add', ['sum', 'product'], ['next']),
      node('Neg', ['next'], ['item']),
    ],
    outputs: { next: matrix, item: matrix, product: matrix },
  });
  const scan = (opset, attributes, lengths) =>
    model({
      opset,
      nodes: [
        node('Scan', [...Object.keys(lengths ?? {}), 's', 'p', 'q'], ['y', 'items', 'products'], {
          body,
          num_scan_inputs: 2,
          ...attributes,
        }),
      ],
      inputs: { ...lengths, ...ports('s', 'p', 'q') },
      outputs: ports('y', 'items', 'products'),
    });

  test('takes and gives sequences on any axis, in either direction', async () => {
    const bytes = scan(17, {
      scan_input_axes: [1, 0],
      scan_input_directions: [0, 1],
      scan_output_axes: [-1, 1],
      scan_output_directions: [1, 0],
    });
    await expectAgreement(bytes, { s: random([2, 3]), p: random([2, 4, 3], { seed: 1 }), q: random([4, 2, 3]) });
  });

  test('has a batch axis and sequence lengths in opset 8', async () => {
    const feeds = {
      n: i64([4, 2]),
      s: random([2, 2, 3]),
      p: random([2, 4, 2, 3], { seed: 1 }),
      q: random([2, 4, 2, 3]),
    };
    await expectAgreement(scan(8, { directions: [0, 1] }, { n: { type: 'int64' } }), feeds);
  });
});

describe('a function of the model', () => {
  const withFunctions = (nodes, ...functions) =>
    model({ domains: { local: 1 }, functions, nodes, inputs: ports('x'), outputs: ports('y') });
  const unary = (name, nodes, attributes) => localFunction(name, { inputs: ['x'], outputs: ['y'], nodes, attributes });
  const floatNamed = (reference) => ({ reference, kind: 1 });

  test('takes attributes by reference, through calls and branches, or from its defaults', async () => {
    const leak = graph({
      nodes: [node('LeakyRelu', ['x'], ['t'], { alpha: floatNamed('slope') })],
      outputs: ports('t'),
    });
    const bytes = withFunctions(
      [node('local:Twice', ['x'], ['t'], { first: float(0.5) }), node('local:Twice', ['t'], ['y'])],
      unary(
        'Twice',
        [node('local:Leak', ['x'], ['t'], { slope: floatNamed('first') }), node('local:Leak', ['t'], ['y'])],
        { first: undefined },
      ),
      unary(
        'Leak',
        [
          node('Constant', [], ['c'], { value: bool(true) }),
          node('If', ['c'], ['y'], { then_branch: leak, else_branch: branch('Neg', ['x'], 't') }),
        ],
        { slope: float(0.25) },
      ),
    );
    await using session = await InferenceSession.create(bytes);
    expect((await session.run({ x: f32([-128, 3]) })).y).toEqual(f32([-1, 3]));
    expect(await stagesOf(bytes)).toEqual(['compiled']);
  });

  test('may be called without its optional inputs', async () => {
    const clip = localFunction('Limit', {
      inputs: ['v', 'low', 'high'],
      outputs: ['r'],
      nodes: [node('Clip', ['v', 'low', 'high'], ['r'])],
    });
    const nodes = [node('Constant', [], ['top'], { value: f32(1) }), node('local:Limit', ['x', '', 'top'], ['y'])];
    await expectAgreement(withFunctions(nodes, clip), { x: f32([-5, 5]) });
  });

  const chain = (length, body) => [
    ...Array.from({ length }, (_, i) => unary(`F${i}`, body(`local:F${i + 1}`))),
    unary(`F${length}`, [node('Neg', ['x'], ['y'])]),
  ];
  test.for([
    ['calls itself', [unary('F0', [node('local:F0', ['x'], ['y'])])], 'INVALID_ARGUMENT', /calls itself/],
    ["reads its caller's values", [unary('F0', [node('Neg', ['outside'], ['y'])])], 'INVALID_ARGUMENT', /"outside"/],
    ['uses an unsupported operator', [unary('F0', [node('Wish', ['x'], ['y'])])], 'UNIMPLEMENTED', /Wish \(opset 17/],
    ['nests too deep', chain(40, (next) => [node(next, ['x'], ['y'])]), 'RESOURCE_EXHAUSTED', /limit of 32/],
    [
      'expands too far',
      chain(30, (next) => [node(next, ['x'], ['t']), node(next, ['t'], ['y'])]),
      'RESOURCE_EXHAUSTED',
      /expand/,
    ],
  ])('is refused if it %s', { timeout: 30_000 }, async ([, functions, code, message]) => {
    const bytes = withFunctions([node('Abs', ['x'], ['outside']), node('local:F0', ['x'], ['y'])], ...functions);
    await expect(InferenceSession.create(bytes)).rejects.toMatchObject(failure(code, message));
  });
});

describe('silero-vad', () => {
  const file = testData && path.join(testData, 'models', 'silero-vad', 'model.onnx');

  /** Noise, with a vowel-like sound in every other ten frames. */
  function frame(index, rate, batch) {
    const length = (576 * rate) / 16000;
    const { data, dims } = random([batch, length], { seed: index + 1, low: -0.01, high: 0.01 });
    const voiced = Math.floor(index / 10) % 2;
    for (let i = 0; i < data.length; i++) {
      const time = (index * length + (i % length)) / rate;
      const phase = 2 * Math.PI * (130 * time + Math.sin(9 * time));
      for (let k = 1; k < 20; k++) data[i] += (voiced * 0.1 * Math.sin(k * phase)) / (1 + Math.abs(k - 5));
    }
    return new Tensor('float32', data, dims);
  }

  test.for(availableTargets())(
    'agrees with onnxruntime-node over streams with its state fed back, on %s',
    { timeout: 30_000 },
    async (target, { skip }) => {
      skip(!testData, withoutData);
      const { default: ort } = await import('onnxruntime-node');
      const oracle = await ort.InferenceSession.create(file, { intraOpNumThreads: 1, logSeverityLevel: 4 });
      await using session = await InferenceSession.create(file, { target });
      for (const [rate, batch] of [
        [16000, 1],
        [8000, 1],
        [16000, 2],
      ]) {
        const start = { stateN: new Tensor('float32', new Float32Array(256 * batch), [2, batch, 128]) };
        let [ours, theirs] = [start, start];
        const probabilities = [];
        for (let i = 0; i < 50; i++) {
          const feeds = { input: frame(i, rate, batch), sr: i64(rate) };
          ours = await session.run({ ...feeds, state: ours.stateN });
          theirs = await oracle.run({ ...feeds, state: theirs.stateN });
          for (const name of ['output', 'stateN'])
            expectClose(ours[name], theirs[name], { absolute: 1e-3, relative: 1e-3 }, `${name} of frame ${i}`);
          probabilities.push(theirs.output.data[0]);
        }
        expect(Math.max(...probabilities) - Math.min(...probabilities)).toBeGreaterThan(0.1);
      }
      await oracle.release();
    },
  );

  test('runs as one compiled segment', async ({ skip }) => {
    skip(!testData, withoutData);
    expect(await stagesOf(file)).toEqual(['compiled']);
  });
});
