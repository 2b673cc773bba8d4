// The compiler's pipeline, from a graph to steps and an arena. `attempt` rewrites the graph, and `scheduleGraph` does
// the rest. No code is made and no tensor memory is taken until `load.ts`.
import { availableParallelism } from 'node:os';
import { byteLengthOf } from '@heddle/types';
import { keyOf } from '../graph/constant-keys.js';
import { areNumbers, type Dim, sumOf, symbol, times, valueOf } from '../graph/dim.js';
import { DiffersByLayer, type Layers } from '../graph/layers.js';
import { type Node, sizesIn, sortGraph, sortNodes } from '../graph/node.js';
import { pin, resolve, resumeInScope, Scope } from '../graph/scope.js';
import type { Append } from '../graph/signature.js';
import { specialise } from '../graph/specialise.js';
import { rewrite } from '../rewrite/rewrite.js';
import { rollLayers } from '../rewrite/roll-layers.js';
import { type Storage, StoredConstant } from '../runtime/storage.js';
import { domain } from '../runtime/tracing.js';
import { type Arena, planArena } from '../schedule/arena.js';
import { forMemory, forSpeed } from '../schedule/chain-policies.js';
import { formChains } from '../schedule/chains.js';
import { addMemoryTime } from '../schedule/memory-time.js';
import { schedule } from '../schedule/schedule.js';
import type { Step } from '../schedule/steps.js';
import { unrollLayers } from '../schedule/unroll-layers.js';
import type { Target } from '../targets/targets.js';

export interface CompileOptions {
  readonly name: string;
  readonly target: Target;
  readonly parameters: number;
  /** Whether a result may share memory with a parameter. */
  readonly overlaps: boolean;
  readonly appends?: readonly Append[];
  /** The most threads to plan memory for. The default is one for each CPU. */
  readonly threads?: number;
  /** Whether to run chains of kernels band by band wherever that saves memory, never, or by default where it is faster. */
  readonly useSlinky?: boolean;
  readonly useWinograd?: boolean;
  /** Whether the results count as deciding an integer, so that what leads to them is computed as it was written. */
  readonly exactResults?: boolean;
  /** Set if the graph's repeated layers have been rolled into one loop (`graph/layers.ts`). */
  readonly layers?: Layers;
  /** For profiles: why the function is compiled again, and what its inputs are called. */
  readonly reason?: string;
  readonly inputNames?: readonly string[];
}

/** A graph whose kernels and memory have been planned, but which has no code or weights in the heap yet. */
export interface Compiled extends CompileOptions {
  /** The graph after its rewrites. */
  readonly graph: readonly Node[];
  /** Its guards tell which values of the symbols this serves. */
  readonly scope: Scope;
  /** Whether all its sizes are numbers. */
  readonly isFixed: boolean;
  readonly steps: readonly Step[];
  readonly arena: Arena;
  /** The key of each constant expression that a step reads. */
  readonly weights: ReadonlyMap<Node, string>;
}

/** The heap memory of a node that is a user's `Constant`. Kernels read it there, without a copy. */
export const storedAs = ({ op }: Node): StoredConstant | undefined =>
  op.kind === 'constant' && op.source instanceof StoredConstant ? op.source : undefined;

/** The bytes that loading adds to the heap for weights, if no other program has packed them. */
export function packedBytes({ weights }: Compiled): number {
  const byKey = new Map([...weights].map(([node, key]) => [key, storedAs(node) ? 0 : byteLengthOf(node)]));
  return [...byKey.values()].reduce((sum, bytes) => sum + bytes, 0);
}

/** The cycles that starting a step takes. They count only inside loops, where short steps may run very many times. */
const STEP_CYCLES = 500;

/** A rough time of a run on one thread. */
export function cyclesOf({ steps }: Compiled): Dim {
  // The cycles of each step so far, in the program and in each loop that is open.
  const levels: Dim[][] = [[]];
  for (const { work, cycles } of steps) {
    if (work.kind === 'loop') levels.push([]);
    const added = work.kind === 'repeat' ? times(sumOf(levels.pop() as Dim[]), work.limit) : cycles;
    levels[levels.length - 1].push(added, levels.length > 1 ? STEP_CYCLES : 0);
  }
  return sumOf(levels[0]);
}

/** The storages of the `Constant`s that a graph reads. */
export const sourcesOf = (results: readonly Node[]): Set<Storage> =>
  new Set(sortNodes(results, () => false).flatMap((node) => storedAs(node)?.storage ?? []));

