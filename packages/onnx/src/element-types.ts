import type { DataArray, DataType, Shape } from '@heddle/types';
import { unimplemented } from './errors.js';

interface ArrayType {
  new (length: number): DataArray;
  new (buffer: ArrayBufferLike, byteOffset: number, length: number): DataArray;
  readonly BYTES_PER_ELEMENT: number;
  readonly name: string;
}

interface ElementType {
  /** The number that stands for it in a model file. */
  readonly code: number;
  /** What a `Tensor` calls it. */
  readonly name: string;
  readonly array: ArrayType;
}

export const elementTypes: Record<DataType, ElementType> = {
  f32: { code: 1, name: 'float32', array: Float32Array },
  u8: { code: 2, name: 'uint8', array: Uint8Array },
  i8: { code: 3, name: 'int8', array: Int8Array },
  u16: { code: 4, name: 'uint16', array: Uint16Array },
  i16: { code: 5, name: 'int16', array: Int16Array },
  i32: { code: 6, name: 'int32', array: Int32Array },
  i64: { code: 7, name: 'int64', array: BigInt64Array },
  bool: { code: 9, name: 'bool', array: Uint8Array },
  f16: { code: 10, name: 'float16', array: Uint16Array },
  f64: { code: 11, name: 'float64', array: Float64Array },
  u32: { code: 12, name: 'uint32', array: Uint32Array },
  u64: { code: 13, name: 'uint64', array: BigUint64Array },
  bf16: { code: 16, name: 'bfloat16', array: Uint16Array },
};

const otherTypes: Partial<Record<number, string>> = {
  0: 'undefined',
  8: 'string',
  14: 'complex64',
  15: 'complex128',
  17: 'float8e4m3fn',
  18: 'float8e4m3fnuz',
  19: 'float8e5m2',
  20: 'float8e5m2fnuz',
  21: 'uint4',
  22: 'int4',
  23: 'float4e2m1',
  24: 'float8e8m0',
  25: 'uint2',
  26: 'int2',
};

const byCode = new Map((Object.keys(elementTypes) as DataType[]).map((dtype) => [elementTypes[dtype].code, dtype]));

/** The type that a number in a model file stands for. */
export const dtypeOf = (code: number): DataType =>
  byCode.get(code) ?? unimplemented(`the element type ${otherTypes[code] ?? `number ${code}`} is not supported.`);

/** What a `Tensor` would call the type that a number stands for, whether or not it is supported. */
export function typeNameOf(code: number): string {
  const dtype = byCode.get(code);
  return dtype ? elementTypes[dtype].name : (otherTypes[code] ?? `type ${code}`);
}

export const isFloat = (dtype: DataType): boolean => dtype.startsWith('f') || dtype === 'bf16';

export const sizeOf = (shape: Shape): number => shape.reduce((size, length) => size * length, 1);

export const bytesOf = (data: ArrayBufferView): Uint8Array =>
  new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
