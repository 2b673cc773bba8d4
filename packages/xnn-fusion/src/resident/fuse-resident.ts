import { optionChecker, type TensorData } from '@heddle/types';
import { CacheFolder, type CacheOptions } from '../cache/folder.js';
import type { Explanation } from '../compile/explain.js';
import { FUSE_OPTIONS, type FuseOptions, fusionFor } from '../fuse/fuse-options.js';
import type { HostInput } from '../fuse/fuse-types.js';
import type { Fusion, Match, Subgraph } from '../fuse/fusion.js';
import { toTensorData } from '../graph/host-data.js';
import type { Value } from '../graph/node.js';
import { invalid } from '../graph/shape.js';
import { TimeSlicedWork } from '../runtime/time-sliced-work.js';
import { moveOutMadeBy, type ResidentBuffer } from './buffer.js';
import { Call, capacitiesFor, type CheckedInput, toResident } from './call.js';
import { Resident } from './resident.js';
import { ShortCall } from './short-call.js';

/** An input of a `ResidentFunction`. */
export type ResidentInput = Resident | HostInput;

/** Makes the results from the inputs. A long builder may be a generator, and the event loop then turns when it yields. */
export type ResidentBuilder = (g: Subgraph, ...inputs: Value[]) => readonly Value[] | Generator<void, readonly Value[]>;

/** Options of `fuseResident`. */
export interface ResidentOptions extends FuseOptions {
  /**
   * For each input that the builder only concatenates more to, the axis of that. One program then serves every length
   * from 1 up. Otherwise a length of 1 has a program of its own, since it may broadcast.
   */
  readonly appendAxes?: readonly (number | undefined)[];
  /**
   * Keeps its programs and packed weights on disk, so that a later process need not call the builder. Every `Constant`
   * and deferred constant in the graph must have been named with `g.identify`, or nothing is found again.
   */
  readonly cache?: CacheOptions;
  /** What a profile calls the inputs, when a change of one makes the function compile again. */
  readonly inputNames?: readonly string[];
  /** What a profile gives as the reason for the first compile, if this function takes the place of another. */
  readonly compileReason?: string;
}

const checkOptions = optionChecker<ResidentOptions>('fuseResident', {
  ...FUSE_OPTIONS,
  appendAxes: true,
  cache: true,
  inputNames: true,
  compileReason: true,
});
const checkCache = optionChecker<CacheOptions>("fuseResident's cache", { folder: true, key: true });
const checkRunOptions = optionChecker<{ signal?: AbortSignal }>("A resident function's run", { signal: true });

const familyOf = (inputs: readonly CheckedInput[]): string =>
  inputs.reduce((key, { dtype, shape }) => key + dtype + ':' + shape.length, '');

/** A function made by `fuseResident`. */
export class ResidentFunction implements Disposable {
  readonly #fusion: Fusion;
  readonly #builds: TimeSlicedWork<readonly CheckedInput[], Match>;
  /** Identifies the buffers that this function made, so that `dispose` can move them out of the heap. */
  readonly #maker = {};
  /**
   * The buffers of the latest results. Any that is still held when the next run starts is given ballast for the
   * collector.
   */
  #latest: readonly ResidentBuffer[] = [];
  #short: ShortCall | undefined;

  /** @internal */
  constructor(builder: ResidentBuilder, options: ResidentOptions) {
    checkOptions(options);
    const fusion = (this.#fusion = fusionFor(builder, options));
    const [declared, appendAxes] = structuredClone([options.varyingAxes, options.appendAxes] as const);
    const { cache, inputNames, compileReason } = options;
    checkCache(cache);
    if (cache && !(cache.folder instanceof CacheFolder && typeof cache.key === 'string'))
      invalid('cache must be { folder, key }, with a folder from CacheFolder.open().');
    function* build(g: Subgraph, values: Value[]): Generator<void, unknown> {
      const built = builder(g, ...values);
      return typeof built === 'object' && built !== null && 'next' in built ? yield* built : built;
    }
    this.#builds = new TimeSlicedWork(
      fusion.name,
      (inputs) =>
        fusion.find(
          familyOf(inputs),
          inputs.map(({ shape }) => shape),
        ),
      function* (inputs) {
        const bindings = inputs.map(({ dtype, shape }) => ({ type: { dtype, shape } }));
        const varyingAxes = inputs.map((input, i) => [
          ...(declared?.[i] ?? []),
          ...((input instanceof Resident && input.varyingAxes) || []),
        ]);
        yield* fusion.trace({
          family: familyOf(inputs),
          bindings,
          build,
          varyingAxes,
          appendAxes,
          appends: true,
          cache,
          inputNames,
          compileReason,
        });
      },
    );
  }

