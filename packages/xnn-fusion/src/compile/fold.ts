// Constant folding for large constants, which are computed by kernels like any other graph. That is several times as
// fast as the interpreter, and all of a model's weights pass through here before its first result.
import { sizeOf } from '@heddle/types';
import { valueOf } from '../graph/dim.js';
import { is, isView, type Node, sortNodes, withInputs } from '../graph/node.js';
import { parameter } from '../graph/primitives.js';
import { countItems } from '../kernels/emit.js';
import type { Plan } from '../kernels/plans.js';
import { clientOf } from '../runtime/heap-client.js';
import { addressOf, getHeap } from '../runtime/heap.js';
import { shareKernel } from '../runtime/lone-kernel.js';
import { setArgument, Slot } from '../runtime/program.js';
import { type PostedKernel, teamFor } from '../runtime/team.js';
import { threadsReady } from '../runtime/workers.js';
import { planArena } from '../schedule/arena.js';
import { kindOf } from '../schedule/groups.js';
import { schedule } from '../schedule/schedule.js';
import type { Target } from '../targets/targets.js';
import { codeFor, loadCode, type LoadedCode } from './code.js';
import { locateView } from './link.js';

/** A constant of fewer elements is interpreted, which takes less time than compiling a kernel for it. */
const LEAST_ELEMENTS = 2 ** 13;
/** The work between two yields: a millisecond or two. */
const CYCLES_PER_YIELD = 2e6;
/**
 * A kernel of fewer cycles runs on this thread alone. It would end before the pool's loop was set up, or a team's
 * helper woke.
 */
const SHARED_CYCLES = { pool: 2e6, team: 1e5 };
/** The cycles of work that a thread of a team claims at a time. */
const CHUNK_CYCLES = 3e4;

/**
 * Whether this node of a constant expression is computed by kernels. Any other is evaluated first, and becomes their
 * input.
 */
export function isWorthKernels(node: Node): boolean {
  if (sizeOf(node.shape) < LEAST_ELEMENTS) return false;
  if (is(node, 'map')) return kindOf(node) === 'map';
  return isView(node) || is(node, 'winograd') || is(node, 'concatenate');
}

/** `root` as a graph without constants, and the constants that its parameters stand for. */
export function toGraph(root: Node): { graph: Node; inputs: Node[] } {
  const inputs: Node[] = [];
  const asParameter = (node: Node): Node => parameter(inputs.push(node) - 1, node);
  const twins = new Map<Node, Node>();
  for (const node of sortNodes([root], (node) => !isWorthKernels(node))) {
    const twin = isWorthKernels(node)
      ? withInputs(
          node,
          node.inputs.map((x) => twins.get(x) as Node),
        )
      : asParameter(node);
    twins.set(node, twin);
  }
  return { graph: twins.get(root) as Node, inputs };
}

/** One call of a kernel outside any program. */
export interface KernelCall {
  readonly plan: Plan;
  readonly addresses: readonly number[];
  /** The values of the plan's symbols. */
  readonly symbols: readonly number[];
  readonly cycles: number;
  /** Set if other threads may take part. */
  readonly sharing?: Sharing;
}

export interface Sharing {
  /** The most threads. By default, as many as the pool has workers. */
  readonly threads?: number;
  /**
   * Other work, which this thread does while the helpers run the kernel. It is left unfinished if the kernel ends
   * first.
   */
  readonly meanwhile?: Iterator<void>;
}

/**
 * The code that `runKernel` has put in the heap, by id. It stays there while `keepers` is above 0, because loading it
 * again would take two system calls.
 */
const loaded = new Map<number, LoadedCode>();
let keepers = 0;

/** Keeps what `runKernel` loads in the heap until this is disposed. */
export function keepKernels(): Disposable {
  keepers++;
  return {
    [Symbol.dispose]() {
      if (--keepers > 0) return;
      for (const code of loaded.values()) code[Symbol.dispose]();
      loaded.clear();
    },
  };
}

/** Waits for a kernel on the team. This thread first does `meanwhile`, and then takes some of the kernel's items. */
function* helpUntilDone(kernel: PostedKernel, meanwhile: Iterator<void> | undefined): Generator<void, void> {
  try {
    while (!kernel.isDone() && meanwhile?.next().done === false) yield;
    while (!kernel.help()) yield;
  } finally {
    // If the generator is closed early, the kernel must still finish here, because the caller frees its memory next.
    while (!kernel.help());
  }
}

/** Runs a kernel, and yields now and then so that an asynchronous caller can keep its event loop free. */
export function* runKernel(
  { plan, addresses, symbols, cycles, sharing }: KernelCall,
  target: Target,
): Generator<void, void> {
  const heap = getHeap();
  const kernel = codeFor(plan, target);
  const values = [...addresses, ...kernel.sizes.map((size) => valueOf(size, symbols))];
  using _ = keepKernels();
  const code = loaded.get(kernel.id) ?? loadCode([kernel], target.engine);
  loaded.set(kernel.id, code);
  using args = heap.allocate(8 * values.length, 'scratch');
  values.forEach((value, position) => setArgument(heap.words, addressOf(args), position, value));
  const call = clientOf(heap.memory).caller(target.engine);
  const items = valueOf(countItems(plan, target.machine), symbols);
  const team = sharing && cycles >= SHARED_CYCLES.team ? teamFor(target.engine, {}) : undefined;
  const most = team?.isBusy === false ? (sharing?.threads ?? team.size) : 1;
  if (team && most > 1) {
    const grain = Math.ceil((items * CHUNK_CYCLES) / cycles);
    return yield* helpUntilDone(
      team.post(code.addressOf(kernel), addressOf(args), items, grain, most),
      sharing?.meanwhile,
    );
  }
  const threads = sharing ? threadsReady(sharing.threads) : 1;
  const isShared = threads > 1 && cycles >= SHARED_CYCLES.pool;
  using shared = isShared
    ? shareKernel(heap.memory, target.engine, code.addressOf(kernel), addressOf(args), threads)
    : undefined;
  const piece = Math.min(Math.ceil((items * CYCLES_PER_YIELD * (isShared ? threads : 1)) / cycles), items);
  for (let item = 0; item < items; item += piece) {
    const end = Math.min(item + piece, items);
    yield shared ? shared.run(item, end) : call(code.addressOf(kernel), addressOf(args), item, end);
  }
}

/** Schedules and runs a graph from `toGraph`. `externals` are the addresses of its parameters and then its result. */
export function* runGraph(
  graph: Node,
  externals: readonly number[],
  target: Target,
  sharing: Sharing,
): Generator<void, void> {
  const { machine } = target;
  const steps = yield* schedule([graph], { machine, parameters: externals.length - 1, overlaps: false, threads: 1 });
  const arena = yield* planArena(steps);
  using scratch = getHeap().allocate(arena.bytes as number, 'weights before packing');
  for (const { work, operands, cycles } of steps) {
    const addresses = operands.map((view) => {
      const [slot, offset] = locateView(view, arena);
      return (slot === Slot.scratch ? addressOf(scratch) : externals[slot - Slot.firstExternal]) + (offset as number);
    });
    yield* runKernel({ plan: work as Plan, addresses, symbols: [], cycles: cycles as number, sharing }, target);
  }
}
