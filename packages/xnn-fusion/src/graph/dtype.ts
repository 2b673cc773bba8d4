import { type DataArray, type DataType, HeddleError } from '@heddle/types';

interface ArrayType {
  new (length: number): DataArray;
  new (buffer: ArrayBufferLike, byteOffset: number, length: number): DataArray;
  readonly BYTES_PER_ELEMENT: number;
  readonly name: string;
}

/** `half` types are storage only: arithmetic on them is done in f32. */
export type Family = 'float' | 'half' | 'signed' | 'unsigned' | 'bool';

const types: Record<DataType, { array: ArrayType; family: Family }> = {
  f32: { array: Float32Array, family: 'float' },
  f64: { array: Float64Array, family: 'float' },
  i8: { array: Int8Array, family: 'signed' },
  i16: { array: Int16Array, family: 'signed' },
  i32: { array: Int32Array, family: 'signed' },
  i64: { array: BigInt64Array, family: 'signed' },
  u8: { array: Uint8Array, family: 'unsigned' },
  u16: { array: Uint16Array, family: 'unsigned' },
  u32: { array: Uint32Array, family: 'unsigned' },
  u64: { array: BigUint64Array, family: 'unsigned' },
  f16: { array: Uint16Array, family: 'half' },
  bf16: { array: Uint16Array, family: 'half' },
  bool: { array: Uint8Array, family: 'bool' },
};

/** The type that a typed array stands for when none is named: the first in the table that uses it. */
const defaults = new Map(
  (Object.keys(types) as DataType[]).reverse().map((dtype) => [types[dtype].array.name, dtype] as const),
);

export const arrayOf = (dtype: DataType): ArrayType => types[dtype].array;
export const bytesOf = (dtype: DataType): number => types[dtype].array.BYTES_PER_ELEMENT;
export const familyOf = (dtype: DataType): Family => types[dtype].family;
export const isBig = (dtype: DataType): boolean => dtype === 'i64' || dtype === 'u64';
export const isInteger = (dtype: DataType): boolean => familyOf(dtype) === 'signed' || familyOf(dtype) === 'unsigned';

/** The type of a typed array's elements, if it is one that a tensor can hold. */
export function dtypeOfArray(data: unknown): DataType | undefined {
  return ArrayBuffer.isView(data) ? defaults.get((data as DataArray)[Symbol.toStringTag]) : undefined;
}

/** The least and greatest value of an integer type. */
export function rangeOf(dtype: DataType): [bigint, bigint] {
  const bits = BigInt(bytesOf(dtype) * 8);
  return familyOf(dtype) === 'signed' ? [-(1n << (bits - 1n)), (1n << (bits - 1n)) - 1n] : [0n, (1n << bits) - 1n];
}

export function checkDataType(dtype: DataType): DataType {
  if (Object.hasOwn(types, dtype)) return dtype;
  throw new HeddleError(
    'INVALID_ARGUMENT',
    `${String(dtype)} is not a data type. Use ${Object.keys(types).join(', ')}.`,
  );
}