  /** Runs on other threads, and leaves the event loop free. Inputs in ordinary memory are copied by this call. */
  async run(inputs: readonly ResidentInput[], options: { signal?: AbortSignal } = {}): Promise<Resident[]> {
    checkRunOptions(options);
    const { signal } = options;
    const checked = this.#check(inputs);
    const match = this.#builds.tryGet(checked);
    if (match) return this.#launch(match, checked, signal);
    const held: Resident[] = [];
    try {
      for (const input of checked) held.push(toResident(input, this.#maker));
      return await this.#builds.get(held, signal, (built) => this.#launch(built, held, signal));
    } finally {
      for (const input of held) input.dispose();
    }
  }

  /** Runs on this thread, with the pool's help. */
  runSync(inputs: readonly ResidentInput[]): Resident[] {
    const checked = this.#check(inputs);
    const match = this.#builds.getSync(checked);
    using call = this.#prepare(match, checked);
    match.traced.executable.runSyncAt(call.externals, call.symbols, this.#fusion);
    return call.results();
  }

  /**
   * The quickest way for a small run. If the function has been compiled for these shapes, and the run takes under a
   * millisecond on small tensors, this does it on the calling thread and gives ordinary arrays. Otherwise it does nothing.
   */
  runIfShort(inputs: readonly TensorData[]): TensorData[] | undefined {
    if (!this.#short?.fits(inputs)) {
      const match = this.#builds.tryGet(inputs);
      // A function that appends has no fast path: its results should stay in the heap, and their shapes are new in
      // every run.
      if (!match || match.traced.appends.length > 0) return undefined;
      this.#short = new ShortCall(match, inputs);
    }
    return this.#short.run(inputs, this.#fusion);
  }

  /** Compiles for these inputs without running, and tells the kernels and the memory plan. */
  explain(inputs: readonly ResidentInput[]): Explanation {
    const checked = this.#check(inputs);
    const { traced, symbols } = this.#builds.getSync(checked);
    const capacities = capacitiesFor(traced.appends, checked, traced.executable.resultsFor(symbols));
    return traced.executable.explain([...symbols, ...capacities.values()]);
  }

  /** Frees its code and packed weights, once the runs under way have finished. Its results move to ordinary memory. */
  dispose(): void {
    this.#fusion.dispose();
    this.#latest = [];
    moveOutMadeBy(this.#maker);
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  #check(inputs: readonly ResidentInput[]): CheckedInput[] {
    const { name } = this.#fusion;
    if (!Array.isArray(inputs)) invalid(`${name}: pass the inputs in an array.`);
    return inputs.map((input: ResidentInput, i) => {
      if (input instanceof Resident) return input;
      const what = `Input ${i} of ${name}`;
      if (input?.data === undefined || input.shape === undefined)
        invalid(`${what} must be a resident tensor of this thread, or { data, shape }.`);
      return toTensorData(input.data, input.shape, input.dtype, what);
    });
  }

  #prepare(match: Match, inputs: readonly CheckedInput[]): Call {
    for (const buffer of this.#latest) buffer.addGcPressure();
    const call = new Call(match, inputs, this.#maker);
    this.#latest = call.buffers;
    return call;
  }

  async #launch(match: Match, inputs: readonly CheckedInput[], signal: AbortSignal | undefined): Promise<Resident[]> {
    using call = this.#prepare(match, inputs);
    await match.traced.executable.runAt(call.externals, call.symbols, { threads: this.#fusion.threads, signal });
    return call.results();
  }
}

/**
 * Like `fuse`, for a function whose results are fed to later runs, as a decoder's cache is. A result that is an input
 * with more after it, by `concatenate`, is written in place: the input stays valid, and is not copied.
 *
 * @example
 * using append = fuseResident((g, past, row) => [g.concatenate([past, row])]);
 * [cache] = await append.run([cache, { data: row, shape: [1, 64] }]);
 */
export const fuseResident = (build: ResidentBuilder, options: ResidentOptions = {}): ResidentFunction =>
  new ResidentFunction(build, options);
