import { optionChecker } from '@heddle/types';
import type { Value } from '../graph/node.js';
import {
  abs,
  add,
  clamp,
  div,
  erf,
  exp,
  log,
  max,
  min,
  mul,
  neg,
  rsqrt,
  sigmoid,
  square,
  sub,
  tanh,
} from './elementwise.js';
import { onFloats, type Operand } from './operands.js';
import { reduceMax, reduceMean, reduceSum } from './reductions.js';
import { smallAtanh } from './series.js';

const keepDims = { keepDims: true };

/** `max(x, 0)`. */
export const relu = <Type = never>(x: Value<Type>): Value<Type> => max(x, 0);

// `leakyRelu` and `elu` avoid a comparison, which would keep optimisations that change rounding away from `x`.

/** `x` where it is not negative, and `slope * x` elsewhere. With a tensor of slopes, this is PReLU. */
export const leakyRelu = <Type = never>(x: Value<Type>, slope: Operand = 0.01): Value<Type> =>
  add(mul(min(x, 0), slope), relu(x));

/** `x` where it is not negative, and `alpha * (exp(x) - 1)` elsewhere. */
export const elu = <Type = never>(x: Value<Type>, alpha = 1): Value<Type> =>
  onFloats(x, 'elu', (x) => add(mul(sub(exp(min(x, 0)), 1), alpha), relu(x)));

/** `gamma * elu(x, alpha)`. The defaults make a network keep a mean of 0 and a variance of 1. */
export const selu = <Type = never>(
  x: Value<Type>,
  alpha = 1.6732632423543772,
  gamma = 1.0507009873554805,
): Value<Type> => onFloats(x, 'selu', (x) => mul(elu(x, alpha), gamma));

/** `x` where it is not negative, and `alpha * (exp(x / alpha) - 1)` elsewhere. */
export const celu = <Type = never>(x: Value<Type>, alpha = 1): Value<Type> =>
  onFloats(x, 'celu', (x) => add(mul(sub(exp(div(min(x, 0), alpha)), 1), alpha), relu(x)));

/** `x * sigmoid(x)`, also known as swish. */
export const silu = <Type = never>(x: Value<Type>): Value<Type> => onFloats(x, 'silu', (x) => mul(x, sigmoid(x)));

/** `alpha * x + beta`, held between 0 and 1. */
export const hardSigmoid = <Type = never>(x: Value<Type>, alpha = 1 / 6, beta = 0.5): Value<Type> =>
  onFloats(x, 'hardSigmoid', (x) => clamp(add(mul(x, alpha), beta), 0, 1));

/** `x * hardSigmoid(x)`. */
export const hardSwish = <Type = never>(x: Value<Type>): Value<Type> =>
  onFloats(x, 'hardSwish', (x) => mul(x, hardSigmoid(x)));

/** `log(1 + exp(x))`, without overflow. */
export function softplus<Type = never>(x: Value<Type>): Value<Type> {
  return onFloats(x, 'softplus', (x) => {
    // `log(1 + e)` is `2 * atanh(e / (2 + e))`, which keeps its digits when `e` is tiny.
    const e = exp(neg(abs(x)));
    return add(relu(x), mul(smallAtanh(div(e, add(e, 2))), 2));
  });
}

/** `x / (1 + |x|)`. */
export const softsign = <Type = never>(x: Value<Type>): Value<Type> =>
  onFloats(x, 'softsign', (x) => div(x, add(abs(x), 1)));

/** `x * tanh(softplus(x))`. */
export function mish<Type = never>(x: Value<Type>): Value<Type> {
  return onFloats(x, 'mish', (x) => {
    // `tanh(log(1 + e))` is `n / (n + 2)` for `n = e * (e + 2)`, and is 1 in any float type from `x = 20`.
    const e = exp(min(x, 20));
    const n = mul(e, add(e, 2));
    return mul(x, div(n, add(n, 2)));
  });
}

/** Options of `gelu`. */
export interface GeluOptions {
  /** Uses the tanh formula. */
  approximate?: boolean;
}

const checkGeluOptions = optionChecker<GeluOptions>('gelu', { approximate: true });

/** The Gaussian error linear unit, exact or by the usual tanh formula. */
export function gelu<Type = never>(x: Value<Type>, options: GeluOptions = {}): Value<Type> {
  checkGeluOptions(options);
  const { approximate = false } = options;
  const scale = Math.sqrt(2 / Math.PI);
  return onFloats(x, 'gelu', (x) => {
    const gate = approximate ? tanh(mul(x, add(mul(square(x), 0.044715 * scale), scale))) : erf(mul(x, Math.SQRT1_2));
    return mul(x, add(mul(gate, 0.5), 0.5));
  });
}

/** Exponentials that sum to 1 along `axis`. */
export function softmax<Type = never>(x: Value<Type>, axis = -1): Value<Type> {
  return onFloats(x, 'softmax', (x) => {
    const weights = exp(sub(x, reduceMax(x, axis, keepDims)));
    return mul(weights, div(1, reduceSum(weights, axis, keepDims)));
  });
}

/** The logarithm of `softmax`, without underflow. */
export function logSoftmax<Type = never>(x: Value<Type>, axis = -1): Value<Type> {
  return onFloats(x, 'logSoftmax', (x) => {
    const shifted = sub(x, reduceMax(x, axis, keepDims));
    return sub(shifted, log(reduceSum(exp(shifted), axis, keepDims)));
  });
}

/** Options of `layerNorm`. */
export interface LayerNormOptions {
  /** The axes to normalise over. The default is the last. */
  axes?: number | readonly number[];
  /** Added to the variance. The default is 1e-5. */
  epsilon?: number;
  scale?: Value;
  bias?: Value;
}

const checkLayerNormOptions = optionChecker<LayerNormOptions>('layerNorm', {
  axes: true,
  epsilon: true,
  scale: true,
  bias: true,
});

/** Gives `x` a mean of 0 and a variance of 1 over some axes, then scales and shifts it. */
export function layerNorm<Type = never>(x: Value<Type>, options: LayerNormOptions = {}): Value<Type> {
  checkLayerNormOptions(options);
  const { axes = -1, epsilon = 1e-5, scale, bias } = options;
  const normal = onFloats(x, 'layerNorm', (x) => {
    const centred = sub(x, reduceMean(x, axes, keepDims));
    return mul(centred, rsqrt(add(reduceMean(square(centred), axes, keepDims), epsilon)));
  });
  const scaled = scale ? mul(normal, scale) : normal;
  return bias ? add(scaled, bias) : scaled;
}
