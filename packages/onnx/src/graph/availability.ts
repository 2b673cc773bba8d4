// Works out how early each value of a graph is available, which is what `partition.ts` cuts the graph by.
//
// A run goes in *rounds*. Each round is one compiled segment, and then the nodes that run in JavaScript. A node takes
// the first round in which all that it reads is there. With an input `x` and a weight `w`:
//
//   node                      round  runs in     known  constant  why
//   v = Transpose(w)          0      segment     yes    yes       it reads only a weight
//   s = Shape(x)              0      segment     yes    no        it reads only a shape
//   y = MatMul(x, v)          0      segment     no     no
//   u = Unique(y)             0      JavaScript  no     no        Unique has no compiled form
//   n = ReduceMax(u)          1      segment     no     no        round 0's segment ended before `u` was there
//   z = Range(0, n, 1)        2      segment     no     no        `n` decides a shape, so it is pinned
//
// A value is *pinned* when its elements decide a shape and depend on the model's data. The segment that reads it is
// built for those elements, so the value must come from an earlier round.
//
// A *setting* is a model input of a few integers or flags, such as a sample rate. A value that follows from settings
// and weights in a few nodes is computed ahead of round 0, so pinning it costs no further round.
import type { Form } from '../operators/operator.js';
import type { ValueInfo } from '../operators/signatures.js';
import type { Dataflow, ResolvedNode } from './nodes.js';

export interface Availability {
  /** The first round that can compute the value. A graph's inputs are there before any, in round -1. */
  readonly round: number;
  /** Which part of that round computes it. */
  readonly runsIn: 'segment' | 'javascript';
  /** Whether it folds to a constant while a segment is built, since it comes from weights, shapes and pinned values. */
  readonly known: boolean;
  /** Whether it comes from weights alone. */
  readonly constant: boolean;
  /** How many nodes lie between it and the settings, if it comes from those and weights alone. Otherwise infinite. */
  readonly distance: number;
}

const WEIGHT: Availability = { round: 0, runsIn: 'segment', known: true, constant: true, distance: 0 };
const INPUT: Availability = { round: -1, runsIn: 'javascript', known: false, constant: false, distance: Infinity };
const SETTING: Availability = { ...INPUT, distance: 0 };
/** An input of a compiled loop's body, which changes with each iteration. */
const LOOP_VARIABLE: Availability = { ...INPUT, round: 0, runsIn: 'segment' };

/** An input with more elements than this counts as data, and not as a setting. */
const MAX_SETTING_ELEMENTS = 8;
/** What is computed ahead of round 0 blocks the caller of `run()`, so its chain of nodes may be only this long. */
const MAX_EARLY_NODES = 8;
const NODES_PER_YIELD = 256;
const NO_POSITIONS: readonly number[] = [];

/** Whether a value is close enough to the settings to be computed ahead of round 0, if it is pinned. */
export const isEarly = ({ distance }: Availability): boolean => distance <= MAX_EARLY_NODES;

/** Whether the elements of `node.reads[position]` decide a shape, an axis or a choice of branch. */
export const decidesShape = (node: ResolvedNode, position: number): boolean =>
  node.form.shapeInputs?.includes(position) ?? false;

const isSetting = ({ dtype, shape }: ValueInfo): boolean =>
  dtype !== undefined &&
  /^[iu]|^bool/.test(dtype) &&
  shape !== undefined &&
  shape.reduce<number>((size, length) => size * (typeof length === 'number' ? length : NaN), 1) <= MAX_SETTING_ELEMENTS;

const compilesToLoop = (form: Form): boolean => form.repeats === true || form.control?.repeat !== undefined;

/** The availability of each value that a node reads. */
type Reads = readonly Availability[];

/** The positions of the reads that are pinned. */
const findPinned = (form: Form, reads: Reads): readonly number[] =>
  form.shapeInputs?.filter((i) => i < reads.length && !reads[i].known) ?? NO_POSITIONS;

