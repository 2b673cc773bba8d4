import type { Value } from '@heddle/xnn-fusion';
import { invalid, showList } from '../errors.js';
import { flag, float, int, ints, optional } from './attributes.js';
import { binary, form } from './operator.js';
import { spatialAxes } from './shapes.js';
import { channelsLast, resolveWindow, windowAttributes } from './window.js';

export const MatMul = binary(1, (g, a, b) => g.dot(a, b));

export const Gemm = form({
  since: 7,
  inputs: [2, 3],
  attributes: { alpha: optional(float, 1), beta: optional(float, 1), transA: flag(false), transB: flag(false) },
  lower(g, [a, b, c], { alpha, beta, transA, transB }) {
    if (a.shape.length !== 2 || b.shape.length !== 2) {
      invalid(`A and B must be matrices, not ${showList(a.shape)} and ${showList(b.shape)}.`);
    }
    const times = (x: Value, factor: number): Value => (factor === 1 ? x : g.mul(x, factor));
    const product = times(g.dot(a, b, { transposeA: transA, transposeB: transB }), alpha);
    if (!c || beta === 0) return product;
    const sum = g.add(product, times(c, beta));
    if (String(sum.shape) === String(product.shape)) return sum;
    return invalid(`C is ${showList(c.shape)}, which does not broadcast to ${showList(product.shape)}.`);
  },
});

export const Conv = form({
  since: 1,
  inputs: [2, 3],
  attributes: { ...windowAttributes, kernel_shape: optional(ints), group: optional(int, 1) },
  lower(g, [x, weights, bias], attributes) {
    const sizes = weights.shape.slice(2);
    if (attributes.kernel_shape && String(attributes.kernel_shape) !== String(sizes)) {
      invalid(`kernel_shape is ${showList(attributes.kernel_shape)}, and the weights are ${showList(weights.shape)}.`);
    }
    const options = { ...resolveWindow(x.shape, sizes, attributes), groups: attributes.group };
    const filter = g.transpose(weights, [...spatialAxes(weights.shape), 1, 0]);
    return channelsLast(g, x, (x) => {
      const y = g.convolution(x, filter, options);
      return bias ? g.add(y, g.reshape(bias, [weights.shape[0]])) : y;
    });
  },
});
