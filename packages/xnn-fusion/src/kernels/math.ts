// Float functions on vectors. The coefficients, lowest power first, are minimax fits of the relative error on the
// stated interval, found by iteratively reweighted least squares and rounded to f32.
import type { Register } from '../ir/instructions.js';
import { bits, floatBits, type KernelBuilder, type Vector } from '../ir/kernel-builder.js';

/** ln 2 in two parts. The first is short, so its product with any exponent is exact. */
const LN2_HIGH = 0.693359375;
const LN2_LOW = Math.LN2 - LN2_HIGH;

/** exp(r), for |r| up to ln(2) / 2. */
const EXP = [1, 1, 0.49999994, 0.166665196, 0.0416684076, 0.00836891402, 0.00138141913];
/** (log(1 + f) - f) / f², for 1 + f between √½ and √2. */
const LOG = [
  -0.499999881, 0.333333254, -0.250015825, 0.200019747, -0.166090816, 0.141818225, -0.132429868, 0.129044473,
  -0.0762179568,
];

/** f(x) / x as a ratio of polynomials in x², up to the `limit` where f(x) rounds to 1. */
interface Sigmoidal {
  readonly limit: number;
  readonly above: readonly number[];
  readonly below: readonly number[];
}
const TANH: Sigmoidal = {
  limit: 9,
  above: [1, 0.133810252, 0.0034955875, 2.06090754e-5, 1.33546534e-8],
  below: [1, 0.467143416, 0.0258769803, 0.000328563416, 7.7765543e-7],
};
const ERF: Sigmoidal = {
  limit: 4,
  above: [1.12837911, 0.193545878, 0.05310186, 0.00388338161, 0.000284567242, 1.98678208e-6],
  below: [1, 0.504858136, 0.115350343, 0.0152073251, 0.0011855812, 3.74202427e-5],
};

export const SIGN = bits(0x80000000);
export const MAGNITUDE = bits(0x7fffffff);

export function polynomial(k: KernelBuilder, x: Register, coefficients: readonly number[]): Register {
  let sum = k.move(coefficients[coefficients.length - 1]);
  for (let i = coefficients.length - 2; i >= 0; i--) sum = k.fma(sum, x, coefficients[i]);
  return sum;
}

/** NaN passes through. */
export const clamp = (k: KernelBuilder, x: Vector, low: number, high: number): Register =>
  k.binary('fmin', high, k.binary('fmax', low, x));

/** `fmin` or `fmax` that gives NaN if either operand is NaN. */
export function extreme(k: KernelBuilder, op: 'fmin' | 'fmax', a: Vector, b: Vector, into?: Register): Register {
  const isOrdinary = (x: Vector): boolean =>
    typeof x !== 'number' && x.kind === 'literal' && x.lanes.every((lane) => (lane & 0x7fffffff) <= 0x7f800000);
  if (isOrdinary(b)) return k.binary(op, b, a, into);
  if (isOrdinary(a)) return k.binary(op, a, b, into);
  // A mask of all ones is a NaN.
  const held = k.hold(b);
  return k.binary('or', k.binary(op, held, a), k.binary('fne', held, held), into);
}

/** x * 2^n, for a whole n of up to twice a float's exponent range. */
function ldexp(k: KernelBuilder, x: Register, n: Register): Register {
  if (k.machine.hasLdexp) return k.binary('ldexp', x, n);
  const biased = k.binary('iadd', k.unary('toInt', n), bits(2 * 127));
  const half = k.shift('sar', biased, 1);
  const rest = k.binary('isub', biased, half);
  return k.binary('fmul', k.binary('fmul', x, k.shift('shl', half, 23)), k.shift('shl', rest, 23));
}

export function exp(k: KernelBuilder, value: Vector): Register {
  const x = clamp(k, value, -104, 89);
  const n = k.unary('round', k.binary('fmul', x, Math.LOG2E));
  const r = k.fma(n, -LN2_LOW, k.fma(n, -LN2_HIGH, x));
  return ldexp(k, polynomial(k, r, EXP), n);
}

export function log(k: KernelBuilder, value: Vector): Register {
  const x = k.hold(value);
  const subnormal = k.binary('flt', x, 2 ** -126);
  const normal = k.select(subnormal, k.binary('fmul', x, 2 ** 23), x);
  // x = (1 + f) * 2^e
  const start = bits(floatBits(Math.SQRT1_2));
  const shifted = k.binary('isub', normal, start);
  const e = k.binary('fsub', k.unary('toFloat', k.shift('sar', shifted, 23)), k.binary('and', subnormal, 23));
  const f = k.binary('fsub', k.binary('iadd', k.binary('and', shifted, bits(0x7fffff)), start), 1);
  const small = k.fma(k.binary('fmul', f, f), polynomial(k, f, LOG), k.binary('fmul', e, LN2_LOW));
  const result = k.fma(e, LN2_HIGH, k.binary('fadd', small, f));
  const special = k.select(k.binary('feq', x, 0), -Infinity, k.binary('or', x, k.binary('flt', x, 0)));
  return k.select(k.binary('and', k.binary('flt', 0, x), k.binary('flt', x, Infinity)), result, special);
}

function sigmoidal(k: KernelBuilder, value: Vector, { limit, above, below }: Sigmoidal): Register {
  const x = k.hold(value);
  // Past the limit the ratio stays put while x grows, so the clamp gives exactly 1.
  const square = k.binary('fmin', k.binary('fmul', x, x), limit * limit);
  const numerator = k.binary('fmul', polynomial(k, square, above), x);
  return clamp(k, k.binary('fdiv', numerator, polynomial(k, square, below)), -1, 1);
}

export const tanh = (k: KernelBuilder, x: Vector): Register => sigmoidal(k, x, TANH);
export const erf = (k: KernelBuilder, x: Vector): Register => sigmoidal(k, x, ERF);

export const sigmoid = (k: KernelBuilder, x: Vector): Register =>
  k.binary('fdiv', 1, k.binary('fadd', exp(k, k.binary('xor', x, SIGN)), 1));
