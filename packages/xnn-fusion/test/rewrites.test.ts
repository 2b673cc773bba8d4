// Every rule has a graph here that is slower or less accurate without it, and that gives the interpreter's results with it.
import { byteLengthOf, drain } from '@heddle/types';
import { expect, test } from 'vitest';
import { fuse } from '../dist/fuse/fuse.js';
import { parameter } from '../dist/graph/primitives.js';
import { countItems, emitKernel } from '../dist/kernels/emit.js';
import { accuracyRules } from '../dist/rewrite/accuracy-rules.js';
import { runPass } from '../dist/rewrite/pass.js';
import { passesFor } from '../dist/rewrite/rewrite.js';
import { schedule } from '../dist/schedule/schedule.js';
import { targets } from '../dist/targets/targets.js';
import { seeded, sizeOf } from './support/random.js';
import { firstMismatch, g, interpret, runToArrays } from './support/reference.js';

const { machine } = targets.avx2;
const passes = Object.values(passesFor({ machine, useWinograd: true }));
const w = (...shape) => g.constant(seeded(shape.length).floats(sizeOf(shape)), shape);
const layer = (x) => g.dot(x, w(x.shape.at(-1), 32));
const bytes = (...shape) =>
  g.constant(
    Uint8Array.from({ length: sizeOf(shape) }, (_, i) => (i * i) % 251),
    shape,
  );
const blocks = (rows, depth) => g.dequantize(bytes(rows, depth), w(rows, depth / 32), { bits: 4, block: 32, zeros: 8 });
const codes = (x) => g.quantize(x, 1 / 64, g.scalar(100, 'u8'));
const centred = (x, zero, dtype) => g.sub(g.convert(x, dtype), zero);
const widened = (x) => g.mul(centred(x, 100, 'f32'), 1 / 64);
const quantizedLayer = (x) => g.dot(widened(codes(x)), widened(bytes(x.shape.at(-1), 32)));
const integerLayer = (x) => g.dot(centred(codes(x), 100, 'i32'), centred(bytes(x.shape.at(-1), 32), 128, 'i32'));
const flip = (x) => g.transpose(x, [1, 0]);
const total = (steps, of) => steps.reduce((sum, step) => sum + of(step), 0);

const kernels = (steps) => steps.length;
const cycles = (steps) => total(steps, (step) => step.cycles);
const instructions = (steps) => total(steps, ({ work }) => emitKernel(work, machine).code.length);
const weights = (steps) =>
  total(
    steps.flatMap((step) => step.operands),
    ({ buffer }) => (buffer.kind === 'weights' ? byteLengthOf(buffer.node) : 0),
  );
const scratch = (steps) =>
  total(
    steps.flatMap((step) => step.operands),
    ({ buffer }) => (buffer.kind === 'scratch' ? buffer.bytes : 0),
  );
const reductionSize = (steps) => instructions(steps.slice(-1));
const longestItem = (steps) => Math.max(...steps.map((step) => step.cycles / countItems(step.work, machine)));

