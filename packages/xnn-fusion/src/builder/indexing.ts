import { bytesOf, type Shape, sizeOf } from '@heddle/types';
import { type Dim, plus, productOf } from '../graph/dim.js';
import { isInteger } from '../graph/dtype.js';
import { denseStrides } from '../graph/layout.js';
import { makeNode, type Value } from '../graph/node.js';
import * as primitive from '../graph/primitives.js';
import { equalLists, isAtLeast } from '../graph/scope.js';
import { invalid, range, resolveAxis, showShape, showType } from '../graph/shape.js';
import { foldConstant } from '../interpreter/evaluate.js';
import { add, mul } from './elementwise.js';
import { checkNumeric, checkValue, sameType, widened } from './operands.js';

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
export function gather(x: Value, indices: Value, axis = 0): Value {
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

/**
 * `x` with its slices along the first axis updated at `indices`, which count as in `gather`. The updates have the shape
 * that `gather(x, indices)` has. They are applied in order, so of two copies to one index the later stays.
 */
export function scatter(x: Value, indices: Value, updates: Value, { combine = 'copy' }: ScatterOptions = {}): Value {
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

/** Each element of the result is the element of `x` at the same place, but at `indices` along `axis`. */
export function gatherElements(x: Value, indices: Value, axis = 0): Value {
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
export function nonZero(x: Value): { positions: Value; count: Value } {
  const length = productOf(checkValue(x, 'nonZero').dims);
  const flags = primitive.reshape(primitive.convert(primitive.convert(x, 'bool'), 'i32'), [length]);
  const found = length === 0 ? positions([0]) : makeNode({ kind: 'nonZero' }, [flags], 'i32', [plus(length, 1)]);
  return {
    positions: primitive.sliceAxis(found, 0, 1, length),
    count: primitive.reshape(primitive.sliceAxis(found, 0, 0, 1), []),
  };
}
