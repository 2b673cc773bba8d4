// Element types, and conversion between them.
import { Tensor } from '@heddle/onnx';
import { arrayOf, type ArrayType, type DataArray, halves, sizeOf } from '@heddle/types';
import { invalid } from '../errors.js';
import { showShape } from '../print/figures.js';

interface ElementType {
  readonly array: ArrayType;
  /** NumPy's letter for it. */
  readonly kind: 'b' | 'i' | 'u' | 'f';
}

export const elementTypes = {
  bool: { array: arrayOf('bool'), kind: 'b' },
  int8: { array: arrayOf('i8'), kind: 'i' },
  int16: { array: arrayOf('i16'), kind: 'i' },
  int32: { array: arrayOf('i32'), kind: 'i' },
  int64: { array: arrayOf('i64'), kind: 'i' },
  uint8: { array: arrayOf('u8'), kind: 'u' },
  uint16: { array: arrayOf('u16'), kind: 'u' },
  uint32: { array: arrayOf('u32'), kind: 'u' },
  uint64: { array: arrayOf('u64'), kind: 'u' },
  float16: { array: arrayOf('f16'), kind: 'f' },
  float32: { array: arrayOf('f32'), kind: 'f' },
  float64: { array: arrayOf('f64'), kind: 'f' },
} satisfies Record<string, ElementType>;

export type TypeName = keyof typeof elementTypes;

export type Values = ArrayLike<number | bigint>;

/** Numbers in row-major order, before they have the type that a model wants. */
export interface Numbers {
  readonly values: Values;
  readonly dims: readonly number[];
}

/** The most bytes that one tensor can hold. */
const MOST_BYTES = 2 ** 31 - 1;

export const isFloat = (type: string): boolean => type.startsWith('float');

export function bytesOf(data: Tensor['data'] | DataArray): Buffer {
  const { buffer, byteOffset, byteLength } = data as DataArray;
  return Buffer.from(buffer, byteOffset, byteLength);
}

export function checkSize(type: TypeName, dims: readonly number[]): number {
  if (sizeOf(dims) * elementTypes[type].array.BYTES_PER_ELEMENT <= MOST_BYTES) return sizeOf(dims);
  return invalid(`${type} ${showShape(dims)} is past the limit of 2 GiB for one tensor. Use smaller sizes.`);
}

export const makeTensor = (type: TypeName, data: DataArray, dims: readonly number[]): Tensor =>
  new Tensor(type as 'float32', data as Float32Array, dims);

/** A tensor's elements as numbers, which float16's bits are not. */
export function valuesOf({ type, data }: Tensor): Values {
  if (type !== 'float16') return data as DataArray;
  const { buffer, byteOffset, length } = data as DataArray;
  return Float32Array.from(new Uint16Array(buffer, byteOffset, length), halves.f16.decode);
}

/** The least and greatest value of an integer or boolean type. */
export function limitsOf(type: TypeName): [bigint, bigint] {
  const { kind, array } = elementTypes[type];
  const count = kind === 'b' ? 2n : 1n << BigInt(8 * array.BYTES_PER_ELEMENT);
  return kind === 'i' ? [-count / 2n, count / 2n - 1n] : [0n, count - 1n];
}

/**
 * Stores numbers as a type. Floats are rounded to a narrower float; any other loss is an error.
 * @param areIntegers They must then stay exact in a float too.
 */
export function toTensor({ values, dims }: Numbers, type: TypeName, areIntegers = false): Tensor {
  const data = new elementTypes[type].array(checkSize(type, dims));
  const lose = (i: number): never =>
    invalid(`element ${i} is ${values[i]}, which ${type} cannot hold. Save the values as ${type}.`);
  if (isFloat(type)) {
    for (let i = 0; i < data.length; i++) {
      const value = Number(values[i]);
      data[i] = type === 'float16' ? halves.f16.encode(value) : value;
      const kept = type === 'float16' ? halves.f16.decode(Number(data[i])) : Number(data[i]);
      if (Number.isFinite(value) && !Number.isFinite(kept)) lose(i);
      if (areIntegers && (kept < values[i] || kept > values[i])) lose(i);
    }
  } else {
    const [least, most] = limitsOf(type);
    const store = data.BYTES_PER_ELEMENT === 8 ? BigInt : Number;
    for (let i = 0; i < data.length; i++) {
      const value = values[i];
      if ((typeof value === 'number' && !Number.isInteger(value)) || value < least || value > most) lose(i);
      data[i] = store(value);
    }
  }
  return makeTensor(type, data, dims);
}

export function convert(tensor: Tensor, type: TypeName | 'string'): Tensor {
  if (tensor.type === type) return tensor;
  if (type === 'string') invalid('it holds numbers, and the model needs strings. Write them in JSON.');
  if (tensor.type === 'string') invalid(`it holds strings, and the model needs ${type}.`);
  return toTensor({ values: valuesOf(tensor), dims: tensor.dims }, type, !isFloat(tensor.type));
}
