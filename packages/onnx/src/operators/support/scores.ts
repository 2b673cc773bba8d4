// What the models of ai.onnx.ml share: their rows of features, their labels, and what becomes of their scores.
import type { DataType } from '@heddle/types';
import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { invalid, showList } from '../../errors.js';
import { choice } from '../attributes.js';
import { takesText } from './text.js';

/** [rows, features] of f32. A single row may lack its first axis. */
export function rowsIn(g: Subgraph, x: Value, dtype: DataType = 'f32'): Value {
  if (x.dims.length !== 1 && x.dims.length !== 2)
    invalid(`the input must be [rows, features], not ${showList(x.dims)}.`);
  return g.convert(g.reshape(x, [1, ...x.dims].slice(-2)), dtype);
}

/** An attribute's flat list as an f32 matrix with `rows` rows. */
export function matrixOf(g: Subgraph, name: string, list: readonly number[], rows: number): Value {
  if (rows < 1 || list.length % rows !== 0)
    invalid(`${name} has ${list.length} entries, which do not fill ${rows} row(s).`);
  return g.constant(list, [rows, list.length / rows]);
}

/** The quantile of the normal distribution, by Winitzki's approximation of erf's inverse, as other runtimes have it. */
function probit(g: Subgraph, p: Value): Value {
  const x = g.sub(g.mul(p, 2), 1);
  const log = g.log(g.mul(g.sub(1, x), g.add(1, x)));
  const v = g.add(g.mul(log, 0.5), 2 / (3.14159 * 0.147));
  const size = g.sqrt(g.mul(g.sub(g.sqrt(g.sub(g.square(v), g.div(log, 0.147))), v), 2));
  return g.select(g.less(x, 0), g.neg(size), size);
}

/** A softmax in which a score of 0 stays 0. */
function softmaxZero(g: Subgraph, scores: Value): Value {
  const powers = g.exp(g.sub(scores, g.reduceMax(scores, -1, { keepDims: true })));
  const kept = g.mul(powers, g.select(g.greater(g.abs(scores), 1e-7), 1, scores));
  return g.div(kept, g.reduceSum(kept, -1, { keepDims: true }));
}

type Transform = 'NONE' | 'SOFTMAX' | 'LOGISTIC' | 'SOFTMAX_ZERO' | 'PROBIT';

/** In the order of the numbers that TreeEnsemble gives them. */
export const transforms: Record<Transform, (g: Subgraph, scores: Value) => Value> = {
  NONE: (_, scores) => scores,
  SOFTMAX: (g, scores) => g.softmax(scores),
  LOGISTIC: (g, scores) => g.sigmoid(scores),
  SOFTMAX_ZERO: softmaxZero,
  PROBIT: probit,
};

export const post_transform = choice(...(Object.keys(transforms) as Transform[]));

/** A classifier takes numbers. Its first output is strings if its labels are. */
export const classifierKinds = (
  kinds: readonly number[],
  { classlabels_strings }: { readonly classlabels_strings?: readonly number[] },
): number[] => takesText(kinds, false, Boolean(classlabels_strings?.length));

/** The labels of a classifier: strings as their numbers, or else integers. */
export function labelsOf(
  g: Subgraph,
  texts: readonly number[] | undefined,
  integers: readonly bigint[] | undefined,
): Value {
  if (texts?.length) return g.constant(texts, undefined, 'i32');
  return integers?.length ? g.constant(integers, undefined, 'i64') : invalid('it has no class labels.');
}

/** The second label where a column of [rows, 1] is above a threshold, and otherwise the first. */
export const pickByThreshold = (g: Subgraph, labels: Value, score: Value, threshold: number): Value =>
  g.gather(labels, g.reshape(g.convert(g.greater(score, threshold), 'i32'), [score.dims[0]]));

/** The keys of a ZipMap's maps. */
export const keysOfMaps = ({ classlabels_strings, classlabels_int64s }: Readonly<Record<string, unknown>>): string[] =>
  ((classlabels_strings ?? classlabels_int64s ?? []) as unknown[]).map(String);
