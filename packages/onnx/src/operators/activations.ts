import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { sizeOf } from '../element-types.js';
import { choice, float, int, optional } from './attributes.js';
import { binary, form, type Operator, unary } from './operator.js';
import { axisOf } from './shapes.js';

export const Relu = unary(6, (g, x) => g.relu(x));
export const Sigmoid = unary(6, (g, x) => g.sigmoid(x));
export const Tanh = unary(6, (g, x) => g.tanh(x));
export const Softplus = unary(1, (g, x) => g.softplus(x));
export const Softsign = unary(1, (g, x) => g.div(x, g.add(g.abs(x), 1)));
export const HardSwish = unary(14, (g, x) => g.hardSwish(x));
export const PRelu = binary(7, (g, x, slope) => g.leakyRelu(x, slope));

export const LeakyRelu = form({
  since: 6,
  inputs: 1,
  attributes: { alpha: optional(float, 0.01) },
  lower: (g, [x], { alpha }) => g.leakyRelu(x, alpha),
});

export const Elu = form({
  since: 6,
  inputs: 1,
  attributes: { alpha: optional(float, 1) },
  lower: (g, [x], { alpha }) => g.elu(x, alpha),
});

export const HardSigmoid = form({
  since: 6,
  inputs: 1,
  attributes: { alpha: optional(float, 0.2), beta: optional(float, 0.5) },
  lower: (g, [x], { alpha, beta }) => g.hardSigmoid(x, alpha, beta),
});

export const Gelu = form({
  since: 20,
  inputs: 1,
  attributes: { approximate: choice('none', 'tanh') },
  lower: (g, [x], { approximate }) => g.gelu(x, { approximate: approximate === 'tanh' }),
});

function clip(g: Subgraph, x: Value, low: Value | number | undefined, high: Value | number | undefined): Value {
  const raised = low === undefined ? x : g.max(x, low);
  return high === undefined ? raised : g.min(raised, high);
}

export const Clip = [
  form({
    since: 6,
    inputs: 1,
    attributes: { min: optional(float), max: optional(float) },
    lower: (g, [x], { min, max }) => clip(g, x, min, max),
  }),
  form({
    since: 11,
    inputs: [1, 3],
    lower: (g, [x, min, max]) => clip(g, x, min && g.reshape(min, []), max && g.reshape(max, [])),
  }),
];

/** Before opset 13, `axis` and all the axes after it count as one. */
const alongAxis = (fn: 'softmax' | 'logSoftmax'): Operator => [
  form({
    since: 1,
    inputs: 1,
    attributes: { axis: optional(int, 1) },
    lower(g, [x], { axis }) {
      const at = axisOf(axis, x.shape.length);
      return g.reshape(g[fn](g.reshape(x, [...x.shape.slice(0, at), sizeOf(x.shape.slice(at))])), x.shape);
    },
  }),
  form({ since: 13, inputs: 1, attributes: { axis: optional(int, -1) }, lower: (g, [x], { axis }) => g[fn](x, axis) }),
];

export const Softmax = alongAxis('softmax');
export const LogSoftmax = alongAxis('logSoftmax');
