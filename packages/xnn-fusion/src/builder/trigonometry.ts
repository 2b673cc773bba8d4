// The circular and hyperbolic functions that are composed of primitives.
import type { Value } from '../graph/node.js';
import { scalar } from '../graph/primitives.js';
import {
  abs,
  add,
  cos,
  div,
  exp,
  greater,
  less,
  log,
  mul,
  neg,
  select,
  sin,
  sqrt,
  square,
  sub,
  tanh,
} from './elementwise.js';
import { onFloats, type Operand, sameType } from './operands.js';
import { SERIES_LIMIT, smallAtan, smallAtanh } from './series.js';

const floatFunction =
  (what: string, compute: (x: Value) => Value) =>
  <Type = never>(x: Operand<Type>): Value<Type> =>
    onFloats(sameType([x], what)[0], what, compute);

/** The tangent of an angle in radians. */
export const tan = floatFunction('tan', (x) => div(sin(x), cos(x)));

/** The inverse tangent, in radians. */
export const atan = floatFunction('atan', (x) => {
  const isSteep = greater(abs(x), 1);
  const slope = select(isSteep, div(1, x), x);
  const halfSlope = div(slope, add(sqrt(add(square(slope), 1)), 1));
  const angle = mul(smallAtan(halfSlope), 2);
  const rightAngle = select(less(x, 0), scalar(-Math.PI / 2, x.dtype), Math.PI / 2);
  return select(isSteep, sub(rightAngle, angle), angle);
});

/** The inverse sine, in radians. */
export const asin = floatFunction('asin', (x) => atan(div(x, sqrt(mul(sub(1, x), add(1, x))))));

/** The inverse cosine, in radians. */
export const acos = floatFunction('acos', (x) => mul(atan(sqrt(div(sub(1, x), add(1, x)))), 2));

/** The hyperbolic cosine. */
export const cosh = floatFunction('cosh', (x) => {
  // From `exp(x / 2)`, because `exp(x)` overflows before the result does.
  const root = exp(mul(abs(x), 0.5));
  return add(mul(mul(root, 0.5), root), div(0.5, square(root)));
});

/** The hyperbolic sine. */
export const sinh = floatFunction('sinh', (x) => mul(tanh(x), cosh(x)));

/** Past this, a hyperbolic sine and cosine are equal in any float type, and squaring one could overflow. */
const HUGE = 1e9;

/** The argument, not negative, that has this hyperbolic sine and cosine. `given` is the exact one of the two. */
function argumentOf(sine: Value, cosine: Value, given: Value): Value {
  const tangent = div(sine, cosine);
  const isHuge = greater(given, HUGE);
  const logarithm = log(select(isHuge, given, add(sine, cosine)));
  const large = select(isHuge, add(logarithm, Math.LN2), logarithm);
  return select(less(given, HUGE), select(less(tangent, SERIES_LIMIT), smallAtanh(tangent), large), large);
}

/** The inverse hyperbolic sine. */
export const asinh = floatFunction('asinh', (x) => {
  const size = abs(x);
  const argument = argumentOf(size, sqrt(add(square(x), 1)), size);
  return select(less(x, 0), neg(argument), argument);
});

/** The inverse hyperbolic cosine. */
export const acosh = floatFunction('acosh', (x) => argumentOf(mul(sqrt(sub(x, 1)), sqrt(add(x, 1))), x, x));

/** The inverse hyperbolic tangent. */
export const atanh = floatFunction('atanh', (x) =>
  select(less(abs(x), SERIES_LIMIT), smallAtanh(x), mul(log(div(add(1, x), sub(1, x))), 0.5)),
);
