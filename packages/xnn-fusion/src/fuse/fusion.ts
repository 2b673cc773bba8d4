// What `fuse`, `fuseResident` and the thunks share: calling a builder to *trace* its graph, and a cache of the traced
// graphs.
import { HeddleError, Lru, type Shape, type TensorType } from '@heddle/types';
import { checkValue } from '../builder/operands.js';
import * as subgraph from '../builder/subgraph.js';
import type { CacheOptions } from '../cache/folder.js';
import { ProgramStore } from '../cache/program-store.js';
import { type Dim, isSize, symbol } from '../graph/dim.js';
import { findRegions } from '../graph/loops.js';
import { is, makeNode, type Node, sortGraph, type Value } from '../graph/node.js';
import { parameter } from '../graph/primitives.js';
import { resolve, resumeInScope, Scope } from '../graph/scope.js';
import { checkFitsMemory, invalid } from '../graph/shape.js';
import type { Append, Signature } from '../graph/signature.js';
import { dimsOf, matchPattern, type Pattern, SizeHistory } from '../graph/size-patterns.js';
import { specialise } from '../graph/specialise.js';
import { type Storage, StoredConstant } from '../runtime/storage.js';
import { setupDomain } from '../runtime/tracing.js';
import { selectTarget, type TargetChoice, targetNamed } from '../targets/targets.js';
import { Executable, NO_SYMBOLS, type Source } from './executable.js';
import { checkCount, checkFlag, type FusionOptions } from './fusion-options.js';
import { inputsChanged } from './recompile-reasons.js';

/** The operations that a builder makes its graph with. */
export type Subgraph = typeof subgraph;

/** A graph's input. It is given at each run, unless it is `captured` from a constant's bytes at `offset`. */
export interface Binding {
  readonly type: TensorType;
  readonly captured?: Storage;
  readonly offset?: number;
}

/** What one call of a builder made. It serves the inputs of one `family` that fit its signature. */
export interface TracedGraph extends Signature {
  readonly family: string;
  readonly executable: Executable;
  /** Whether the builder returned an array. */
  readonly returnsList: boolean;
  readonly unwatch: (() => void)[];
  isDropped: boolean;
}

/** A traced graph, and the values of its symbols for some inputs. */
export interface Match {
  readonly traced: TracedGraph;
  readonly symbols: readonly number[];
}

/** A request to call a builder. */
export interface Trace {
  /** Names the types and ranks of the inputs, and the constants among them. */
  readonly family: string;
  readonly bindings: readonly Binding[];
  /** It may yield now and then, to let the event loop turn. */
  readonly build: (g: Subgraph, inputs: Value[]) => Generator<void, unknown>;
  /** For each binding, the axes that are known to change. */
  readonly varyingAxes?: readonly (readonly number[] | undefined)[];
  readonly appendAxes?: readonly (number | undefined)[];
  readonly overlaps?: boolean;
  /**
   * Whether the caller can give a parameter spare capacity, so that a result that appends to it is written in place.
   */
  readonly appends?: boolean;
  /** Where to keep its programs on disk. With a cache, the builder must return an array. */
  readonly cache?: CacheOptions;
  /** For profiles: what the bindings are called, and why the function's first program is needed. */
  readonly inputNames?: readonly string[];
  readonly compileReason?: string;
}

function dropTraced(traced: TracedGraph): void {
  traced.isDropped = true;
  for (const stop of traced.unwatch) stop();
  traced.executable.release();
}

/** Frees what was compiled for a function that was never disposed. */
const abandoned = new FinalizationRegistry<Lru<TracedGraph, TracedGraph>>((tracedGraphs) => tracedGraphs.clear());

/**
 * A closure made inside `Fusion` would hold the builder too, and through that could keep an abandoned function alive.
 */
const dropper = (tracedGraphs: Lru<TracedGraph, TracedGraph>, traced: TracedGraph) => (): void =>
  tracedGraphs.drop(traced);

/**
 * Finds the results that append to a parameter of changing length. Those of one length share a symbol for their
 * capacity.
 */