/** A compiled node waits a round for a value that comes from JavaScript, and for a pinned one that is not early. */
function roundInSegment(reads: Reads, pinned: readonly number[]): number {
  let round = 0;
  for (let i = 0; i < reads.length; i++) {
    const waits = reads[i].runsIn === 'javascript' || (!reads[i].known && pinned.includes(i) && !isEarly(reads[i]));
    round = Math.max(round, reads[i].round + (waits ? 1 : 0));
  }
  return round;
}

/** JavaScript runs last in a round, so it can read all else of that round. */
const roundInJavaScript = (reads: Reads): number => reads.reduce((round, read) => Math.max(round, read.round), 0);

function readsOnlyKnown(form: Form, reads: Reads, pinned: readonly number[]): boolean {
  if (form.readsNoElements) return true;
  for (let i = 0; i < reads.length; i++) if (!reads[i].known && !pinned.includes(i)) return false;
  return true;
}

function readsOnlyConstants(reads: Reads): boolean {
  for (let i = 0; i < reads.length; i++) if (!reads[i].constant) return false;
  return true;
}

function distanceFromSettings(reads: Reads, pinned: readonly number[]): number {
  let distance = 0;
  for (let i = 0; i < reads.length && distance < Infinity; i++)
    if (!reads[i].constant) distance = Math.max(distance, pinned.includes(i) ? Infinity : reads[i].distance + 1);
  return distance;
}

/** The availability of every value of a graph, by name. */
export class AvailabilityTable {
  readonly #values = new Map<string, Availability>();

  /** Fills the table in. It yields often, so that the caller can time-slice it. */
  *analyse({ inputs, nodes }: Dataflow): Generator<void, this> {
    for (const input of inputs) this.#values.set(input.name, isSetting(input) ? SETTING : INPUT);
    for (let at = 0; at < nodes.length; at++) {
      if (at % NODES_PER_YIELD === 0) yield;
      this.#add(nodes[at]);
    }
    return this;
  }

  /** A name that is neither an input nor a node's output is an initializer. */
  readonly of = (name: string): Availability => this.#values.get(name) ?? WEIGHT;

  /** Records a node's outputs. Returns whether the node compiles with nothing pinned, as all in a compiled body must. */
  #add(node: ResolvedNode): boolean {
    const { form, outputs } = node;
    const reads = node.reads.map(this.of);
    const pinned = findPinned(form, reads);
    const hasKnownReads = readsOnlyKnown(form, reads, pinned);
    // An operator that is written in JavaScript is folded while the segment is built, if its inputs are known by then.
    const isCompiled = form.control ? this.#addBodies(node) : !form.compute || (hasKnownReads && !form.neverFolds);
    const mayFold = isCompiled && !compilesToLoop(form);

    const round = isCompiled ? roundInSegment(reads, pinned) : roundInJavaScript(reads);
    const runsIn = isCompiled ? 'segment' : 'javascript';
    const constant = mayFold && readsOnlyConstants(reads);
    const distance = mayFold ? distanceFromSettings(reads, pinned) : Infinity;
    for (let i = 0; i < outputs.length; i++) {
      if (!outputs[i]) continue;
      const known = mayFold && (form.control ? this.#isKnownInEveryBody(node, i) : hasKnownReads);
      this.#values.set(outputs[i], { round, runsIn, known, constant, distance });
    }
    return isCompiled && pinned.length === 0;
  }

  /** Records the values inside a control-flow node's bodies. Returns whether the node compiles, bodies and all. */
  #addBodies({ form, bodies }: ResolvedNode): boolean {
    if (compilesToLoop(form)) {
      for (const { name } of bodies.flatMap(({ inputs }) => inputs)) this.#values.set(name, LOOP_VARIABLE);
    } else if (!form.control?.choose) return false;
    return bodies.every(({ nodes }) => nodes.every((inner) => this.#add(inner)));
  }

  #isKnownInEveryBody({ bodies }: ResolvedNode, output: number): boolean {
    return bodies.every(({ outputs }) => this.of(outputs[output]?.name).known);
  }
}
