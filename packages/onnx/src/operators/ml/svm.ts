// Support vector machines, as libsvm defines them.
import { dim, type Subgraph, type Trip, type Value } from '@heddle/xnn-fusion';
import { invalid } from '../../errors.js';
import { choice, encodedStrings, exactInts, flag, floats, int, ints, optional } from '../attributes.js';
import { form, type Parsed } from '../operator.js';
import { classifierKinds, labelsOf, matrixOf, post_transform, rowsIn, transforms } from '../support/scores.js';
import { range } from '../support/shapes.js';
import { tabulate } from '../support/tables.js';

const floatList = optional(floats, []);

const attributes = {
  kernel_type: choice('LINEAR', 'POLY', 'RBF', 'SIGMOID'),
  kernel_params: floatList,
  support_vectors: floatList,
  coefficients: floats,
  rho: floats,
  post_transform,
};

/** The kernel of each row with each of some vectors, which are rows too. */
function kernelOf(
  g: Subgraph,
  x: Value,
  vectors: Value,
  { kernel_type, kernel_params }: Parsed<typeof attributes>,
): Value {
  const [gamma = 0, offset = 0, degree = 0] = kernel_params;
  if (!dim.equal(x.dims[1], vectors.dims[1]))
    invalid(`the input must have ${vectors.shape[1]} features, not ${x.shape[1]}.`);
  if (kernel_type === 'RBF') {
    // The distances are taken from differences. Expanding them into a matrix product would be faster, but would lose
    // precision by cancellation for features that have not been scaled.
    const differences = g.sub(g.reshape(x, [...x.dims, 1]), g.transpose(vectors));
    return g.exp(g.mul(g.reduceSum(g.square(differences), 1), -gamma));
  }
  const products = g.dot(x, vectors, { transposeB: true });
  const shifted = g.add(g.mul(products, gamma), offset);
  return kernel_type === 'LINEAR' ? products : kernel_type === 'POLY' ? g.pow(shifted, degree) : g.tanh(shifted);
}

export const SVMRegressor = form({
  since: 1,
  inputs: 1,
  attributes: { ...attributes, n_supports: optional(int, 0), one_class: flag(false) },
  lower(g, [x], given) {
    const { n_supports: count, support_vectors, coefficients, rho } = given;
    const terms =
      count > 0
        ? kernelOf(g, rowsIn(g, x), matrixOf(g, 'support_vectors', support_vectors, count), given)
        : rowsIn(g, x);
    const scores = g.add(g.dot(terms, g.constant(coefficients, [coefficients.length, 1])), rho[0] ?? 0);
    return given.one_class ? g.select(g.greater(scores, 0), 1, -1) : scores;
  },
});

type Pair = readonly [first: number, second: number];

const pairsOf = (classes: number): Pair[] =>
  range(classes).flatMap((i) =>
    range(classes)
      .slice(i + 1)
      .map((j): Pair => [i, j]),
  );

/** [vectors, pairs]. A pair of classes weighs the vectors of both, each by its coefficient against the other class. */
function pairWeights(g: Subgraph, coefficients: readonly number[], counts: readonly number[]): Value {
  const [owners, pairs] = [counts.flatMap((count, i) => range(count).fill(i)), pairsOf(counts.length)];
  if (coefficients.length !== owners.length * (counts.length - 1))
    invalid(`${coefficients.length} coefficients do not suit the vectors.`);
  return tabulate(g, [owners.length, pairs.length], 'f32', (vector, pair) => {
    const [i, j] = pairs[pair];
    return owners[vector] === i
      ? coefficients[(j - 1) * owners.length + vector]
      : owners[vector] === j
        ? coefficients[i * owners.length + vector]
        : 0;
  });
}

/** libsvm's limit on the rounds of `multiclass_probability`, for up to 100 classes. */
const MOST_ROUNDS = 100;
/** libsvm stops when the error is below this, divided by the number of classes. */
const TOLERANCE = 0.005;

/**
 * The probabilities of the classes, from those of the first class of each pair, by Wu, Lin and Weng's second method. A
 * row stops in the round in which libsvm's would, since that decides its third digit.
 */
