import { Lru, sameList, type TensorData } from '@heddle/types';
import {
  type CacheFolder,
  type Explanation,
  type FuseOptions,
  fuseResident,
  type Resident,
  type ResidentFunction,
  type ResidentInput,
  type ResidentOptions,
  type Subgraph,
  type Value,
} from '@heddle/xnn-fusion';
import { wideName } from '../plan/half-floats.js';
import { hasWideForm, lowerSegment } from '../plan/lower.js';
import type { Flow } from '../plan/origins.js';
import type { Segment } from '../plan/segments.js';
import { copyOf } from '../tensor-data.js';
import { HeapValue } from './heap-value.js';
import { joinPinned, splitPinned } from './pinned-values.js';
import { pick, type Runner, type Values } from './stage.js';

/** How many sets of pinned values a segment stays compiled for. */
const MAX_VARIANTS = 32;

function holds(values: Values, names: readonly string[], expected: readonly TensorData[]): boolean {
  for (let i = 0; i < names.length; i++) {
    const { dtype, shape, data } = values.get(names[i]) as TensorData;
    if (dtype !== expected[i].dtype || !sameList(shape, expected[i].shape) || !sameList(data, expected[i].data))
      return false;
  }
  return true;
}

export interface SegmentOptions extends FuseOptions {
  /** Where programs are kept on disk. */
  readonly folder?: CacheFolder;
}

interface Variant {
  readonly fused: ResidentFunction;
  /** The names of what it takes. */
  readonly inputs: readonly string[];
  /** The runs under way, which may still have to build it. It is disposed once it is evicted and they have finished. */
  runs: number;
  isEvicted: boolean;
}

function disposeIfDone({ fused, runs, isEvicted }: Variant): void {
  if (isEvicted && runs === 0) fused.dispose();
}

