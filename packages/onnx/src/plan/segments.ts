// Cuts a graph into segments, in each of which every shape follows from the shapes of its inputs.
//
// Most models are one segment, because their sizes and axes are *known*: they come from weights and from other
// tensors' shapes, and fold to constants while the segment is built. A step that takes a size or an axis from data goes
// into a later segment than that data, and the data is *pinned* there: the segment is built for its value.
import type { Graph } from './graph.js';
import type { Step } from './steps.js';

/** A part of a graph that compiles as one. */
export interface Segment {
  /** Set if its steps run in JavaScript instead. */
  readonly host: boolean;
  /** The model's inputs and earlier segments' outputs that it computes on. */
  readonly inputs: readonly string[];
  /** Those whose elements decide its shapes. */
  readonly pinned: readonly string[];
  readonly steps: readonly Step[];
  readonly outputs: readonly string[];
}

interface Origin {
  /** The first segment that can compute the value. A model's inputs come before all, at -1. */
  readonly stage: number;
  readonly known: boolean;
}

const decidesShape = (step: Step, input: number): boolean => step.form.shapeInputs?.includes(input) ?? false;

function traceOrigins(graph: Graph): Map<string, Origin> {
  const origins = new Map<string, Origin>();
  for (const { name } of graph.inputs) origins.set(name, { stage: -1, known: false });
  for (const name of graph.initializers.keys()) origins.set(name, { stage: 0, known: true });
  for (const step of graph.steps) {
    let stage = 0;
    let known = true;
    step.inputs.forEach((name, i) => {
      const input = origins.get(name);
      if (!input) return;
      const pinned = !input.known && decidesShape(step, i);
      stage = Math.max(stage, input.stage + (pinned ? 1 : 0));
      known &&= input.known || pinned || step.form.readsNoElements === true;
    });
    // Compiled segments have the even stages. A step in JavaScript needs even known inputs to be computed first.
    if (step.form.compute && !known) stage += stage % 2 === 0 ? 1 : 0;
    else stage += stage % 2;
    for (const name of step.outputs.filter(Boolean)) origins.set(name, { stage, known });
  }
  return origins;
}

/** The segments that compute a graph's outputs, in order. Steps that no output depends on are left out. */
export function planSegments(graph: Graph): Segment[] {
  const origins = traceOrigins(graph);
  const originOf = (name: string): Origin => origins.get(name) as Origin;
  const wanted = new Set(graph.outputs.map(({ name }) => name));
  const last = [...wanted].reduce((stage, name) => Math.max(stage, originOf(name).stage), -1);
  const backward = graph.steps.toReversed();
  const segments: Segment[] = [];

  for (let stage = last; stage >= 0; stage--) {
    const outputs = [...wanted].filter((name) => originOf(name).stage === stage);
    const computed = new Set(outputs);
    const inputs = new Set<string>();
    const pinned = new Set<string>();
    const steps: Step[] = [];
    for (const step of backward) {
      if (!step.outputs.some((name) => computed.has(name))) continue;
      steps.push(step);
      step.inputs.forEach((name, i) => {
        if (name === '') return;
        // A known value costs nothing at run time, so each segment that needs it works it out afresh.
        if (originOf(name).known ? stage % 2 === 0 : originOf(name).stage === stage) computed.add(name);
        else (decidesShape(step, i) ? pinned : inputs).add(name);
      });
    }
    for (const name of [...inputs, ...pinned]) wanted.add(name);
    if (outputs.length === 0) continue;
    const unpinned = [...inputs].filter((name) => !pinned.has(name));
    segments.push({ host: stage % 2 === 1, inputs: unpinned, pinned: [...pinned], steps: steps.reverse(), outputs });
  }
  return segments.reverse();
}
