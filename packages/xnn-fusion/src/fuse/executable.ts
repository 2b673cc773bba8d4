import { byteLengthOf, drain, sameList, type TensorType } from '@heddle/types';
import type { ProgramStore } from '../cache/program-store.js';
import {
  compile,
  type Compiled,
  compileExactly,
  type CompileOptions,
  cyclesOf,
  sourcesOf,
} from '../compile/compile.js';
import { explain, type Explanation } from '../compile/explain.js';
import { load } from '../compile/load.js';
import type { Defer } from '../compile/weights.js';
import { isSize, valueOf } from '../graph/dim.js';
import type { Node } from '../graph/node.js';
import type { Scope } from '../graph/scope.js';
import type { Signature } from '../graph/signature.js';
import { launch, type LaunchOptions, launchSync } from '../runtime/launch.js';
import type { LoadedProgram, SizedProgram } from '../runtime/loaded-program.js';
import { SHORT_CYCLES } from '../runtime/program.js';
import { type Access, type Storage, withAccesses } from '../runtime/storage.js';
import { teamFor } from '../runtime/team.js';
import { TimeSlicedWork } from '../runtime/time-sliced-work.js';
import { domain, setupDomain } from '../runtime/tracing.js';
import { warmUp } from '../runtime/workers.js';
import { SIZES_REPEAT, symbolsChanged } from './recompile-reasons.js';

/** One of an executable's programs. It serves the sizes that the guards of its `scope` admit. */
interface Entry {
  readonly loaded: LoadedProgram;
  readonly scope: Scope;
  /**
   * Set for a *general* program, whose sizes are symbols, and not for an *exact* one, whose sizes are numbers.
   * `rewritten` is the graph from which an exact one can be made. A program from the cache on disk lacks it.
   */
  general: { readonly steps: number; readonly rewritten?: Pick<Compiled, 'graph' | 'layers'> } | undefined;
  /** The functions that free its code and weights. */
  readonly releases: (() => void)[];
  /** A count of references: one while the executable lists it, and one for each run under way. */
  holders: number;
}

type Loaded = Pick<Entry, 'loaded' | 'scope' | 'general'>;

interface Request {
  readonly symbols: readonly number[];
  /** Set for an asynchronous run, so that the workers that it will need can boot during the compile. */
  readonly forPool?: LaunchOptions;
  /** The general program, if an exact one is to take its place for these sizes. */
  readonly hot: Entry | undefined;
}

/** The type and the length in bytes of each result. */
export interface Results {
  readonly types: readonly TensorType[];
  readonly bytes: readonly number[];
}

/** A graph, or what builds it if only its signature has been read from the cache. */
export type Source = readonly Node[] | (() => Generator<void, readonly Node[]>);

/** The sizes of a graph that has no symbols. */
export const NO_SYMBOLS: readonly number[] = [];

/** Sizes are *hot*, and get an exact program, only once they have come this many times in a row. */
const HOT_RUNS = 3;
/**
 * Those runs must also have taken this many cycles for each step, which is several times what compiling a step takes.
 */
const HOT_CYCLES_PER_STEP = 4e6;

function releaseEntry(entry: Entry): void {
  if (--entry.holders === 0) for (const release of entry.releases.splice(0)) release();
}

/**
 * A graph, which compiles and loads itself on its first run. Overlapping runs share all of it but their scratch. If its
 * sizes change, it has a program for each range of them that needs one, and one for each set of sizes that proves hot.
 */
export class Executable {
  /** The constants that it was built on. */
  readonly sources = new Set<Storage>();
  /** For each result, the axes whose sizes change. */
  readonly varyingAxes: readonly (readonly number[])[];
  readonly #signature: Signature;
  readonly #store: ProgramStore | undefined;
  readonly #options: CompileOptions;
  readonly #capacity: number;
  readonly #work: TimeSlicedWork<Request, Entry>;
  /** Most recently used first. */
  readonly #entries: Entry[] = [];
  /**
   * A graph without symbols is dropped once it is loaded, and only its explanation is kept. Tracing its nodes would be
   * most of the garbage collector's work.
   */
  #graph: Source;
  #explanation: Explanation | undefined;
  /** What `explain` compiled last, which a run may then load. */
  #compiled: Compiled | undefined;
  /** The symbols of the latest compile, from which a profile learns why there is another. */
  #compiledFor: readonly number[] | undefined;
  #results: { readonly symbols: readonly number[]; readonly types: TensorType[]; readonly bytes: number[] } | undefined;
  /**
   * The latest sizes, with how many runs in a row have had them and those runs' cycles. `hot` is set once they are hot.
   */
  #streak = { symbols: NO_SYMBOLS, runs: 0, cycles: 0, hot: undefined as Entry | undefined };
  #holders = 1;