/** Runs a segment. It takes its copies of what it reads before `run` returns. */
export class CompiledSegment implements Runner {
  readonly #segment: Segment;
  readonly #flow: Flow;
  readonly #options: SegmentOptions;
  readonly #staysInHeap: boolean;
  /** The latest run's pinned values. They seldom change. */
  #pinned: (ReturnType<typeof splitPinned> & { readonly values: readonly TensorData[] }) | undefined;
  /** The variant for those. */
  #latest: Variant | undefined;
  /** What was compiled in of each pinned value last time, from which a profile learns why there is another variant. */
  #fusedFor: readonly string[] | undefined;
  /** By what is compiled in of the pinned values. */
  readonly #variants = new Lru<string, Variant>(MAX_VARIANTS, (variant) => {
    variant.isEvicted = true;
    disposeIfDone(variant);
  });

  /** @param staysInHeap Whether its results are `HeapValue`s, which whoever owns the values must dispose of. */
  constructor(segment: Segment, flow: Flow, options: SegmentOptions, staysInHeap: boolean) {
    this.#segment = segment;
    this.#flow = flow;
    this.#options = options;
    this.#staysInHeap = staysInHeap;
  }

  async run(values: Values, signal: AbortSignal | undefined): Promise<void> {
    const [variant, inputs] = this.#prepare(values);
    variant.runs++;
    try {
      this.#store(await variant.fused.run(inputs, { signal }), values);
    } finally {
      variant.runs--;
      disposeIfDone(variant);
    }
  }

  runSync(values: Values): void {
    const [variant, inputs] = this.#prepare(values);
    this.#store(variant.fused.runSync(inputs), values);
  }

  runIfShort(values: Values): boolean {
    const { pinned, outputs } = this.#segment;
    const variant = this.#latest;
    if (!variant || variant.isEvicted || !holds(values, pinned, this.#pinned?.values ?? [])) return false;
    const given = pick(values, variant.inputs);
    const results = variant.fused.runIfShort(pinned.length > 0 ? given.concat(this.#pinned?.carriers ?? []) : given);
    for (let i = 0, next = 0; results && i < outputs.length; i++) {
      values.set(outputs[i], results[next++]);
      if (hasWideForm(this.#segment, outputs[i], results[next - 1].dtype))
        values.set(wideName(outputs[i]), results[next++]);
    }
    return results !== undefined;
  }

  /** Compiles without running. */
  explain(values: Values): Explanation {
    const [{ fused }, inputs] = this.#prepare(values);
    return fused.explain(inputs);
  }

  dispose(): void {
    this.#variants.clear();
  }

  #store(results: readonly Resident[], values: Values): void {
    let next = 0;
    const take = (name: string): void => {
      const result = results[next++];
      if (this.#staysInHeap) return void values.set(name, new HeapValue(result));
      values.set(name, { dtype: result.dtype, shape: result.shape, data: result.read() });
      result.dispose();
    };
    for (const name of this.#segment.outputs) {
      take(name);
      if (hasWideForm(this.#segment, name, results[next - 1].dtype)) take(wideName(name));
    }
  }

  #prepare(values: Values): [Variant, ResidentInput[]] {
    if (!this.#pinned || !holds(values, this.#segment.pinned, this.#pinned.values)) {
      const copies = pick(values, this.#segment.pinned).map(copyOf);
      this.#pinned = { values: copies, ...splitPinned(copies) };
    }
    const { values: pinned, key, carriers } = this.#pinned;
    const variant = (this.#latest =
      this.#variants.get(key) ?? this.#variants.add(key, this.#fuse(key, pinned, carriers.length, values)));
    const inputs = pick(values, variant.inputs).map((value) => (value instanceof HeapValue ? value.resident : value));
    return [variant, [...inputs, ...carriers]];
  }

  #fuse(key: string, pinned: readonly TensorData[], carriers: number, values: Values): Variant {
    const [segment, flow] = [this.#segment, this.#flow];
    const inputs = [...segment.inputs, ...segment.inputs.map(wideName).filter((name) => values.has(name))];
    function* build(g: Subgraph, ...parameters: Value[]): Generator<void, Value[]> {
      const given = new Map(inputs.map((name, i) => [name, parameters[i]]));
      joinPinned(g, pinned, parameters.slice(inputs.length)).forEach((value, i) => given.set(segment.pinned[i], value));
      const [whole, around] = segment.reload ? yield* segment.reload() : [segment, flow];
      return yield* lowerSegment(g, whole, around, given);
    }
    const declared = new Map(flow.inputs.map(({ name, shape }) => [name, shape]));
    const varyingAxes = inputs.map((name) =>
      declared.get(name)?.flatMap((size, axis) => (typeof size === 'string' ? axis : [])),
    );
    // Beside lengths that are declared to change, a size that comes from data is most likely one of them.
    if (varyingAxes.some((axes) => axes?.length)) varyingAxes.push(...new Array<number[]>(carriers).fill([1]));
    const appendAxes = segment.appendAxes.map((axis, i) =>
      axis !== undefined && axis < 0 ? axis + (values.get(inputs[i]) as TensorData).shape.length : axis,
    );
    const { folder, ...options } = this.#options;
    // A name means one value in the whole model, so these say what the segment computes.
    const cache = folder && { folder, key: JSON.stringify([inputs, segment.pinned, key, segment.outputs]) };
    const fused = fuseResident(build, {
      ...options,
      varyingAxes,
      appendAxes,
      cache,
      ...this.#describe(inputs, pinned),
    });
    return { fused, inputs, runs: 0, isEvicted: false };
  }

  /** Names a new variant's inputs for profiles, and the pinned value whose change made it necessary. */
  #describe(inputs: readonly string[], pinned: readonly TensorData[]): ResidentOptions {
    const names = this.#segment.pinned;
    const parts = pinned.map((value) => splitPinned([value]));
    const changed = names.find((_, i) => this.#fusedFor && this.#fusedFor[i] !== parts[i].key);
    this.#fusedFor = parts.map(({ key }) => key);
    return {
      inputNames: [...inputs, ...parts.flatMap(({ carriers }, i) => carriers.map(() => names[i]))],
      compileReason: changed && `the value of \`${changed}\` changes`,
    };
  }
}

/** A segment on weights and settings, which runs again only when the settings change. Runs share its results. */
export class Prelude {
  readonly #segment: Segment;
  readonly #runner: Runner;
  #latest: { readonly inputs: readonly TensorData[]; readonly outputs: readonly TensorData[] } | undefined;

  constructor(segment: Segment, runner: Runner) {
    this.#segment = segment;
    this.#runner = runner;
  }

  runSync(values: Values): void {
    const { inputs, outputs } = this.#segment;
    if (this.#latest && holds(values, inputs, this.#latest.inputs)) {
      for (let i = 0; i < outputs.length; i++) values.set(outputs[i], this.#latest.outputs[i]);
    } else {
      this.#runner.runSync(values);
      this.#latest = { inputs: pick(values, inputs).map(copyOf), outputs: pick(values, outputs) };
    }
  }

  dispose(): void {
    this.#runner.dispose();
    this.#latest = undefined;
  }
}
