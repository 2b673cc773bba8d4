// Large constant expressions are computed by kernels like any other graph. That
// is several times as fast as the interpreter, and all of a model's weights pass through here before its first result.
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

/** The interpreter has finished a smaller tensor before its kernel would be compiled. */
const LEAST_ELEMENTS = 2 ** 13;
/** The work between two yields: a millisecond or two. */
const CYCLES_PER_YIELD = 2e6;
/** A shorter kernel is over before a loop has been set up to share it, or before a team's helper has woken. */
const SHARED_CYCLES = { pool: 2e6, team: 1e5 };
/** What a thread of a team takes at a time. */
const CHUNK_CYCLES = 3e4;

/** Whether kernels are to compute this constant. What is not is an input to them. */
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

/** One kernel, with all that it takes. */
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
  /** Other work, which this thread does in preference to its share. It need not be finished. */
  readonly meanwhile?: Iterator<void>;
}

/** The kernels that `runKernel` has loaded, by id, and how many callers keep them so. Each load takes two system calls. */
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

function* helpUntilDone(kernel: PostedKernel, meanwhile: Iterator<void> | undefined): Generator<void, void> {
  try {
    while (!kernel.isDone() && meanwhile?.next().done === false) yield;
    while (!kernel.help()) yield;
  } finally {
    // The caller frees the kernel's memory next.
    while (!kernel.help());
  }
}

/** Runs a kernel in pieces. */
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

/** Runs such a graph in pieces. `externals` are the addresses of its parameters and then its result. */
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
