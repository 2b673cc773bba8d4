import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { unary } from '../operator.js';
import { floatUnary } from '../support/floats.js';
import { atan, SERIES_LIMIT, smallAtanh } from '../support/series.js';

export const Sin = unary(7, (g, x) => g.sin(x));
export const Cos = unary(7, (g, x) => g.cos(x));
export const Tan = floatUnary(7, (g, x) => g.div(g.sin(x), g.cos(x)));

export const Atan = floatUnary(7, atan);
export const Asin = floatUnary(7, (g, x) => atan(g, g.div(x, g.sqrt(g.mul(g.sub(1, x), g.add(1, x))))));
export const Acos = floatUnary(7, (g, x) => g.mul(atan(g, g.sqrt(g.div(g.sub(1, x), g.add(1, x)))), 2));

/** From `exp(x / 2)`, because `exp(x)` overflows before the result does. */
function cosh(g: Subgraph, x: Value): Value {
  const root = g.exp(g.mul(g.abs(x), 0.5));
  return g.add(g.mul(g.mul(root, 0.5), root), g.div(0.5, g.square(root)));
}

export const Cosh = floatUnary(9, cosh);
export const Sinh = floatUnary(9, (g, x) => g.mul(g.tanh(x), cosh(g, x)));

/** Past this, a hyperbolic sine and cosine are equal in any float type, and squaring one could overflow. */
const HUGE = 1e9;

/** The argument, not negative, that has this hyperbolic sine and cosine. `given` is the exact one of the two. */
function argumentOf(g: Subgraph, sinh: Value, cosh: Value, given: Value): Value {
  const tanh = g.div(sinh, cosh);
  const isHuge = g.greater(given, HUGE);
  const logarithm = g.log(g.select(isHuge, given, g.add(sinh, cosh)));
  const large = g.select(isHuge, g.add(logarithm, Math.LN2), logarithm);
  return g.select(g.less(given, HUGE), g.select(g.less(tanh, SERIES_LIMIT), smallAtanh(g, tanh), large), large);
}

export const Asinh = floatUnary(9, (g, x) => {
  const size = g.abs(x);
  const argument = argumentOf(g, size, g.sqrt(g.add(g.square(x), 1)), size);
  return g.select(g.less(x, 0), g.neg(argument), argument);
});

export const Acosh = floatUnary(9, (g, x) => argumentOf(g, g.mul(g.sqrt(g.sub(x, 1)), g.sqrt(g.add(x, 1))), x, x));

export const Atanh = floatUnary(9, (g, x) =>
  g.select(g.less(g.abs(x), SERIES_LIMIT), smallAtanh(g, x), g.mul(g.log(g.div(g.add(1, x), g.sub(1, x))), 0.5)),
);
