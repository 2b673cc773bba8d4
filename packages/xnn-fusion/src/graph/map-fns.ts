import type { Family } from './dtype.js';

interface Signature {
  readonly accepts: readonly Family[];
  /** The result is `bool`, not the operands' type. */
  readonly compares?: true;
  /** The result jumps, so a last-bit change in an operand can change it by a whole step. */
  readonly isDiscontinuous?: true;
}

const float: Signature = { accepts: ['float'] };
const rounding: Signature = { ...float, isDiscontinuous: true };
const numeric: Signature = { accepts: ['float', 'signed', 'unsigned'] };
const integer: Signature = { accepts: ['signed', 'unsigned'] };
const bitwise: Signature = { accepts: ['signed', 'unsigned', 'bool'] };
const anything: Signature = { accepts: ['float', 'half', 'signed', 'unsigned', 'bool'] };
const comparison: Signature = {
  accepts: ['float', 'signed', 'unsigned', 'bool'],
  compares: true,
  isDiscontinuous: true,
};

const table = {
  copy: anything,
  convert: anything,
  select: anything,
  neg: numeric,
  abs: numeric,
  add: numeric,
  sub: numeric,
  mul: numeric,
  div: numeric,
  rem: { ...numeric, isDiscontinuous: true },
  // A negative base has a power only where the exponent is whole.
  pow: { ...numeric, isDiscontinuous: true },
  min: numeric,
  max: numeric,
  /** The operand if it is finite, and otherwise 0. Unlike a comparison and a choice, it asks for no exactness. */
  finite: float,
  /** An i32 that compares as the f32 operand does. NaN is the largest, and no key is the least i32. */
  orderKey: rounding,
  sqrt: float,
  exp: float,
  log: float,
  sin: float,
  cos: float,
  erf: float,
  tanh: float,
  sigmoid: float,
  /** `round(a) + b`, held to the range of `b`'s type, which is the result's. NaN gives the least value. */
  quantize: { ...integer, isDiscontinuous: true },
  floor: rounding,
  ceil: rounding,
  round: rounding,
  trunc: rounding,
  equal: comparison,
  less: comparison,
  lessEqual: comparison,
  not: bitwise,
  and: bitwise,
  or: bitwise,
  xor: bitwise,
  shiftLeft: integer,
  shiftRight: integer,
} satisfies Record<string, Signature>;

/** An elementwise function. The interpreter and the kernels each have a table keyed by these names. */
export type MapFn = keyof typeof table;

export const mapFns: Record<MapFn, Signature> = table;
