// Evaluates arithmetic on shapes without knowing the sizes: `shape[1] * 2` becomes a `Size`, and pins nothing.
import { type DataType, sizeOf } from '@heddle/types';
import {
  areNumbers,
  type Dim,
  type Dims,
  exactDiv,
  floorDiv,
  isSize,
  minus,
  plus,
  productOf,
  sumOf,
  times,
} from '../graph/dim.js';
import { familyOf, isInteger, rangeOf } from '../graph/dtype.js';
import type { MapFn } from '../graph/map-fns.js';
import { is, isView, makeNode, type Node, sizesIn } from '../graph/node.js';
import { broadcast, literal } from '../graph/primitives.js';
import { equal, isAtLeast, resolve } from '../graph/scope.js';
import { range } from '../graph/shape.js';
import { foldConstant } from './evaluate.js';

/** A tensor of more elements is not a shape, nor a list of paddings. */
const MOST_ELEMENTS = 64;

/** Floats hold every whole number up to this. */
const MOST_IN_FLOAT = 2 ** 24;

/** Integer division truncates, which is rounding down only for what is not negative. */
const divide = (a: Dim, b: Dim): Dim | undefined =>
  typeof b === 'number'
    ? b > 0 && isAtLeast(a, 0)
      ? floorDiv(a, b)
      : undefined
    : isAtLeast(b, 1)
      ? exactDiv(a, b)
      : undefined;

const fns: Partial<Record<MapFn, (a: Dim, b: Dim, c: Dim) => Dim | undefined>> = {
  copy: (a) => a,
  convert: (a) => a,
  select: (condition, a, b) => (condition === 0 ? b : a),
  neg: (a) => times(a, -1),
  abs: (a) => (isAtLeast(a, 0) ? a : times(a, -1)),
  add: plus,
  sub: minus,
  mul: times,
  div: divide,
  rem(a, b) {
    const quotient = divide(a, b);
    return quotient === undefined ? undefined : minus(a, times(quotient, b));
  },
  min: (a, b) => (isAtLeast(b, a) ? a : b),
  max: (a, b) => (isAtLeast(a, b) ? a : b),
  equal: (a, b) => Number(equal(a, b)),
  less: (a, b) => Number(!isAtLeast(a, b)),
  lessEqual: (a, b) => Number(isAtLeast(b, a)),
};

/** Stands in for a node, with the position of each of its elements in some list, from `first` on. */
const positionsOf = ({ shape }: Node, first = 0): Node =>
  literal({ dtype: 'i32', shape, data: Int32Array.from(range(sizeOf(shape)), (i) => first + i) });

const pick = (list: Dims, positions: Node): Dim[] =>
  Array.from(foldConstant(positions) as Int32Array, (at) => list[at]);

/** Evaluates an op that only moves elements, by running it on their positions and then looking those up in `lists`. */
function move(node: Node, lists: readonly Dims[]): Dims | undefined {
  if (is(node, 'reshape')) return lists[0];
  if (is(node, 'concatenate') && node.op.axis === 0) return lists.flat();
  let end = 0;
  const standIns = node.inputs.map((x, i) => positionsOf(x, (end += lists[i].length) - lists[i].length));
  if (is(node, 'gather')) {
    if (!areNumbers(lists[1])) return undefined;
    standIns[1] = literal({ dtype: 'f64', shape: node.inputs[1].shape, data: Float64Array.from(lists[1]) });
  }
  return pick(lists.flat(), makeNode(node.op, standIns, 'i32', node.shape));
}

function compute(node: Node<'map'>, lists: readonly Dims[]): Dims | undefined {
  const { op, inputs, dtype, shape } = node;
  const fn = op.fn === 'convert' && dtype === 'bool' ? (a: Dim) => Number(!equal(a, 0)) : fns[op.fn];
  if (!fn || (!isInteger(dtype) && (op.fn === 'div' || op.fn === 'rem'))) return undefined;
  const [a, b = a, c = a] = inputs.map((x, i) =>
    lists[i].length === sizeOf(shape) ? lists[i] : pick(lists[i], broadcast(positionsOf(x), shape)),
  );
  const results = a.map((_, i) => fn(a[i], b[i], c[i]));
  if (results.includes(undefined)) return undefined;
  // A float's zero may be negative, which a size cannot.
  const isSigned = !isInteger(dtype) && (op.fn === 'mul' || op.fn === 'neg');
  return isSigned && results.some((x) => equal(x as Dim, 0)) ? undefined : (results as Dims);
}

/** Symbols are under 2^31, so a sum of a few of them, with factors up to this, is exact. */
const SMALL_FACTOR = 2 ** 16;

const isSmallSum = (x: Dim): boolean =>
  isSize(x) &&
  x.terms.every(
    ({ factor, atoms }) =>
      Math.abs(factor) <= SMALL_FACTOR && atoms.length <= 1 && atoms.every(({ kind }) => kind === 'symbol'),
  );

/** Whether the type holds it without wrapping. A number past 2^53 has been rounded. */
export function fits(x: Dim, dtype: DataType): boolean {
  // Most arithmetic on shapes is of this kind, and needs no guard.
  if (dtype === 'bool' || (dtype === 'i64' && isSmallSum(x))) return true;
  const [low, high] = isInteger(dtype) ? rangeOf(dtype).map(Number) : [-MOST_IN_FLOAT, MOST_IN_FLOAT];
  return isAtLeast(x, Math.max(low, Number.MIN_SAFE_INTEGER)) && isAtLeast(Math.min(high, Number.MAX_SAFE_INTEGER), x);
}

/** A node that is nested deeper than this is not arithmetic on shapes. */
const MOST_DEPTH = 12;

/** The elements of a small tensor, if they are whole numbers that follow from constants and sizes in a simple way. */
export function foldSizes(node: Node, depth = MOST_DEPTH): Dims | undefined {
  const { dtype, dims, op } = node;
  if (!node.isKnown || familyOf(dtype) === 'half' || depth === 0) return undefined;
  if (!areNumbers(dims) || sizeOf(dims) > MOST_ELEMENTS) return undefined;
  if (node.isConstant) {
    const values = Array.from<number | bigint, number>(foldConstant(node), Number);
    return values.every((x) => Number.isInteger(x) && !Object.is(x, -0)) ? values : undefined;
  }
  if (op.kind === 'sizes') return op.values.every((x) => fits(x, dtype)) ? op.values.map(resolve) : undefined;
  if (!areNumbers(sizesIn(op))) return undefined;
  const lists = node.inputs.map((x) => foldSizes(x, depth - 1)) as Dims[];
  if (lists.some((list) => !list)) return undefined;

  let results: Dims | undefined;
  if (isView(node) || is(node, 'concatenate') || is(node, 'gather')) return move(node, lists);
  if (lists.some((list) => list.some((x) => typeof x === 'number' && !Number.isSafeInteger(x)))) return undefined;
  if (is(node, 'map')) results = compute(node, lists);
  else if (op.kind === 'reduce' && sizeOf(dims) === 1 && (op.fn === 'sum' || op.fn === 'product')) {
    results = [op.fn === 'sum' ? sumOf(lists[0]) : productOf(lists[0])];
  }
  return results?.every((x) => fits(x, dtype)) ? results : undefined;
}
