// onnxruntime's two forms of RMS normalisation. It files the plain one in the standard domain, though ONNX has no
// such operator, so each is exported as a family of its own.
import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { float, int, optional } from './attributes.js';
import { widen } from './heads.js';
import { form } from './operator.js';
import { axisOf, range } from './shapes.js';

/** The result over the axes from `axis` on, and the reciprocal of the root mean square. */
function normalize(g: Subgraph, x: Value, scale: Value, axis: number, epsilon: number): [Value, Value] {
  const axes = range(x.shape.length).slice(axisOf(axis, x.shape.length));
  const inverse = g.rsqrt(g.add(g.reduceMean(g.square(x), axes, { keepDims: true }), epsilon));
  return [g.convert(g.mul(g.mul(x, inverse), g.convert(scale, x.dtype)), scale.dtype), inverse];
}

const SimplifiedLayerNormalization = form({
  since: 1,
  inputs: 2,
  outputs: 2,
  // Statistics are taken in f32 or better, which is all that `stash_type` can ask for.
  attributes: { axis: optional(int, -1), epsilon: optional(float, 1e-5), stash_type: optional(int) },
  lower: (g, [x, scale], { axis, epsilon }) => normalize(g, widen(g, x), scale, axis, epsilon),
});

const SkipSimplifiedLayerNormalization = form({
  since: 1,
  inputs: [3, 4],
  outputs: 4,
  attributes: { epsilon: optional(float, 1e-12) },
  lower(g, [x, skip, scale, bias], { epsilon }) {
    const sum = (bias ? [x, skip, bias] : [x, skip]).map((term) => widen(g, term)).reduce((a, b) => g.add(a, b));
    const [y, inverse] = normalize(g, sum, scale, -1, epsilon);
    // The second output is the mean that was subtracted, and this form subtracts none.
    return [y, g.broadcast(g.scalar(0), inverse.shape), inverse, g.convert(sum, x.dtype)];
  },
});

export const standard = { SimplifiedLayerNormalization };
export const microsoft = { SkipSimplifiedLayerNormalization };
