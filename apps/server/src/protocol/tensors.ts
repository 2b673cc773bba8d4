// Tensors as the Open Inference Protocol describes them. They are plain data, so that they can cross threads.
import { arrayOf, type DataArray, type DataType } from '@heddle/types';

/** Each of the protocol's element types, as onnxruntime names it and as a typed array stores it. */
export const datatypes = {
  BOOL: { onnx: 'bool', stored: 'u8' },
  UINT8: { onnx: 'uint8', stored: 'u8' },
  UINT16: { onnx: 'uint16', stored: 'u16' },
  UINT32: { onnx: 'uint32', stored: 'u32' },
  UINT64: { onnx: 'uint64', stored: 'u64' },
  INT8: { onnx: 'int8', stored: 'i8' },
  INT16: { onnx: 'int16', stored: 'i16' },
  INT32: { onnx: 'int32', stored: 'i32' },
  INT64: { onnx: 'int64', stored: 'i64' },
  FP16: { onnx: 'float16', stored: 'u16' },
  FP32: { onnx: 'float32', stored: 'f32' },
  FP64: { onnx: 'float64', stored: 'f64' },
  BYTES: { onnx: 'string', stored: undefined },
} as const satisfies Record<string, { onnx: string; stored: DataType | undefined }>;

export type Datatype = keyof typeof datatypes;
export type NumericDatatype = Exclude<Datatype, 'BYTES'>;

export const datatypeOf = (onnx: string): Datatype | undefined =>
  (Object.keys(datatypes) as Datatype[]).find((datatype) => datatypes[datatype].onnx === onnx);

export const arrayFor = (datatype: NumericDatatype) => arrayOf(datatypes[datatype].stored);

/** An input or output of a model. A size of -1 may be any. */
export interface Port {
  readonly name: string;
  readonly datatype: Datatype;
  readonly shape: readonly number[];
}

export interface NamedTensor extends Port {
  /** FP16 elements are their bits. */
  readonly data: DataArray | string[];
}

/** What a model takes and gives. */
export interface Signature {
  readonly inputs: readonly Port[];
  readonly outputs: readonly Port[];
}

/** The same elements, in the array that this module's realm stores their type in. */
export function storedAs(datatype: Datatype, data: ArrayBufferView | string[]): NamedTensor['data'] {
  if (datatype === 'BYTES') return data as string[];
  const { buffer, byteOffset, length } = data as Uint8Array;
  return new (arrayFor(datatype))(buffer, byteOffset, length);
}

/** The memory of some tensors, which can move to another thread without a copy. */
export const buffersOf = (tensors: readonly NamedTensor[]): ArrayBuffer[] => [
  ...new Set(tensors.flatMap(({ data }) => (Array.isArray(data) ? [] : [data.buffer as ArrayBuffer]))),
];
