// What `fuse` and the thunks share: options, tracing a builder, and a cache of what it compiled to.
import { HeddleError, Lru, type Shape, type TensorType } from '@heddle/types';
import { checkValue } from './builder/operands.js';
import * as subgraph from './builder/subgraph.js';
import type { CacheOptions } from './cache/folder.js';
import { ProgramStore } from './cache/program-store.js';
import { Executable, NO_SYMBOLS, type Source } from './compile/executable.js';
import { inputsChanged } from './compile/reasons.js';
import { type Dim, isSize, symbol } from './graph/dim.js';
import { findRegions } from './graph/loops.js';
import { is, makeNode, type Node, sortGraph, type Value } from './graph/node.js';
import { parameter } from './graph/primitives.js';
import { resolve, Scope, stepsInScope } from './graph/scope.js';
import { checkFitsMemory, invalid } from './graph/shape.js';
import { specialise } from './graph/specialise.js';
import { type Storage, StoredConstant } from './runtime/storage.js';
import { setupDomain } from './runtime/tracing.js';
import type { Append } from './schedule/schedule.js';
import type { Signature } from './signature.js';
import { dimsOf, matchPattern, type Pattern, SizeHistory } from './size-patterns.js';
import { selectTarget, type TargetChoice, targetNamed } from './targets/targets.js';

/** The operations that a builder makes its graph with. */
export type Subgraph = typeof subgraph;

/** How a graph is compiled and run. */
export interface FusionOptions {
  /** `avx512`, `avx2`, `neon` or `wasm`. The default is `HEDDLE_TARGET`, or else the best that can run here. */
  readonly target?: string;
  /** Whether more than one thread takes part. The default is true. The results are the same either way. */
  readonly useThreadPool?: boolean;
  /** The most threads that take part, the one that drives included. The default is the pool's size. */
  readonly threads?: number;
  /**
   * Whether chains of kernels run tile by tile, with intermediates the size of a tile. True does so wherever that saves
   * scratch, and false never does. Left out, it does so only where the compiler expects it to be faster.
   */
  readonly useSlinky?: boolean;
  /**
   * Whether large convolutions may run in Winograd blocks. The default is true, unless `useSlinky` is. Blocks are
   * faster, but take more memory, round even sums of whole numbers, and spread a NaN or an infinity to their other pixels.
   */
  readonly useWinograd?: boolean;
  /**
   * Set this if the caller rounds, compares or indexes with the results. What leads to them is then spared the
   * optimisations that change rounding, as it is where the graph itself does so.
   */
  readonly exactResults?: boolean;
}

export const FUSION_OPTIONS = {
  target: true,
  useThreadPool: true,
  threads: true,
  useSlinky: true,
  useWinograd: true,
  exactResults: true,
} as const;

/** A graph's input. It is given at each run, unless it is `captured` from a constant's bytes at `offset`. */
export interface Binding {
  readonly type: TensorType;
  readonly captured?: Storage;
  readonly offset?: number;
}

/** What one call of a builder made, for one family of inputs. */
export interface Variant extends Signature {
  readonly family: string;
  readonly executable: Executable;
  /** Whether the builder returned an array. */
  readonly returnsList: boolean;
  readonly unwatch: (() => void)[];
  isDropped: boolean;
}

/** A variant, and the values of its symbols for some inputs. */
export interface Match {
  readonly variant: Variant;
  readonly symbols: readonly number[];
}

/** A call of a builder. */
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
  /** Whether the caller lays out a parameter with room, if a result appends to it. */
  readonly appends?: boolean;
  /** The builder must then return an array. */
  readonly cache?: CacheOptions;
  /** For profiles: what the bindings are called, and why the function's first program is needed. */
  readonly inputNames?: readonly string[];
  readonly compileReason?: string;
}

export function checkCount(value: number | undefined, name: string): number | undefined {
  if (value === undefined || (Number.isSafeInteger(value) && value >= 1)) return value;
  return invalid(`${name} must be a whole number, 1 or more, not ${String(value)}.`);
}

export function checkFlag(value: boolean | undefined, name: string): boolean | undefined {
  if (value === undefined || typeof value === 'boolean') return value;
  return invalid(`${name} must be true or false, not ${JSON.stringify(value)}.`);
}