const hasSymbols = (node: Node): boolean => !areNumbers(node.dims) || !areNumbers(sizesIn(node.op));

const withCapacities = (options: CompileOptions, replace: (size: Dim) => Dim): CompileOptions => ({
  ...options,
  appends: options.appends?.map((append) => ({ ...append, capacity: replace(append.capacity) })),
});

/** Turns a rewritten graph into steps and an arena. Nothing from here on changes how its results round. */
function* scheduleGraph(graph: readonly Node[], options: CompileOptions, scope: Scope): Generator<void, Compiled> {
  const { useSlinky, layers, appends = [], threads = availableParallelism() } = options;
  const { machine } = options.target;
  const kernels = addMemoryTime(yield* schedule(graph, { ...options, machine, threads }), layers?.count);
  yield;
  const isFixed = !sortGraph(graph).some(hasSymbols) && areNumbers(appends.map(({ capacity }) => capacity));
  const chains = isFixed && useSlinky !== false;
  const policy = useSlinky ? forMemory : forSpeed;
  const planned = chains ? formChains(kernels, { machine, threads, policy }) : kernels;
  const arena = yield* planArena(planned);
  const steps = layers ? yield* unrollLayers(planned, layers) : planned;

  const weights = new Map<Node, string>();
  for (const { operands } of steps) {
    for (const { buffer } of operands) if (buffer.kind === 'weights') weights.set(buffer.node, keyOf(buffer.node));
    yield;
  }
  return { ...options, graph, scope, isFixed, steps, arena, weights };
}

/**
 * Thrown when a guard pins a symbol to a number, or makes it a function of other symbols. Sizes that were worked out
 * with that symbol are then stale, so the compile starts again without it.
 */
class Solved extends Error {}

/** One try at a compile. It throws `Solved` if it has to start again. */
function* attempt(results: readonly Node[], options: CompileOptions, scope: Scope): Generator<void, Compiled> {
  scope.onSolved = undefined;
  // Chains need every size as a number, so `useSlinky` pins all symbols. Otherwise only the solved ones are replaced.
  const simplify = options.useSlinky ? pin : resolve;
  const graph = options.useSlinky || scope.hasSolved ? specialise(results, simplify, true) : results;
  const simplified = withCapacities(options, simplify);
  scope.onSolved = () => {
    throw new Solved();
  };
  // `useSlinky` is for saving memory, so it turns Winograd off by default: a line of Winograd blocks is four lines of
  // pixels and more than twice their size, which makes for large windows.
  const { useWinograd = options.useSlinky !== true, exactResults } = options;
  const { machine } = options.target;
  const rolled = options.overlaps || options.useSlinky ? undefined : yield* rollLayers(graph, simplified);
  const rewriting = { machine, useWinograd, exactResults };
  try {
    if (rolled)
      return yield* scheduleGraph(
        yield* rewrite(rolled.graph, rewriting),
        { ...simplified, layers: rolled.layers },
        scope,
      );
  } catch (error) {
    if (!(error instanceof DiffersByLayer)) throw error;
  }
  return yield* scheduleGraph(yield* rewrite(graph, rewriting), simplified, scope);
}

/**
 * Compiles for these values of the symbols, and for as many others as it can. It yields between passes, so that an
 * asynchronous caller can let its event loop turn.
 */
export function* compile(
  results: readonly Node[],
  options: CompileOptions,
  symbols: readonly number[],
): Generator<void, Compiled> {
  using _ = domain.scope('compile', { label: options.name, detail: options.reason, async: true });
  for (const scope = new Scope(symbols); ;) {
    try {
      return yield* resumeInScope(scope, attempt(results, options, scope));
    } catch (error) {
      if (!(error instanceof Solved)) throw error;
    }
  }
}

/** Plans a rewritten graph again, for these values of its symbols alone. That runs faster, and gives the same bits. */
export function* compileExactly(
  graph: readonly Node[],
  options: CompileOptions,
  symbols: readonly number[],
): Generator<void, Compiled> {
  using _ = domain.scope('compile', { label: options.name, detail: options.reason, async: true });
  const scope = new Scope(symbols);
  symbols.forEach((_, index) => scope.pin(symbol(index)));
  const fix = (size: Dim): Dim => valueOf(size, symbols);
  return yield* resumeInScope(scope, scheduleGraph(specialise(graph, fix, true), withCapacities(options, fix), scope));
}
