import type { DataType } from '@heddle/types';
import { dim, type Subgraph, type Value } from '@heddle/xnn-fusion';
import { isFloat } from '../../element-types.js';
import { invalid, showList, unimplemented } from '../../errors.js';
import { choice, float, int, optional } from '../attributes.js';
import { binary, form, type Operator, unary } from '../operator.js';
import { floatUnary, inFloats, workingType } from '../support/floats.js';
import { numberOf } from '../support/shape-inputs.js';
import { axisOf, haveOneShape } from '../support/shapes.js';

export const Relu = unary(6, (g, x) => g.relu(x));
export const Sigmoid = unary(6, (g, x) => g.sigmoid(x));
export const Tanh = unary(6, (g, x) => g.tanh(x));
export const Softsign = unary(1, (g, x) => g.softsign(x));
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

const largestFinite: Partial<Record<DataType, number>> = { f32: (2 - 2 ** -23) * 2 ** 127, f64: Number.MAX_VALUE };

function clip(g: Subgraph, x: Value, low: Value | number | undefined, high: Value | number | undefined): Value {
  // A bound that is left out is the type's furthest finite number, so no infinity gets through.
  const largest = largestFinite[x.dtype];
  const [floor, ceiling] = [low ?? (largest && -largest), high ?? largest];
  const raised = floor === undefined ? x : g.max(x, floor);
  return ceiling === undefined ? raised : g.min(raised, ceiling);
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
const alongAxis = (fn: (g: Subgraph, x: Value, axis: number) => Value): Operator => [
  form({
    since: 1,
    inputs: 1,
    attributes: { axis: optional(int, 1) },
    lower(g, [x], { axis }) {
      const at = axisOf(axis, x.shape.length);
      return g.reshape(fn(g, g.reshape(x, [...x.dims.slice(0, at), dim.product(x.dims.slice(at))]), -1), x.dims);
    },
  }),
  form({ since: 13, inputs: 1, attributes: { axis: optional(int, -1) }, lower: (g, [x], { axis }) => fn(g, x, axis) }),
];

export const Softmax = alongAxis((g, x, axis) => g.softmax(x, axis));
export const LogSoftmax = alongAxis((g, x, axis) => g.logSoftmax(x, axis));

export const Hardmax = alongAxis((g, x, axis) => {
  const at = axisOf(axis, x.shape.length);
  return x.dims[at] === 0 ? x : g.oneHot(g.argMax(x, at), x.dims[at], { axis: at, dtype: x.dtype });
});

export const Softplus = floatUnary(1, (g, x) => g.softplus(x));
export const Mish = floatUnary(18, (g, x) => g.mish(x));

export const Selu = form({
  since: 6,
  inputs: 1,
  attributes: { alpha: optional(float, Math.fround(1.6732632)), gamma: optional(float, Math.fround(1.050701)) },
  lower: (g, [x], { alpha, gamma }) => inFloats(g, x, (x) => g.selu(x, alpha, gamma)),
});

export const Celu = form({
  since: 12,
  inputs: 1,
  attributes: { alpha: optional(float, 1) },
  lower: (g, [x], { alpha }) => inFloats(g, x, (x) => g.celu(x, alpha)),
});

export const ThresholdedRelu = form({
  since: 10,
  inputs: 1,
  attributes: { alpha: optional(float, 1) },
  lower: (g, [x], { alpha }) => inFloats(g, x, (x) => g.select(g.greater(x, alpha), x, 0)),
});

export const Shrink = form({
  since: 9,
  inputs: 1,
  attributes: { bias: optional(float, 0), lambd: optional(float, 0.5) },
  lower(g, [x], { bias, lambd }) {
    const wide = g.convert(x, workingType(x.dtype));
    // An integer input with a whole bias is computed in integers, since converting to a float would round large values.
    const moved = (by: number): Value =>
      isFloat(x.dtype) || !Number.isInteger(by)
        ? g.convert(g.add(wide, by), x.dtype)
        : g.add(x, g.convert(g.scalar(by, 'i64'), x.dtype));
    return g.select(g.less(wide, -lambd), moved(bias), g.select(g.greater(wide, lambd), moved(-bias), 0));
  },
});

const swish = (g: Subgraph, x: Value, alpha: number): Value => g.mul(x, g.sigmoid(alpha === 1 ? x : g.mul(x, alpha)));

export const Swish = form({
  since: 24,
  inputs: 1,
  attributes: { alpha: optional(float, 1) },
  lower: (g, [x], { alpha }) => inFloats(g, x, (x) => swish(g, x, alpha)),
});

export const SwiGLU = form({
  since: 28,
  inputs: 2,
  attributes: { alpha: optional(float, 1) },
  lower(g, [gate, x], { alpha }) {
    if (!haveOneShape(gate, x)) {
      invalid(`A and B must have one shape, not ${showList(gate.shape)} and ${showList(x.shape)}.`);
    }
    return inFloats(g, gate, (gate) => g.mul(swish(g, gate, alpha), g.convert(x, gate.dtype)));
  },
});

export const Dropout = [
  // The mask has the input's type at first, and is bool from opset 10.
  form({
    since: 7,
    inputs: 1,
    outputs: 2,
    attributes: { ratio: optional(float) },
    lower: (g, [x]) => keepAll(g, x, x.dtype),
  }),
  form({
    since: 10,
    inputs: 1,
    outputs: 2,
    attributes: { ratio: optional(float) },
    lower: (g, [x]) => keepAll(g, x, 'bool'),
  }),
  form({
    since: 12,
    inputs: [1, 3],
    outputs: 2,
    shapeInputs: [1, 2],
    attributes: { seed: optional(int) },
    lower(g, [x, ratio, training]) {
      const drops = training && numberOf(g, training, 'training_mode') && (!ratio || numberOf(g, ratio, 'ratio'));
      if (drops) unimplemented('training is not supported.');
      return keepAll(g, x, 'bool');
    },
  }),
];

function keepAll(g: Subgraph, x: Value, maskType: DataType): Value[] {
  return [x, g.broadcast(g.convert(g.scalar(1), maskType), x.dims)];
}
