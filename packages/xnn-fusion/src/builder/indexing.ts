import type { Shape } from '@heddle/types';
import { bytesOf, isInteger } from '../graph/dtype.js';
import { denseStrides } from '../graph/layout.js';
import type { Value } from '../graph/node.js';
import * as primitive from '../graph/primitives.js';
import { invalid, range, resolveAxis, showShape, showType, sizeOf } from '../graph/shape.js';
import { foldConstant } from '../interpreter/evaluate.js';
import { add, mul } from './elementwise.js';
import { checkValue } from './operands.js';

/** A constant of i32 positions. */
export const positions = (list: readonly number[], shape: Shape = [list.length]): Value =>
  primitive.literal({ dtype: 'i32', shape, data: Int32Array.from(list) });

/**
 * Picks slices of `x` along `axis`; the axes of `indices` take its place in the result. A negative index counts from
 * the end, and one outside the axis fails the run with `OUT_OF_RANGE`.
 */
export function gather(x: Value, indices: Value, axis = 0): Value {
  const at = resolveAxis(axis, checkValue(x, 'gather').shape.length, 'gather');
  const { dtype } = checkValue(indices, 'gather');
  if (!isInteger(dtype) || dtype === 'u64') invalid(`gather: ${showType(indices)} cannot be indices. Use i32 or i64.`);
  if (indices.isConstant && sizeOf(indices.shape) > 0) {
    // Consecutive indices are a view, which costs nothing.
    const list = foldConstant(indices);
    const first = Number(list[0]);
    let count = 1;
    while (count < list.length && Number(list[count]) === first + count) count++;
    if (count === list.length && first >= 0 && first + count <= x.shape[at]) {
      return primitive.reshape(primitive.sliceAxis(x, at, first, count), x.shape.toSpliced(at, 1, ...indices.shape));
    }
  }
  const wide = dtype === 'u32' || bytesOf(dtype) === 8;
  return primitive.gather(x, primitive.convert(indices, wide ? 'i64' : 'i32'), at);
}

/** Each element of the result is the element of `x` at the same place, but at `indices` along `axis`. */
export function gatherElements(x: Value, indices: Value, axis = 0): Value {
  const rank = checkValue(x, 'gatherElements').shape.length;
  const at = resolveAxis(axis, rank, 'gatherElements');
  const { shape } = checkValue(indices, 'gatherElements');
  if (shape.length !== rank || shape.some((size, i) => i !== at && size > x.shape[i])) {
    invalid(`gatherElements: indices of shape ${showShape(shape)} do not fit in ${showShape(x.shape)}.`);
  }
  if (rank === 1) return gather(x, indices);
  const strides = denseStrides(x.shape);
  const offsets = (i: number, size: number): Value => positions(range(size).map((index) => index * strides[i]));
  // Looking the offset up, in place of multiplying, also wraps negative indices and refuses those out of range.
  let flat = mul(gather(positions(range(x.shape[at])), indices), strides[at]);
  for (const i of range(rank)) {
    if (i !== at)
      flat = add(
        flat,
        primitive.reshape(
          offsets(i, shape[i]),
          shape.map((size, j) => (j === i ? size : 1)),
        ),
      );
  }
  return primitive.gather(primitive.reshape(x, [sizeOf(x.shape)]), flat, 0);
}
