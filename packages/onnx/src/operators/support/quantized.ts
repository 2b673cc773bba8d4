// The arithmetic that the quantised operators share. A quantised element q stands for (q - zero point) * scale.
import { type DataType, sizeOf } from '@heddle/types';
import { dim, type Subgraph, type Value } from '@heddle/xnn-fusion';
import { elementTypes } from '../../element-types.js';
import { invalid, showList } from '../../errors.js';
import { padRank } from './shapes.js';

/** Integers, and the zero point that broadcasts against them. Leaving that out means 0. */
export interface Quantized {
  readonly value: Value;
  readonly zero: Value | undefined;
}

/** A scale or zero point that must serve a whole tensor, as a scalar. */
export function perTensor(g: Subgraph, parameter: Value): Value {
  if (sizeOf(parameter.shape) !== 1) {
    invalid(`a scale or zero point must have one element here, and it is ${showList(parameter.shape)}.`);
  }
  return g.reshape(parameter, []);
}

/** The zero point's elements, if they are known before the model runs. */
function knownZeros(g: Subgraph, zero: Value | undefined): number[] | undefined {
  if (!zero) return [0];
  const known = g.isConstant(zero) ? g.evaluate(zero) : undefined;
  return known && [...new Set<number | bigint>(known.data)].map(Number);
}

/** `value - zero`, in a wider type. Symmetric weights skip the subtraction, which would be a pass over them all. */
export function centre(g: Subgraph, { value, zero }: Quantized, dtype: DataType): Value {
  if (zero && zero.dtype !== value.dtype) {
    invalid(`a zero point of ${elementTypes[zero.dtype].name} does not suit ${elementTypes[value.dtype].name} data.`);
  }
  const wide = g.convert(value, dtype);
  return !zero || knownZeros(g, zero)?.every((point) => point === 0) ? wide : g.sub(wide, g.convert(zero, dtype));
}

/** Quantises `steps`, which is `x / scale`: rounds it half to even, adds the zero point and saturates. */
export function quantize(g: Subgraph, steps: Value, zero: Value | undefined, dtype: DataType): Value {
  if (!['u8', 'i8', 'u16', 'i16'].includes(dtype)) {
    invalid(`quantised elements must be integers of 4, 8 or 16 bits, not ${elementTypes[dtype].name}.`);
  }
  return g.quantize(g.convert(steps, 'f32'), 1, zero ?? g.scalar(0, dtype));
}

/** Quantises sums of products, given the scales of the two factors and of the result. */
export function requantize(g: Subgraph, sums: Value, scales: readonly [Value, Value, Value], zero: Value): Value {
  const [a, b, y] = scales.map((scale) => g.convert(scale, 'f32'));
  return quantize(g, g.mul(g.convert(sums, 'f32'), g.div(g.mul(a, b), y)), zero, zero.dtype);
}

/** Quantises to u8 over the tensor's own range. The scale and the zero point are scalars. */
export function quantizeByRange(g: Subgraph, x: Value): [Value, Value, Value] {
  // `keepDims` lets the compiler fuse the arithmetic below into the kernel of the two reductions.
  const low = g.min(g.reduceMin(x, undefined, { keepDims: true }), 0);
  const span = g.sub(g.max(g.reduceMax(x, undefined, { keepDims: true }), 0), low);
  // Any scale describes a tensor of zeros. onnxruntime gives 1.
  const scale = g.select(g.equal(span, 0), 1, g.div(span, 255));
  const zero = quantize(g, g.div(g.neg(low), scale), undefined, 'u8');
  return [quantize(g, g.div(x, scale), zero, 'u8'), g.reshape(scale, []), g.reshape(zero, [])];
}

/** Shapes a scale or zero point of the left matrix for broadcasting. A vector has one entry for each row. */
export function byRow(g: Subgraph, parameter: Value): Value {
  return dim.product(parameter.dims) === 1
    ? g.reshape(parameter, [])
    : padRank(g, parameter, Math.max(parameter.shape.length, 2));
}

export const byColumn = (g: Subgraph, parameter: Value): Value =>
  dim.product(parameter.dims) === 1 ? g.reshape(parameter, []) : parameter;

/** The exact i32 product of two quantised matrices. The compiler multiplies their bytes as they are. */
export function multiply(g: Subgraph, a: Value, b: Value, aZero?: Value, bZero?: Value): Value {
  const left = centre(g, { value: a, zero: aZero && byRow(g, aZero) }, 'i32');
  return g.dot(left, centre(g, { value: b, zero: bZero && byColumn(g, bZero) }, 'i32'));
}

/** A quantised tensor, its scale, and its zero point if it has one. */
export type Triple = readonly [Value, Value, Value | undefined];

/** The product of the numbers that two quantised matrices stand for, as f32. */
export function multiplyToFloat(g: Subgraph, [a, aScale, aZero]: Triple, [b, bScale, bZero]: Triple): Value {
  const scale = g.mul(g.convert(byRow(g, aScale), 'f32'), g.convert(byColumn(g, bScale), 'f32'));
  return g.mul(g.convert(multiply(g, a, b, aZero, bZero), 'f32'), scale);
}
