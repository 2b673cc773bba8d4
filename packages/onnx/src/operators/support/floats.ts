// Which float type to compute in.
import type { DataType } from '@heddle/types';
import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { isFloat } from '../../element-types.js';
import { unimplemented } from '../../errors.js';
import { type Form, unary } from '../operator.js';

/** The float type to compute in: f32 for itself and the 16-bit floats, and f64 for the rest. */
export const workingType = (dtype: DataType): 'f32' | 'f64' => (isFloat(dtype) && dtype !== 'f64' ? 'f32' : 'f64');

/** Runs `compute` in the working type of `x`, and converts its result back. */
export const inFloats = (g: Subgraph, x: Value, compute: (x: Value) => Value): Value =>
  g.convert(compute(g.convert(x, workingType(x.dtype))), x.dtype);

export const floatUnary = (since: number, lower: (g: Subgraph, x: Value) => Value): Form =>
  unary(since, (g, x) => inFloats(g, x, (x) => lower(g, x)));

/** Computes in f32, or in f64 if the first operand is, and gives the result the first operand's type. */
export function inWideFloats(g: Subgraph, operands: readonly Value[], compute: (...wide: Value[]) => Value): Value {
  const { dtype } = operands[0];
  if (!isFloat(dtype)) unimplemented(`the input must be of a float type, not ${dtype}.`);
  return g.convert(compute(...operands.map((x) => x && g.convert(x, workingType(dtype)))), dtype);
}

/** Makes a 16-bit float f32, and leaves any other type as it is. */
export const widen = (g: Subgraph, x: Value): Value =>
  x.dtype === 'f16' || x.dtype === 'bf16' ? g.convert(x, 'f32') : x;