function findAppends(results: readonly Node[], firstCapacitySymbol: number): Append[] {
  const appends: Append[] = [];
  const lengths: Dim[] = [];
  results.forEach((node, result) => {
    const [first] = node.inputs;
    if (!is(node, 'concatenate') || !is(first, 'parameter') || !isSize(first.dims[node.op.axis])) return;
    const [{ axis }, parameter] = [node.op, first.op.index];
    if (appends.some((other) => other.parameter === parameter)) return;
    if (!lengths.includes(node.dims[axis])) lengths.push(node.dims[axis]);
    appends.push({ result, parameter, axis, capacity: symbol(firstCapacitySymbol + lengths.indexOf(node.dims[axis])) });
  });
  return appends;
}

/** The values of a signature's symbols, if it serves inputs of these shapes. */
function symbolsFor({ pattern, scope }: Signature, shapes: readonly Shape[]): readonly number[] | undefined {
  const symbols = matchPattern(pattern, shapes);
  if (!symbols || !scope.admits(symbols)) return undefined;
  return symbols.length > 0 ? symbols : NO_SYMBOLS;
}

/** A builder that does all its work at once. */
export const atOnce = (build: (g: Subgraph, inputs: Value[]) => unknown): Trace['build'] =>
  // eslint-disable-next-line require-yield -- it has nothing to pause for
  function* (g, inputs) {
    return build(g, inputs);
  };

export class Fusion {
  readonly name: string;
  readonly target: TargetChoice;
  readonly threads: number | undefined;
  readonly #useSlinky: boolean | undefined;
  readonly #useWinograd: boolean | undefined;
  readonly #exactResults: boolean | undefined;
  readonly #capacity: number;
  readonly #tracedGraphs: Lru<TracedGraph, TracedGraph>;
  readonly #histories: Lru<string, SizeHistory>;
  #latest: TracedGraph | undefined;
  /** The inputs of the latest trace. A profile compares the next trace's with them, to say why that was needed. */
  #builtFor: readonly string[] | undefined;
  #disposed = false;

