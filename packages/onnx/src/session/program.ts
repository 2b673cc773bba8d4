import { drain, hasTurn, type TensorData } from '@heddle/types';
import type { Flow } from '../plan/origins.js';
import { type Plan, planSegments, type Segment } from '../plan/segments.js';
import { copyOf } from '../tensor-data.js';
import { CompiledSegment, Prelude, type SegmentOptions } from './compiled-segment.js';
import { HeapValue } from './heap-value.js';
import { HostRunner } from './host-step.js';
import type { Runner, Values } from './stage.js';

function detach(values: Values, names: readonly string[]): void {
  for (const name of names) {
    const value = values.get(name) as TensorData;
    if (!(value instanceof HeapValue)) values.set(name, copyOf(value));
  }
}

/**
 * Gives what is to run in the place of a stage.
 * @param isLast Nothing in the whole model reads what the stage computes.
 */
export type Intercept = (stage: CompiledSegment | HostRunner, isLast: boolean) => Runner;

/** Runs a graph. Each segment compiles when it first meets shapes that none of its programs serves. */
export class Program implements Runner {
  readonly #preludes: readonly Prelude[];
  readonly #stages: readonly Runner[];
  /** The feeds that are outputs too. */
  readonly #returned: readonly string[];
  /** Those, and the feeds that are still needed after a first compiled segment has taken its own copies. */
  readonly #outlasting: readonly string[];

  /** @param isNested Its values are then left in ordinary memory, since nothing would free them from the heap. */
  constructor(
    flow: Flow,
    { preludes, stages }: Plan,
    options: SegmentOptions,
    intercept: Intercept = (stage) => stage,
    isNested = false,
  ) {
    const exact = { ...options, exactResults: true };
    const compile = (nested: Flow): Runner =>
      new Program(nested, drain(planSegments(nested)), exact, (stage) => intercept(stage, false), true);
    const compiled = (segment: Segment, staysInHeap = false): CompiledSegment =>
      new CompiledSegment(segment, flow, segment.isRead ? exact : options, staysInHeap);
    this.#preludes = preludes.map((segment) => new Prelude(segment, intercept(compiled(segment), false)));
    this.#stages = stages.map((stage, i) =>
      intercept('step' in stage ? new HostRunner(stage, compile) : compiled(stage, !isNested), i === stages.length - 1),
    );

    const feeds = flow.inputs.map(({ name }) => name);
    const outputs = new Set(flow.outputs.map(({ name }) => name));
    const later = new Set(
      stages.flatMap((stage, i) => ('step' in stage ? stage.reads : i > 0 ? [...stage.inputs, ...stage.pinned] : [])),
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
