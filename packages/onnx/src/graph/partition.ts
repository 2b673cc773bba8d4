// Cuts a graph into the stages that a run goes through.
// - A *segment* is a part of the graph that is compiled as one, because every shape in it follows from the shapes of
// its inputs.
// - A *host stage* is one node that cannot be compiled, such as Unique or a Loop whose shapes change. It runs in
// JavaScript.
// - A *stage* is either of those. A run executes its stages one after another.
// - A *prelude* is a segment that reads only weights and settings. It runs before the stages, and its results are kept
// from run to run.
//
// Most models are one segment, because their sizes and axes come from weights and from other tensors' shapes, and so
// fold to constants while the segment is built. A node that takes a size, an axis or a choice of branch from data goes
// into a later segment than that data. The data is *pinned* there: the segment is built for its value.
// `availability.ts` decides where each node goes, and has a worked example.
import { drain } from '@heddle/types';
import { findAppendAxes } from './append-axes.js';
import { type Availability, AvailabilityTable, decidesShape, isEarly } from './availability.js';
import { type Body, type Dataflow, makeNode, type ResolvedNode } from './nodes.js';
import { findRangeChecks, type RangeCheck } from './range-errors.js';

/** A part of a graph that compiles as one. */
export interface Segment {
  /** The model's inputs and earlier segments' outputs that it computes on. */
  readonly inputs: readonly string[];
  /** The values whose elements decide its shapes. The segment is specialised for them: see `pinned-values.ts`. */
  readonly pinned: readonly string[];
  readonly nodes: readonly ResolvedNode[];
  readonly outputs: readonly string[];
  /** The outputs that later segments compute on. A 16-bit float among them is also handed on in float32. */
  readonly carried: ReadonlySet<string>;
  /**
   * Whether a later stage reads an output. That stage may round it, compare it or take a size from it, so the segment
   * must be compiled with `exactResults`.
   */
  readonly isRead: boolean;
  /**
   * For each of `inputs`, the axis along which the segment appends to it, if it does nothing else with its elements.
   */
  readonly appendAxes: readonly (number | undefined)[];
  /** The nodes in it whose range errors are to be reworded. */
  readonly rangeChecks: readonly RangeCheck[];
  /**
   * Set if the segment was restored from the cache on disk, and so has no `nodes`. Calling it parses the model, and
   * gives the complete segment with the graph that it belongs to.
   */
  readonly reload?: () => Generator<void, readonly [Segment, Dataflow]>;
}

/** A stage that runs one node in JavaScript. */
export interface HostStage {
  readonly node: ResolvedNode;
  readonly reads: readonly string[];
  /** The graphs that the node runs. Each takes its body's inputs, then the outer values that the body captures. */
  readonly bodies: readonly Dataflow[];
}

export interface Partition {
  /** Segments that read only weights and settings, and so seldom have to run again. They come first. */
  readonly preludes: readonly Segment[];
  readonly stages: readonly (Segment | HostStage)[];
}

const isIn = (value: Availability, round: number, runsIn: Availability['runsIn']): boolean =>
  value.round === round && value.runsIn === runsIn;

/** The nodes that `outputs` depend on, in order. The search stops at each read for which `isGiven` returns true. */
function nodesLeadingTo(
  nodes: readonly ResolvedNode[],
  outputs: Iterable<string>,
  isGiven: (node: ResolvedNode, read: number) => boolean,
): ResolvedNode[] {
  const missing = new Set(outputs);
  const found: ResolvedNode[] = [];
  for (let at = nodes.length - 1; at >= 0 && missing.size > 0; at--) {
    const node = nodes[at];
    // Plain loops, since this runs once for each node before V8 has optimised anything.
    let isNeeded = false;
    for (let i = 0; i < node.outputs.length; i++) if (missing.delete(node.outputs[i])) isNeeded = true;
    if (!isNeeded) continue;
    found.push(node);
    for (let i = 0; i < node.reads.length; i++) if (node.reads[i] && !isGiven(node, i)) missing.add(node.reads[i]);
  }
  return found.reverse();
}

/** For a Loop, a second body that runs many iterations in one compiled loop. The list is empty for other operators. */
function batchOf(node: ResolvedNode): Body[] {
  const form = node.form.control?.batch;
  if (!form) return [];
  const [body] = node.bodies;
  const names = (role: string, length: number): string[] =>
    Array.from({ length }, (_, i) => `\0${role} ${i} of ${node.outputs.join()}`);
  const [inputs, outputs] = [names('input', body.inputs.length), names('output', body.outputs.length + 1)];
  const [takes, gives] = [inputs, outputs].map((list) => list.map((name) => ({ name })));
  return [
    { inputs: takes, outputs: gives, nodes: [makeNode({ ...node, form, inputs, outputs })], captures: body.captures },
  ];
}

