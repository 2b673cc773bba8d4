// The operators that onnxruntime's optimiser writes into BERT and its kin, other than attention.
import { copyFileSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import ort from 'onnxruntime-node';
import { expect, onTestFinished, test } from 'vitest';
import { compare, oneNode, run } from './support/one-node.js';
import { expectClose, expectWithin, i32, i64, random, testData, withoutData } from './support/tensors.js';
import { float } from './support/writer.js';

let seed = 0;
const r = (...dims) => random(dims, { seed: ++seed, low: -3, high: 3 });
const _ = undefined;

const x = r(2, 3, 20);
const [skip, embed] = ['SkipLayerNormalization', 'EmbedLayerNormalization'].map((op) => `com.microsoft:${op}`);
const ids = i32([4, 0, 2, 1, 6, 3], [2, 3]);
const [words, positions, gamma, beta] = [r(7, 20), r(5, 20), r(20), r(20)];
const plain = [ids, _, words, positions, _, gamma, beta];
const segmented = [ids, i32([0, 0, 1, 0, 1, 1], [2, 3]), words, positions, r(2, 20), gamma, beta];
const embedded = ['float32', 'int32', 'float32'];

test.for([
  ['com.microsoft:Gelu', 17, [x]],
  ['com.microsoft:BiasGelu', 17, [x, r(20)]],
  ['com.microsoft:FastGelu', 17, [x]],
  ['com.microsoft:FastGelu', 17, [x, r(20)]],
  ['com.microsoft:QuickGelu', 17, [x]],
  ['com.microsoft:QuickGelu', 17, [x], { alpha: float(0.6) }],

  ['com.microsoft:FusedMatMul', 17, [x, r(2, 5, 20)], { alpha: float(0.2), transB: 1 }],
  ['com.microsoft:FusedMatMul', 17, [x, r(3, 4)], { transA: 1 }],
  ['com.microsoft:FusedMatMul', 17, [r(3), x], { transA: 1 }],
  ['com.microsoft:FusedMatMul', 17, [r(5, 2, 3, 4), r(6, 2, 3, 4)], { transBatchA: 1, transBatchB: 1, transB: 1 }],

  ['LayerNormalization', 12, [x, gamma, beta], { axis: -1, epsilon: float(0.1) }],
  [skip, 17, [x, r(2, 3, 20), gamma]],
  [skip, 17, [x, r(1, 3, 20), gamma, beta], { epsilon: float(0.1) }],
  [skip, 17, [x, r(3, 20), gamma, beta, r(20)], {}, ['float32', _, _, 'float32']],
  [skip, 17, [r(3, 20), r(3, 20), gamma, _, r(20)]],

  [embed, 17, plain, {}, embedded.slice(0, 2)],
  [embed, 17, [...segmented, i32([1, 1, 1, 1, 0, 0], [2, 3])], { epsilon: float(0.1), mask_index_type: 1 }, embedded],
  [embed, 17, [...segmented, _, i32([2, 3, 4, 0, 0, 1], [2, 3])], {}, embedded],
  [embed, 17, [...plain, _, i32([4, 2, 0], [1, 3])], {}, embedded],
])('%s agrees with onnxruntime-node in opset %i (%#)', (entry) =>
  compare(oneNode(entry), (actual, expected, what) => expectClose(actual, expected, undefined, what)),
);

test.for([
  [[skip, 17, [r(1, 3, 20), x, gamma]], 'INVALID_ARGUMENT', /must broadcast to \[1, 3, 20]/],
  [[embed, 17, plain.slice(0, 4), {}, embedded], 'INVALID_ARGUMENT', /gamma and beta/],
  [[embed, 17, segmented.with(4, _), {}, embedded], 'INVALID_ARGUMENT', /given together/],
  [[embed, 17, [...plain, i32([1, 1])], {}, embedded], 'INVALID_ARGUMENT', /mask must be \[2, 3]/],
  [[embed, 17, plain.with(0, i32([7], [1, 1])), {}, embedded], 'OUT_OF_RANGE', /7/],
])('a node that does not suit its inputs is refused (%#)', async ([entry, code, message]) => {
  await expect(run(...oneNode(entry))).rejects.toMatchObject({ code, message: expect.stringMatching(message) });
});

test('minilm-l6 runs as the optimiser saves it', async ({ skip }) => {
  skip(!testData, withoutData);
  const folder = mkdtempSync(path.join(tmpdir(), 'heddle-optimised-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const name of ['model.onnx', 'weights.bin'])
    copyFileSync(path.join(testData, 'models/minilm-l6', name), path.join(folder, name));
  const optimizedModelFilePath = path.join(folder, 'optimised.onnx');
  const options = { graphOptimizationLevel: 'extended', optimizedModelFilePath, intraOpNumThreads: 1 };
  const oracle = await ort.InferenceSession.create(path.join(folder, 'model.onnx'), options);
  onTestFinished(() => oracle.release());
  const feeds = {
    input_ids: i64([101, 2023, 102, 0], [1, 4]),
    attention_mask: i64([1, 1, 1, 0], [1, 4]),
    token_type_ids: i64([0, 0, 0, 0], [1, 4]),
  };
  const [actual, expected] = [await run(optimizedModelFilePath, feeds), await oracle.run(feeds)];
  expectWithin(1e-4, actual.last_hidden_state, expected.last_hidden_state);
});

test.each([
  [
    'FusedConv',
    [random([1, 3, 6, 6]), random([4, 3, 3, 3]), random([4])],
    { activation: 'Clip', activation_params: [float(0), float(6)] },
  ],
  [
    'FusedConv',
    [random([1, 3, 6, 6]), random([4, 3, 3, 3]), random([4]), random([1, 4, 4, 4])],
    { activation: 'Relu' },
  ],
  [
    'FusedConv',
    [random([1, 3, 6]), random([4, 3, 3])],
    { activation: 'HardSigmoid', activation_params: [float(0.3), float(0.4)] },
  ],
  [
    'FusedGemm',
    [random([2, 5]), random([3, 5]), random([3])],
    { transB: 1, activation: 'LeakyRelu', activation_alpha: float(0.2) },
  ],
  ['FusedGemm', [random([2, 5]), random([5, 3])], { activation: 'Tanh' }],
  ['TransposeMatMul', [random([5, 2]), random([5, 3])], { transA: 1 }],
])('%s %# applies what was fused into it', (op, inputs, attributes) =>
  compare(oneNode([`com.microsoft:${op}`, 17, inputs, attributes]), (actual, expected) =>
    expectClose(actual, expected),
  ),
);
