import { bytesOf, type DataType, HeddleError, type TensorType } from '@heddle/types';
import { type Dim, type Dims, isSize, productOf, times } from './dim.js';
import { equal, exampleOf, isAtLeast } from './scope.js';

const MAX_RANK = 16;
/** Kernels index one tensor with signed 32-bit offsets. */
const MAX_TENSOR_BYTES = 2 ** 31 - 1;

/** A tensor's type, with sizes that may change from run to run. */
export interface SymbolicType {
  readonly dtype: DataType;
  readonly dims: Dims;
}

export const bytesIn = ({ dtype, dims }: SymbolicType): Dim => times(productOf(dims), bytesOf(dtype));

export function range(length: number): number[] {
  const list = [];
  for (let i = 0; i < length; i++) list.push(i);
  return list;
}

export const showShape = (dims: Dims): string =>
  `[${dims.map((size) => (isSize(size) ? exampleOf(size) : size)).join(', ')}]`;
export const showType = ({ dtype, shape }: TensorType): string => `${dtype}${showShape(shape)}`;

export function invalid(message: string): never {
  throw new HeddleError('INVALID_ARGUMENT', message);
}

/** Throws unless a tensor of this type can exist. */
export function checkType(type: TensorType, what: string, mostBytes = MAX_TENSOR_BYTES): void {
  const { shape } = type;
  if (!Array.isArray(shape)) invalid(`${what}: a shape must be an array of sizes, not ${String(shape)}.`);
  let bytes = bytesOf(type.dtype);
  for (let axis = 0; axis < shape.length; axis++) {
    const size = shape[axis];
    if (!Number.isInteger(size) || size < 0) invalid(`${what}: ${showShape(shape)} is not a shape of whole sizes.`);
    // An empty tensor's other axes are bounded too, because strides and loops are made from them.
    bytes *= size || 1;
  }
  if (shape.length > MAX_RANK) invalid(`${what}: the rank is ${shape.length}, and the limit is ${MAX_RANK}.`);
  if (bytes > mostBytes) {
    throw new HeddleError(
      'RESOURCE_EXHAUSTED',
      `${what}: ${showType(type)} is past the limit of 2 GiB for one tensor.`,
    );
  }
}

/** Throws unless a tensor of this type can be in memory, and guards that it can be on later runs too. */
export function checkFitsMemory(type: SymbolicType, what: string): void {
  if (!isAtLeast(MAX_TENSOR_BYTES, bytesIn(type)))
    checkType({ dtype: type.dtype, shape: type.dims.map(exampleOf) }, what);
}

/** Counts a negative axis from the end. */
export function resolveAxis(axis: number, rank: number, what: string): number {
  if (Number.isInteger(axis) && axis >= -rank && axis < rank) return axis < 0 ? axis + rank : axis;
  if (typeof axis === 'object') invalid(`${what}: the axis must be a number. Options come after it.`);
  return invalid(`${what}: there is no axis ${axis} in a tensor of rank ${rank}.`);
}

/** The shape that both broadcast to, by NumPy's rule, if there is one. */
export function broadcastShapes(a: Dims, b: Dims): Dims | undefined {
  if (a.length < b.length) return broadcastShapes(b, a);
  let result = a;
  for (let i = 0, axis = a.length - b.length; i < b.length; i++, axis++) {
    if (b[i] === a[axis] || b[i] === 1) continue;
    if (a[axis] === 1) result = result.with(axis, b[i]);
    else if (!equal(a[axis], b[i])) return undefined;
  }
  return result;
}

/** Prepends axes of size 1. */
export function padShape(shape: Dims, rank: number): Dims {
  return shape.length >= rank ? shape : range(rank).map((axis) => shape[axis - rank + shape.length] ?? 1);
}

export const permute = <T>(list: readonly T[], order: readonly number[]): T[] => order.map((axis) => list[axis]);
export const invertOrder = (order: readonly number[]): number[] => order.map((_, axis) => order.indexOf(axis));
