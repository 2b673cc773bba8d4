/** The typed array that holds each element type. `f16` and `bf16` hold raw bits, and `bool` holds 0 or 1. */
export interface DataArrays {
  f32: Float32Array;
  f64: Float64Array;
  f16: Uint16Array;
  bf16: Uint16Array;
  i8: Int8Array;
  i16: Int16Array;
  i32: Int32Array;
  i64: BigInt64Array;
  u8: Uint8Array;
  u16: Uint16Array;
  u32: Uint32Array;
  u64: BigUint64Array;
  bool: Uint8Array;
}

/** The type of a tensor's elements. */
export type DataType = keyof DataArrays;

/** The elements of a tensor, in row-major order. */
export type DataArray = DataArrays[DataType];

/** The size of each axis, outermost first. A scalar has the shape `[]`. */
export type Shape = readonly number[];

/** What is known of a tensor without its elements. */
export interface TensorType {
  readonly dtype: DataType;
  readonly shape: Shape;
}

/** A tensor in ordinary JavaScript memory. */
export interface TensorData extends TensorType {
  readonly data: DataArray;
}
