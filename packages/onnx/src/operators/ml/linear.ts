import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { encodedStrings, exactInts, flag, floats, int, optional } from '../attributes.js';
import { form, type Parsed } from '../operator.js';
import {
  classifierKinds,
  labelsOf,
  matrixOf,
  pickByThreshold,
  post_transform,
  rowsIn,
  transforms,
} from '../support/scores.js';

const attributes = { coefficients: floats, intercepts: optional(floats, []), post_transform };

function scoresOf(
  g: Subgraph,
  x: Value,
  { coefficients, intercepts }: Parsed<typeof attributes>,
  targets: number,
): Value {
  const products = g.dot(rowsIn(g, x), matrixOf(g, 'coefficients', coefficients, targets), { transposeB: true });
  return intercepts.length > 0 ? g.add(products, g.constant(intercepts, [targets])) : products;
}

export const LinearRegressor = form({
  since: 1,
  inputs: 1,
  attributes: { ...attributes, targets: optional(int, 1) },
  lower: (g, [x], given) => transforms[given.post_transform](g, scoresOf(g, x, given, given.targets)),
});

export const LinearClassifier = form({
  since: 1,
  inputs: 1,
  outputs: 2,
  // `multi_class` says how the model was trained, which `post_transform` accounts for.
  attributes: {
    ...attributes,
    classlabels_ints: optional(exactInts),
    classlabels_strings: optional(encodedStrings),
    multi_class: flag(false),
  },
  kinds: classifierKinds,
  lower(g, [x], given) {
    const labels = labelsOf(g, given.classlabels_strings, given.classlabels_ints);
    const scores = scoresOf(
      g,
      x,
      given,
      given.intercepts.length || given.coefficients.length / x.shape[x.dims.length - 1],
    );
    const transform = transforms[given.post_transform];
    if (scores.shape[1] > 1 || labels.shape[0] !== 2) return [g.gather(labels, g.argMax(scores)), transform(g, scores)];
    const other = given.post_transform === 'LOGISTIC' ? g.neg(scores) : g.sub(1, scores);
    return [pickByThreshold(g, labels, scores, 0), transform(g, g.concatenate([other, scores], 1))];
  },
});
