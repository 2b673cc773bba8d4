// What each elementwise function means, for one element. A result is rounded or wrapped when it is stored.
import { bytesOf, type DataType, halves, roundHalfEven } from '@heddle/types';
import { familyOf, isBig, isInteger, rangeOf } from '../graph/dtype.js';
import type { MapFn } from '../graph/map-fns.js';

export type Scalar = number | bigint;
export type ScalarFn = (a: Scalar, b: Scalar, c: Scalar) => Scalar;
type Fn<T> = (a: T, b: T, c: T) => Scalar;

/** By the series whose terms are all positive, so nothing cancels. */
function erf(x: number): number {
  if (!(Math.abs(x) < 6)) return Math.sign(x);
  let sum = x;
  for (let n = 1, term = x; Math.abs(term) > Math.abs(sum) * 1e-17; n++) sum += term *= (2 * x * x) / (2 * n + 1);
  return (2 / Math.sqrt(Math.PI)) * Math.exp(-x * x) * sum;
}

const floatView = new Float32Array(1);
const intView = new Int32Array(floatView.buffer);

function orderKey(x: number): number {
  floatView[0] = x + 0;
  return Number.isNaN(x) ? 2 ** 31 - 1 : intView[0] ^ ((intView[0] >> 31) >>> 1);
}

const onNumbers: Record<Exclude<MapFn, 'convert' | 'quantize'>, Fn<number>> = {
  copy: (a) => a,
  select: (condition, a, b) => (condition ? a : b),
  neg: (a) => -a,
  abs: (a) => Math.abs(a),
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  rem: (a, b) => a % b,
  // C's rule, which JavaScript departs from when the base is 1 or -1.
  pow: (a, b) => (a === 1 || (a === -1 && Math.abs(b) === Infinity) ? 1 : a ** b),
  min: (a, b) => Math.min(a, b),
  max: (a, b) => Math.max(a, b),
  finite: (a) => (Number.isFinite(a) ? a : 0),
  orderKey,
  sqrt: Math.sqrt,
  exp: Math.exp,
  log: Math.log,
  sin: Math.sin,
  cos: Math.cos,
  erf,
  tanh: Math.tanh,
  sigmoid: (a) => 1 / (1 + Math.exp(-a)),
  floor: Math.floor,
  ceil: Math.ceil,
  round: roundHalfEven,
  trunc: Math.trunc,
  equal: (a, b) => +(a === b),
  less: (a, b) => +(a < b),
  lessEqual: (a, b) => +(a <= b),
  not: (a) => ~a,
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
  shiftLeft: (a, b) => (b >= 0 && b < 32 ? a << b : 0),
  shiftRight: (a, b) => Math.floor(a / 2 ** (b >= 0 && b < 32 ? b : 32)),
};

function integerPower(base: bigint, exponent: bigint): bigint {
  if (exponent < 0n) return base * base === 1n ? integerPower(base, -exponent) : 0n;
  let result = 1n;
  for (; exponent > 0n; exponent >>= 1n, base = BigInt.asIntN(64, base * base)) {
    if (exponent & 1n) result = BigInt.asIntN(64, result * base);
  }
  return result;
}

/**
 * Where integers of up to 32 bits need more than `onNumbers`. Division does not: storing its result truncates it, and
 * makes 0 of the infinity or NaN that a division by zero gives.
 */
const onIntegers: Partial<Record<MapFn, Fn<number>>> = {
  mul: Math.imul,
  pow: (a, b) => Number(BigInt.asIntN(32, integerPower(BigInt(a), BigInt(b)))),
};

/** Where JavaScript's operators do not carry over to bigints as they are. */
const onBigints: Partial<Record<MapFn, Fn<bigint>>> = {
  abs: (a) => (a < 0n ? -a : a),
  div: (a, b) => (b === 0n ? 0n : a / b),
  rem: (a, b) => (b === 0n ? 0n : a % b),
  pow: integerPower,
  min: (a, b) => (a < b ? a : b),
  max: (a, b) => (a > b ? a : b),
  shiftLeft: (a, b) => (b >= 0n && b < 64n ? a << b : 0n),
  shiftRight: (a, b) => a >> (b >= 0n && b < 64n ? b : 64n),
};

/** Floats truncate toward zero and saturate, with NaN as 0; integers wrap. */
function converter(from: DataType, to: DataType): (a: Scalar) => Scalar {
  if (from === 'f16' || from === 'bf16') {
    const { decode } = halves[from];
    const rest = converter('f32', to);
    return (a) => rest(decode(a as number));
  }
  if (to === 'bool' || from === 'bool') {
    const one = to === 'bool' ? 1 : converter('u8', to)(1);
    return (a) => (Number(a) !== 0 ? one : isBig(to) ? 0n : 0);
  }
  if (to === 'f16' || to === 'bf16') return (a) => halves[to].encode(Number(a));
  if (!isInteger(to)) return Number;
  if (familyOf(from) !== 'float') {
    if (isBig(to)) return BigInt;
    return isBig(from) ? (a) => Number(BigInt.asIntN(bytesOf(to) * 8, a as bigint)) : Number;
  }
  const wrap = isBig(to) ? BigInt : Number;
  const [low, high] = rangeOf(to).map((limit) => wrap(limit));
  return (a) => (a <= low ? low : a >= high ? high : wrap(Math.trunc(a as number) || 0));
}

/** `fn` on operands of the type `from`, for a result of the type `to`. */
export function scalarFn(fn: MapFn, from: DataType, to: DataType): ScalarFn {
  if (fn === 'convert') return converter(from, to);
  if (fn === 'quantize') {
    const [low, high] = rangeOf(to).map(Number);
    return (a, b) =>
      Number.isNaN(a) ? low : Math.min(Math.max(roundHalfEven(a as number) + (b as number), low), high);
  }
  if (fn === 'not' && from === 'bool') return (a) => +!a;
  const special = isBig(from) ? onBigints[fn] : isInteger(from) ? onIntegers[fn] : undefined;
  return (special ?? onNumbers[fn]) as ScalarFn;
}
