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

/** (atanh(s) - s) / s³ in powers of s², for |s| up to 0.1716. */
const ATANH = [0.333333313, 0.200001672, 0.142686427, 0.117913];
/** Below this, exp() is 0 in f32. */
const LOG_LEAST = -104;
/** Above this, exp() is infinite in f32. */
const LOG_MOST = 89;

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

/** Holds `x` between two bounds. A NaN stays NaN. */
export const clamp = (k: KernelBuilder, x: Vector, low: number, high: number): Register =>
  k.binary('fmin', high, k.binary('fmax', low, x));

/** `fmin` or `fmax` that gives NaN if either operand is NaN. */
export function extreme(k: KernelBuilder, op: 'fmin' | 'fmax', a: Vector, b: Vector, into?: Register): Register {
  const isOrdinary = (x: Vector): boolean =>
    typeof x !== 'number' && x.kind === 'literal' && x.lanes.every((lane) => (lane & 0x7fffffff) <= 0x7f800000);
  if (isOrdinary(b)) return k.binary(op, b, a, into);
  if (isOrdinary(a)) return k.binary(op, a, b, into);
  // The second operand's NaN passes through the op. For the first's, the comparison's mask is or-ed in: all ones is a
  // NaN.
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

/** exp(x + extra), for an x in the range of floats' logarithms and a small `extra`. */
function expOfSum(k: KernelBuilder, x: Register, extra?: Register): Register {
  const n = k.unary('round', k.binary('fmul', extra ? k.binary('fadd', x, extra) : x, Math.LOG2E));
  const high = k.fma(n, -LN2_HIGH, x);
  const r = k.fma(n, -LN2_LOW, extra ? k.binary('fadd', high, extra) : high);
  return ldexp(k, polynomial(k, r, EXP), n);
}

export const exp = (k: KernelBuilder, x: Vector): Register => expOfSum(k, clamp(k, x, LOG_LEAST, LOG_MOST));

/** A positive, finite x as (1 + f) * 2^e, with 1 + f between √½ and √2. */
function decompose(k: KernelBuilder, x: Register): { e: Register; f: Register } {
  const subnormal = k.binary('flt', x, 2 ** -126);
  const start = bits(floatBits(Math.SQRT1_2));
  const shifted = k.binary('isub', k.select(subnormal, k.binary('fmul', x, 2 ** 23), x), start);
  return {
    e: k.binary('fsub', k.unary('toFloat', k.shift('sar', shifted, 23)), k.binary('and', subnormal, 23)),
    f: k.binary('fsub', k.binary('iadd', k.binary('and', shifted, bits(0x7fffff)), start), 1),
  };
}

/** `ordinary` where x is positive and finite. Elsewhere it gives what log(x) is there: -infinity, infinity or NaN. */
function withSpecialLogs(k: KernelBuilder, x: Register, ordinary: Register): Register {
  const special = k.select(k.binary('feq', x, 0), -Infinity, k.binary('or', x, k.binary('flt', x, 0)));
  return k.select(k.binary('and', k.binary('flt', 0, x), k.binary('flt', x, Infinity)), ordinary, special);
}

export function log(k: KernelBuilder, value: Vector): Register {
  const x = k.hold(value);
  const { e, f } = decompose(k, x);
  const small = k.fma(k.binary('fmul', f, f), polynomial(k, f, LOG), k.binary('fmul', e, LN2_LOW));
  return withSpecialLogs(k, x, k.fma(e, LN2_HIGH, k.binary('fadd', small, f)));
}

/** The leading 12 bits. The product of two such numbers is exact, with or without a fused multiply-add. */
const head = (k: KernelBuilder, x: Register): Register => k.binary('and', x, bits(0xfffff000));

/** log(x) as a head and a rest, to about 32 bits: an exponent multiplies its error by as much as 104. */
function longLog(k: KernelBuilder, x: Register): { high: Register; low: Register } {
  const { e, f } = decompose(k, x);
  // log(1 + f) = 2 atanh(s), with s = f / (2 + f)
  const inverse = k.binary('fdiv', 1, k.binary('fadd', f, 2));
  const sHigh = head(k, k.binary('fmul', f, inverse));
  const [fHigh, minusS] = [head(k, f), k.binary('xor', sHigh, SIGN)];
  const left = k.fma(minusS, k.binary('fsub', f, fHigh), k.fma(minusS, fHigh, k.fma(minusS, 2, f)));
  const sLow = k.binary('fmul', left, inverse);
  const s = k.binary('fadd', sHigh, sLow);
  const square = k.binary('fmul', s, s);
  const rest = k.fma(
    k.fma(k.binary('fmul', square, s), polynomial(k, square, ATANH), sLow),
    2,
    k.binary('fmul', e, LN2_LOW),
  );
  const whole = k.binary('fmul', e, LN2_HIGH);
  const high = head(k, k.binary('fadd', k.fma(sHigh, 2, whole), rest));
  return { high, low: k.binary('fadd', k.fma(sHigh, 2, k.binary('fsub', whole, high)), rest) };
}

/** `base` to the power `exponent`, with the special cases of C's `pow`. */
export function pow(k: KernelBuilder, base: Vector, exponent: Vector): Register {
  const [x, y] = [k.hold(base), k.hold(exponent)];
  const size = k.binary('and', x, MAGNITUDE);
  const { high, low } = longLog(k, size);
  const rough = k.binary('fmul', y, withSpecialLogs(k, size, k.binary('fadd', high, low)));
  const isInRange = k.binary('flt', k.binary('and', rough, MAGNITUDE), -LOG_LEAST);
  const yHigh = head(k, y);
  const extra = k.binary('and', k.fma(k.binary('fsub', y, yHigh), high, k.binary('fmul', y, low)), isInRange);
  const power = expOfSum(
    k,
    k.select(isInRange, k.binary('fmul', yHigh, high), clamp(k, rough, LOG_LEAST, LOG_MOST)),
    extra,
  );

  const isOne = k.binary('or', k.binary('feq', y, 0), k.binary('and', k.binary('feq', size, 1), k.binary('feq', y, y)));
  const half = k.binary('fmul', y, 0.5);
  const isWhole = k.binary('feq', k.unary('floor', y), y);
  const isOdd = k.binary('and', isWhole, k.binary('fne', k.unary('floor', half), half));
  const signed = k.binary(
    'or',
    k.select(k.binary('or', isOne, k.binary('feq', x, 1)), 1, power),
    k.binary('and', k.binary('and', x, SIGN), isOdd),
  );
  const isNegative = k.binary('and', k.binary('flt', x, 0), k.binary('flt', size, Infinity));
  return k.select(isWhole, signed, k.binary('or', signed, isNegative));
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

/** Adding this rounds a float to a whole n, and leaves the exponent bits of 2^n at the bottom of the sum. */
const ROUNDER = 1.5 * 2 ** 23 + 127;

/** exp(x), for an x whose result is a normal float, so that 2^n is one too. */
export function expOfModerate(k: KernelBuilder, x: Register): Register {
  const rounded = k.fma(x, Math.LOG2E, ROUNDER);
  const n = k.binary('fsub', rounded, ROUNDER);
  const r = k.fma(n, -LN2_LOW, k.fma(n, -LN2_HIGH, x));
  return k.binary('fmul', polynomial(k, r, EXP), k.shift('shl', rounded, 23));
}

/** 1 / (1 + exp(-x)). Past the clamp, 2^n is too small to count or is infinite, so it never needs two factors. */
export function sigmoid(k: KernelBuilder, value: Vector): Register {
  const x = clamp(k, value, -LOG_MOST, 87);
  const rounded = k.fma(x, -Math.LOG2E, ROUNDER);
  const n = k.binary('fsub', rounded, ROUNDER);
  const minusR = k.fma(n, LN2_LOW, k.fma(n, LN2_HIGH, x));
  const reflected = EXP.map((coefficient, power) => (power % 2 ? -coefficient : coefficient));
  return k.binary('fdiv', 1, k.fma(polynomial(k, minusR, reflected), k.shift('shl', rounded, 23), 1));
}
