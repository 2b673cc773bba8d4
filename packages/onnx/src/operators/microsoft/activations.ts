// The forms of GELU that onnxruntime's optimiser writes.
import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { float, optional } from '../attributes.js';
import { form, unary } from '../operator.js';
import { inFloats, inWideFloats } from '../support/floats.js';

const biasedGelu = (g: Subgraph, inputs: readonly Value[], approximate: boolean): Value =>
  inWideFloats(g, inputs, (x, bias) => g.gelu(bias ? g.add(x, bias) : x, { approximate }));

export const Gelu = unary(1, (g, x) => g.gelu(x));
export const BiasGelu = form({ since: 1, inputs: 2, lower: (g, inputs) => biasedGelu(g, inputs, false) });
export const FastGelu = form({ since: 1, inputs: [1, 2], lower: (g, inputs) => biasedGelu(g, inputs, true) });

export const QuickGelu = form({
  since: 1,
  inputs: 1,
  attributes: { alpha: optional(float, 1.702) },
  lower: (g, [x], { alpha }) => inFloats(g, x, (x) => g.mul(x, g.sigmoid(g.mul(x, alpha)))),
});
