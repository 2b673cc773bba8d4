// Products that onnxruntime's optimiser has fused with the transposes, factors and activations around them.
import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { invalid, showList } from '../../errors.js';
import { choice, flag, float, floats, optional } from '../attributes.js';
import { form, type Form } from '../operator.js';
import * as activations from '../standard/activations.js';
import { Conv, Gemm } from '../standard/contractions.js';
import { range } from '../support/shapes.js';
import { convolutionAttributes } from '../support/window.js';

/** [rows, ...batch, columns] becomes [...batch, rows, columns]. */
function batchFirst(g: Subgraph, x: Value): Value {
  const last = x.shape.length - 1;
  if (last < 2) invalid(`transBatchA and transBatchB need a batch axis, and an input is ${showList(x.shape)}.`);
  return g.transpose(x, [...range(last).slice(1), 0, last]);
}

export const FusedMatMul = form({
  since: 1,
  inputs: 2,
  attributes: {
    alpha: optional(float, 1),
    transA: flag(false),
    transB: flag(false),
    transBatchA: flag(false),
    transBatchB: flag(false),
  },
  lower(g, [a, b], { alpha, transA, transB, transBatchA, transBatchB }) {
    const product = g.dot(transBatchA ? batchFirst(g, a) : a, transBatchB ? batchFirst(g, b) : b, {
      transposeA: transA && a.shape.length > 1,
      transposeB: transB && b.shape.length > 1,
    });
    return alpha === 1 ? product : g.mul(product, alpha);
  },
});

/** The name that FusedMatMul had at first. @alias */
export const TransposeMatMul = FusedMatMul;

type Activate = (g: Subgraph, x: Value, parameters: readonly (number | undefined)[]) => Value;

/** A standard operator, whose attributes are given in this order. */
const standard =
  ({ lower, attributes = {} }: Form, ...names: string[]): Activate =>
  (g, x, parameters) => {
    const fallbackOf = (name: string): unknown => attributes[name].read(undefined, undefined as never);
    return lower(
      g,
      [x],
      Object.fromEntries(names.map((name, i) => [name, parameters[i] ?? fallbackOf(name)])),
      1,
    ) as Value;
  };

const fusedActivations = {
  Identity: (_, x) => x,
  Relu: standard(activations.Relu),
  Tanh: standard(activations.Tanh),
  Sigmoid: standard(activations.Sigmoid),
  Softplus: standard(activations.Softplus),
  Softsign: standard(activations.Softsign),
  HardSwish: standard(activations.HardSwish),
  LeakyRelu: standard(activations.LeakyRelu, 'alpha'),
  Elu: standard(activations.Elu, 'alpha'),
  ThresholdedRelu: standard(activations.ThresholdedRelu, 'alpha'),
  HardSigmoid: standard(activations.HardSigmoid, 'alpha', 'beta'),
  Selu: standard(activations.Selu, 'alpha', 'gamma'),
  Clip: (g, x, [low = -Infinity, high = Infinity]) => g.clamp(x, low, high),
} satisfies Record<string, Activate>;

const activation = choice(...(Object.keys(fusedActivations) as (keyof typeof fusedActivations)[]));

/** The fourth input is added before the activation. */
export const FusedConv = form({
  since: 1,
  inputs: [2, 4],
  attributes: { ...convolutionAttributes, activation, activation_params: optional(floats, []) },
  lower(g, [x, weights, bias, other], attributes) {
    const y = Conv.lower(g, [x, weights, bias], attributes, 1) as Value;
    return fusedActivations[attributes.activation](g, other ? g.add(y, other) : y, attributes.activation_params);
  },
});

export const FusedGemm = form({
  since: 1,
  inputs: [2, 3],
  attributes: {
    ...Gemm.attributes,
    activation,
    activation_alpha: optional(float),
    activation_beta: optional(float),
    activation_gamma: optional(float),
  },
  lower(g, inputs, attributes) {
    const { activation_alpha: alpha, activation_beta: beta, activation_gamma: gamma } = attributes;
    const parameters = [alpha, attributes.activation === 'Selu' ? gamma : beta];
    return fusedActivations[attributes.activation](g, Gemm.lower(g, inputs, attributes, 1) as Value, parameters);
  },
});

export const GemmFastGelu = form({
  since: 1,
  inputs: [2, 3],
  lower: (g, [x, weights, bias]) =>
    g.gelu(bias ? g.add(g.dot(x, weights), bias) : g.dot(x, weights), { approximate: true }),
});
