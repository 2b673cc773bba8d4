// com.microsoft's QLinear family: each takes quantised tensors, works on the numbers that they stand for, and quantises
// the result. Every scale and zero point is one for its whole tensor.
import { dim, type Subgraph, type Value } from '@heddle/xnn-fusion';
import { invalid } from '../../errors.js';
import { flag, float, int, ints, optional } from '../attributes.js';
import { form, type Form } from '../operator.js';
import { AveragePool } from '../standard/pooling.js';
import * as standard from '../standard/quantization.js';
import { centre, perTensor, quantize } from '../support/quantized.js';
import { axisOf, range, spatialAxes } from '../support/shapes.js';

/** `value - zero point`, the number of quantisation steps, from the inputs (value, scale, zero point). */
const stepsOf = (g: Subgraph, [value, , zero]: readonly Value[]): Value =>
  centre(g, { value, zero: zero && perTensor(g, zero) }, 'f32');

const numbersOf = (g: Subgraph, x: readonly Value[]): Value => g.mul(stepsOf(g, x), perTensor(g, x[1]));

/** Quantises a result that is already divided by its scale. It gets the type of the input `like`. */
const fromSteps = (g: Subgraph, steps: Value, zero: Value | undefined, like: Value): Value =>
  quantize(g, steps, zero && perTensor(g, zero), like.dtype);

const fromNumbers = (g: Subgraph, y: Value, [scale, zero]: readonly Value[], like: Value): Value =>
  fromSteps(g, g.div(y, perTensor(g, scale)), zero, like);

export const QLinearAdd = form({
  since: 1,
  inputs: [7, 8],
  lower(g, inputs) {
    const [scale, zero] = inputs.slice(6);
    const [a, b] = [inputs, inputs.slice(3)].map((x) =>
      g.mul(stepsOf(g, x), g.div(perTensor(g, x[1]), perTensor(g, scale))),
    );
    return fromSteps(g, g.add(a, b), zero, inputs[0]);
  },
});

export const QLinearMul = form({
  since: 1,
  inputs: [7, 8],
  lower(g, inputs) {
    const [aScale, bScale, scale] = [1, 4, 6].map((i) => perTensor(g, inputs[i]));
    const product = g.mul(stepsOf(g, inputs), stepsOf(g, inputs.slice(3)));
    return fromSteps(g, g.mul(product, g.div(g.mul(aScale, bScale), scale)), inputs[7], inputs[0]);
  },
});

/** The quantised form of an operator with one input. */
const around = ({ attributes, lower }: Pick<Form, 'attributes' | 'lower'>): Form =>
  form({
    since: 1,
    inputs: [4, 5],
    attributes,
    lower: (g, inputs, given) =>
      fromNumbers(g, [lower(g, [numbersOf(g, inputs)], given, 1)].flat()[0], inputs.slice(3), inputs[0]),
  });

/** Gives an operator on [batch, channels, ...spatial] the attribute `channels_last`. */
const inEitherLayout = (inner: Form): Form =>
  form({
    ...inner,
    since: 1,
    attributes: { ...inner.attributes, channels_last: flag(false) },
    lower(g, [x, ...others], attributes) {
      if (!attributes.channels_last) return inner.lower(g, [x, ...others], attributes, 1);
      const spatial = spatialAxes(x.dims);
      const first = g.transpose(x, [0, spatial.length + 1, ...spatial.map((axis) => axis - 1)]);
      return g.transpose([inner.lower(g, [first, ...others], attributes, 1)].flat()[0], [0, ...spatial, 1]);
    },
  });

export const QLinearLeakyRelu = around({
  attributes: { alpha: optional(float, 0.01) },
  lower: (g, [x], { alpha }) => g.leakyRelu(x, alpha as number),
});

export const QLinearSigmoid = around({ lower: (g, [x]) => g.sigmoid(x) });

export const QLinearSoftmax = around(
  form({
    since: 1,
    inputs: 1,
    attributes: { axis: optional(int, -1), opset: int },
    lower(g, [x], { axis, opset }) {
      if (opset >= 13) return g.softmax(x, axis);
      // Older opsets take all axes from this one on together.
      const at = axisOf(axis, x.dims.length);
      return g.reshape(g.softmax(g.reshape(x, [...x.dims.slice(0, at), dim.product(x.dims.slice(at))]), -1), x.dims);
    },
  }),
);

export const QLinearReduceMean = around(
  form({
    since: 1,
    inputs: 1,
    attributes: { axes: ints, keepdims: flag(true) },
    lower: (g, [x], { axes, keepdims }) => g.reduceMean(x, axes, { keepDims: keepdims }),
  }),
);

export const QLinearAveragePool = inEitherLayout(around(AveragePool));

export const QLinearGlobalAveragePool = inEitherLayout(
  form({
    since: 1,
    inputs: 5,
    lower(g, inputs) {
      const [x, xScale, , scale, zero] = inputs;
      const count = g.sizes([dim.product(x.dims.slice(2))], [], 'f32');
      const sums = g.reduceSum(stepsOf(g, inputs), spatialAxes(x.dims), { keepDims: true });
      return fromSteps(g, g.mul(sums, g.div(perTensor(g, xScale), g.mul(perTensor(g, scale), count))), zero, x);
    },
  }),
);

export const QLinearConv = inEitherLayout(standard.QLinearConv);

export const QLinearConcat = form({
  since: 1,
  inputs: [5, Infinity],
  attributes: { axis: int },
  lower(g, [scale, zero, ...rest], { axis }) {
    if (rest.length % 3 !== 0) invalid('each tensor needs a scale and a zero point.');
    const parts = range(rest.length / 3).map((i) => rest.slice(3 * i));
    return g.concatenate(
      parts.map((x) => fromNumbers(g, numbersOf(g, x), [scale, zero], x[0])),
      axis,
    );
  },
});

export const QLinearWhere = form({
  since: 1,
  inputs: 9,
  lower: (g, [condition, ...rest]) =>
    fromNumbers(g, g.select(condition, numbersOf(g, rest), numbersOf(g, rest.slice(3))), rest.slice(6), rest[0]),
});