  /**
   * @param capacity The most programs to keep.
   * @internal
   */
  constructor(source: Source, signature: Signature, options: CompileOptions, capacity: number, store?: ProgramStore) {
    this.#signature = signature;
    this.#store = store;
    this.varyingAxes = signature.results.map(({ dims }) => dims.flatMap((size, axis) => (isSize(size) ? axis : [])));
    this.#graph = source;
    this.#options = options;
    this.#capacity = capacity;
    this.#work = new TimeSlicedWork(
      options.name,
      (request) => this.#find(request),
      (request) => this.#load(request),
    );
    if (typeof source !== 'function') this.#retain(source);
  }

  resultsFor(symbols: readonly number[]): Results {
    if (this.#results && sameList(this.#results.symbols, symbols)) return this.#results;
    const types: TensorType[] = [];
    const bytes: number[] = [];
    // A decoder has dozens of results of one type.
    this.#signature.results.forEach(({ dtype, dims }, i, all) => {
      const isAsLast = i > 0 && dtype === all[i - 1].dtype && sameList(dims, all[i - 1].dims);
      types.push(isAsLast ? types[i - 1] : { dtype, shape: Object.freeze(dims.map((size) => valueOf(size, symbols))) });
      bytes.push(isAsLast ? bytes[i - 1] : byteLengthOf(types[i]));
    });
    this.#results = { symbols, types, bytes };
    return this.#results;
  }

  explain(symbols: readonly number[]): Explanation {
    return this.#explanation ?? explain((this.#compiled = drain(this.#compile(symbols))), symbols);
  }

  /** `accesses` are its parameters, then its results. */
  runSync(accesses: readonly Access[], symbols: readonly number[], options: LaunchOptions): void {
    const externals = accesses.map(({ storage, begin, end, writes }) => {
      storage.checkIdle(begin, end, writes, this.#options.name);
      return storage.address + begin;
    });
    this.runSyncAt(externals, symbols, options);
  }

  /** Like `runSync`, on addresses. The caller has checked that no unfinished run conflicts with this one. */
  runSyncAt(externals: readonly number[], symbols: readonly number[], options: LaunchOptions): void {
    const entry =
      symbols.length === 0 && this.#entries.length > 0 ? this.#entries[0] : this.#work.getSync(this.#request(symbols));
    launchSync(this.#size(entry, symbols), externals, options);
  }

  /**
   * The program for these sizes, if it is loaded and short. The caller must run it at once, before it can be evicted.
   */
  takeIfShort(symbols: readonly number[]): SizedProgram | undefined {
    const entry = this.#work.tryGet(this.#request(symbols));
    return entry && entry.loaded.sized(symbols).cycles < SHORT_CYCLES ? this.#size(entry, symbols) : undefined;
  }

  async run(accesses: readonly Access[], symbols: readonly number[], options: LaunchOptions): Promise<void> {
    this.#holders++;
    try {
      await withAccesses(accesses, this.#options.name, options.signal, () =>
        this.runAt(
          accesses.map(({ storage, begin }) => storage.address + begin),
          symbols,
          options,
        ),
      );
    } finally {
      this.release();
    }
  }

  /** Like `run`, on addresses that nothing else writes to meanwhile. */
  async runAt(externals: readonly number[], symbols: readonly number[], options: LaunchOptions): Promise<void> {
    const request = this.#request(symbols, options);
    const hold = (entry: Entry): Entry => (entry.holders++, entry);
    let entry = this.#work.tryGet(request);
    this.#holders++;
    try {
      entry = entry ? hold(entry) : await this.#work.get(request, options.signal, hold);
      await launch(this.#size(entry, symbols), externals, options);
    } finally {
      if (entry) releaseEntry(entry);
      this.release();
    }
  }

  /** Frees it, once the runs under way have finished. */
  release(): void {
    if (--this.#holders > 0) return;
    this.#work.abandon();
    for (const entry of this.#entries.splice(0)) releaseEntry(entry);
    for (const source of this.sources) source.release();
  }

  #request(symbols: readonly number[], forPool?: LaunchOptions): Request {
    return { symbols, forPool, hot: sameList(this.#streak.symbols, symbols) ? this.#streak.hot : undefined };
  }

  /** The program that serves a request, which it moves to the front. An exact one is preferred to a general one. */
  #find({ symbols, hot }: Request): Entry | undefined {
    const entries = this.#entries;
    let at = entries.findIndex(({ general, scope }) => !general && scope.admits(symbols));
    if (at < 0 && !hot) at = entries.findIndex(({ scope }) => scope.admits(symbols));
    if (at > 0) entries.unshift(...entries.splice(at, 1));
    return at < 0 ? undefined : entries[0];
  }

  /** Works out a program's sizes for one run, and counts that run toward their becoming hot. */
  #size(entry: Entry, symbols: readonly number[]): SizedProgram {
    const sized = entry.loaded.sized(symbols);
    if (symbols.length === 0) return sized;
    if (!sameList(this.#streak.symbols, symbols)) this.#streak = { symbols, runs: 0, cycles: 0, hot: undefined };
    const streak = this.#streak;
    streak.cycles += sized.cycles;
    if (++streak.runs >= HOT_RUNS && entry.general && streak.cycles >= HOT_CYCLES_PER_STEP * entry.general.steps)
      streak.hot = entry;
    return sized;
  }

  #retain(graph: readonly Node[]): void {
    for (const source of sourcesOf(graph)) this.sources.add(source);
    for (const source of this.sources) source.retain();
  }

  *#compile(symbols: readonly number[]): Generator<void, Compiled> {
    if (this.#compiled?.scope.admits(symbols)) return this.#compiled;
    if (typeof this.#graph === 'function') {
      const graph = yield* this.#graph();
      // A synchronous `explain` may have built the graph too, while this generator was paused.
      if (typeof this.#graph === 'function') this.#retain((this.#graph = graph));
    }
    const [before, options] = [this.#compiledFor, this.#options];
    this.#compiledFor = symbols;
    const reason = before
      ? symbolsChanged(this.#signature.pattern, before, symbols, options.inputNames)
      : options.reason;
    return yield* compile(this.#graph as readonly Node[], { ...options, reason }, symbols);
  }

  *#compileExactly({ general }: Entry, symbols: readonly number[]): Generator<void, Compiled> {
    const { graph, layers } = general?.rewritten ?? (yield* this.#compile(symbols));
    return yield* compileExactly(graph, { ...this.#options, layers, reason: SIZES_REPEAT }, symbols);
  }

  *#compileAndLoad({ symbols, forPool, hot }: Request, defer: Defer): Generator<void, Loaded> {
    const compiled = yield* hot ? this.#compileExactly(hot, symbols) : this.#compile(symbols);
    const { graph, layers, steps, scope, isFixed } = compiled;
    const { engine } = compiled.target;
    using _ = setupDomain.scope('codegen', { label: compiled.name, async: true });
    if (forPool && !teamFor(engine, forPool)) warmUp(engine, valueOf(cyclesOf(compiled), symbols), forPool);
    using stored = this.#store?.openWeights();
    const contents = yield* load(compiled, defer, stored);
    if (this.#store) yield* this.#store.save(this.#signature, compiled, contents);
    this.#compiled = undefined;
    if (symbols.length === 0) {
      this.#explanation = explain(compiled, symbols);
      this.#graph = [];
    }
    const general = isFixed ? undefined : { steps: steps.length, rewritten: { graph, layers } };
    return { loaded: contents.loaded, scope, general };
  }

  *#restore({ symbols, hot }: Request, defer: Defer): Generator<void, Loaded | undefined> {
    using _ = this.#store && domain.scope('load', { label: 'read the cache', async: true });
    const found = this.#store && (yield* this.#store.restore(this.#signature, symbols, hot !== undefined, defer));
    return found && { ...found, general: found.isFixed ? undefined : { steps: found.steps } };
  }

  *#load(request: Request): Generator<void, void> {
    const releases: (() => void)[] = [];
    const defer: Defer = (release) => releases.push(release);
    try {
      const loaded = (yield* this.#restore(request, defer)) ?? (yield* this.#compileAndLoad(request, defer));
      this.#entries.unshift({ ...loaded, releases: releases.splice(0), holders: 1 });
    } catch (error) {
      const { hot } = request;
      if (!hot || hot.general?.rewritten) throw error;
      // An exact program was only an optimisation. If the graph of a cached general one cannot be built again, that one
      // goes on serving these sizes, and is marked so that this is not tried again.
      hot.general = undefined;
    } finally {
      for (const release of releases) release();
    }
    for (const oldest of this.#entries.splice(this.#capacity)) releaseEntry(oldest);
  }
}
