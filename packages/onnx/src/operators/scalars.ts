// Single numbers among an operator's `shapeInputs`, and constants that are worked out from them.
import { type DataType, HeddleError, type Shape } from '@heddle/types';
import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { sizeOf } from '../element-types.js';
import { invalid, showList } from '../errors.js';
import { elementsOf } from './shapes.js';

/** Elements that are written out one by one must be few enough that a wild size fails quickly. */
const MAX_ELEMENTS = 2 ** 26;

export function checkCount(count: number): number {
  if (count <= MAX_ELEMENTS) return count;
  throw new HeddleError('RESOURCE_EXHAUSTED', `${count} elements are past the limit of ${MAX_ELEMENTS}.`);
}

export function numberOf(g: Subgraph, x: Value, name: string): number {
  if (sizeOf(x.shape) !== 1) invalid(`${name} must be one number, and its shape is ${showList(x.shape)}.`);
  return Number(elementsOf(g, g.convert(x, 'f64'))[0]);
}

export function integerOf(g: Subgraph, x: Value, name: string, least = -Infinity): number {
  const value = numberOf(g, x, name);
  if (!Number.isInteger(value)) invalid(`${name} must be a whole number, not ${value}.`);
  return value >= least ? value : invalid(`${name} must be at least ${least}, not ${value}.`);
}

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
