// Loop fusion with sliding windows. A *chain* is a few kernels that run a *band* of their items at a time, so that each
// intermediate between them lives in a small *window* that stays in the cache, and never exists whole.
//
// Take two 3x3 convolutions on 64 lines, x -> A -> t -> B -> y, cut into 4 bands. A line of y needs three lines of t:
//
//   band   B writes y   B reads t   A computes t, if its thread ran the band before / if it did not
//   0      0..15        0..16       0..16
//   1      16..31       15..32      17..32 / 15..32
//   2      32..47       31..48      33..48 / 31..48
//   3      48..63       47..63      49..63 / 47..63
//
// So each thread needs a window of 18 lines of t. Before band 1 it slides lines 15 and 16, the *halo*, to the window's
// start. A thread that begins at band 1 computes them again instead.
//
// This file picks the kernels and lays a chain out. `chain-policies.ts` says whether that is worth it, `bands.ts` works
// out the table above, and `runtime/chain.ts` runs it. The kernels' code and results are the same as without a chain.
// Bands are planned to the byte, so only a program whose sizes are all numbers has chains.
import type { Machine } from '../ir/instructions.js';
import { chainHeaderBytes, SLIDE_BYTES } from '../runtime/program.js';
import { inferBands, type Ranges, type Stream } from './bands.js';
import {
  canBeChained,
  type ChainKernel,
  countArguments,
  itemsOf,
  outputsOf,
  spillTargetsOf,
  streamsOf,
  total,
  writes,
} from './chain-kernels.js';
import { type Candidate, type ChainPolicy, DISTANT_BYTES } from './chain-policies.js';
import { type Buffer, type Chain, isLoopMark, type ScratchBuffer, scratchView, type Step } from './steps.js';

export interface ChainOptions {
  readonly machine: Machine;
  /** How many threads get windows of their own. */
  readonly threads: number;
  readonly policy: ChainPolicy;
}

/** Tells the scratch buffers that no step outside a chain uses. Only those can be replaced by windows. */
type IsPrivate = (buffer: Buffer) => buffer is ScratchBuffer;

const MOST_KERNELS = 12;

/** The buffers that one of these kernels writes, and a later one reads. */
function passedBuffers(kernels: readonly ChainKernel[]): Set<Buffer> {
  const isRead = (buffer: Buffer): boolean =>
    kernels.some((kernel) => kernel.operands.some((view, i) => view.buffer === buffer && !writes(kernel, i)));
  return new Set(kernels.slice(0, -1).flatMap(outputsOf).filter(isRead));
}

/**
 * Two threads may run the same item of any kernel but the last, as the halo of neighbouring bands. That is harmless if
 * both only store final values. It is a race if they keep unfinished values in a buffer that they share.
 */
const wouldRace = (kernels: readonly ChainKernel[], isPrivate: IsPrivate): boolean =>
  !kernels.slice(0, -1).flatMap(spillTargetsOf).every(isPrivate);

/**
 * Each band needs an item of the last kernel. A large chain also takes at least a line of Winograd blocks in each band:
 * the line is needed whole, so a smaller band would only slide it again and again.
 */
function mostBands({ kernels, intermediateBytes }: Candidate, machine: Machine): number {
  const lines = kernels.flatMap(({ work }) =>
    work.kind === 'winograd' && intermediateBytes > DISTANT_BYTES ? work.batch.size * work.loops[0].size : [],
  );
  return Math.min(itemsOf(kernels[kernels.length - 1], machine), ...lines);
}

/** Places a window for each buffer in a thread's workspace, from `start` on. Each is as large as its largest band. */
function layOutWindows(buffers: readonly ScratchBuffer[], ranges: ReadonlyMap<Buffer, Ranges>, start: number) {
  let end = start;
  const windows = buffers.map((buffer) => {
    // Whole cache lines keep the buffer's alignment as the window slides.
    const bytes = (ranges.get(buffer) as Ranges).map(
      (at, i) => 64 * (i % 2 ? Math.ceil(at / 64) : Math.floor(at / 64)),
    );
    const offset = end;
    end += bytes.reduce((most, at, i) => (i % 2 ? Math.max(most, at - bytes[i - 1]) : most), 0) + SLIDE_BYTES;
    return { buffer, offset, bytes };
  });
  return { windows, threadBytes: end };
}