function makeHostStage(node: ResolvedNode, flow: Dataflow, availability: AvailabilityTable): HostStage {
  const isConstant = (name: string): boolean => availability.of(name).constant;
  // Each body gets its own copy of the nodes that compute the constants it captures, so that the compiler folds and
  // packs them like the body's own weights.
  const toFlow = ({ inputs, outputs, nodes, captures }: Body): Dataflow => ({
    ...flow,
    inputs: [...inputs, ...captures.filter((name) => !isConstant(name)).map((name) => ({ name }))],
    outputs,
    nodes: [...nodesLeadingTo(flow.nodes, captures.filter(isConstant), () => false), ...nodes],
  });
  const compilesWhole = (batch: Dataflow): boolean =>
    isIn(drain(new AvailabilityTable().analyse(batch)).of(batch.outputs[0].name), 0, 'segment');
  const bodies = [...node.bodies.map(toFlow), ...batchOf(node).map(toFlow).filter(compilesWhole)];
  return { node, bodies, reads: node.reads.filter((name, i) => name && (i < node.inputs.length || !isConstant(name))) };
}

/** Cuts a graph into stages. Nodes that no output depends on are left out. It yields often, for time slicing. */
export function* partitionGraph(flow: Dataflow): Generator<void, Partition> {
  const availability = yield* new AvailabilityTable().analyse(flow);
  /** For each round, the values that its segment and its JavaScript must hand to later stages or to the caller. */
  const requested: Record<Availability['runsIn'], Set<string>[]> = { segment: [], javascript: [] };
  const request = (name: string): void => {
    const { round, runsIn } = availability.of(name);
    if (round >= 0) (requested[runsIn][round] ??= new Set()).add(name);
  };
  /** What later stages read in any way. Stages are made last to first, so this is complete when a stage is made. */
  const read = new Set<string>();
  /** The part of `read` that later segments compute on. */
  const carried = new Set<string>();
  /** The outputs of the first prelude: values that come from weights alone, and that JavaScript reads. */
  const constants = new Set<string>();
  /** The outputs of the second prelude: pinned values that follow from the settings. */
  const settings = new Set<string>();

  function makeHostStages(round: number): HostStage[] {
    const nodes = nodesLeadingTo(
      flow.nodes,
      requested.javascript[round],
      (node, i) => !isIn(availability.of(node.reads[i]), round, 'javascript'),
    );
    const stages = nodes.map((node) => makeHostStage(node, flow, availability));
    for (const name of stages.flatMap(({ reads }) => reads)) {
      read.add(name);
      if (availability.of(name).constant) constants.add(name);
      else request(name);
    }
    return stages;
  }

  function makeSegment(round: number, outputs: readonly string[]): Segment {
    const [inputs, pinned] = [new Set<string>(), new Set<string>()];
    const nodes = nodesLeadingTo(flow.nodes, outputs, (node, i) => {
      const name = node.reads[i];
      const value = availability.of(name);
      // A known value folds to a constant, so each segment that needs it takes in the nodes that compute it.
      if (value.known || (isIn(value, round, 'segment') && !decidesShape(node, i))) return false;
      (decidesShape(node, i) ? pinned : inputs).add(name);
      return true;
    });
    const own = {
      rangeChecks: findRangeChecks(nodes),
      carried: new Set(outputs.filter((name) => carried.has(name))),
      isRead: outputs.some((name) => read.has(name)),
    };
    for (const name of [...inputs, ...pinned]) read.add(name);
    for (const name of inputs) {
      carried.add(name);
      request(name);
    }
    for (const name of pinned) {
      if (isEarly(availability.of(name)) && availability.of(name).round >= 0) settings.add(name);
      else request(name);
    }
    const free = [...inputs].filter((name) => !pinned.has(name));
    return { inputs: free, pinned: [...pinned], nodes, outputs, appendAxes: findAppendAxes(nodes, free), ...own };
  }

  for (const { name } of flow.outputs) request(name);
  const backward: (Segment | HostStage)[][] = [];
  for (let round = Math.max(requested.segment.length, requested.javascript.length) - 1; round >= 0; round--) {
    yield;
    if (requested.javascript[round]) backward.push(makeHostStages(round));
    yield;
    if (requested.segment[round]) backward.push([makeSegment(round, [...requested.segment[round]])]);
  }
  const preludes = [constants, settings].filter(({ size }) => size > 0).map((names) => makeSegment(0, [...names]));
  return { preludes, stages: backward.reverse().flat() };
}
