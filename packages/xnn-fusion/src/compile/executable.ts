import type { TensorType } from '@heddle/types';
import type { Node } from '../graph/node.js';
import { byteLengthOf } from '../graph/shape.js';
import { abortError } from '../runtime/driver.js';
import { launch, type LaunchOptions, launchSync, type LoadedProgram, takeTurn, warmUp } from '../runtime/launch.js';
import { type Access, type Storage, withAccesses } from '../runtime/storage.js';
import { compile, type Compiled, type CompileOptions, cyclesOf, sourcesOf } from './compile.js';
import { type Explanation, explain } from './explain.js';
import { load } from './load.js';

/** A graph, which compiles and loads itself on its first run. Overlapping runs share all of it but their scratch. */
export class Executable {
  readonly resultTypes: readonly TensorType[];
  readonly resultBytes: readonly number[];
  /** The constants that it was built on. */
  readonly sources: ReadonlySet<Storage>;
  readonly #options: CompileOptions;
  /** The graph, until it has been compiled. */
  #graph: readonly Node[];
  /** The plan, until it has been loaded. Kept for every cached shape, it would be most of the collector's work. */
  #compiled: Compiled | undefined;
  #explanation: Explanation | undefined;
  /** Gives back what loading has taken. */
  readonly #releases: (() => void)[] = [];
  #loading: Generator<void, LoadedProgram> | undefined;
  #loaded: LoadedProgram | undefined;
  #holders = 1;

  constructor(results: readonly Node[], options: CompileOptions) {
    this.resultTypes = results.map(({ dtype, shape }) => ({ dtype, shape: Object.freeze([...shape]) }));
    this.resultBytes = results.map(byteLengthOf);
    this.#graph = results;
    this.#options = options;
    this.sources = sourcesOf(results);
    for (const source of this.sources) source.retain();
  }

  explain(): Explanation {
    if (this.#explanation) return this.#explanation;
    for (const steps = this.#compile(); ;) {
      const { done, value } = steps.next();
      if (done) return explain(value);
    }
  }

  /** `accesses` are its parameters, then its results. */
  runSync(accesses: readonly Access[], options: LaunchOptions): void {
    const externals = accesses.map(({ storage, begin, end, writes }) => {
      storage.checkIdle(begin, end, writes, this.#options.name);
      return storage.address + begin;
    });
    this.runSyncAt(externals, options);
  }

  /** Like `runSync`, on addresses that the caller has found idle. */
  runSyncAt(externals: readonly number[], options: LaunchOptions): void {
    while (!this.#loaded) this.#loadSome();
    launchSync(this.#loaded, externals, options);
  }

  async run(accesses: readonly Access[], options: LaunchOptions): Promise<void> {
    this.#holders++;
    try {
      await withAccesses(accesses, this.#options.name, options.signal, async () => {
        while (!this.#loaded) {
          if (options.signal?.aborted) throw abortError(this.#options.name, options.signal);
          const turn = takeTurn();
          if (turn) await turn;
          else this.#loadSome(options);
        }
        await launch(
          this.#loaded,
          accesses.map(({ storage, begin }) => storage.address + begin),
          options,
        );
      });
    } finally {
      this.release();
    }
  }

  /** Frees it, once the runs under way have finished. */
  release(): void {
    if (--this.#holders > 0) return;
    this.#unload();
    for (const source of this.sources) source.release();
  }

  *#compile(): Generator<void, Compiled> {
    this.#compiled ??= yield* compile(this.#graph, this.#options);
    this.#graph = [];
    return this.#compiled;
  }

  *#load(forPool: LaunchOptions | undefined): Generator<void, LoadedProgram> {
    const compiled = yield* this.#compile();
    if (forPool) warmUp(compiled.target.engine, cyclesOf(compiled), forPool);
    this.#explanation = explain(compiled);
    const loaded = yield* load(compiled, this.#explanation, (release) => this.#releases.push(release));
    this.#compiled = undefined;
    return loaded;
  }

  /** `forPool` are the options of a run that a worker may drive. */
  #loadSome(forPool?: LaunchOptions): void {
    this.#loading ??= this.#load(forPool);
    try {
      const { done, value } = this.#loading.next();
      if (done) this.#loaded = value;
    } catch (error) {
      this.#unload();
      throw error;
    }
  }

  #unload(): void {
    // Runs the clean-up of a load that was left halfway.
    this.#loading?.return(undefined as never);
    for (const release of this.#releases.splice(0)) release();
    this.#loading = this.#loaded = undefined;
  }
}
