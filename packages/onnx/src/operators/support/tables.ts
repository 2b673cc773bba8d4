// Constants that are worked out in JavaScript while a graph is built, and the limits on their size.
import { type DataType, type Shape, sizeOf } from '@heddle/types';
import type { Dim, Subgraph, Value } from '@heddle/xnn-fusion';
import { exhausted } from '../../errors.js';

const atMost =
  (limit: number) =>
  (count: number): number =>
    count <= limit ? count : exhausted(`it needs ${count} elements, which is past the limit of ${limit}.`);

/** Checks the length of a typed array that JavaScript is to fill, so that an absurd size fails at once. */
export const checkCount = atMost(2 ** 26);

/** Checks the length of a plain array. The limit is lower, since a longer one would exhaust JavaScript's heap. */
export const checkTableLength = atMost(2 ** 24);

/** The positions 0 to `length`, as i32. */
export const iota = (g: Subgraph, length: Dim): Value =>
  typeof length === 'number' ? g.constant(new Int32Array(checkTableLength(length)).map((_, i) => i)) : g.iota(length);

/** A constant whose element at each row and column of its last axis is `element(row, column)`. */
export function tabulate(
  g: Subgraph,
  shape: Shape,
  dtype: DataType,
  element: (row: number, column: number) => number,
): Value {
  const data = new (dtype === 'f32' ? Float32Array : Float64Array)(checkCount(sizeOf(shape)));
  const columns = shape.at(-1) ?? 1;
  for (let i = 0; i < data.length; i++) data[i] = element(Math.floor(i / columns), i % columns);
  return g.convert(g.constant(data, shape), dtype);
}
