// sin and cos by range reduction: x = n * pi + r, and the result is sin(r), negated if n is odd. For cos, n ends in a
// half. `reduceNear` is Cody and Waite's method, and `reduceFar`, for large x, is Payne and Hanek's.
import { range } from '../graph/shape.js';
import type { Register } from '../ir/instructions.js';
import { bits, type KernelBuilder, type Vector } from '../ir/kernel-builder.js';
import { MAGNITUDE, polynomial, SIGN } from './math.js';

/** (sin(r) - r) / r³ in powers of r², for |r| up to pi / 2. */
const SIN = [-0.166666597, 0.0083330553, -0.000198087815, 2.60387128e-6];

/** Below this, 2n has 13 bits, and its product with an 11-bit part of pi is exact even without a fused multiply-add. */
const NEAR = 8192;
/** The bits in one digit of `reduceFar`'s long multiplication. */
const LIMB = 12;
/** The limbs of x / pi after the point that are kept. No float comes closer than 2^-31 of it to a multiple of a half. */
const FRACTION_LIMBS = 6;
const PRECISION = 320n;

/** pi times 2^PRECISION, by Machin's formula. */
function scaledPi(): bigint {
  const arctanOfInverse = (n: bigint): bigint => {
    let sum = 0n;
    for (let power = (1n << PRECISION) / n, i = 1n; power !== 0n; power /= -n * n, i += 2n) sum += power / i;
    return sum;
  };
  return 16n * arctanOfInverse(5n) - 4n * arctanOfInverse(239n);
}

/** pi as four parts of 11 bits, and the rest. */
function partsOfPi(): number[] {
  let rest = scaledPi();
  const parts = range(4).map((i) => {
    const dropped = PRECISION + 2n - BigInt(11 * (i + 1));
    const part = (rest >> dropped) << dropped;
    rest -= part;
    return part;
  });
  return [...parts, rest].map((part) => Number(part) / 2 ** Number(PRECISION));
}

interface Reduced {
  readonly r: Register;
  /** A whole number that is odd where the sign flips. */
  readonly halfPeriods: Register;
}

function reduceNear(k: KernelBuilder, x: Register, isCosine: boolean): Reduced {
  const whole = k.unary('round', k.fma(x, 1 / Math.PI, isCosine ? 0.5 : 0));
  const n = isCosine ? k.binary('fsub', whole, 0.5) : whole;
  return { r: partsOfPi().reduce((r, part) => k.fma(n, -part, r), x), halfPeriods: k.unary('toInt', whole) };
}

/** Multiplies x's significand by only those limbs of 1 / pi that land near the point, in exact integer arithmetic. */
function reduceFar(k: KernelBuilder, x: Register, isCosine: boolean): Reduced {
  const mask = bits(2 ** LIMB - 1);
  // x = m * 2^(12 * (q - 1)), where m is three limbs long.
  const exponent = k.binary('isub', k.shift('shr', x, 23), bits(150 - LIMB));
  const q = k.shift('shr', k.binary('imul', exponent, bits(Math.ceil(2 ** 16 / LIMB))), 16);
  const spare = k.binary('isub', exponent, k.binary('imul', q, bits(LIMB)));
  const factor = k.unary('toInt', k.shift('shl', k.binary('iadd', spare, bits(127)), 23));
  const low = k.binary('imul', k.binary('and', x, mask), factor);
  const top = k.binary('or', k.binary('and', k.shift('shr', x, LIMB), bits(0x7ff)), bits(0x800));
  const high = k.binary('iadd', k.binary('imul', top, factor), k.shift('shr', low, LIMB));
  const m = [k.binary('and', low, mask), k.binary('and', high, mask), k.shift('shr', high, LIMB)];

  // Limb j of 1 / pi is worth 2^(-12 * j). Each lane needs those from q - 1 on, and q's bits shift them into place.
  const inverse = (1n << (2n * PRECISION)) / scaledPi();
  const wanted = FRACTION_LIMBS + m.length;
  let limbs: Vector[] = range(wanted + 15).map((i) =>
    bits(i < 2 ? 0 : Number(BigInt.asUintN(LIMB, inverse >> (PRECISION - BigInt(LIMB * (i - 1)))))),
  );
  for (const step of [8, 4, 2, 1]) {
    const isSet = k.binary('igt', k.binary('and', q, bits(step)), bits(0));
    const before = limbs;
    limbs = range(wanted + step - 1).map((i) => k.select(isSet, before[i + step], before[i]));
  }

  const digits: Register[] = [];
  let carry = k.move(0);
  for (let place = FRACTION_LIMBS; place >= 0; place--) {
    // Adding a half makes the whole part round to nearest; the cosine is the sine of another half further.
    if (place === 1) carry = k.binary('iadd', carry, bits(2 ** (isCosine ? LIMB : LIMB - 1)));
    digits[place] = m.reduce((sum, limb, i) => k.binary('iadd', sum, k.binary('imul', limb, limbs[place + i])), carry);
    carry = k.shift('shr', digits[place], LIMB);
  }
  const pair = (place: number): Register =>
    k.unary(
      'toFloat',
      k.binary(
        'or',
        k.shift('shl', k.binary('and', digits[place], mask), LIMB),
        k.binary('and', digits[place + 1], mask),
      ),
    );
  const fraction = k.fma(pair(5), 2 ** -48, k.fma(pair(3), 2 ** -24, k.binary('fsub', pair(1), 2 ** 23)));
  // Infinity times zero is the NaN that its sine must be.
  return { r: k.fma(fraction, Math.PI * 2 ** -24, k.binary('fmul', x, 0)), halfPeriods: digits[0] };
}

function sine(k: KernelBuilder, value: Vector, isCosine: boolean): Register {
  const signed = k.hold(value);
  const x = k.binary('and', signed, MAGNITUDE);
  const { r, halfPeriods } = reduceNear(k, x, isCosine);
  const isFar = k.binary('fle', NEAR, x);
  k.when(k.any(isFar), 'ne', 0, () => {
    const far = reduceFar(k, x, isCosine);
    k.move(k.select(isFar, far.r, r), r);
    k.move(k.select(isFar, far.halfPeriods, halfPeriods), halfPeriods);
  });
  const square = k.binary('fmul', r, r);
  const result = k.fma(k.binary('fmul', polynomial(k, square, SIN), square), r, r);
  const flipped = k.binary('xor', result, k.shift('shl', halfPeriods, 31));
  return isCosine ? flipped : k.binary('xor', flipped, k.binary('and', signed, SIGN));
}

export const sin = (k: KernelBuilder, x: Vector): Register => sine(k, x, false);
export const cos = (k: KernelBuilder, x: Vector): Register => sine(k, x, true);
