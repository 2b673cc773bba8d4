import { unary } from '../operator.js';
import { floatUnary } from '../support/floats.js';

export const Sin = unary(7, (g, x) => g.sin(x));
export const Cos = unary(7, (g, x) => g.cos(x));
export const Tan = floatUnary(7, (g, x) => g.tan(x));
export const Asin = floatUnary(7, (g, x) => g.asin(x));
export const Acos = floatUnary(7, (g, x) => g.acos(x));
export const Atan = floatUnary(7, (g, x) => g.atan(x));
export const Sinh = floatUnary(9, (g, x) => g.sinh(x));
export const Cosh = floatUnary(9, (g, x) => g.cosh(x));
export const Asinh = floatUnary(9, (g, x) => g.asinh(x));
export const Acosh = floatUnary(9, (g, x) => g.acosh(x));
export const Atanh = floatUnary(9, (g, x) => g.atanh(x));
