import { bytesOf, optionChecker } from '@heddle/types';
import { productOf } from '../graph/dim.js';
import { familyOf, isBig, isInteger } from '../graph/dtype.js';
import { makeNode, type Value } from '../graph/node.js';
import type { ReduceFn } from '../graph/ops.js';
import { convert, reduce, reshape, sizes, transpose } from '../graph/primitives.js';
import { isAtLeast } from '../graph/scope.js';
import { invalid, invertOrder, range, resolveAxis, showType } from '../graph/shape.js';
import { abs, add, and, div, exp, less, log, neg, not, rem, select, sub } from './elementwise.js';
import { gatherElements } from './indexing.js';
import { checkFloat, checkNumeric, checkValue, widened } from './operands.js';

/** One axis or several, where a negative one counts from the end. Leaving it out means all. */
export type Axes = number | readonly number[];

/** Options of the reductions. */
export interface ReduceOptions {
  /** Keeps each reduced axis, with size 1. */
  keepDims?: boolean;
}

const checkReduceOptions = optionChecker<ReduceOptions>('A reduction', { keepDims: true });

function reduction(what: string, compute: (x: Value, axes: number[]) => Value) {
  return <Type = never>(x: Value<Type>, axes?: Axes, options: ReduceOptions = {}): Value<Type> => {
    checkReduceOptions(options);
    const rank = checkValue(x, what).dims.length;
    checkNumeric(x.dtype, what);
    const list = axes === undefined ? range(rank) : [axes].flat().map((axis) => resolveAxis(axis, rank, what));
    if (new Set(list).size !== list.length) invalid(`${what}: the axes [${list.join(', ')}] name one twice.`);
    const result = widened([x], (x) => compute(x, list));
    return options.keepDims
      ? result
      : reshape(
          result,
          x.dims.filter((_, axis) => !list.includes(axis)),
        );
  };
}

const plain = (what: string, fn: ReduceFn) => reduction(what, (x, axes) => reduce(fn, x, axes));

/** The sum over some axes. */
export const reduceSum = plain('reduceSum', 'sum');
/** The product over some axes. */
export const reduceProduct = plain('reduceProduct', 'product');
/** The largest element over some axes, or NaN if one is NaN. */
export const reduceMax = plain('reduceMax', 'max');
/** The smallest element over some axes, or NaN if one is NaN. */
export const reduceMin = plain('reduceMin', 'min');

/** The truncated mean of 64-bit integers, whose sum may not fit in any type: quotients and remainders are summed apart. */
function meanOfBigIntegers(x: Value, axes: number[], count: Value): Value {
  const rest = reduce('sum', rem(x, count), axes);
  const [whole, left] = [add(reduce('sum', div(x, count), axes), div(rest, count)), rem(rest, count)];
  // What is left takes the mean toward zero if its sign is the other one.
  const step = (a: Value, b: Value): Value => convert(and(less(a, 0), less(0, b)), x.dtype);
  return sub(add(whole, step(whole, left)), step(left, whole));
}

/** The mean over some axes. That of integers is truncated, and does not overflow. */
export const reduceMean = reduction('reduceMean', (x, axes) => {
  const count = productOf(axes.map((axis) => x.dims[axis]));
  if (isBig(x.dtype)) return meanOfBigIntegers(x, axes, sizes([count], [], x.dtype));
  const fitsI32 = (): boolean => isAtLeast(2 ** (31 - 8 * bytesOf(x.dtype)), count);
  const wide = isInteger(x.dtype) ? convert(x, bytesOf(x.dtype) < 4 && fitsI32() ? 'i32' : 'i64') : x;
  return convert(div(reduce('sum', wide, axes), sizes([count], [], wide.dtype)), x.dtype);
});

/** `log(sum(exp(x)))` over some axes, without overflow. */
export const reduceLogSumExp = reduction('reduceLogSumExp', (x, axes) => {
  // The largest element is taken out first, unless it is infinite itself.
  const largest = reduce('max', checkFloat(x, 'reduceLogSumExp'), axes);
  const shift = select(less(abs(largest), Infinity), largest, 0);
  return add(log(reduce('sum', exp(sub(x, shift)), axes)), shift);
});

/** Options of `topK`. */
export interface TopKOptions {
  /** The default is the last. */
  axis?: number;
  /** Set to false for the smallest elements. */
  largest?: boolean;
}

function topIndices(x: Value, k: number, { axis = -1, largest = true }: TopKOptions, what: string): Value {
  const rank = checkValue(x, what).dims.length;
  const at = resolveAxis(axis, rank, what);
  if (!Number.isInteger(k) || k < 0 || !isAtLeast(x.dims[at], k)) {
    invalid(`${what}: cannot take ${k} from axis ${at} of ${showType(x)}.`);
  }
  const order = [...range(rank).toSpliced(at, 1), at];
  let keys = transpose(familyOf(x.dtype) === 'half' ? convert(x, 'f32') : x, order);
  if (!largest) keys = familyOf(keys.dtype) === 'float' ? neg(keys) : not(keys);
  return transpose(makeNode({ kind: 'topIndices' }, [keys], 'i32', keys.dims.with(-1, k)), invertOrder(order));
}

const checkTopKOptions = optionChecker<TopKOptions>('topK', { axis: true, largest: true });

/** The `k` largest elements along an axis, best first, and their i32 positions. NaN wins, and ties keep their order. */
export function topK<Type = never>(
  x: Value<Type>,
  k: number,
  options: TopKOptions = {},
): { values: Value<Type>; indices: Value<'i32'> } {
  checkTopKOptions(options);
  const indices = topIndices(x, k, options, 'topK');
  return { values: gatherElements(x, indices, options.axis ?? -1), indices };
}

function position(what: string, largest: boolean) {
  return (x: Value, axis = -1, options: ReduceOptions = {}): Value<'i32'> => {
    checkReduceOptions(options);
    const indices = topIndices(x, 1, { axis, largest }, what);
    return options.keepDims ? indices : reshape(indices, indices.dims.toSpliced(axis, 1));
  };
}

/** The i32 position of the first largest element along an axis. */
export const argMax = position('argMax', true);
/** The i32 position of the first smallest element along an axis. */
export const argMin = position('argMin', false);
