import { bytesOf, type DataType, optionChecker, type Shape, sizeOf } from '@heddle/types';
import { type Dim, plus, productOf } from '../graph/dim.js';
import { checkDataType, isInteger } from '../graph/dtype.js';
import { denseStrides } from '../graph/layout.js';
import { makeNode, type Value } from '../graph/node.js';
import * as primitive from '../graph/primitives.js';
import { equalLists, isAtLeast } from '../graph/scope.js';
import {
  broadcastShapes,
  checkFitsMemory,
  invalid,
  invertOrder,
  range,
  resolveAxis,
  showShape,
  showType,
} from '../graph/shape.js';
import { foldConstant } from '../interpreter/evaluate.js';
import { add, clamp, equal, mul } from './elementwise.js';
import { checkNumeric, checkSize, checkValue, type Operand, sameType, widened } from './operands.js';

/** A constant of i32 positions. */
export const positions = (list: readonly number[], shape: Shape = [list.length]): Value =>
  primitive.literal({ dtype: 'i32', shape, data: Int32Array.from(list) });

function asIndices(indices: Value, what: string): Value {
  const { dtype } = checkValue(indices, what);
  if (!isInteger(dtype) || dtype === 'u64') invalid(`${what}: ${showType(indices)} cannot be indices. Use i32 or i64.`);
  return primitive.convert(indices, dtype === 'u32' || bytesOf(dtype) === 8 ? 'i64' : 'i32');
}

/**
 * Picks slices of `x` along `axis`; the axes of `indices` take its place in the result. A negative index counts from
 * the end, and one outside the axis fails the run with `OUT_OF_RANGE`.
 */
export function gather<Type = never>(x: Value<Type>, indices: Value, axis = 0): Value<Type> {
  const at = resolveAxis(axis, checkValue(x, 'gather').dims.length, 'gather');
  const wide = asIndices(indices, 'gather');
  if (indices.isConstant && sizeOf(indices.shape) > 0) {
    // Consecutive indices are a view, which costs nothing.
    const list = foldConstant(indices);
    const first = Number(list[0]);
    let count = 1;
    while (count < list.length && Number(list[count]) === first + count) count++;
    if (count === list.length && first >= 0 && isAtLeast(x.dims[at], first + count)) {
      return primitive.reshape(primitive.sliceAxis(x, at, first, count), x.dims.toSpliced(at, 1, ...indices.dims));
    }
  }
  return primitive.gather(x, wide, at);
}

/** Options of `scatter`. */
export interface ScatterOptions {
  /** How an update meets what is there. The default, `copy`, replaces it. */
  combine?: 'copy' | 'add' | 'mul' | 'max' | 'min';
}

const checkScatterOptions = optionChecker<ScatterOptions>('scatter', { combine: true });

/**
 * `x` with its slices along the first axis updated at `indices`, which count as in `gather`. The updates have the shape
 * that `gather(x, indices)` has. They are applied in order, so of two copies to one index the later stays.
 */
export function scatter<Type = never>(
  x: Value<Type>,
  indices: Value,
  updates: Value<Type>,
  options: ScatterOptions = {},
): Value<Type> {
  checkScatterOptions(options);
  const { combine = 'copy' } = options;
  sameType([checkValue(x, 'scatter'), checkValue(updates, 'scatter')], 'scatter');
  const wide = asIndices(indices, 'scatter');
  if (x.dims.length === 0 || !equalLists(updates.dims, [...indices.dims, ...x.dims.slice(1)])) {
    const [data, places, values] = [x, indices, updates].map(({ dims }) => showShape(dims));
    invalid(`scatter: indices of ${places} and updates of ${values} do not suit ${data}.`);
  }
  if (!['copy', 'add', 'mul', 'max', 'min'].includes(combine))
    invalid(`scatter: there is no way to combine by ${combine}.`);
  if (combine === 'copy') return primitive.scatter(x, wide, updates, combine);
  checkNumeric(x.dtype, 'scatter');
  return widened([x, updates], (x, updates) => primitive.scatter(x, wide, updates, combine));
}

/**
 * `x` with `updates` added to its slices at `indices` along `axis`. An index may come several times. The updates
 * broadcast to the shape that `gather(x, indices, axis)` has, so adding the number 1 counts the indices.
 */