/** The chain of these kernels, if it can be run and the policy accepts it. */
function planChain(kernels: readonly ChainKernel[], isPrivate: IsPrivate, options: ChainOptions): Chain | undefined {
  const { machine, policy } = options;
  if (wouldRace(kernels, isPrivate)) return undefined;
  const passed = passedBuffers(kernels);
  const streams = kernels.map((kernel) => streamsOf(kernel, passed, machine.lanes));
  if (streams.some((list) => list.includes(undefined))) return undefined;

  const intermediates = [...passed].filter(isPrivate);
  const intermediateBytes = total(intermediates, (buffer) => buffer.bytes as number);
  const candidate: Candidate = { kernels, intermediateBytes, threads: options.threads };
  const bands = Math.min(policy.countBands(candidate), mostBands(candidate, machine));
  const { items, bytes } = inferBands(streams as Stream[][], bands);
  const headerBytes = chainHeaderBytes(Math.max(...kernels.map(countArguments)));
  const { windows, threadBytes } = layOutWindows(intermediates, bytes, headerBytes);
  const threads = Math.min(options.threads, bands);
  const chain: Chain = { kind: 'chain', kernels, bands, items, windows, threads, threadBytes };
  return policy.accepts(chain, candidate, machine) ? chain : undefined;
}

function asStep(chain: Chain): Step {
  const { kernels, windows, threads, threadBytes } = chain;
  const outside = kernels
    .flatMap((kernel) => kernel.operands)
    .filter((view) => !windows.some(({ buffer }) => buffer === view.buffer));
  return {
    work: chain,
    operands: [scratchView({ dtype: 'u8', dims: [threads * threadBytes] }), ...outside],
    nodes: kernels.flatMap((kernel) => kernel.nodes),
    flops: total(kernels, (kernel) => kernel.flops as number),
    cycles: total(kernels, (kernel) => kernel.cycles as number),
  };
}

/** The positions of the steps that use each buffer, in order. The first is the one that writes it. */
function findUsers(steps: readonly Step[]): (buffer: Buffer) => readonly number[] {
  const users = new Map<Buffer, number[]>();
  steps.forEach(({ operands }, i) =>
    operands.forEach(({ buffer }) => users.set(buffer, [...(users.get(buffer) ?? []), i])),
  );
  return (buffer) => users.get(buffer) as number[];
}

/**
 * Replaces steps by chains. Each chain grows backward from its last kernel, one producer at a time, and runs in that
 * last kernel's place. So a kernel that joins a chain runs later than it would have.
 */
export function formChains(steps: readonly Step[], options: ChainOptions): Step[] {
  const { policy } = options;
  const isLarge = (buffer: Buffer): boolean =>
    buffer.kind === 'scratch' && (buffer.bytes as number) >= policy.leastBytes;
  if (!steps.some(({ operands }) => operands.some(({ buffer }) => isLarge(buffer)))) return [...steps];
  const usersOf = findUsers(steps);
  const barriers = steps.flatMap(({ work, overwrites }, i) => (isLoopMark(work) || overwrites ? i : []));
  const taken = new Set<number>();

  /**
   * The steps that could go in front of these, latest first. A chain never reaches across the start or end of a loop, nor
   * as far as a step that overwrites what its bands may still read.
   */
  function producersOf(members: readonly number[]): number[] {
    const start = barriers.findLast((i) => i <= members[members.length - 1]) ?? -1;
    const producers = members.flatMap((i) =>
      steps[i].operands.flatMap(({ buffer }) => (isLarge(buffer) ? usersOf(buffer)[0] : [])),
    );
    return [...new Set(producers)]
      .filter((i) => i > start && i < members[0] && !taken.has(i) && canBeChained(steps[i]))
      .sort((a, b) => b - a);
  }

  /** The chain of the steps at these positions, of which the first has just been added. */
  function tryChain(members: readonly number[]): Chain | undefined {
    const [first, last] = [members[0], members[members.length - 1]];
    const isPrivate: IsPrivate = (buffer): buffer is ScratchBuffer =>
      buffer.kind === 'scratch' && usersOf(buffer).every((i) => members.includes(i));
    const outputs = outputsOf(steps[first] as ChainKernel);
    // It can be put off until `last` only if no step outside the chain needs its outputs before then.
    const canWait = outputs.every((buffer) =>
      usersOf(buffer).every((i) => i < first || i > last || members.includes(i)),
    );
    if (!canWait || !outputs.some(isPrivate)) return undefined;
    const kernels = members.map((i) => policy.prepare(steps[i] as ChainKernel));
    return planChain(kernels, isPrivate, options);
  }

  /** The longest chain that these steps grow into, and its steps. `chain` is theirs, if they are more than one. */
  function grow(members: readonly number[], chain?: Chain): { members: readonly number[]; chain?: Chain } {
    for (const producer of members.length < MOST_KERNELS ? producersOf(members) : []) {
      const longer = tryChain([producer, ...members]);
      if (longer) return grow([producer, ...members], longer);
    }
    return { members, chain };
  }

  const result: Step[] = [];
  for (let last = steps.length - 1; last >= 0; last--) {
    if (taken.has(last)) continue;
    const grown = canBeChained(steps[last]) ? grow([last]) : undefined;
    for (const i of grown?.members ?? []) taken.add(i);
    result.push(grown?.chain ? asStep(grown.chain) : steps[last]);
  }
  return result.reverse();
}
