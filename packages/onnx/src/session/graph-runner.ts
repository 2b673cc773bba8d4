import { drain, hasTurn, type TensorData } from '@heddle/types';
import type { Dataflow } from '../graph/nodes.js';
import { type Partition, partitionGraph, type Segment } from '../graph/partition.js';
import { copyOf } from '../tensor-data.js';
import { CompiledSegment, type SegmentOptions } from './compiled-segment.js';
import { HeapValue } from './heap-value.js';
import { HostRunner } from './host-runner.js';
import { Prelude } from './prelude.js';
import type { Runner, Values } from './runner.js';

/** Replaces the named views of the caller's arrays with copies. A value in the heap cannot change, and needs none. */
function detach(values: Values, names: readonly string[]): void {
  for (const name of names) {
    const value = values.get(name) as TensorData;
    if (!(value instanceof HeapValue)) values.set(name, copyOf(value));
  }
}

/**
 * Lets `explainModel` watch a run: it returns the runner to use in place of a stage's own.
 * @param isLast Whether this is the last stage of the whole model, whose results no other stage reads.
 */
export type Intercept = (stage: CompiledSegment | HostRunner, isLast: boolean) => Runner;

/** Runs a graph's preludes and then its stages, in order. `graph/partition.ts` defines those words. */
export class GraphRunner implements Runner {
  readonly #preludes: readonly Prelude[];
  readonly #stages: readonly Runner[];
  /** The feeds that are outputs too. They are copied, so that a result never shares the caller's array. */
  readonly #returned: readonly string[];
  /**
   * The feeds that an asynchronous run must copy before it returns, since the caller may then change them: those in
   * `#returned`, and those that any stage but a first segment reads. A first segment makes its own copies.
   */
  readonly #outlasting: readonly string[];

  /**
   * @param isNested Set for the body of a control-flow node. Its results are copied out of the tensor heap at once,
   * since nothing would free them there later.
   */
  constructor(
    flow: Dataflow,
    { preludes, stages }: Partition,
    options: SegmentOptions,
    intercept: Intercept = (stage) => stage,
    isNested = false,
  ) {
    const exact = { ...options, exactResults: true };
    const compile = (nested: Dataflow): Runner =>
      new GraphRunner(nested, drain(partitionGraph(nested)), exact, (stage) => intercept(stage, false), true);
    const compiled = (segment: Segment, staysInHeap = false): CompiledSegment =>
      new CompiledSegment(segment, flow, segment.isRead ? exact : options, staysInHeap);
    this.#preludes = preludes.map((segment) => new Prelude(segment, intercept(compiled(segment), false)));
    this.#stages = stages.map((stage, i) =>
      intercept('node' in stage ? new HostRunner(stage, compile) : compiled(stage, !isNested), i === stages.length - 1),
    );

    const feeds = flow.inputs.map(({ name }) => name);
    const outputs = new Set(flow.outputs.map(({ name }) => name));
    const later = new Set(
      stages.flatMap((stage, i) => ('node' in stage ? stage.reads : i > 0 ? [...stage.inputs, ...stage.pinned] : [])),
    );
    this.#returned = feeds.filter((name) => outputs.has(name));
    this.#outlasting = feeds.filter((name) => outputs.has(name) || later.has(name));
  }

  /**
   * Adds the graph's outputs to `values`. It gives a promise unless every stage was short enough to run at once. The
   * feeds are not read again once this has returned.
   */
  start(values: Values, signal: AbortSignal | undefined): Promise<void> | undefined {
    detach(values, this.#outlasting);
    for (const prelude of this.#preludes) prelude.runSync(values);
    return this.#runFrom(0, values, signal);
  }

  async run(values: Values, signal: AbortSignal | undefined): Promise<void> {
    await this.start(values, signal);
  }

  #runFrom(first: number, values: Values, signal: AbortSignal | undefined): Promise<void> | undefined {
    const stages = this.#stages;
    let next = first;
    // Short stages run at once on this thread while its time slice lasts, unless a signal must be able to stop the run.
    while (next < stages.length && !signal && hasTurn() && stages[next].runIfShort?.(values)) next++;
    return stages[next]?.run(values, signal).then(() => this.#runFrom(next + 1, values, signal));
  }

  runSync(values: Values): void {
    detach(values, this.#returned);
    for (const prelude of this.#preludes) prelude.runSync(values);
    for (const stage of this.#stages) if (!stage.runIfShort?.(values)) stage.runSync(values);
  }

  dispose(): void {
    for (const part of [...this.#preludes, ...this.#stages]) part.dispose();
  }
}
