// A matrix product that onnxruntime's optimiser has fused with the transposes and the factor around it.
import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { invalid, showList } from '../../errors.js';
import { flag, float, optional } from '../attributes.js';
import { form } from '../operator.js';
import { range } from '../support/shapes.js';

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
