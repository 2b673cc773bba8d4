// Reading and making tensors, for the operators that run in JavaScript.
import { type DataType, type HalfCodec, halves, type Shape, sizeOf, type TensorData } from '@heddle/types';
import { invalid } from '../../errors.js';
import { zeros } from '../../tensor-data.js';

/** A typed array of either numbers or bigints. Elements move only between arrays of one type. */
interface Elements extends Iterable<number | bigint> {
  [index: number]: number | bigint;
  readonly length: number;
  subarray(start: number, end: number): Elements;
  set(source: ArrayLike<number | bigint>, offset: number): void;
}

export const elementsIn = (x: TensorData): Elements => x.data as Elements;

/** Drops `undefined` from the type of a node's inputs. The required ones were checked when the model was loaded. */
export const given = (inputs: readonly (TensorData | undefined)[]): readonly TensorData[] =>
  inputs as readonly TensorData[];

export const int64s = (list: readonly number[], shape: Shape = [list.length]): TensorData => ({
  dtype: 'i64',
  shape,
  data: BigInt64Array.from(list, BigInt),
});

export function integersIn(x: TensorData, name: string): Float64Array {
  if (x.dtype !== 'i64' && x.dtype !== 'i32') invalid(`${name} must be int64 or int32, not ${x.dtype}.`);
  const elements = elementsIn(x);
  return new Float64Array(elements.length).map((_, i) => Number(elements[i]));
}

/** The number of elements before an axis, the axis's own size, and the number after it: [outer, length, inner]. */
export const around = (shape: Shape, axis: number): [number, number, number] => [
  sizeOf(shape.slice(0, axis)),
  shape[axis],
  sizeOf(shape.slice(axis + 1)),
];

/** The slices of `x` at some positions along an axis. */
export function take(x: TensorData, positions: readonly number[], axis: number): TensorData {
  const y = zeros(x.dtype, x.shape.with(axis, positions.length));
  const [outer, length, inner] = around(x.shape, axis);
  const [from, to] = [elementsIn(x), elementsIn(y)];
  for (let o = 0, at = 0; o < outer; o++) {
    for (const position of positions) {
      for (let i = 0; i < inner; i++) to[at++] = from[(o * length + position) * inner + i];
    }
  }
  return y;
}

const codecOf = (dtype: DataType): HalfCodec | undefined =>
  dtype === 'f16' || dtype === 'bf16' ? halves[dtype] : undefined;

/** The same values in an array that reads as numbers: 16-bit floats, which are held as bits, become f32. */
export function widen(x: TensorData): TensorData {
  const codec = codecOf(x.dtype);
  return codec ? { dtype: 'f32', shape: x.shape, data: Float32Array.from(x.data as Uint16Array, codec.decode) } : x;
}

/** Undoes `widen`, rounding to the nearest value and halves to the even one. */
export function narrow(x: TensorData, dtype: DataType): TensorData {
  const codec = codecOf(dtype);
  return codec ? { dtype, shape: x.shape, data: Uint16Array.from(x.data as Float32Array, codec.encode) } : x;
}

export function floatsIn(x: TensorData, name: string): Float32Array | Float64Array {
  const { dtype, data } = widen(x);
  if (data instanceof Float32Array || data instanceof Float64Array) return data;
  return invalid(`${name} must be of a float type, not ${dtype}.`);
}
