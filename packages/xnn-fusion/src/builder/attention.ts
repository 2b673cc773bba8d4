import { optionChecker } from '@heddle/types';
import type { Dim, Dims } from '../graph/dim.js';
import type { Node, Value } from '../graph/node.js';
import type { ScoreOp } from '../graph/ops.js';
import * as primitive from '../graph/primitives.js';
import { equal, pin } from '../graph/scope.js';
import { invalid, showShape, showType } from '../graph/shape.js';
import { checkFloat, checkValue } from './operands.js';

/** Options of `attention`. */
export interface AttentionOptions {
  /** Multiplies each product of a query and a key. The default is one over the root of their length. */
  scale?: number;
  /** If positive, a scaled product `x` becomes `softCap * tanh(x / softCap)`. */
  softCap?: number;
  /** Each broadcasts to [...batch, queries, keys]. False in a `bool` one rules a key out, and a float one is added. */
  masks?: readonly Value[];
  /** The first key that each query sees, as i32 that broadcasts to [...batch, queries, 1]. The default is 0. */
  from?: Value;
  /** The end of the keys that each query sees, given like `from`. Keys past every query's end are not read. */
  to?: Value;
  /** Gives zeros to a query whose keys are all ruled out. By default it gets NaN, as from `softmax`. */
  zeroMasked?: boolean;
}

/** Checks that the last two axes of `x` broadcast to these. */
function checkMatrix(x: Value, matrix: Dims, what: string): Node {
  const last = checkValue(x, 'attention').dims.slice(-2);
  if (last.every((size, i) => size === 1 || equal(size, matrix.at(i - last.length) as Dim))) return x;
  return invalid(`attention: ${what} is ${showShape(x.dims)}, which does not broadcast to ${showShape(matrix)}.`);
}

const checkAttentionOptions = optionChecker<AttentionOptions>('attention', {
  scale: true,
  softCap: true,
  masks: true,
  from: true,
  to: true,
  zeroMasked: true,
});

/**
 * `dot(softmax(scale * dot(queries, keys, { transposeB: true })), values)`, computed in f32 a few queries at a time, so
 * that the scores never exist whole. The operands are [...batch, queries, d], [...batch, keys, d] and
 * [...batch, keys, e]. Batch axes broadcast, which lets several heads share their keys and values without a copy.
 */
export function attention<Type = never>(
  queries: Value<Type>,
  keys: Value,
  values: Value,
  options: AttentionOptions = {},
): Value<Type> {
  checkAttentionOptions(options);
  const operands = [queries, keys, values].map((x) => checkFloat(x, 'attention'));
  const [[m, depth], [n, keyDepth], [valueCount]] = operands.map(({ dims }) => dims.slice(-2));
  const isSuitable = operands.every(({ dims, dtype }) => dims.length >= 2 && dtype !== 'f64');
  if (!isSuitable || !equal(depth, keyDepth) || !equal(n, valueCount)) {
    invalid(
      `attention: ${operands.map(showType).join(', ')} are not [m, d], [n, d] and [n, e] of f32 or 16-bit floats.`,
    );
  }
  const { scale = 1 / Math.sqrt(pin(depth)), softCap = 0, masks = [], from, to } = options;
  const inputs = operands.map((x) => primitive.convert(x, 'f32'));
  if (from || to) {
    for (const bound of [from ?? primitive.scalar(0, 'i32'), to ?? primitive.sizes([n], [], 'i32')]) {
      inputs.push(checkMatrix(bound, [m, 1], 'a bound'));
      if (bound.dtype !== 'i32') invalid(`attention: from and to must be i32, not ${showType(bound)}.`);
    }
  }

  const scoreOps: ScoreOp[] = [];
  const apply = (fn: ScoreOp['fn'], position: number, ...others: (Node | number)[]): void => {
    scoreOps.push({ fn, position, operands: others.length });
    inputs.push(...others.map((x) => (typeof x === 'number' ? primitive.scalar(x, 'f32', 'attention') : x)));
  };
  apply('mul', 0, softCap > 0 ? scale / softCap : scale);
  if (softCap > 0) {
    apply('tanh', 0);
    apply('mul', 0, softCap);
  }
  for (const mask of masks) {
    if (checkMatrix(mask, [m, n], 'a mask').dtype === 'bool') apply('select', 1, mask, -Infinity);
    else apply('add', 0, primitive.convert(mask, 'f32'));
  }
  const zeroes = options.zeroMasked ? 'masked' : 'none';
  const result = primitive.attention({ kind: 'attention', scoreOps, isBounded: Boolean(from || to), zeroes }, inputs);
  return primitive.convert(result, queries.dtype);
}
