// Reads an operator's `shapeInputs`, whose elements are known by the time that the operator is lowered. Reading them as
// plain numbers makes the compiled program serve those numbers only. `sizesOf` and `sizeIn` keep them symbolic.
import { HeddleError, sizeOf } from '@heddle/types';
import type { Dim, Dims, Subgraph, Value } from '@heddle/xnn-fusion';
import { invalid, showList } from '../../errors.js';
import { widen } from './floats.js';

/** Far more than any list of sizes, and few enough to fold at once. */
const MOST_SHAPE_ELEMENTS = 2 ** 20;

export function elementsOf(g: Subgraph, x: Value): (number | bigint)[] {
  if (sizeOf(x.shape) > MOST_SHAPE_ELEMENTS) invalid(`an input that decides a shape has ${sizeOf(x.shape)} elements.`);
  const known = g.evaluate(x);
  if (!known) throw new HeddleError('INTERNAL', 'an input that decides a shape is not among the shapeInputs.');
  return [...known.data];
}

/** Sizes or axes. */
export function integersOf(g: Subgraph, x: Value): number[] {
  if (x.dtype !== 'i64' && x.dtype !== 'i32') invalid(`sizes and axes must be int64 or int32, not ${x.dtype}.`);
  return elementsOf(g, x).map(Number);
}

/** Like `integersOf`, but a size that varies between runs stays symbolic. */
export function sizesOf(g: Subgraph, x: Value): Dims {
  return ((x.dtype === 'i64' || x.dtype === 'i32') && g.evaluateSizes(x)) || integersOf(g, x);
}

export function sizeIn(g: Subgraph, x: Value, name: string): Dim {
  const sizes = sizesOf(g, x);
  return sizes.length === 1 ? sizes[0] : invalid(`${name} must be one number, and its shape is ${showList(x.dims)}.`);
}

export function numberOf(g: Subgraph, x: Value, name: string): number {
  if (sizeOf(x.shape) !== 1) invalid(`${name} must be one number, and its shape is ${showList(x.shape)}.`);
  return Number(elementsOf(g, widen(g, x))[0]);
}

export function integerOf(g: Subgraph, x: Value, name: string, least = -Infinity): number {
  const value = numberOf(g, x, name);
  if (!Number.isInteger(value)) invalid(`${name} must be a whole number, not ${value}.`);
  return value >= least ? value : invalid(`${name} must be at least ${least}, not ${value}.`);
}
