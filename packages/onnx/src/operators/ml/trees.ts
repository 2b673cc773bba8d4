// The tree ensembles, in which scikit-learn's forests and all kinds of gradient boosting arrive.
import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { invalid, unimplemented } from '../../errors.js';
import { Weight } from '../../load/weight.js';
import {
  type Attribute,
  choice,
  encodedStrings,
  exactInts,
  floats,
  int,
  ints,
  mapped,
  optional,
  strings,
  tensor,
} from '../attributes.js';
import { form, type Parsed } from '../operator.js';
import { MODES, runTrees, type Trees } from '../support/forest.js';
import { classifierKinds, labelsOf, pickByThreshold, post_transform, rowsIn, transforms } from '../support/scores.js';
import { range } from '../support/shapes.js';

const [list, floatList, optionalTensor] = [optional(ints, []), optional(floats, []), optional(tensor)];

function numbersIn(g: Subgraph, weight: Weight): Float64Array {
  return g.evaluate(g.convert(weight.value(g), 'f64'))?.data as Float64Array;
}

/** An attribute that is a list of floats, or from opset 3 a tensor that may hold doubles. */
const eitherForm = (g: Subgraph, plain: readonly number[], weight: Weight | undefined): ArrayLike<number> =>
  weight ? numbersIn(g, weight) : plain;

function checkLengths(...lists: ArrayLike<unknown>[]): void {
  if (lists.some(({ length }) => length !== lists[0].length))
    invalid('its lists of nodes or of leaves differ in length.');
}

const nodeAttributes = {
  nodes_treeids: list,
  nodes_nodeids: list,
  nodes_featureids: list,
  nodes_modes: optional(strings, []),
  nodes_values: floatList,
  nodes_values_as_tensor: optionalTensor,
  nodes_truenodeids: list,
  nodes_falsenodeids: list,
  nodes_missing_value_tracks_true: list,
  // Hints for laying trees out, which change no result.
  nodes_hitrates: floatList,
  nodes_hitrates_as_tensor: optionalTensor,
  base_values: floatList,
  base_values_as_tensor: optionalTensor,
  post_transform,
};

type Votes = readonly [trees: number[], nodes: number[], targets: number[], weights: ArrayLike<number>];

/** These operators list leaves among the nodes, and name each node by its tree and its number there. */
function treesOf(
  g: Subgraph,
  attributes: Parsed<typeof nodeAttributes>,
  [voteTrees, voteNodes, targets, weights]: Votes,
): Trees {
  const { nodes_treeids: treeIds, nodes_nodeids: nodeIds, nodes_modes: modes, nodes_featureids: features } = attributes;
  const thresholds = eitherForm(g, attributes.nodes_values, attributes.nodes_values_as_tensor);
  const followers = [attributes.nodes_truenodeids, attributes.nodes_falsenodeids];
  checkLengths(treeIds, nodeIds, modes, features, thresholds, ...followers);
  checkLengths(voteTrees, voteNodes, targets, weights);
  const [byTree, roots] = [new Map<number, number[]>(), [] as number[]];
  let leaves = 0;
  treeIds.forEach((tree, i) => {
    const node = modes[i] === 'LEAF' ? ~leaves++ : i;
    if (!byTree.has(tree)) byTree.set(tree, []);
    if (byTree.size > roots.length) roots.push(node);
    (byTree.get(tree) as number[])[nodeIds[i]] = node;
  });
  const find = (tree: number, id: number): number =>
    byTree.get(tree)?.[id] ?? invalid(`tree ${tree} has no node ${id}.`);
  const [whenTrue, whenFalse] = followers.map((ids) =>
    ids.map((id, i) => (modes[i] === 'LEAF' ? 0 : find(treeIds[i], id))),
  );
  // A vote that names a split, and not a leaf, gets a negative leaf number here, so it is never counted.
  const votes = { leaves: voteNodes.map((id, i) => ~find(voteTrees[i], id)), targets, weights };
  return {
    roots,
    modes,
    features,
    thresholds,
    whenTrue,
    whenFalse,
    takesMissing: attributes.nodes_missing_value_tracks_true,
    leaves,
    votes,
  };
}

const featuresIn = (g: Subgraph, x: Value): Value => rowsIn(g, x, x.dtype === 'f64' ? 'f64' : 'f32');

const aggregates = { AVERAGE: 'sum', SUM: 'sum', MIN: 'min', MAX: 'max' } as const;

function aggregate(g: Subgraph, x: Value, trees: Trees, targets: number, how: keyof typeof aggregates): Value {
  const scores = runTrees(g, featuresIn(g, x), trees, targets, aggregates[how]);
  return how === 'AVERAGE' ? g.div(scores, trees.roots.length) : scores;
}

function addBase(g: Subgraph, scores: Value, base: ArrayLike<number>): Value {
  if (base.length > 1 && base.length !== scores.shape[1])
    invalid(`it has ${base.length} base values for ${scores.shape[1]} scores.`);
  return base.length === 0 ? scores : g.add(scores, g.constant(Array.from(base), undefined, scores.dtype));
}

