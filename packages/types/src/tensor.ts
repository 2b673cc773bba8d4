/** The typed array that holds each element type. */
export interface DataArrays {
  /** 32-bit floats. */
  f32: Float32Array;
  /** 64-bit floats. */
  f64: Float64Array;
  /** The bits of IEEE 754 half-precision floats. */
  f16: Uint16Array;
  /** The upper 16 bits of 32-bit floats. */
  bf16: Uint16Array;
  /** Signed 8-bit integers. */
  i8: Int8Array;
  /** Signed 16-bit integers. */
  i16: Int16Array;
  /** Signed 32-bit integers. */
  i32: Int32Array;
  /** Signed 64-bit integers. */
  i64: BigInt64Array;
  /** Unsigned 8-bit integers. */
  u8: Uint8Array;
  /** Unsigned 16-bit integers. */
  u16: Uint16Array;
  /** Unsigned 32-bit integers. */
  u32: Uint32Array;
  /** Unsigned 64-bit integers. */
  u64: BigUint64Array;
  /** A byte each, 0 or 1. */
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
  /** The type of its elements. */
  readonly dtype: DataType;
  /** Its size along each axis. */
  readonly shape: Shape;
}

/** A tensor in ordinary JavaScript memory. */
export interface TensorData extends TensorType {
  /** Its elements in row-major order, in the typed array of its `dtype`. */
  readonly data: DataArray;
}
