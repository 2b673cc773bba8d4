import type { TensorData } from '@heddle/types';
import { fuse, type Fused, type FuseOptions, type Tensor, type Value } from '@heddle/xnn-fusion';
import { bytesOf, elementTypes } from '../element-types.js';
import { within } from '../errors.js';
import { describeStep } from '../plan/steps.js';
import type { Graph } from '../plan/graph.js';
import { lowerSegment } from '../plan/lower.js';
import { planSegments, type Segment } from '../plan/segments.js';

/** The tensors of one run, by name: at first the feeds, and then each segment's outputs too. */
export type Values = Map<string, TensorData>;

/** What a program does in turn. Each stage reads from the values of a run, and adds its own. */
interface Stage {
  readonly reads: readonly string[];
  run(values: Values, signal: AbortSignal | undefined): Promise<void>;
  runSync(values: Values): void;
  dispose(): void;
}

/** How many sets of pinned values a segment stays compiled for. */
const MAX_VARIANTS = 32;

const pick = (values: Values, names: readonly string[]): TensorData[] =>
  names.map((name) => values.get(name) as TensorData);

/** A copy that owns its buffer. `slice()` would not do: on a Node `Buffer` it copies nothing. */
function copyOf({ dtype, shape, data }: TensorData): TensorData {
  const copy = new elementTypes[dtype].array(data.length);
  bytesOf(copy).set(bytesOf(data));
  return { dtype, shape, data: copy };
}

class CompiledSegment implements Stage {
  readonly reads: readonly string[];
  readonly #segment: Segment;
  readonly #graph: Graph;
  readonly #options: FuseOptions;
  /** By pinned values, least recently used first. */
  readonly #variants = new Map<string, Fused<Value[]>>();

  constructor(segment: Segment, graph: Graph, options: FuseOptions) {
    this.reads = [...segment.inputs, ...segment.pinned];
    this.#segment = segment;
    this.#graph = graph;
    this.#options = options;
  }

  async run(values: Values, signal: AbortSignal | undefined): Promise<void> {
    this.#store(await this.#variant(values).run(pick(values, this.#segment.inputs), { signal }), values);
  }

  runSync(values: Values): void {
    this.#store(this.#variant(values).runSync(pick(values, this.#segment.inputs)), values);
  }

  dispose(): void {
    for (const fused of this.#variants.values()) fused.dispose();
    this.#variants.clear();
  }

  #variant(values: Values): Fused<Value[]> {
    const pinned = pick(values, this.#segment.pinned);
    const key = pinned.map(({ dtype, shape, data }) => `${dtype} ${shape} ${data}`).join(';');
    const fused = this.#variants.get(key) ?? this.#fuse(pinned.map(copyOf));
    this.#variants.delete(key);
    this.#variants.set(key, fused);
    if (this.#variants.size > MAX_VARIANTS) {
      const [[oldest, evicted]] = this.#variants;
      this.#variants.delete(oldest);
      evicted.dispose();
    }
    return fused;
  }

  #fuse(pinned: readonly TensorData[]): Fused<Value[]> {
    return fuse((g, ...inputs) => {
      const constants = pinned.map(({ data, shape, dtype }) => g.constant(data, shape, dtype));
      return lowerSegment(g, this.#segment, this.#graph.initializers, [...inputs, ...constants]);
    }, this.#options);
  }

  #store(results: readonly Tensor[], values: Values): void {
    try {
      results.forEach((result, i) => {
        values.set(this.#segment.outputs[i], { dtype: result.dtype, shape: result.shape, data: result.read() });
      });
    } finally {
      for (const result of results) result.dispose();
    }
  }
}

class HostSegment implements Stage {
  readonly reads: readonly string[];
  readonly #segment: Segment;

  constructor(segment: Segment) {
    this.reads = segment.inputs;
    this.#segment = segment;
  }

  async run(values: Values): Promise<void> {
    this.runSync(values);
  }

  runSync(values: Values): void {
    for (const step of this.#segment.steps) {
      try {
        const results = [step.form.compute?.(pick(values, step.inputs), step.attributes, step.outputs.length)].flat();
        step.outputs.forEach((name, i) => name && values.set(name, results[i] as TensorData));
      } catch (error) {
        throw within(describeStep(step), error);
      }
    }
  }

  dispose(): void {}
}

/** Runs a graph. Each segment compiles when it first meets a set of shapes. */
export class Program {
  readonly #stages: readonly Stage[];
  /** The feeds that are still needed after the first stage has taken its own copies. */
  readonly #outlasting: readonly string[];

  constructor(graph: Graph, options: FuseOptions) {
    this.#stages = planSegments(graph).map((segment) =>
      segment.host ? new HostSegment(segment) : new CompiledSegment(segment, graph, options),
    );
    const later = new Set([
      ...this.#stages.slice(1).flatMap(({ reads }) => reads),
      ...graph.outputs.map(({ name }) => name),
    ]);
    this.#outlasting = graph.inputs.map(({ name }) => name).filter((name) => later.has(name));
  }

  /** Adds the graph's outputs to `values`. The feeds are not read again once this has returned its promise. */
  async run(values: Values, signal: AbortSignal | undefined): Promise<void> {
    this.#detach(values);
    for (const stage of this.#stages) await stage.run(values, signal);
  }

  runSync(values: Values): void {
    this.#detach(values);
    for (const stage of this.#stages) stage.runSync(values);
  }

  dispose(): void {
    for (const stage of this.#stages) stage.dispose();
  }

  #detach(values: Values): void {
    for (const name of this.#outlasting) values.set(name, copyOf(values.get(name) as TensorData));
  }
}
