// Running sums and products.
import { optionChecker } from '@heddle/types';
import { type Dim, minus } from '../graph/dim.js';
import type { Value } from '../graph/node.js';
import * as primitive from '../graph/primitives.js';
import { isAtLeast, resolve } from '../graph/scope.js';
import { resolveAxis } from '../graph/shape.js';
import { add, clamp, equal, mul, select } from './elementwise.js';
import { checkNumeric, checkValue, widened } from './operands.js';

/** Options of `cumsum` and `cumprod`. */
export interface ScanOptions {
  /** Leaves each element out of its own result, so that the first result is 0 for a sum and 1 for a product. */
  exclusive?: boolean;
  /** Runs from the end of the axis. */
  reverse?: boolean;
}

/** A length that changes takes the passes for the first of these that it is within, so that few programs serve all. */
const COVERED_LENGTHS = [2 ** 9, 2 ** 14, 2 ** 31];

/**
 * `x` moved along an axis of this length by a distance, which is negative toward the start. `fill` takes the places that
 * it leaves. The distance may pass the length only if that changes.
 */
function shift(x: Value, axis: number, length: Dim, by: number, fill: number): Value {
  if (typeof length === 'number') {
    const kept = primitive.sliceAxis(x, axis, Math.max(-by, 0), length - Math.abs(by));
    return primitive.padAxis(kept, axis, Math.max(by, 0), Math.max(-by, 0), primitive.scalar(fill, x.dtype));
  }
  const sources = add(primitive.positionsUpTo(length), -by);
  const held = clamp(sources, 0, primitive.sizes([minus(length, 1)], [], 'i32'));
  const isInside = primitive.reshape(equal(sources, held), x.dims.slice(axis).fill(1, 1));
  return select(isInside, primitive.gather(x, held, axis), fill);
}

/** Each pass combines elements twice as far apart as the last, so a length of n takes log2(n) passes. */
function scan(what: string, combine: (a: Value, b: Value) => Value, identity: number) {
  const checkOptions = optionChecker<ScanOptions>(what, { exclusive: true, reverse: true });
  return <Type = never>(x: Value<Type>, axis = -1, options: ScanOptions = {}): Value<Type> => {
    checkOptions(options);
    const at = resolveAxis(axis, checkValue(x, what).dims.length, what);
    checkNumeric(x.dtype, what);
    const length = resolve(x.dims[at]);
    if (length === 0) return x;
    const direction = options.reverse ? -1 : 1;
    const covered = typeof length === 'number' ? length : COVERED_LENGTHS.find((most) => isAtLeast(most, length));
    return widened([x], (wide) => {
      // Adding 0 makes the empty sum a positive zero.
      let y: Value = options.exclusive ? add(shift(wide, at, length, direction, identity), 0) : wide;
      for (let by = 1; by < (covered as number); by *= 2)
        y = combine(y, shift(y, at, length, by * direction, identity));
      return y;
    });
  };
}

// Adding negative zero changes nothing, not even the sign of a zero.
/** The running sum along an axis, which is the last by default. */
export const cumsum = scan('cumsum', add, -0);
/** The running product along an axis, which is the last by default. */
export const cumprod = scan('cumprod', mul, 1);