export const TreeEnsembleRegressor = form({
  since: 1,
  inputs: 1,
  attributes: {
    ...nodeAttributes,
    aggregate_function: choice('SUM', 'AVERAGE', 'MIN', 'MAX'),
    n_targets: optional(int, 1),
    target_treeids: list,
    target_nodeids: list,
    target_ids: list,
    target_weights: floatList,
    target_weights_as_tensor: optionalTensor,
  },
  lower(g, [x], attributes) {
    const weights = eitherForm(g, attributes.target_weights, attributes.target_weights_as_tensor);
    const trees = treesOf(g, attributes, [
      attributes.target_treeids,
      attributes.target_nodeids,
      attributes.target_ids,
      weights,
    ]);
    const sums = aggregate(g, x, trees, attributes.n_targets, attributes.aggregate_function);
    const scores = addBase(g, sums, eitherForm(g, attributes.base_values, attributes.base_values_as_tensor));
    return g.convert(transforms[attributes.post_transform](g, scores), 'f32');
  },
});

export const TreeEnsembleClassifier = form({
  since: 1,
  inputs: 1,
  outputs: 2,
  attributes: {
    ...nodeAttributes,
    classlabels_int64s: optional(exactInts),
    classlabels_strings: optional(encodedStrings),
    class_treeids: list,
    class_nodeids: list,
    class_ids: list,
    class_weights: floatList,
    class_weights_as_tensor: optionalTensor,
  },
  kinds: classifierKinds,
  lower(g, [x], attributes) {
    const { class_ids: ids, post_transform: transform } = attributes;
    const labels = labelsOf(g, attributes.classlabels_strings, attributes.classlabels_int64s);
    const weights = eitherForm(g, attributes.class_weights, attributes.class_weights_as_tensor);
    const base = Array.from(eitherForm(g, attributes.base_values, attributes.base_values_as_tensor));
    // A binary classifier usually has votes only for the second class, which exporters file under either class's id.
    const isBinary = labels.shape[0] === 2 && ids.every((id) => id === ids[0]);
    const trees = treesOf(g, attributes, [
      attributes.class_treeids,
      attributes.class_nodeids,
      isBinary ? ids.map(() => 0) : ids,
      weights,
    ]);
    const scores = addBase(
      g,
      aggregate(g, x, trees, isBinary ? 1 : labels.shape[0], 'SUM'),
      isBinary && base.length > 1 ? [base[ids[0]]] : base,
    );
    if (!isBinary) return [g.gather(labels, g.argMax(scores)), g.convert(transforms[transform](g, scores), 'f32')];
    const isProbability = transform !== 'LOGISTIC' && Array.from(weights).every((weight) => weight >= 0);
    const both = g.concatenate([isProbability ? g.sub(1, scores) : g.neg(scores), scores], 1);
    return [
      pickByThreshold(g, labels, scores, isProbability ? 0.5 : 0),
      g.convert(transforms[transform](g, both), 'f32'),
    ];
  },
});

const numbered = <T>(choices: readonly T[], fallback: number): Attribute<T> =>
  mapped(
    optional(int, fallback),
    (number) => choices[number] ?? unimplemented(`${number} is not from 0 to ${choices.length - 1}.`),
  );

/** The sets of the splits that test for membership follow each other, and each ends with NaN. */
function setsOf(modes: readonly (string | undefined)[], values: Iterable<number>): Map<number, number[]> {
  const sets: number[][] = [[]];
  for (const value of values) {
    if (Number.isNaN(value)) sets.push([]);
    else sets[sets.length - 1].push(value);
  }
  return new Map(
    range(modes.length)
      .filter((split) => modes[split] === 'BRANCH_MEMBER')
      .map((split, i) => [split, sets[i]]),
  );
}

export const TreeEnsemble = form({
  since: 5,
  inputs: 1,
  attributes: {
    aggregate_function: numbered(['AVERAGE', 'SUM', 'MIN', 'MAX'] as const, 1),
    post_transform: numbered(Object.values(transforms), 0),
    n_targets: optional(int, 1),
    tree_roots: ints,
    nodes_modes: tensor,
    nodes_featureids: ints,
    nodes_splits: tensor,
    nodes_truenodeids: ints,
    nodes_trueleafs: ints,
    nodes_falsenodeids: ints,
    nodes_falseleafs: ints,
    nodes_missing_value_tracks_true: list,
    nodes_hitrates: optionalTensor,
    membership_values: optionalTensor,
    leaf_targetids: ints,
    leaf_weights: tensor,
  },
  lower(g, [x], attributes) {
    const { nodes_featureids: features, leaf_targetids: targets, membership_values: sets } = attributes;
    const modes = Array.from(numbersIn(g, attributes.nodes_modes), (number) => MODES[number]);
    const [thresholds, weights] = [attributes.nodes_splits, attributes.leaf_weights].map((weight) =>
      numbersIn(g, weight),
    );
    const follow = (ids: number[], areLeaves: number[]): number[] => {
      checkLengths(modes, features, thresholds, ids, areLeaves);
      return ids.map((id, i) => (id < 0 ? NaN : areLeaves[i] ? ~id : id));
    };
    checkLengths(targets, weights);
    const trees: Trees = {
      roots: attributes.tree_roots,
      modes,
      features,
      thresholds,
      whenTrue: follow(attributes.nodes_truenodeids, attributes.nodes_trueleafs),
      whenFalse: follow(attributes.nodes_falsenodeids, attributes.nodes_falseleafs),
      takesMissing: attributes.nodes_missing_value_tracks_true,
      members: sets && setsOf(modes, numbersIn(g, sets)),
      leaves: targets.length,
      votes: { leaves: range(targets.length), targets, weights },
    };
    return g.convert(
      attributes.post_transform(g, aggregate(g, x, trees, attributes.n_targets, attributes.aggregate_function)),
      x.dtype,
    );
  },
});
