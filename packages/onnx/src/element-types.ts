import type { DataType } from '@heddle/types';
import { unimplemented } from './errors.js';

interface ElementType {
  /** The number that stands for it in a model file. */
  readonly code: number;
  /** What a `Tensor` calls it. */
  readonly name: string;
}

export const elementTypes: Record<DataType, ElementType> = {
  f32: { code: 1, name: 'float32' },
  u8: { code: 2, name: 'uint8' },
  i8: { code: 3, name: 'int8' },
  u16: { code: 4, name: 'uint16' },
  i16: { code: 5, name: 'int16' },
  i32: { code: 6, name: 'int32' },
  i64: { code: 7, name: 'int64' },
  bool: { code: 9, name: 'bool' },
  f16: { code: 10, name: 'float16' },
  f64: { code: 11, name: 'float64' },
  u32: { code: 12, name: 'uint32' },
  u64: { code: 13, name: 'uint64' },
  bf16: { code: 16, name: 'bfloat16' },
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

/** Whether a type is one of the two 16-bit floats. */
export const isHalf = (dtype: DataType | undefined): boolean => dtype === 'f16' || dtype === 'bf16';

/** The type of a tensor's elements. int4 and uint4 are computed on as int8 and uint8, with `hasFourBits` set. */
export interface Elements {
  readonly dtype: DataType;
  readonly hasFourBits?: boolean;
  /** Set for strings, which are computed on as i32: see `string-table.ts`. */
  readonly isText?: boolean;
}

export const STRING_CODE = 8;

const fourBitTypes: Partial<Record<number, DataType>> = { 21: 'u8', 22: 'i8' };

/** Like `dtypeOf`, for the places that take int4, uint4 and strings too. */
export function elementsFor(code: number): Elements {
  if (code === STRING_CODE) return { dtype: 'i32', isText: true };
  const dtype = fourBitTypes[code];
  return dtype ? { dtype, hasFourBits: true } : { dtype: dtypeOf(code) };
}

/** What a `Tensor` calls the type. */
export const nameOfElements = ({ dtype, hasFourBits, isText }: Elements): string =>
  isText ? 'string' : hasFourBits ? elementTypes[dtype].name.replace('8', '4') : elementTypes[dtype].name;
