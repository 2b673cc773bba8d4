import { optionChecker } from '@heddle/types';
import { familyOf } from '../graph/dtype.js';
import { makeNode, type Node, type Value } from '../graph/node.js';
import * as primitive from '../graph/primitives.js';
import { isAtLeast } from '../graph/scope.js';
import { invalid, showType } from '../graph/shape.js';
import { TREES_AT_ONCE } from '../graph/trees.js';
import { identityOf } from '../interpreter/reductions.js';
import { checkFloat, checkValue, sameType } from './operands.js';

/**
 * Decision trees that share their lists of nodes. The nodes are numbered with the leaves first and the splits after them,
 * and a split leads only to lower numbers.
 */
export interface Forest {
  /** The values of each leaf: a constant of [leaves, width], with the type of the rows. */
  readonly leaves: Value;
  /** For each split, the column that it tests. */
  readonly features: ArrayLike<number>;
  /** A row goes on to `yes` if its feature is at most this. Otherwise, and so also for NaN, it goes on to `no`. */
  readonly thresholds: ArrayLike<number>;
  readonly yes: ArrayLike<number>;
  readonly no: ArrayLike<number>;
  /** The first node of each tree, in sets. */
  readonly roots: readonly (readonly number[])[];
  /** How the leaves of a set's trees are combined. The default is `sum`. */
  readonly combine?: 'sum' | 'min' | 'max';
}

const checkForest = optionChecker<Forest>('trees', {
  leaves: true,
  features: true,
  thresholds: true,
  yes: true,
  no: true,
  roots: true,
  combine: true,
});

const isBelow = (value: number, end: number): boolean => Number.isInteger(value) && value >= 0 && value < end;

/** Runs f32 or f64 rows of [rows, features] through decision trees, and gives [rows, sets, width]. */
export function trees<Type = never>(x: Value<Type>, forest: Forest): Value<Type> {
  checkForest(forest);
  const { leaves, features, thresholds, yes, no, roots, combine = 'sum' } = forest;
  const { dtype } = sameType([checkFloat(x, 'trees'), checkValue(leaves, 'trees')], 'trees')[0];
  if (familyOf(dtype) !== 'float' || x.dims.length !== 2 || leaves.dims.length !== 2 || !leaves.isConstant) {
    invalid(
      `trees: takes rows and constant leaves with two axes, of f32 or f64, not ${showType(x)} and ${showType(leaves)}.`,
    );
  }
  if (!['sum', 'min', 'max'].includes(combine)) invalid(`trees: there is no way to combine by ${combine}.`);
  // One more leaf goes in front, which changes nothing. It fills up the sets.
  const [leafCount, width] = leaves.shape;
  const nodes = 1 + leafCount + features.length;
  const [links, limits] = [new Int32Array(3 * nodes), new (dtype === 'f32' ? Float32Array : Float64Array)(nodes)];
  for (let node = 0; node <= leafCount; node++) links.fill(node, 3 * node, 3 * node + 3)[3 * node] = -1;
  let lastFeature = 0;
  for (let split = 0, node = leafCount + 1; node < nodes; split++, node++) {
    const isSound = isBelow(features[split], 2 ** 24) && isBelow(yes[split], node - 1) && isBelow(no[split], node - 1);
    if (!isSound || Number.isNaN(+thresholds[split]))
      invalid(`trees: split ${split} needs a column, a threshold and two earlier nodes.`);
    lastFeature = Math.max(lastFeature, (links[3 * node] = features[split]));
    links[3 * node + 1] = yes[split] + 1;
    links[3 * node + 2] = no[split] + 1;
    limits[node] = thresholds[split];
  }
  if (!isAtLeast(x.dims[1], lastFeature + 1)) invalid(`trees: ${showType(x)} has no column ${lastFeature}.`);
  const perSet =
    TREES_AT_ONCE * Math.ceil(roots.reduce((most, { length }) => Math.max(most, length), 1) / TREES_AT_ONCE);
  const firsts = new Int32Array(roots.length * perSet);
  roots.forEach((set, i) =>
    set.forEach(
      (root, j) =>
        (firsts[i * perSet + j] = isBelow(root, nodes - 1) ? root + 1 : invalid(`trees: there is no node ${root}.`)),
    ),
  );

  const comparable = (floats: Node): Node => (dtype === 'f32' ? primitive.map('orderKey', [floats], 'i32') : floats);
  const inputs = [
    comparable(x),
    comparable(primitive.literal({ dtype, shape: [nodes], data: limits })),
    primitive.literal({ dtype: 'i32', shape: [nodes, 3], data: links }),
    primitive.literal({ dtype: 'i32', shape: [roots.length, perSet], data: firsts }),
    primitive.padAxis(leaves, 0, 1, 0, primitive.scalar(identityOf(combine, dtype), dtype)),
  ];
  return makeNode({ kind: 'trees', fn: combine }, inputs, dtype, [x.dims[0], roots.length, width]);
}