  constructor(name: string, options: FusionOptions, capacity: number) {
    const { target, useThreadPool = true, threads, useSlinky, useWinograd } = options;
    this.#useWinograd = checkFlag(useWinograd, 'useWinograd');
    this.#useSlinky = checkFlag(useSlinky, 'useSlinky');
    this.#exactResults = checkFlag(options.exactResults, 'exactResults');
    this.name = name;
    this.threads = checkFlag(useThreadPool, 'useThreadPool') ? checkCount(threads, 'threads') : 1;
    this.target = selectTarget(target);
    setupDomain.scope('target', { label: name, detail: `${this.target.name} (${this.target.reason})` })?.end();
    this.#capacity = capacity;
    this.#histories = new Lru(capacity);
    this.#tracedGraphs = new Lru(capacity, dropTraced);
    abandoned.register(this, this.#tracedGraphs);
  }

  /** What has been built for inputs of this family and these shapes, if anything has. */
  find(family: string, shapes: readonly Shape[]): Match | undefined {
    this.#checkAlive();
    const match = (traced: TracedGraph | undefined): Match | undefined => {
      const symbols = traced?.family === family && !traced.isDropped ? symbolsFor(traced, shapes) : undefined;
      return traced && symbols && { traced, symbols };
    };
    let found = match(this.#latest);
    for (const traced of found ? [] : this.#tracedGraphs.values()) if ((found = match(traced))) break;
    if (found) this.#latest = this.#tracedGraphs.get(found.traced);
    return found;
  }

  /** Calls the builder, unless the cache has what it made, and keeps that. It is dropped when a constant in it is disposed. */
  *trace(trace: Trace): Generator<void, Match> {
    const { family, bindings, varyingAxes = [], cache } = trace;
    const shapes = bindings.map(({ type }) => type.shape);
    const known = bindings.map(({ captured }, i) => (captured ? undefined : varyingAxes[i]));
    const history = this.#histories.get(family) ?? this.#histories.add(family, new SizeHistory(shapes, known));
    const { pattern, symbols } = history.patternFor(shapes, trace.appendAxes ?? []);

    const store = cache && new ProgramStore(cache, family, this.#settings());
    const stored = store?.findSignature((signature) => symbolsFor(signature, shapes) !== undefined);
    if (stored) {
      const rebuild = (): Generator<void, readonly Node[]> => this.#rebuild(trace, stored);
      const traced = this.#keep(trace, stored, rebuild, true, store);
      return { traced, symbols: symbolsFor(stored, shapes) as number[] };
    }

    const scope = new Scope(symbols);
    const { results, returnsList, isRead } = yield* resumeInScope(scope, this.#build(trace, pattern, scope));
    this.#checkAlive();
    const appends = trace.appends ? findAppends(results, symbols.length) : [];
    const signature = { pattern, scope, isRead, appends, results: results.map(({ dtype, dims }) => ({ dtype, dims })) };
    return { traced: this.#keep(trace, signature, results, returnsList, store), symbols };
  }

  #settings() {
    return {
      name: this.name,
      target: targetNamed(this.target.name),
      threads: this.threads,
      useSlinky: this.#useSlinky,
      useWinograd: this.#useWinograd,
      exactResults: this.#exactResults,
    };
  }

  #keep(trace: Trace, signature: Signature, source: Source, returnsList: boolean, store?: ProgramStore): TracedGraph {
    const { family, bindings, overlaps = false } = trace;
    const options = { ...this.#settings(), parameters: signature.isRead.length, overlaps, appends: signature.appends };
    const { inputNames, compileReason } = trace;
    const inputs = bindings.map(({ type, captured }) => `${type.dtype} ${type.shape} ${captured?.key}`);
    const reason = this.#builtFor ? inputsChanged(this.#builtFor, inputs, inputNames) : compileReason;
    this.#builtFor = inputs;
    const executable = new Executable(source, signature, { ...options, reason, inputNames }, this.#capacity, store);
    const traced: TracedGraph = { ...signature, family, executable, returnsList, unwatch: [], isDropped: false };
    const sources = new Set([...executable.sources, ...bindings.flatMap(({ captured }) => captured ?? [])]);
    for (const source of sources) traced.unwatch.push(source.watch(dropper(this.#tracedGraphs, traced)));
    return this.#tracedGraphs.add(traced, traced);
  }

  /** With the sizes that it was first called for, the builder makes the same graph again. */
  *#rebuild(trace: Trace, { pattern, scope: { example } }: Signature): Generator<void, readonly Node[]> {
    const scope = new Scope(example);
    return (yield* resumeInScope(scope, this.#build(trace, pattern, scope))).results;
  }

  *#build({ bindings, build }: Trace, pattern: Pattern, scope: Scope) {
    using _ = setupDomain.scope('build-graph', { label: this.name, async: true });
    const parameters: Node[] = [];
    const inputs = bindings.map(({ type, captured, offset = 0 }, i) => {
      if (captured)
        return makeNode(
          { kind: 'constant', source: new StoredConstant(captured, offset, type) },
          [],
          type.dtype,
          type.shape,
        );
      parameters.push(parameter(parameters.length, { dtype: type.dtype, dims: dimsOf(pattern, i) }));
      return parameters[parameters.length - 1];
    });
    const built: unknown = yield* build(subgraph, inputs);
    const what = `The result of ${this.name}'s builder`;
    const results = [built].flat().map((result) => checkValue(result, what));
    const nodes = sortGraph(results);
    const isRead = parameters.map(() => false);
    for (const node of nodes) {
      if (is(node, 'parameter') ? parameters[node.op.index] !== node : (node.scope ?? scope) !== scope) {
        invalid(
          `${this.name}'s builder used a value from another call of a builder. Make each graph from its own inputs.`,
        );
      }
      if (is(node, 'parameter')) isRead[node.op.index] = true;
    }
    const regions = findRegions(nodes);
    if (results.some((result) => regions.has(result)))
      invalid(`${what} was made inside a loop. Return it from the loop's body.`);
    for (const result of results) checkFitsMemory(result, what);
    return {
      results: scope.hasSolved ? specialise(results, resolve) : results,
      returnsList: Array.isArray(built),
      isRead,
    };
  }

  #checkAlive(): void {
    if (this.#disposed) throw new HeddleError('FAILED_PRECONDITION', `${this.name} has been disposed.`);
  }

  dispose(): void {
    this.#disposed = true;
    this.#tracedGraphs.clear();
  }
}
