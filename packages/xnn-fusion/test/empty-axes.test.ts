// An axis of size 0 beside sizes that change. The result must be the interpreter's, whatever ran before, and
// no kernel may write outside its buffers.
import { expect, test } from 'vitest';
import { fuse } from '../dist/fuse/fuse.js';
import { symbol, valueOf } from '../dist/graph/dim.js';
import { availableTargets } from '../dist/targets/targets.js';
import { compileGuarded } from './support/guarded-program.js';
import { seeded, sizeOf } from './support/random.js';
import { firstMismatch, g, interpret, runToArrays } from './support/reference.js';

const w = (...shape) => g.constant(seeded(1).floats(sizeOf(shape)), shape);
const flip = (x) => g.transpose(x, [1, 0]);
const image = (x) => g.reshape(x, [1, ...x.dims, 1]);
const padding = [
  [2, 2],
  [2, 2],
];
const bytes = (x) => g.convert(g.mul(x, 9), 'i8');
const REDUCTIONS = ['reduceSum', 'reduceProduct', 'reduceMean', 'reduceMax', 'reduceMin', 'reduceLogSumExp'];

/** Each takes a matrix. */
const builders = {
  ...Object.fromEntries(REDUCTIONS.map((name) => [name, (x) => g[name](x, 0)])),
  ...Object.fromEntries(
    ['i8', 'i32', 'i64', 'f64'].map((dtype) => [`reduceMax of ${dtype}`, (x) => g.reduceMax(g.convert(x, dtype), 0)]),
  ),
  'a sum of all': (x) => g.reduceSum(x),
  'a sum of softmax': (x) => g.reduceSum(g.softmax(x, 0), 0),
  'a sum of scans': (x) => g.reduceSum(g.cumsum(x, 0), 0),
  'a sum of sorted rows': (x) => g.reduceSum(g.sort(x, 0), 0),
  dot: (x) => g.add(g.dot(flip(x), x), 1),
  'dot of bytes': (x) => g.dot(flip(bytes(x)), bytes(x)),
  'dot of doubles': (x) => g.dot(flip(g.convert(x, 'f64')), g.convert(x, 'f64')),
  einsum: (x) => g.einsum('ij,ij->j', x, x),
  attention: (x) => g.attention(x, x, g.reduceSum(x, 1, { keepDims: true })),
  'attention to constants': (x) => g.attention(x, w(3, x.shape[1]), w(3, 2)),
  'attention written out': (x) => g.dot(g.softmax(g.dot(x, flip(x))), g.reduceSum(x, 1, { keepDims: true })),
  convolution: (x) => g.convolution(image(x), w(3, 3, 1, 8), { padding }),
  transposedConvolution: (x) => g.transposedConvolution(image(x), w(3, 3, 1, 8)),
  maxPool: (x) => g.maxPool(image(x), [3, 3], { padding }),
  averagePool: (x) => g.averagePool(image(x), [3, 3], { padding, countPadding: true }),
  pad: (x) => g.pad(x, padding),
  scatterAdd: (x) => g.scatterAdd(g.pad(x, [padding[0], [0, 0]]), g.iota(x.dims[0]), x),
  nonZero: (x) => g.nonZero(g.reshape(x, [-1])).count,
};

const [n, m] = [symbol(0), symbol(1)];
const symbols = [17, 4];

test.for(Object.keys(builders))('%s', (name) => {
  const build = (_, x) => [builders[name](x)];
  for (const target of availableTargets()) {
    using fused = fuse(build, { target, varyingAxes: [[0, 1]], threads: 1 });
    // prettier-ignore
    for (const dims of [[m, n], [0, n], [n, 0], [0, m], [0, 0]]) {
      const shape = dims.map((size) => valueOf(size, symbols));
      const x = { shape, data: seeded(2).floats(sizeOf(shape)) };
      const mismatch = firstMismatch(runToArrays(fused, [x])[0], interpret(build, [x])[0].data, 1e-5);
      using guarded = compileGuarded(build, [{ dtype: 'f32', dims }], symbols, { target, threads: 1 });
      expect([mismatch, guarded.run(symbols, [x]).isIntact], `[${shape}] on ${target}`).toEqual([undefined, true]);
    }
  }
});