function dropVariant(variant: Variant): void {
  variant.isDropped = true;
  for (const stop of variant.unwatch) stop();
  variant.executable.release();
}

/** Frees what was compiled for a function that was never disposed. */
const abandoned = new FinalizationRegistry<Lru<Variant, Variant>>((variants) => variants.clear());

/** Made out here so that it holds the cache alone, and not the builder that could keep the function alive. */
const dropper = (variants: Lru<Variant, Variant>, variant: Variant) => (): void => variants.drop(variant);

/** The results that are a parameter of changing length with more after it. Those of one length share their room. */
function findAppends(results: readonly Node[], firstRoom: number): Append[] {
  const appends: Append[] = [];
  const lengths: Dim[] = [];
  results.forEach((node, result) => {
    const [first] = node.inputs;
    if (!is(node, 'concatenate') || !is(first, 'parameter') || !isSize(first.dims[node.op.axis])) return;
    const [{ axis }, parameter] = [node.op, first.op.index];
    if (appends.some((other) => other.parameter === parameter)) return;
    if (!lengths.includes(node.dims[axis])) lengths.push(node.dims[axis]);
    appends.push({ result, parameter, axis, room: symbol(firstRoom + lengths.indexOf(node.dims[axis])) });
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
  readonly #variants: Lru<Variant, Variant>;
  readonly #histories: Lru<string, SizeHistory>;
  #latest: Variant | undefined;
  /** The inputs of the latest variant that was made, from which a profile learns why there is another. */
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
    this.#variants = new Lru(capacity, dropVariant);
    abandoned.register(this, this.#variants);
  }

  /** What has been built for inputs of this family and these shapes, if anything has. */
  find(family: string, shapes: readonly Shape[]): Match | undefined {
    this.#checkAlive();
    const match = (variant: Variant | undefined): Match | undefined => {
      const symbols = variant?.family === family && !variant.isDropped ? symbolsFor(variant, shapes) : undefined;
      return variant && symbols && { variant, symbols };
    };
    let found = match(this.#latest);
    for (const variant of found ? [] : this.#variants.values()) if ((found = match(variant))) break;
    if (found) this.#latest = this.#variants.get(found.variant);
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
      const variant = this.#keep(trace, stored, rebuild, true, store);
      return { variant, symbols: symbolsFor(stored, shapes) as number[] };
    }

    const scope = new Scope(symbols);
    const { results, returnsList, isRead } = yield* stepsInScope(scope, this.#build(trace, pattern, scope));
    this.#checkAlive();
    const appends = trace.appends ? findAppends(results, symbols.length) : [];
    const signature = { pattern, scope, isRead, appends, results: results.map(({ dtype, dims }) => ({ dtype, dims })) };
    return { variant: this.#keep(trace, signature, results, returnsList, store), symbols };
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

  #keep(trace: Trace, signature: Signature, source: Source, returnsList: boolean, store?: ProgramStore): Variant {
    const { family, bindings, overlaps = false } = trace;
    const options = { ...this.#settings(), parameters: signature.isRead.length, overlaps, appends: signature.appends };
    const { inputNames, compileReason } = trace;
    const inputs = bindings.map(({ type, captured }) => `${type.dtype} ${type.shape} ${captured?.key}`);
    const reason = this.#builtFor ? inputsChanged(this.#builtFor, inputs, inputNames) : compileReason;
    this.#builtFor = inputs;
    const executable = new Executable(source, signature, { ...options, reason, inputNames }, this.#capacity, store);
    const variant: Variant = { ...signature, family, executable, returnsList, unwatch: [], isDropped: false };
    const sources = new Set([...executable.sources, ...bindings.flatMap(({ captured }) => captured ?? [])]);
    for (const source of sources) variant.unwatch.push(source.watch(dropper(this.#variants, variant)));
    return this.#variants.add(variant, variant);
  }

  /** With the sizes that it was first called for, the builder makes the same graph again. */
  *#rebuild(trace: Trace, { pattern, scope: { example } }: Signature): Generator<void, readonly Node[]> {
    const scope = new Scope(example);
    return (yield* stepsInScope(scope, this.#build(trace, pattern, scope))).results;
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
    this.#variants.clear();
  }
}
