import { choice, flag, required } from '../attributes.js';
import { binary, form, unary } from '../operator.js';

export const Equal = binary(7, (g, a, b) => g.equal(a, b));
export const Less = binary(7, (g, a, b) => g.less(a, b));
export const Greater = binary(7, (g, a, b) => g.greater(a, b));
export const LessOrEqual = binary(12, (g, a, b) => g.lessEqual(a, b));
export const GreaterOrEqual = binary(12, (g, a, b) => g.greaterEqual(a, b));
export const IsNaN = unary(9, (g, x) => g.isNaN(x));

export const Not = unary(1, (g, x) => g.not(x));
export const And = binary(7, (g, a, b) => g.and(a, b));
export const Or = binary(7, (g, a, b) => g.or(a, b));
export const Xor = binary(7, (g, a, b) => g.xor(a, b));

export const BitwiseNot = unary(18, (g, x) => g.not(x));
export const BitwiseAnd = binary(18, (g, a, b) => g.and(a, b));
export const BitwiseOr = binary(18, (g, a, b) => g.or(a, b));
export const BitwiseXor = binary(18, (g, a, b) => g.xor(a, b));

export const Where = form({ since: 9, inputs: 3, lower: (g, [condition, a, b]) => g.select(condition, a, b) });

export const IsInf = form({
  since: 10,
  inputs: 1,
  attributes: { detect_negative: flag(true), detect_positive: flag(true) },
  lower: (g, [x], { detect_negative, detect_positive }) =>
    g.or(g.and(g.equal(x, -Infinity), detect_negative), g.and(g.equal(x, Infinity), detect_positive)),
});

export const BitShift = form({
  since: 11,
  inputs: 2,
  attributes: { direction: required(choice('LEFT', 'RIGHT')) },
  lower: (g, [x, count], { direction }) => (direction === 'LEFT' ? g.shiftLeft(x, count) : g.shiftRight(x, count)),
});
