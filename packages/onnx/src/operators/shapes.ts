// Shape arithmetic that several families share.
import { HeddleError, type Shape } from '@heddle/types';
import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { isFloat, sizeOf } from '../element-types.js';
import { invalid, showList, unimplemented } from '../errors.js';

export const range = (length: number): number[] => Array.from({ length }, (_, i) => i);

export const clamp = (x: number, low: number, high: number): number => Math.min(Math.max(x, low), high);

/** Far more than any list of sizes, and few enough to fold at once. */
const MOST_SHAPE_ELEMENTS = 2 ** 20;

/** The elements of one of an operator's `shapeInputs`. */
export function elementsOf(g: Subgraph, x: Value): (number | bigint)[] {
  if (sizeOf(x.shape) > MOST_SHAPE_ELEMENTS) invalid(`an input that decides a shape has ${sizeOf(x.shape)} elements.`);
  const known = g.evaluate(x);
  if (!known) throw new HeddleError('INTERNAL', 'an input that decides a shape is not among the shapeInputs.');
  return [...known.data];
}

/** The sizes or axes in one of an operator's `shapeInputs`. */
export function integersOf(g: Subgraph, x: Value): number[] {
  if (x.dtype !== 'i64' && x.dtype !== 'i32') invalid(`sizes and axes must be int64 or int32, not ${x.dtype}.`);
  return elementsOf(g, x).map(Number);
}

/** Counts a negative axis from the end. */
export function axisOf(axis: number, rank: number): number {
  if (axis < -rank || axis >= rank) invalid(`there is no axis ${axis} in a tensor of rank ${rank}.`);
  return axis < 0 ? axis + rank : axis;
}

export function axesOf(axes: readonly number[], rank: number): number[] {
  const resolved = axes.map((axis) => axisOf(axis, rank));
  if (new Set(resolved).size < resolved.length) invalid(`the axes ${showList(axes)} name one twice.`);
  return resolved;
}

/** Appends axes of size 1 up to `rank`, so that broadcasting lines `x` up from the front. */
export const padRank = (g: Subgraph, x: Value, rank: number): Value =>
  g.reshape(x, [...x.shape, ...range(rank - x.shape.length).fill(1)]);

/** The axes of [batch, channels, ...spatial] that are spatial. */
export function spatialAxes(shape: Shape): number[] {
  if (shape.length < 3) invalid(`the input must be [batch, channels, ...spatial], not ${showList(shape)}.`);
  return range(shape.length).slice(2);
}

/** Tables of positions and weights are built in JavaScript, where a larger one would exhaust the heap. */
const MAX_TABLE_LENGTH = 2 ** 24;

export function checkTableLength(length: number): number {
  return length <= MAX_TABLE_LENGTH
    ? length
    : unimplemented(`it needs a table of ${length} positions, and the limit is ${MAX_TABLE_LENGTH}.`);
}

/** The positions 0 to `length`, as i32. */
export const iota = (g: Subgraph, length: number): Value =>
  g.constant(new Int32Array(checkTableLength(length)).map((_, i) => i));

/** Takes `size` positions from `start` along one axis. */
export const sliceAxis = (g: Subgraph, x: Value, axis: number, start: number, size: number): Value =>
  g.slice(x, x.shape.map(() => 0).with(axis, start), x.shape.with(axis, size));

/** The only element of one of an operator's `shapeInputs`. */
export function numberOf(g: Subgraph, x: Value, name: string): number {
  if (x.shape.some((size) => size !== 1)) invalid(`${name} must be one number, and its shape is ${showList(x.shape)}.`);
  return Number(elementsOf(g, x)[0]);
}

/** Computes in f32, or in f64 if the first operand is, and gives the result the first operand's type. */
export function inWideFloats(g: Subgraph, operands: readonly Value[], compute: (...wide: Value[]) => Value): Value {
  const { dtype } = operands[0];
  if (!isFloat(dtype)) unimplemented(`the input must be of a float type, not ${dtype}.`);
  return g.convert(compute(...operands.map((x) => x && g.convert(x, dtype === 'f64' ? dtype : 'f32'))), dtype);
}
