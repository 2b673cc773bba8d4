import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { flag, float, optional, trainingFlag } from './attributes.js';
import { form } from './operator.js';
import { padRank } from './shapes.js';

/** One multiplication and one addition, which the compiler can fold into a convolution before them. */
function batchNorm(g: Subgraph, [x, ...statistics]: readonly Value[], { epsilon }: { epsilon: number }): Value {
  const working = x.dtype === 'f64' ? 'f64' : 'f32';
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
