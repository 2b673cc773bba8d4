import {
  arrayOf,
  type DataArray,
  type DataArrays,
  type DataType,
  dtypeOfArray,
  halves,
  type Shape,
  sizeOf,
  type TensorData,
} from '@heddle/types';
import { checkDataType, isBig, isInteger, rangeOf } from './dtype.js';
import { checkType, invalid, showShape } from './shape.js';

/** Elements as users give them: a typed array, or a plain array of values. */
export type Elements = DataArray | readonly (number | bigint | boolean)[];

/** What a tensor can be made from: elements, the pixels of a canvas as u8, or one value for a tensor of rank 0. */
export type HostData = Elements | Uint8ClampedArray | number | bigint | boolean;

/** The types that a typed array can stand for without being named. */
type ArrayType = Exclude<DataType, 'f16' | 'bf16' | 'bool'>;

/** The type that elements have when none is named. */
export type DefaultType<Data> = Data extends Float32Array | readonly unknown[] | number
  ? 'f32'
  : Data extends Uint8ClampedArray
    ? 'u8'
    : Data extends bigint
      ? 'i64'
      : Data extends boolean
        ? 'bool'
        : { [Type in ArrayType]: Data extends DataArrays[Type] ? Type : never }[ArrayType];

const scalarTypes: Partial<Record<string, DataType>> = { number: 'f32', bigint: 'i64', boolean: 'bool' };

export const isScalar = (data: unknown): data is number | bigint | boolean => scalarTypes[typeof data] !== undefined;

const isClamped = (data: unknown): data is Uint8ClampedArray =>
  ArrayBuffer.isView(data) && (data as Uint8ClampedArray)[Symbol.toStringTag] === 'Uint8ClampedArray';

const defaultTypeOf = (data: HostData): DataType =>
  dtypeOfArray(data) ?? scalarTypes[typeof data] ?? (isClamped(data) ? 'u8' : 'f32');

function fromValues(values: readonly (number | bigint | boolean)[], dtype: DataType, what: string): DataArray {
  const data = new (arrayOf(dtype))(values.length);
  const limits = isInteger(dtype) ? rangeOf(dtype) : undefined;
  for (let i = 0; i < values.length; i++) {
    const value = values[i];
    const kind = typeof value;
    if (kind !== 'number' && kind !== 'bigint' && kind !== 'boolean') {
      invalid(`${what}: element ${i} is ${Array.isArray(value) ? 'an array' : kind}. Pass a flat array of numbers.`);
    }
    const number = Number(value);
    const exact = typeof value === 'bigint' ? value : number;
    if (limits && !(Number.isInteger(number) && exact >= limits[0] && exact <= limits[1])) {
      invalid(`${what}: ${value} does not fit in ${dtype}.`);
    }
    if (dtype === 'f16' || dtype === 'bf16') data[i] = halves[dtype].encode(number);
    else if (dtype === 'bool') data[i] = value ? 1 : 0;
    else data[i] = isBig(dtype) ? BigInt(value) : number;
  }
  return data;
}

/** Checks elements and gives them as a typed array, which is the caller's own if they came in one. */
export function toDataArray(elements: HostData, dtype: DataType, what: string): DataArray {
  if (Array.isArray(elements)) return fromValues(elements, dtype, what);
  const given = dtypeOfArray(elements);
  if (!given) {
    if (isScalar(elements)) return fromValues([elements], dtype, what);
    if (!isClamped(elements)) invalid(`${what}: the data must be a typed array or an array of numbers, or one number.`);
    return toDataArray(new Uint8Array(elements.buffer, elements.byteOffset, elements.length), dtype, what);
  }
  if (given !== dtype && arrayOf(given) !== arrayOf(dtype)) {
    invalid(`${what}: ${dtype} is held in a ${arrayOf(dtype).name}, and this is a ${arrayOf(given).name}.`);
  }
  return elements as DataArray;
}

/** Checks that elements, shape and type agree. The type defaults to the array's, or f32; the shape to one axis. */
export function toTensorData(elements: HostData, shape: Shape | undefined, type: DataType | undefined, what: string) {
  const dtype = type === undefined ? defaultTypeOf(elements) : checkDataType(type);
  const data = toDataArray(elements, dtype, what);
  const tensor: TensorData = { dtype, shape: shape ?? (isScalar(elements) ? [] : [data.length]), data };
  checkType(tensor, what);
  if (sizeOf(tensor.shape) !== data.length) {
    invalid(
      `${what}: the shape ${showShape(tensor.shape)} holds ${sizeOf(tensor.shape)} elements, not ${data.length}.`,
    );
  }
  return tensor;
}