function couple(g: Subgraph, chances: Value, classes: number): Value {
  const [[rows], pairs, keepDims] = [chances.dims, pairsOf(classes), { keepDims: true }];
  // r[i][j] is the chance that i beats j. The last of the candidates is the 0 of the diagonal.
  const places = new Int32Array(classes ** 2).fill(2 * pairs.length);
  pairs.forEach(([i, j], pair) => (places[j * classes + i] = pairs.length + (places[i * classes + j] = pair)));
  const candidates = g.pad(g.concatenate([chances, g.sub(1, chances)], 1), [
    [0, 0],
    [0, 1],
  ]);
  const r = g.gather(candidates, g.constant(places, [classes, classes]), 1);
  const diagonal = g.reduceSum(g.square(r), 1);
  const unit = tabulate(g, [classes, classes], 'f32', (i, j) => Number(i === j));
  const q = g.sub(g.mul(g.reshape(diagonal, [rows, classes, 1]), unit), g.mul(r, g.transpose(r, [0, 2, 1])));

  const errorsOf = (p: Value): Value => {
    const qp = g.reduceSum(g.mul(q, g.reshape(p, [rows, 1, classes])), 2);
    return g.sub(g.reduceSum(g.mul(p, qp), 1, keepDims), qp);
  };
  const round = (_: Value, [, start]: Value[]): Trip => {
    const largest = g.reduceMax(g.abs(errorsOf(start)), 1, keepDims);
    const isOpen = g.convert(g.greaterEqual(largest, TOLERANCE / classes), 'f32');
    const { states } = g.loop(classes, [start], (i, [p]) => {
      const change = g.mul(g.mul(g.div(errorsOf(p), diagonal), g.gather(unit, i)), isOpen);
      return { states: [g.div(g.add(p, change), g.add(g.reduceSum(change, 1, keepDims), 1))] };
    });
    return { states: [g.greater(g.reduceSum(isOpen), 0), ...states] };
  };
  const initial = [g.scalar(true, 'bool'), g.broadcast(g.scalar(1 / classes), [rows, classes])];
  return g.loop(MOST_ROUNDS, initial, round, { condition: 0 }).states[1];
}

export const SVMClassifier = form({
  since: 1,
  inputs: 1,
  outputs: 2,
  repeats: true,
  attributes: {
    ...attributes,
    vectors_per_class: optional(ints, []),
    prob_a: floatList,
    prob_b: floatList,
    classlabels_ints: optional(exactInts),
    classlabels_strings: optional(encodedStrings),
  },
  kinds: classifierKinds,
  lower(g, [input], given) {
    const { vectors_per_class: counts, coefficients, rho, prob_a, prob_b } = given;
    const [x, labels] = [rowsIn(g, input), labelsOf(g, given.classlabels_strings, given.classlabels_ints)];
    const [[classes], transform] = [labels.shape, transforms[given.post_transform]];
    const vectors = counts.reduce((sum, count) => sum + count, 0);
    if (vectors === 0) {
      const scores = g.add(
        g.dot(x, matrixOf(g, 'coefficients', coefficients, classes), { transposeB: true }),
        rho[0] ?? 0,
      );
      return [g.gather(labels, g.argMax(scores)), transform(g, scores)];
    }
    if (counts.length !== classes || counts.some((count) => count < 0))
      invalid(`vectors_per_class must have ${classes} counts.`);
    const pairs = pairsOf(classes);
    const kernels = kernelOf(g, x, matrixOf(g, 'support_vectors', given.support_vectors, vectors), given);
    const scores = g.add(g.dot(kernels, pairWeights(g, coefficients, counts)), g.constant(rho, [pairs.length]));
    // Each pair votes for its first class if its score is positive. Class i is the second of i pairs.
    const swings = tabulate(
      g,
      [pairs.length, classes],
      'f32',
      (pair, i) => Number(pairs[pair][0] === i) - Number(pairs[pair][1] === i),
    );
    const votes = g.add(g.dot(g.convert(g.greater(scores, 0), 'f32'), swings), g.constant(range(classes)));
    const label = g.gather(labels, g.argMax(votes));
    if (prob_a.length === 0)
      return [label, transform(g, classes === 2 ? g.concatenate([g.neg(scores), scores], 1) : scores)];
    const [slopes, shifts] = [prob_a, prob_b].map((list) => g.constant(list, [pairs.length]));
    const chances = g.clamp(g.sigmoid(g.neg(g.add(g.mul(scores, slopes), shifts))), 1e-7, 1 - 1e-7);
    return [label, transform(g, couple(g, chances, classes))];
  },
});