/** For each rule: what it saves, the shape of the input, and the graph. */
// prettier-ignore
const cases = {
  'attention': [kernels, [4, 40, 16], (x) => g.dot(g.softmax(g.dot(x, x, { transposeB: true })), x)],
  'no terms': [kernels, [8, 16], (x) => g.attention(x, w(0, 16), w(0, 4))],
  'narrow integers': [cycles, [8, 32], (x) => g.select(g.less(g.add(g.convert(g.iota(32), 'i64'), 3), 9), x, 0)],
  'empty': [kernels, [4, 0], (x) => g.exp(x)],
  'merge transposes': [kernels, [8, 32], (x) => g.exp(flip(g.neg(flip(layer(x)))))],
  'merge reshapes': [kernels, [8, 32], (x) => flip(g.reshape(g.neg(g.reshape(flip(layer(x)), [256])), [32, 8]))],
  'map before broadcast': [cycles, [1, 32], (x) => g.exp(g.broadcast(x, [64, 32]))],
  'map before transpose': [kernels, [8, 32], (x) => flip(g.exp(flip(layer(x))))],
  'map before reshape': [kernels, [8, 32], (x) => g.exp(g.reshape(layer(x), [256]))],
  'reduce before transpose': [kernels, [8, 32], (x) => g.reduceSum(flip(g.exp(x)), [0])],
  'slice before transpose': [cycles, [64, 32], (x) => flip(g.exp(flip(g.exp(g.slice(flip(g.slice(flip(x), [0, 0], [16, 64])), [0, 0], [64, 16])))))],
  'gather before transpose': [cycles, [64, 32], (x) => flip(g.gather(flip(x), g.constant(Int32Array.of(3, 1, 4, 1, 5), [5]), 1))],
  'concatenate before transpose': [kernels, [8, 32], (x) => flip(g.concatenate([flip(g.exp(x)), flip(layer(x))], 0))],
  'reshape before transpose': [kernels, [4, 8, 32], (x) => g.add(flip(g.reshape(g.transpose(layer(x), [2, 0, 1]), [32, 32])), g.reshape(x, [32, 32]))],
  'broadcast before transpose': [cycles, [1, 8, 32], (x) => g.transpose(g.concatenate([g.broadcast(g.transpose(x, [0, 2, 1]), [4, 32, 8]), w(4, 1, 8)], 1), [0, 2, 1])],
  'look up before widening': [weights, [8], (x) => g.gather(blocks(64, 128), g.convert(g.mul(g.abs(x), 60), 'i32'), 0)],
  'weights to the right': [weights, [128, 8], (x) => g.dot(blocks(64, 128), x)],
  'product of dequantised values': [scratch, [64, 256], quantizedLayer],
  'requantise': [instructions, [8, 64], (x) => g.floor(g.div(quantizedLayer(x), 0.25))],
  'scale before product': [reductionSize, [8, 64], (x) => g.reduceMax(g.mul(g.convert(integerLayer(x), 'f32'), g.mul(g.reshape(g.slice(x, [0, 0], [1, 1]), []), w(32))), [1])],
  'pool before widening': [cycles, [1, 16, 16, 32], (x) => g.maxPool(widened(codes(x)), [2, 2], { strides: [2, 2] })],
  'product of bytes': [weights, [8, 64], integerLayer],
  'scale in the epilogue': [kernels, [8, 64], (x) => g.mul(g.convert(integerLayer(x), 'f32'), g.mul(g.reduceMax(x, [0, 1]), w(32)))],
  'product of blocks': [cycles, [1, 256], (x) => g.dot(g.round(x), blocks(256, 256), { transposeB: true, quantizeA: true })],
  'constant last': [cycles, [8, 32], (x) => g.mul(w(32), layer(x))],
  'subtract by adding': [cycles, [8, 32], (x) => g.sub(g.add(layer(x), w(32)), w(32))],
  'divide by multiplying': [cycles, [8, 32], (x) => g.exp(g.div(x, 3))],
  'join scales': [cycles, [8, 32], (x) => g.mul(g.mul(x, 3), w(32))],
  'join shifts': [cycles, [8, 32], (x) => g.add(g.add(layer(x), w(32)), 3)],
  'scale before shift': [cycles, [8, 32], (x) => g.mul(g.add(layer(x), w(32)), 3)],
  'scale the weights': [cycles, [8, 32], (x) => g.mul(layer(x), w(32))],
  'padding into the window': [kernels, [1, 9, 9, 8], (x) => g.convolution(g.pad(x, [[0, 0], [0, 1], [2, 1], [0, 0]]), w(3, 3, 8, 8), { strides: [2, 2] })],
  'pointwise convolution': [cycles, [1, 7, 7, 32], (x) => g.convolution(x, w(1, 1, 32, 32))],
  'repeat channels': [cycles, [1, 9, 9, 32], (x) => g.convolution(x, w(5, 5, 1, 64), { groups: 32 })],
  'explicit padding': [instructions, [1, 1, 200, 8], (x) => g.convolution(x, w(1, 61, 8, 8), { padding: 'same' })],
  'widen pooling': [cycles, [1, 8, 8, 16], (x) => g.maxPool(g.convert(g.mul(x, 99), 'i8'), [2, 2])],
  'reduce in parts': [longestItem, [2 ** 17], (x) => g.reduceMax(x, [0])],
  'position of the maximum': [cycles, [8, 32], (x) => g.argMax(x, 1)],
  'top of keys': [cycles, [8, 320], (x) => g.topK(x, 3).indices],
  'product of scalars': [cycles, [8, 32], (x) => g.dot(g.convert(x, 'f64'), g.convert(w(32, 8), 'f64'))],
  'matrix by vector': [kernels, [64, 256], (x) => g.dot(w(1, 256), flip(x))],
  'convolution in blocks': [cycles, [1, 16, 16, 64], (x) => g.convolution(x, w(3, 3, 64, 64), { padding: 'same' })],
};

function stepsOf(build, shape, leftOut) {
  let graph = [build(parameter(0, { dtype: 'f32', dims: shape }))];
  for (const rules of passes) {
    graph = drain(
      runPass(
        rules.filter(({ name }) => name !== leftOut),
        graph,
      ),
    );
  }
  for (const scheduling = schedule(graph, { machine, parameters: 1, overlaps: false, threads: 1 }); ;) {
    const { done, value } = scheduling.next();
    if (done) return value;
  }
}

const speedRules = passes.flat().filter((rule) => !accuracyRules.includes(rule));

test.each(speedRules.map(({ name }) => name))('the rule "%s" pays, and keeps the results', (name) => {
  const [cost, shape, build] = cases[name];
  expect(cost(stepsOf(build, shape))).toBeLessThan(cost(stepsOf(build, shape, name)));

  const x = { data: seeded(1).floats(sizeOf(shape)), shape };
  using fused = fuse((_, x) => build(x), { threads: 1 });
  expect(firstMismatch(runToArrays(fused, [x])[0], interpret((_, x) => build(x), [x]).data, 1e-5)).toBeUndefined();
});

/** For each accuracy rule: the shape of the input, a graph that it rewrites, and an input whose results are all 0. */
const accuracyCases = {
  'correct the mean': [[4, 768], (x) => g.layerNorm(x), 3.3],
};

test.each(accuracyRules.map((rule) => [rule.name, rule]))(
  'the rule "%s" applies, removes the error, and keeps other results',
  (name, rule) => {
    const [shape, build, value] = accuracyCases[name];
    const graph = build(parameter(0, { dtype: 'f32', dims: shape }));
    expect(drain(runPass([rule], [graph]))[0]).not.toBe(graph);

    using fused = fuse((_, x) => build(x), { threads: 1 });
    const [flat] = runToArrays(fused, [{ data: new Float32Array(sizeOf(shape)).fill(value), shape }]);
    expect(firstMismatch(flat, new Float32Array(flat.length))).toBeUndefined();
    const x = { data: seeded(1).floats(sizeOf(shape)), shape };
    expect(firstMismatch(runToArrays(fused, [x])[0], interpret((_, x) => build(x), [x]).data, 1e-5)).toBeUndefined();
  },
);