export function scatterAdd<Type = never>(
  x: Value<Type>,
  indices: Value,
  updates: Operand<Type>,
  axis = 0,
): Value<Type> {
  const what = 'scatterAdd';
  const [, given] = sameType([checkValue(x, what), updates], what);
  checkNumeric(x.dtype, what);
  const at = resolveAxis(axis, x.dims.length, what);
  const wide = asIndices(indices, what);
  const dims = x.dims.toSpliced(at, 1, ...wide.dims);
  const joint = broadcastShapes(dims, given.dims);
  if (!joint || !equalLists(joint, dims))
    invalid(`${what}: updates of ${showShape(given.dims)} do not broadcast to ${showShape(dims)}.`);
  /** The order that brings `count` axes from `at` to the front. */
  const toFront = (rank: number, count: number): number[] => [
    ...range(count).map((i) => at + i),
    ...range(rank).toSpliced(at, count),
  ];
  const order = toFront(x.dims.length, 1);
  const rows = primitive.transpose(primitive.broadcast(given, dims), toFront(dims.length, wide.dims.length));
  const sums = scatter(primitive.transpose(x, order), wide, rows, { combine: 'add' });
  return primitive.transpose(sums, invertOrder(order));
}

/** Options of `oneHot`. */
export interface OneHotOptions<Type extends DataType = DataType> {
  /** The place of the new axis in the result. The default is the last. */
  axis?: number;
  /** The default is f32. */
  dtype?: Type;
}

const checkOneHotOptions = optionChecker<OneHotOptions>('oneHot', { axis: true, dtype: true });

/** 1 at each of `indices` along a new axis of size `depth`, and 0 elsewhere. An index below 0 or past the axis gives only zeros. */
export function oneHot<Type extends DataType = 'f32'>(
  indices: Value,
  depth: Dim,
  options: OneHotOptions<Type> = {},
): Value<NoInfer<Type>> {
  if (typeof options === 'number') invalid(`oneHot: give the axis as an option: { axis: ${options} }.`);
  checkOneHotOptions(options);
  const { axis = -1, dtype = 'f32' } = options;
  const wide = asIndices(indices, 'oneHot');
  const at = resolveAxis(axis, wide.dims.length + 1, 'oneHot');
  const length = checkSize(depth, 'oneHot: the depth');
  const dims = wide.dims.toSpliced(at, 0, length);
  checkFitsMemory({ dtype: checkDataType(dtype), dims }, 'oneHot');
  // Clamped first, so that a 64-bit index cannot wrap onto the axis.
  const held = wide.dtype === 'i32' ? wide : clamp(wide, -1, 2 ** 31 - 1);
  const classes = primitive.reshape(primitive.positionsUpTo(length), dims.slice(at).fill(1, 1));
  return primitive.convert(equal(primitive.reshape(primitive.convert(held, 'i32'), dims.with(at, 1)), classes), dtype);
}

/** Each element of the result is the element of `x` at the same place, but at `indices` along `axis`. */
export function gatherElements<Type = never>(x: Value<Type>, indices: Value, axis = 0): Value<Type> {
  const rank = checkValue(x, 'gatherElements').dims.length;
  const at = resolveAxis(axis, rank, 'gatherElements');
  const { dims } = checkValue(indices, 'gatherElements');
  if (dims.length !== rank || dims.some((size, i) => i !== at && !isAtLeast(x.dims[i], size))) {
    invalid(`gatherElements: indices of shape ${showShape(dims)} do not fit in ${showShape(x.dims)}.`);
  }
  if (rank === 1) return gather(x, indices);
  const strides = denseStrides(x.dims).map((stride) => primitive.sizes([stride], [], 'i32'));
  const alongAxis = (i: number): Dim[] => dims.map((size, j) => (j === i ? size : 1));
  // Looking the position up also wraps negative indices and refuses those out of range.
  let flat = mul(gather(primitive.positionsUpTo(x.dims[at]), indices), strides[at]);
  for (const i of range(rank)) {
    if (i !== at) flat = add(flat, primitive.reshape(mul(primitive.positionsUpTo(dims[i]), strides[i]), alongAxis(i)));
  }
  return primitive.gather(primitive.reshape(x, [productOf(x.dims)]), flat, 0);
}

/**
 * Where the elements of `x` that are not 0 lie, if it is read as one list. `positions` is i32 and as long as that list:
 * the first `count` entries are those positions, in order, and the rest are 0.
 */
export function nonZero(x: Value): { positions: Value<'i32'>; count: Value<'i32'> } {
  const length = productOf(checkValue(x, 'nonZero').dims);
  const flags = primitive.reshape(primitive.convert(primitive.convert(x, 'bool'), 'i32'), [length]);
  const found = length === 0 ? positions([0]) : makeNode({ kind: 'nonZero' }, [flags], 'i32', [plus(length, 1)]);
  return {
    positions: primitive.sliceAxis(found, 0, 1, length),
    count: primitive.reshape(primitive.sliceAxis(found, 0, 0, 1), []),
  };
}
