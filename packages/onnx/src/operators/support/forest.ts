// Turns ONNX's decision trees, with their seven kinds of test, into the builder's, whose only test is `x <= threshold`.
// That test is false for NaN. Where the model sends NaN down the true branch, the test is made on `-x` with the
// branches swapped. The input then gets a negated copy of every feature, so that column `columns + i` is feature `i`
// negated.
import type { Forest, Subgraph, Value } from '@heddle/xnn-fusion';
import { invalid, quote } from '../../errors.js';
import { range } from './shapes.js';
import { checkCount, checkTableLength } from './tables.js';

/** In the order of the numbers that TreeEnsemble gives them. */
export const MODES = [
  'BRANCH_LEQ',
  'BRANCH_LT',
  'BRANCH_GTE',
  'BRANCH_GT',
  'BRANCH_EQ',
  'BRANCH_NEQ',
  'BRANCH_MEMBER',
] as const;

/** Trees as a model lists them. A split is named by its position in these lists, and leaf `i` by `~i`. */
export interface Trees {
  readonly roots: readonly number[];
  readonly modes: ArrayLike<string | undefined>;
  readonly features: ArrayLike<number>;
  readonly thresholds: ArrayLike<number>;
  readonly whenTrue: ArrayLike<number>;
  readonly whenFalse: ArrayLike<number>;
  /** Whether NaN counts as true. */
  readonly takesMissing: ArrayLike<number>;
  /** The set of each split that tests for membership. */
  readonly members?: ReadonlyMap<number, readonly number[]>;
  readonly leaves: number;
  /** The votes, as three parallel lists. Each vote adds a weight to one target (an output column) of one leaf. */
  readonly votes: {
    readonly leaves: ArrayLike<number>;
    readonly targets: ArrayLike<number>;
    readonly weights: ArrayLike<number>;
  };
}

/** In place of a target's number: the leaves under a node cast no vote. */
const NO_TARGET = -1;
/** In place of a target's number: the leaves under a node vote for more than one. */
const MANY_TARGETS = -2;

const joinTargets = (a: number, b: number): number =>
  a === NO_TARGET || a === b ? b : b === NO_TARGET ? a : MANY_TARGETS;

const floats = { f32: new Float32Array(1), f64: new Float64Array(1) };
const integers = { f32: new Int32Array(floats.f32.buffer), f64: new BigInt64Array(floats.f64.buffer) };

/** The next float below one that is above negative infinity. */
function below(x: number, dtype: 'f32' | 'f64'): number {
  floats[dtype][0] = x === 0 ? -0 : x;
  if (dtype === 'f32') integers.f32[0] += x > 0 ? -1 : 1;
  else integers.f64[0] += x > 0 ? -1n : 1n;
  return floats[dtype][0];
}

class Splits {
  readonly features: number[] = [];
  readonly thresholds: number[] = [];
  readonly yes: number[] = [];
  readonly no: number[] = [];
  readonly #trees: Trees;
  readonly #columns: number;
  readonly #dtype: 'f32' | 'f64';

  constructor(trees: Trees, columns: number, dtype: 'f32' | 'f64') {
    this.#trees = trees;
    this.#columns = columns;
    this.#dtype = dtype;
  }

  /** Adds the `<=` tests that stand for one of the model's splits, and returns the number of the first to make. */
  add(split: number, yes: number, no: number): number {
    const { modes, features, thresholds, takesMissing, members } = this.#trees;
    const [feature, missing] = [features[split], takesMissing[split] ? yes : no];
    const threshold = this.#dtype === 'f32' ? Math.fround(thresholds[split]) : thresholds[split];
    if (!(feature >= 0 && feature < this.#columns)) invalid(`a tree tests feature ${feature} of ${this.#columns}.`);
    switch (modes[split]) {
      case 'BRANCH_LEQ':
        return this.#atMost(feature, threshold, yes, no, missing);
      case 'BRANCH_GT':
        return this.#atMost(feature, threshold, no, yes, missing);
      case 'BRANCH_LT':
        return this.#less(feature, threshold, yes, no, missing);
      case 'BRANCH_GTE':
        return this.#less(feature, threshold, no, yes, missing);
      case 'BRANCH_EQ':
        return this.#among(feature, [threshold], yes, no, missing);
      case 'BRANCH_NEQ':
        return this.#among(feature, [threshold], no, yes, yes);
      case 'BRANCH_MEMBER':
        return this.#among(feature, members?.get(split)?.toSorted((a, b) => a - b) ?? [], yes, no, missing);
      default:
        return invalid(`a node has the mode ${quote(String(modes[split]))}.`);
    }
  }

  #push(feature: number, threshold: number, yes: number, no: number): number {
    this.features.push(feature);
    this.thresholds.push(threshold);
    this.yes.push(yes);
    return this.#trees.leaves + this.no.push(no) - 1;
  }

  #atMost(feature: number, threshold: number, yes: number, no: number, missing: number): number {
    if (missing === no) return this.#push(feature, threshold, yes, no);
    return threshold === Infinity ? yes : this.#push(this.#columns + feature, below(-threshold, this.#dtype), no, yes);
  }

