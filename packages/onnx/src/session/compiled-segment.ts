// Compiles and runs one segment. The segment is compiled once for each set of pinned values that cannot be passed as
// sizes (see `pinned-values.ts`). Each such fused function is a *specialization*, which xnn-fusion in turn compiles for
// the shapes that it is given.
import { Lru, type TensorData } from '@heddle/types';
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
import { wideName } from '../graph/half-floats.js';
import { hasWideForm, lowerSegment } from '../graph/lower.js';
import type { Dataflow } from '../graph/nodes.js';
import type { Segment } from '../graph/partition.js';
import { rewordRangeError } from '../graph/range-errors.js';
import { copyOf } from '../tensor-data.js';
import { HeapValue } from './heap-value.js';
import { joinPinned, splitPinned } from './pinned-values.js';
import { pick, type Runner, type Values, valuesEqual } from './runner.js';

/** How many specializations a segment keeps. The least recently used one is evicted. */
const MAX_SPECIALIZATIONS = 32;

export interface SegmentOptions extends FuseOptions {
  /** Where programs are kept on disk. */
  readonly folder?: CacheFolder;
}

interface Specialization {
  readonly fused: ResidentFunction;
  /** The names of the values that `fused` takes, before the inputs that carry pinned sizes. */
  readonly inputs: readonly string[];
  /** How many runs are using it. An evicted specialization is disposed only when they have all finished. */
  runs: number;
  isEvicted: boolean;
}

function disposeIfDone({ fused, runs, isEvicted }: Specialization): void {
  if (isEvicted && runs === 0) fused.dispose();
}

/** Runs a segment. `run` copies its inputs before it returns, so the caller may change them at once. */
export class CompiledSegment implements Runner {
  readonly #segment: Segment;
  readonly #flow: Dataflow;
  readonly #options: SegmentOptions;
  readonly #staysInHeap: boolean;
  /** The latest run's pinned values. They seldom change, so comparing with these saves making a key for each run. */
  #pinned: (ReturnType<typeof splitPinned> & { readonly values: readonly TensorData[] }) | undefined;
  /** The specialization for `#pinned`. */
  #latest: Specialization | undefined;
  /**
   * Each pinned value's key in the newest specialization, so that a profile can name the value that caused the next.
   */
  #fusedFor: readonly string[] | undefined;
  /** The specializations, by the key that `splitPinned` gives. */
  readonly #specializations = new Lru<string, Specialization>(MAX_SPECIALIZATIONS, (specialization) => {
    specialization.isEvicted = true;
    disposeIfDone(specialization);
  });

  /**
   * @param staysInHeap Whether results stay in the tensor heap as `HeapValue`s, which the run must free with
   * `disposeAll`.
   */
  constructor(segment: Segment, flow: Dataflow, options: SegmentOptions, staysInHeap: boolean) {
    this.#segment = segment;
    this.#flow = flow;
    this.#options = options;
    this.#staysInHeap = staysInHeap;
  }

  async run(values: Values, signal: AbortSignal | undefined): Promise<void> {
    const [specialization, inputs] = this.#prepare(values);
    specialization.runs++;
    try {
      this.#store(await specialization.fused.run(inputs, { signal }), values);
    } catch (error) {
      throw rewordRangeError(error, this.#segment.rangeChecks);
    } finally {
      specialization.runs--;
      disposeIfDone(specialization);
    }
  }

  runSync(values: Values): void {
    const [specialization, inputs] = this.#prepare(values);
    try {
      this.#store(specialization.fused.runSync(inputs), values);
    } catch (error) {
      throw rewordRangeError(error, this.#segment.rangeChecks);
    }
  }

  runIfShort(values: Values): boolean {
    const { pinned, outputs } = this.#segment;
    const specialization = this.#latest;
    if (!specialization || specialization.isEvicted || !valuesEqual(values, pinned, this.#pinned?.values ?? []))
      return false;
    const given = pick(values, specialization.inputs);
    let results: ReturnType<ResidentFunction['runIfShort']>;
    try {
      results = specialization.fused.runIfShort(pinned.length > 0 ? given.concat(this.#pinned?.carriers ?? []) : given);
    } catch (error) {
      throw rewordRangeError(error, this.#segment.rangeChecks);
    }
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
    this.#specializations.clear();
  }

  /** Adds a run's results to `values`, under the names of the segment's outputs. */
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

  /** Finds or makes the specialization for this run's pinned values, and lists the inputs to call it with. */
  #prepare(values: Values): [Specialization, ResidentInput[]] {
    if (!this.#pinned || !valuesEqual(values, this.#segment.pinned, this.#pinned.values)) {
      const copies = pick(values, this.#segment.pinned).map(copyOf);
      this.#pinned = { values: copies, ...splitPinned(copies) };
    }
    const { values: pinned, key, carriers } = this.#pinned;
    const specialization = (this.#latest =
      this.#specializations.get(key) ??
      this.#specializations.add(key, this.#fuse(key, pinned, carriers.length, values)));
    const inputs = pick(values, specialization.inputs).map((value) =>
      value instanceof HeapValue ? value.resident : value,
    );
    return [specialization, [...inputs, ...carriers]];
  }

  #fuse(key: string, pinned: readonly TensorData[], carriers: number, values: Values): Specialization {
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
    // If the model declares sizes that vary, a size that comes from data most likely varies too. Saying so at once
    // saves compiling for its first value alone.
    if (varyingAxes.some((axes) => axes?.length)) varyingAxes.push(...new Array<number[]>(carriers).fill([1]));
    const appendAxes = segment.appendAxes.map((axis, i) =>
      axis !== undefined && axis < 0 ? axis + (values.get(inputs[i]) as TensorData).shape.length : axis,
    );
    const { folder, ...options } = this.#options;
    // Names are unique in the whole model, so the names of the inputs and outputs identify what the segment computes.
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

  /** Names a new specialization's inputs for profiles, and the pinned value whose change made it necessary. */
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
