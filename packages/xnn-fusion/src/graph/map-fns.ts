// The elementwise primitives, with the types that each takes. "Extending it" in docs/compiler.md says how to add one.
import type { Family } from './dtype.js';

interface Signature {
  readonly accepts: readonly Family[];
  /** The result is `bool`, not the operands' type. */
  readonly compares?: true;
  /**
   * The result jumps, so a last-bit change in an operand can change it by a whole step. Rewrites then keep the rounding
   * of its operands as it was written.
   */
  readonly isDiscontinuous?: true;
}

const float = { accepts: ['float'] } satisfies Signature;
const rounding = { ...float, isDiscontinuous: true } satisfies Signature;
const numeric = { accepts: ['float', 'signed', 'unsigned'] } satisfies Signature;
const integer = { accepts: ['signed', 'unsigned'] } satisfies Signature;
const bitwise = { accepts: ['signed', 'unsigned', 'bool'] } satisfies Signature;
const anything = { accepts: ['float', 'half', 'signed', 'unsigned', 'bool'] } satisfies Signature;
const comparison = {
  accepts: ['float', 'signed', 'unsigned', 'bool'],
  compares: true,
  isDiscontinuous: true,
} satisfies Signature;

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
  /**
   * The operand if it is finite, and otherwise 0. `less` and `select` could say the same, but `less` is discontinuous,
   * and would keep rewrites away from the operand.
   */
  finite: float,
  /** An i32 that compares as the f32 operand does. NaN has the largest key, and no float has the least i32 for its key. */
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

/** Those that take integers. */
export type IntegerMapFn = {
  [Fn in MapFn]: Extract<(typeof table)[Fn]['accepts'][number], 'signed' | 'unsigned'> extends never ? never : Fn;
}[MapFn];

export const mapFns: Record<MapFn, Signature> = table;
