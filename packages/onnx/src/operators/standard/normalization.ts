import { dim, type Subgraph, type Value } from '@heddle/xnn-fusion';
import { dtypeOf } from '../../element-types.js';
import { invalid, showList } from '../../errors.js';
import { flag, float, int, ints, optional, trainingFlag } from '../attributes.js';
import { type Form, form } from '../operator.js';
import { inFloats, workingType } from '../support/floats.js';
import { axisOf, padRank, range, spatialAxes } from '../support/shapes.js';
import { divideByRms, rescale, standardize } from '../support/statistics.js';

/** One multiplication and one addition, which the compiler can fold into a convolution before them. */
function batchNorm(g: Subgraph, [x, ...statistics]: readonly Value[], { epsilon }: { epsilon: number }): Value {
  const working = workingType(x.dtype);
  const [scale, bias, mean, variance] = statistics.map((value) => g.convert(value, working));
  const factor = g.div(scale, g.sqrt(g.add(variance, epsilon)));
  const shift = g.sub(bias, g.mul(mean, factor));
  const byChannel = (value: Value): Value => padRank(g, value, x.shape.length - 1);
  return g.convert(g.add(g.mul(g.convert(x, working), byChannel(factor)), byChannel(shift)), x.dtype);
}

// `momentum` matters only in training, and `spatial` shows in the shape of the statistics.
const attributes = { epsilon: optional(float, 1e-5), momentum: optional(float) };

export const BatchNormalization = [
  form({ since: 7, inputs: 5, attributes: { ...attributes, spatial: flag(true) }, lower: batchNorm }),
  form({ since: 9, inputs: 5, attributes, lower: batchNorm }),
  form({ since: 14, inputs: 5, attributes: { ...attributes, training_mode: trainingFlag }, lower: batchNorm }),
];

const epsilon = optional(float, 1e-5);
// `stash_type` asks for a least precision of intermediate results. It is ignored, since all are f32 or better.
const stash_type = optional(int, 1);
const keepDims = { keepDims: true };

/** Rescales with one scale and one bias for each position on axis 1. */
function rescaleChannels(g: Subgraph, x: Value, factors: readonly Value[]): Value {
  const [scale, bias] = factors.map((factor) =>
    String(factor.shape) === String(x.shape[1])
      ? padRank(g, factor, x.shape.length - 1)
      : invalid(`the scale and bias must be [${x.shape[1]}], not ${showList(factor.shape)}.`),
  );
  return rescale(g, x, scale, bias);
}

const axesFrom = (axis: number, { shape }: Value): number[] => range(shape.length).slice(axisOf(axis, shape.length));

/** ONNX has it from opset 17. onnxruntime's optimiser writes it into older models too. */
export const LayerNormalization = form({
  since: 1,
  inputs: [2, 3],
  outputs: 3,
  attributes: { axis: optional(int, -1), epsilon, stash_type },
  lower(g, [x, scale, bias], { axis, epsilon, stash_type }) {
    const statisticsType = dtypeOf(stash_type || 1);
    const [normal, ...statistics] = standardize(g, x, axesFrom(axis, x), epsilon);
    return [
      g.convert(rescale(g, normal, scale, bias), x.dtype),
      ...statistics.map((y) => g.convert(y, statisticsType)),
    ];
  },
});

const rmsNorm = (since: number, outputs: number): Form =>
  form({
    since,
    inputs: 2,
    outputs,
    attributes: { axis: optional(int, -1), epsilon, stash_type },
    lower(g, [x, scale], { axis, epsilon }) {
      const [normal, inverse] = divideByRms(g, x, axesFrom(axis, x), epsilon);
      return [g.convert(rescale(g, normal, scale), scale.dtype), inverse];
    },
  });

export const RMSNormalization = rmsNorm(23, 1);
/** ONNX has no such operator, but onnxruntime's optimiser writes it into the standard domain. */
export const SimplifiedLayerNormalization = rmsNorm(1, 2);

export const InstanceNormalization = form({
  since: 6,
  inputs: 3,
  attributes: { epsilon },
  lower: (g, [x, ...factors], { epsilon }) =>
    g.convert(rescaleChannels(g, standardize(g, x, spatialAxes(x.shape), epsilon)[0], factors), x.dtype),
});

/** The scale and bias have an entry for each group at first, and for each channel from opset 21. */
const groupNorm = (since: number, each: 'group' | 'channel'): Form =>
  form({
    since,
    inputs: 3,
    attributes: { num_groups: int, epsilon, stash_type },
    lower(g, [x, ...factors], { num_groups: groups, epsilon }) {
      if (groups < 1 || x.shape[1] % groups !== 0) {
        invalid(`the channels of ${showList(x.shape)} do not divide into ${groups} groups.`);
      }
      const [normal] = standardize(
        g,
        g.reshape(x, [x.dims[0], groups, dim.product([x.shape[1] / groups, ...x.dims.slice(2)])]),
        [2],
        epsilon,
      );
      const y = rescaleChannels(g, each === 'group' ? normal : g.reshape(normal, x.dims), factors);
      return g.convert(g.reshape(y, x.dims), x.dtype);
    },
  });

export const GroupNormalization = [groupNorm(18, 'group'), groupNorm(21, 'channel')];

export const MeanVarianceNormalization = form({
  since: 9,
  inputs: 1,
  attributes: { axes: optional(ints, [0, 2, 3]) },
  lower: (g, [x], { axes }) =>
    inFloats(g, x, (x) => {
      const over = axes.length > 0 ? axes : undefined;
      const centred = g.sub(x, g.reduceMean(x, over, keepDims));
      return g.div(centred, g.add(g.sqrt(g.reduceMean(g.square(centred), over, keepDims)), 1e-9));
    }),
});

export const LpNormalization = form({
  since: 1,
  inputs: 1,
  attributes: { axis: optional(int, -1), p: optional(int, 2) },
  lower: (g, [x], { axis, p }) =>
    inFloats(g, x, (x) => {
      if (p !== 1 && p !== 2) invalid(`p must be 1 or 2, not ${p}.`);
      const norm = p === 1 ? g.reduceSum(g.abs(x), axis, keepDims) : g.sqrt(g.reduceSum(g.square(x), axis, keepDims));
      return g.select(g.equal(norm, 0), 0, g.div(x, norm));
    }),
});

export const LRN = form({
  since: 1,
  inputs: 1,
  attributes: { size: int, alpha: optional(float, 1e-4), beta: optional(float, 0.75), bias: optional(float, 1) },
  lower: (g, [x], { size, alpha, beta, bias }) =>
    inFloats(g, x, (x) => {
      if (size < 1 || x.shape.length < 2) invalid(`a size of ${size} does not suit an input of ${showList(x.shape)}.`);
      const [before, after] = [Math.floor, Math.ceil].map((round) => Math.min(round((size - 1) / 2), x.shape[1]));
      const padding = x.shape.map((_, axis): [number, number] => (axis === 1 ? [before, after] : [0, 0]));
      const squares = g.pad(g.square(x), padding);
      const origin = x.shape.map(() => 0);
      const neighbours = range(before + 1 + after).map((i) => g.slice(squares, origin.with(1, i), x.shape));
      const sum = neighbours.reduce((a, b) => g.add(a, b));
      return g.mul(x, g.pow(g.add(g.mul(sum, alpha / size), bias), -beta));
    }),
});
