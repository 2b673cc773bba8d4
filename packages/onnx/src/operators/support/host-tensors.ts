// Reading and making tensors, for the operators that run in JavaScript.
import type { DataType, Shape, TensorData } from '@heddle/types';
import { sizeOf } from '../../element-types.js';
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

/** The inputs of a node, of which the first few are required and so are there. */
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

/** The sizes of all before an axis, of the axis, and of all after it. */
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

/** The bits of the fraction in each 16-bit float. The exponent has the rest, but for the sign. */
const fractionBits: Partial<Record<DataType, number>> = { f16: 10, bf16: 7 };

/** The same values in an array that reads as numbers: 16-bit floats, which are held as bits, become f32. */
export function widen(x: TensorData): TensorData {
  const width = fractionBits[x.dtype];
  if (!width) return x;
  const [unit, bias] = [2 ** width, 2 ** (14 - width) - 1];
  const data = Float32Array.from(x.data as Uint16Array, (bits) => {
    const [exponent, fraction] = [(bits & 0x7fff) >> width, (bits % unit) / unit];
    const special = fraction === 0 ? Infinity : NaN;
    const finite = (fraction + Math.min(exponent, 1)) * 2 ** (Math.max(exponent, 1) - bias);
    return (bits >> 15 ? -1 : 1) * (exponent > 2 * bias ? special : finite);
  });
  return { dtype: 'f32', shape: x.shape, data };
}

/** Undoes `widen`, rounding to the nearest value and halves to the even one. */
export function narrow(x: TensorData, dtype: DataType): TensorData {
  const width = fractionBits[dtype];
  if (!width) return x;
  const bias = 2 ** (14 - width) - 1;
  const data = Uint16Array.from(x.data as Float32Array, (value) => {
    if (Number.isNaN(value)) return 0x7fff;
    const exponent = Math.min(Math.max(Math.floor(Math.log2(Math.abs(value))), 1 - bias), bias);
    const steps = Math.abs(value) * 2 ** (width - exponent);
    // A carry out of the fraction lands in the exponent, where it belongs.
    const bits = ((exponent + bias - 1) << width) + (steps % 2 === 0.5 ? Math.floor(steps) : Math.round(steps));
    return (value < 0 || Object.is(value, -0) ? 0x8000 : 0) | Math.min(bits, (2 * bias + 1) << width);
  });
  return { dtype, shape: x.shape, data } as TensorData;
}

export function floatsIn(x: TensorData, name: string): Float32Array | Float64Array {
  const { dtype, data } = widen(x);
  if (data instanceof Float32Array || data instanceof Float64Array) return data;
  return invalid(`${name} must be of a float type, not ${dtype}.`);
}