  #less(feature: number, threshold: number, yes: number, no: number, missing: number): number {
    if (missing !== no) return this.#push(this.#columns + feature, -threshold, no, yes);
    return threshold === -Infinity ? no : this.#push(feature, below(threshold, this.#dtype), yes, no);
  }

  /**
   * Tests for membership of a sorted set by binary search. NaN fails every test on the way, and so ends at `missing`.
   */
  #among(feature: number, sorted: readonly number[], yes: number, no: number, missing: number): number {
    if (sorted.length === 0) return missing === no ? no : this.#push(feature, Infinity, no, missing);
    const middle = sorted.length >> 1;
    const lower = this.#less(
      feature,
      sorted[middle],
      this.#among(feature, sorted.slice(0, middle), yes, no, no),
      yes,
      yes,
    );
    return this.#push(feature, sorted[middle], lower, this.#among(feature, sorted.slice(middle + 1), yes, no, missing));
  }
}

/** Calls `visit` for each split that the roots lead to, after the splits that it leads to. */
function fromLeavesUp({ roots, modes, whenTrue, whenFalse, leaves }: Trees, visit: (split: number) => void): void {
  const OPEN = 1;
  const DONE = 2;
  const states = new Uint8Array(modes.length);
  // A split is pushed once to be opened, and is visited when it comes to the top again.
  const pending: number[] = [];
  const push = (node: number): void => {
    if (!(node >= -leaves && node < modes.length)) invalid('a tree leads to a node that does not exist.');
    if (states[node] === OPEN) invalid('a tree has a cycle.');
    if (node >= 0 && states[node] !== DONE) pending.push(node);
  };
  for (const root of roots) {
    for (push(root); pending.length > 0;) {
      const split = pending[pending.length - 1];
      if (states[split] === 0) {
        states[split] = OPEN;
        push(whenTrue[split]);
        push(whenFalse[split]);
        continue;
      }
      if (states[pending.pop() as number] === OPEN) visit(split);
      states[split] = DONE;
    }
  }
}

type Combine = Required<Forest>['combine'];

/** Gives [rows, targets]. A target that no leaf of a row votes for is 0. */
export function runTrees(g: Subgraph, x: Value, trees: Trees, targets: number, combine: Combine): Value {
  const { leaves, votes } = trees;
  const [dtype, columns] = [x.dtype as 'f32' | 'f64', x.shape[1]];
  const leafTargets = new Int32Array(leaves).fill(NO_TARGET);
  for (let i = 0; i < votes.leaves.length; i++) {
    if (!(votes.targets[i] >= 0 && votes.targets[i] < targets))
      invalid(`a leaf has the target ${votes.targets[i]} of ${targets}.`);
    leafTargets[votes.leaves[i]] = joinTargets(leafTargets[votes.leaves[i]], votes.targets[i]);
  }

  const splits = new Splits(trees, columns, dtype);
  const [numbers, splitTargets] = [0, 1].map(() => new Int32Array(trees.modes.length));
  const numberOf = (node: number): number => (node < 0 ? ~node : numbers[node]);
  const targetOf = (node: number): number => (node < 0 ? leafTargets[~node] : splitTargets[node]);
  fromLeavesUp(trees, (split) => {
    const [yes, no] = [trees.whenTrue[split], trees.whenFalse[split]];
    numbers[split] = splits.add(split, numberOf(yes), numberOf(no));
    splitTargets[split] = joinTargets(targetOf(yes), targetOf(no));
  });

  // Gradient boosting grows separate trees for each class. If every tree votes for one target only, each target gets
  // its own list of trees, and a leaf holds one number in place of one for each target.
  const isApart = trees.roots.every((root) => targetOf(root) !== MANY_TARGETS);
  const width = isApart ? 1 : checkCount(targets);
  const roots = range(checkTableLength(targets / width)).map((): number[] => []);
  for (const root of trees.roots) roots[isApart ? Math.max(targetOf(root), 0) : 0].push(numberOf(root));
  const identity = { sum: 0, min: Infinity, max: -Infinity }[combine];
  const values = new (dtype === 'f32' ? Float32Array : Float64Array)(checkCount(leaves * width)).fill(identity);
  for (let i = 0; i < votes.leaves.length; i++) {
    const at = votes.leaves[i] * width + (isApart ? 0 : votes.targets[i]);
    values[at] = combine === 'sum' ? values[at] + votes.weights[i] : Math[combine](values[at], votes.weights[i]);
  }

  const rows = splits.features.some((feature) => feature >= columns) ? g.concatenate([x, g.neg(x)], 1) : x;
  const forest = { ...splits, roots, combine, leaves: g.constant(values, [leaves, width]) };
  const scores = g.reshape(g.trees(rows, forest), [x.dims[0], targets]);
  return combine === 'sum' ? scores : g.select(g.equal(scores, identity), 0, scores);
}
