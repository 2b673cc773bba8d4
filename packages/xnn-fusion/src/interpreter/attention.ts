import { sizeOf, type TensorData } from '@heddle/types';
import { broadcastStrides } from '../graph/layout.js';
import type { OpOf } from '../graph/ops.js';
import { range } from '../graph/shape.js';
import { scalarFn } from './scalar-fns.js';
import type { Strided } from './strided.js';

type Matrix = (row: number, column: number) => number;

/** The matrix of `x` at one position of a batch of this shape. */
function matrixAt(x: Strided, batch: readonly number[], position: number): Matrix {
  const strides = broadcastStrides(x.shape, x.strides, x.shape.length);
  let start = x.offset;
  for (let axis = batch.length - 1; axis >= 0; position = Math.floor(position / batch[axis--])) {
    start += (position % batch[axis]) * strides[axis];
  }
  const [rowStride, columnStride] = strides.slice(-2);
  return (row, column) => x.data[start + row * rowStride + column * columnStride] as number;
}

function softmax(scores: readonly number[], { zeroes }: OpOf<'attention'>): number[] {
  const largest = scores.reduce((a, b) => Math.max(a, b), -Infinity);
  const powers = scores.map((score) => Math.exp(score - largest));
  const sum = powers.reduce((a, b) => a + b, 0);
  const isZero = zeroes === 'all' ? Number.isNaN(sum) : zeroes === 'masked' && largest === -Infinity;
  return powers.map((power) => (isZero ? 0 : power / sum));
}

/** The reference meaning of the `attention` op. */
export function attend(op: OpOf<'attention'>, inputs: readonly Strided[], { shape, data }: TensorData): void {
  const batch = shape.slice(0, -2);
  const [queries, width] = shape.slice(-2);
  const [keys, depth] = inputs[1].shape.slice(-2);
  const fns = op.scoreOps.map(({ fn }) => scalarFn(fn, 'f32', 'f32'));
  for (let position = 0, next = 0; position < sizeOf(batch); position++) {
    const [q, k, v, ...operands] = inputs.map((x) => matrixAt(x, batch, position));
    const [from, to] = op.isBounded ? operands.splice(0, 2) : [() => 0, () => keys];
    for (let i = 0; i < queries; i++) {
      const seen = range(keys).filter((j) => j >= from(i, 0) && j < to(i, 0));
      const scores = seen.map((j) => {
        const others = operands.map((operand) => operand(i, j));
        let score = 0;
        for (let d = 0; d < depth; d++) score += q(i, d) * k(j, d);
        op.scoreOps.forEach((scoreOp, at) => {
          const [a, b, c] = others.splice(0, scoreOp.operands).toSpliced(scoreOp.position, 0, Math.fround(score));
          score = fns[at](a, b, c) as number;
        });
        return Math.fround(score);
      });
      const weights = softmax(scores, op);
      // Keys that the bounds rule out count as masked ones.
      const start = seen.length === 0 && keys > 0 && op.zeroes === 'none' ? NaN : 0;
      for (let e = 0; e < width; e++) data[next++] = seen.reduce((sum, j, at) => sum + weights[at] * v(j, e), start);
    }
  }
}
