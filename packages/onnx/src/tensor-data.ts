// Makes the plain tensors that a run holds between its stages.
import { arrayOf, byteLengthOf, copyOfArray, type DataType, type Shape, sizeOf, type TensorData } from '@heddle/types';
import { isContainer } from './containers.js';
import { exhausted, invalid, showList } from './errors.js';

const MAX_TENSOR_BYTES = 2 ** 31 - 1;

/** How many bytes a tensor takes. It throws if there can be no such tensor. */
export function checkedByteLength(dtype: DataType, shape: Shape): number {
  if (shape.some((size) => size < 0)) invalid(`the shape ${showList(shape)} has a negative size.`);
  const length = byteLengthOf({ dtype, shape });
  if (length <= MAX_TENSOR_BYTES) return length;
  return exhausted(`the shape ${showList(shape)} is past the limit of 2 GiB for one tensor.`);
}

export function zeros(dtype: DataType, shape: Shape): TensorData {
  checkedByteLength(dtype, shape);
  return { dtype, shape, data: new (arrayOf(dtype))(sizeOf(shape)) };
}

/** A copy that owns its buffer. */
export const copyOf = (x: TensorData): TensorData =>
  isContainer(x) ? x : { dtype: x.dtype, shape: x.shape, data: copyOfArray(x.data) };
