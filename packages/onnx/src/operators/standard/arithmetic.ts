import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { isFloat } from '../../element-types.js';
import { flag } from '../attributes.js';
import { binary, type Form, form, unary } from '../operator.js';
import { floatUnary, workingType } from '../support/floats.js';

export const Add = binary(7, (g, a, b) => g.add(a, b));
export const Sub = binary(7, (g, a, b) => g.sub(a, b));
export const Mul = binary(7, (g, a, b) => g.mul(a, b));
export const Div = binary(7, (g, a, b) => g.div(a, b));

/** The exponent may have another type than the base, whose type the result has. */
export const Pow = binary(7, (g, base, exponent) => {
  const wider = base.dtype === exponent.dtype ? base.dtype : 'i64';
  const floats = exponent.dtype === 'f64' ? 'f64' : workingType(base.dtype);
  const working = isFloat(base.dtype) || isFloat(exponent.dtype) ? floats : wider;
  const [x, y] = [g.convert(base, working), g.convert(exponent, working)];
  const power = g.pow(x, y);
  if (!isFloat(working) || isFloat(exponent.dtype)) return g.convert(power, base.dtype);
  // A large odd integer exponent would round to an even float, so the result's sign is taken from the integer itself. A
  // base of -0 counts as negative.
  const isOdd = g.notEqual(g.convert(g.and(exponent, 1), 'i32'), 0);
  const isNegative = g.or(g.less(x, 0), g.less(g.div(1, x), 0));
  const isSmall = g.isConstant(y) && g.evaluate(y)?.data.every((n) => Math.abs(Number(n)) < 2 ** 24);
  return g.convert(isSmall ? power : g.select(g.and(isOdd, isNegative), g.neg(g.abs(power)), power), base.dtype);
});

export const Abs = unary(6, (g, x) => g.abs(x));
export const Neg = unary(6, (g, x) => g.neg(x));
export const Reciprocal = unary(6, (g, x) => g.div(1, x));
export const Sqrt = unary(6, (g, x) => g.sqrt(x));
export const Exp = unary(6, (g, x) => g.exp(x));
export const Log = unary(6, (g, x) => g.log(x));
export const Erf = floatUnary(9, (g, x) => g.erf(x));
export const Floor = unary(6, (g, x) => g.floor(x));
export const Ceil = unary(6, (g, x) => g.ceil(x));
export const Round = unary(11, (g, x) => g.round(x));

const variadic = (lower: (g: Subgraph, inputs: readonly Value[]) => Value): Form =>
  form({ since: 6, inputs: [1, Infinity], lower });

const sum = (g: Subgraph, inputs: readonly Value[]): Value => inputs.reduce((a, b) => g.add(a, b));

export const Sum = variadic(sum);
export const Mean = variadic((g, inputs) => g.div(sum(g, inputs), inputs.length));
export const Max = variadic((g, inputs) => inputs.reduce((a, b) => g.max(a, b)));
export const Min = variadic((g, inputs) => inputs.reduce((a, b) => g.min(a, b)));

export const Sign = unary(9, (g, x) => g.sign(x));

/** The result has the sign of the divisor, or with `fmod` that of the dividend. */
export const Mod = form({
  since: 10,
  inputs: 2,
  attributes: { fmod: flag(false) },
  lower: (g, [a, b], { fmod }) => (fmod ? g.rem(a, b) : g.mod(a, b)),
});
