import type { DataType } from '@heddle/types';
import { checkDataType, familyOf } from '../graph/dtype.js';
import { type MapFn, mapFns } from '../graph/map-fns.js';
import type { Value } from '../graph/node.js';
import * as primitive from '../graph/primitives.js';
import { invalid, showType } from '../graph/shape.js';
import { foldConstant } from '../interpreter/evaluate.js';
import { checkNumeric, checkValue, type Operand, sameType, widened } from './operands.js';

function apply(fn: MapFn, operands: readonly Operand[]): Value {
  return widened(sameType(operands, fn), (...nodes) => {
    if (!mapFns[fn].accepts.includes(familyOf(nodes[0].dtype))) invalid(`${fn}: does not take ${showType(nodes[0])}.`);
    return primitive.map(fn, nodes);
  });
}

const unary =
  (fn: MapFn) =>
  <Type = never>(x: Operand<Type>): Value<Type> =>
    apply(fn, [x]);
const binary =
  (fn: MapFn) =>
  <Type = never>(a: Operand<Type>, b: Operand<Type>): Value<Type> =>
    apply(fn, [a, b]);
const comparison =
  (fn: MapFn) =>
  (a: Operand, b: Operand): Value<'bool'> =>
    apply(fn, [a, b]);

/** `a + b`. Like every function of several operands, it broadcasts them by NumPy's rule. Integers wrap. */
export const add = binary('add');
/** `a - b`. */
export const sub = binary('sub');
/** `a * b`. */
export const mul = binary('mul');
/** `a / b`. Integer division truncates, and by zero gives 0. */
export const div = binary('div');
/** The remainder of the truncating division, with the sign of `a`. */
export const rem = binary('rem');
/** The smaller operand, or NaN if either is NaN. */
export const min = binary('min');
/** The larger operand, or NaN if either is NaN. */
export const max = binary('max');
/** `-x`. */
export const neg = unary('neg');
/** The magnitude. */
export const abs = unary('abs');
/** The square root. */
export const sqrt = unary('sqrt');
/** e to the power `x`. */
export const exp = unary('exp');
/** The natural logarithm. */
export const log = unary('log');
/** The sine of an angle in radians. */
export const sin = unary('sin');
/** The cosine of an angle in radians. */
export const cos = unary('cos');
/** The error function. */
export const erf = unary('erf');
/** The hyperbolic tangent. */
export const tanh = unary('tanh');
/** `1 / (1 + exp(-x))`. */
export const sigmoid = unary('sigmoid');
/** Rounds down. */
export const floor = unary('floor');
/** Rounds up. */
export const ceil = unary('ceil');
/** Rounds to the nearest whole number, and halves to the even one. */
export const round = unary('round');
/** Rounds toward zero. */
export const trunc = unary('trunc');
/** `a == b`, as `bool`. */
export const equal = comparison('equal');
/** `a < b`, as `bool`. */
export const less = comparison('less');
/** `a <= b`, as `bool`. */
export const lessEqual = comparison('lessEqual');
/** Logical not of a `bool`, or bitwise not of an integer. */
export const not = unary('not');
/** Logical or bitwise and. */
export const and = binary('and');
/** Logical or bitwise or. */
export const or = binary('or');
/** Logical or bitwise exclusive or. */
export const xor = binary('xor');
/** `a << b`. A count outside the type's width gives 0. */
export const shiftLeft = binary('shiftLeft');
/** `a >> b`, keeping the sign of a signed type. */
export const shiftRight = binary('shiftRight');

/** `a != b`, as `bool`. */
export const notEqual = (a: Operand, b: Operand): Value<'bool'> => not(equal(a, b));
/** `a > b`, as `bool`. */
export const greater = (a: Operand, b: Operand): Value<'bool'> => less(b, a);
/** `a >= b`, as `bool`. */
export const greaterEqual = (a: Operand, b: Operand): Value<'bool'> => lessEqual(b, a);
/** `x * x`. */
export const square = <Type = never>(x: Operand<Type>): Value<Type> => mul(x, x);
/** `1 / sqrt(x)`. */
export const rsqrt = <Type = never>(x: Operand<Type>): Value<Type> => div(1, sqrt(x));
/** `x`, held between `low` and `high`. */
export const clamp = <Type = never>(x: Operand<Type>, low: Operand<Type>, high: Operand<Type>): Value<Type> =>
  min(max(x, low), high);

/** Whether `x` is NaN, as `bool`. */
export const isNaN = (x: Operand): Value<'bool'> => notEqual(x, x);

/** -1 where `x` is negative, 1 where it is positive, and `x` itself where it is zero or NaN. */
export function sign<Type = never>(x: Operand<Type>): Value<Type> {
  const [value] = sameType([x], 'sign');
  checkNumeric(value.dtype, 'sign');
  const positive = select(greater(value, 0), 1, value);
  return familyOf(value.dtype) === 'unsigned' ? positive : select(less(value, 0), -1, positive);
}

/** The remainder of the division that rounds down, with the sign of `b`. */
export function mod<Type = never>(a: Operand<Type>, b: Operand<Type>): Value<Type> {
  const [dividend, divisor] = sameType([a, b], 'mod');
  const rest = rem(dividend, divisor);
  return select(and(notEqual(rest, 0), xor(less(rest, 0), less(divisor, 0))), add(rest, divisor), rest);
}

/** Constant exponents that need no logarithm. */
const easyPowers = new Map<number, (x: Value) => Value>([
  [1, (x) => x],
  [2, square],
  [3, (x) => mul(square(x), x)],
  [4, (x) => square(square(x))],
  [-1, (x) => div(1, x)],
  [0.5, sqrt],
  [-0.5, rsqrt],
]);

/** `base` to the power `exponent`. A constant exponent of 0.5 or -0.5 is computed as a square root. */
export function pow<Type = never>(base: Operand<Type>, exponent: Operand<Type>): Value<Type> {
  return widened(sameType([base, exponent], 'pow'), (x, y) => {
    const general = apply('pow', [x, y]);
    if (familyOf(x.dtype) !== 'float' || !y.isConstant || y.shape.some((size) => size !== 1)) return general;
    const easy = easyPowers.get(Number(foldConstant(y)[0]));
    return easy ? primitive.reshape(easy(x), general.dims) : general;
  });
}

/** `a` where `condition` is true, and `b` elsewhere. */
export function select<Type = never>(condition: Value, a: Operand<Type>, b: Operand<Type>): Value<Type> {
  if (checkValue(condition, 'select').dtype !== 'bool') {
    invalid(`select: the condition must be bool, not ${showType(condition)}.`);
  }
  return primitive.map('select', [condition, ...sameType([a, b], 'select')]);
}

/** Changes the type. Floats become integers by truncating and saturating, with NaN as 0; integers wrap. */
export const convert = <Type extends DataType>(x: Value, dtype: Type): Value<Type> =>
  primitive.convert(checkValue(x, 'convert'), checkDataType(dtype));
