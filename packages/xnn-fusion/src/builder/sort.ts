import { optionChecker } from '@heddle/types';
import { minus } from '../graph/dim.js';
import { familyOf } from '../graph/dtype.js';
import { makeNode, type Value } from '../graph/node.js';
import { convert, sizes, sliceAxis, transpose } from '../graph/primitives.js';
import { invertOrder, range, resolveAxis } from '../graph/shape.js';
import { sub } from './elementwise.js';
import { gatherElements } from './indexing.js';
import { checkValue } from './operands.js';

/** Options of `sort` and `argSort`. */
export interface SortOptions {
  /** Puts the largest first. */
  descending?: boolean;
}

const checkOptions = optionChecker<SortOptions>('sort or argSort', { descending: true });

function sortedPositions(x: Value, axis: number, options: SortOptions, what: string): Value {
  checkOptions(options);
  const rank = checkValue(x, what).dims.length;
  const at = resolveAxis(axis, rank, what);
  const length = x.dims[at];
  if (length === 0) return convert(x, 'i32');
  const order = [...range(rank).toSpliced(at, 1), at];
  const keys = transpose(familyOf(x.dtype) === 'half' ? convert(x, 'f32') : x, order);
  const largestFirst = (rows: Value): Value => makeNode({ kind: 'topIndices' }, [rows], 'i32', rows.dims);
  if (options.descending) return transpose(largestFirst(keys), invertOrder(order));
  // Negated keys would put NaN first. Reversing the rows before and after puts it last, and keeps ties in order.
  const last = minus(length, 1);
  const reversed = (rows: Value): Value => sliceAxis(rows, rank - 1, last, length, length === 1 ? 1 : -1);
  return transpose(sub(sizes([last], [], 'i32'), reversed(largestFirst(reversed(keys)))), invertOrder(order));
}

/** The i32 positions that sort an axis, which is the last by default. NaN counts as largest, and ties keep their order. */
export const argSort = (x: Value, axis = -1, options: SortOptions = {}): Value<'i32'> =>
  sortedPositions(x, axis, options, 'argSort');

/** The elements in order along an axis, which is the last by default. NaN counts as largest. */
export const sort = <Type = never>(x: Value<Type>, axis = -1, options: SortOptions = {}): Value<Type> =>
  gatherElements(x, sortedPositions(x, axis, options, 'sort'), axis);
