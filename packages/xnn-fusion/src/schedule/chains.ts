// Loop fusion: runs a chain of kernels band by band, so that what passes between them stays in a small window in the
// cache. The kernels are the usual ones, and so are their results. Bands are planned to the byte, so this is only for
// programs whose sizes are all numbers.
import type { Machine } from '../ir/instructions.js';
import { countItems } from '../kernels/emit.js';
import { streamOf } from '../kernels/footprint.js';
import { formats } from '../kernels/formats.js';
import { type FusedPlan, isScalar } from '../kernels/plans.js';
import { chainHeaderBytes, SLIDE_BYTES } from '../runtime/program.js';
import { inferBands, type Ranges, type Stream } from './bands.js';
import {
  type Buffer,
  byteOffsetOf,
  type Chain,
  isLoopMark,
  type ScratchBuffer,
  scratchView,
  type Step,
} from './steps.js';

export interface ChainOptions {
  readonly machine: Machine;
  /** How many threads get windows of their own. */
  readonly threads: number;
  /** Whether to chain wherever it saves memory, and not only where it should be faster. */
  readonly always: boolean;
}

type Link = Step & { readonly work: FusedPlan<number>; readonly cycles: number; readonly flops: number };

/** What one band adds to the windows, together. */
const BAND_BYTES = 192 * 1024;
/** A chain with this much work for each byte does not wait for memory, and takes large bands, which slide less often. */
const BUSY_CYCLES_PER_BYTE = 2;
const BUSY_BAND_BYTES = 2 ** 20;
/** A smaller intermediate stays in the caches anyway. Chaining those from 512 KiB up made whole models 5% slower. */
const LARGE_BYTES = 3 * 2 ** 20;
/** Windows and weights past this would push each other out of the second-level cache. */
const CACHED_BYTES = 512 * 1024;
/** Intermediates past this would go through main memory. Any windows that are this share of them are then worth having. */
const DISTANT_BYTES = 32 * 2 ** 20;
const DISTANT_SHARE = 1 / 16;
/** Each thread that starts in the middle computes the halo of its first band again. */
const MOST_REPEATED_WORK = 0.03;
/** The fewest bands for each thread: for an even finish, and for windows that are a small part of their buffers. */
const BANDS_PER_THREAD = { faster: 4, smaller: 16 };
const MOST_LINKS = 12;

/** Footprints know nothing of staged weights, of an input's blocks, nor of where a look-up leads. */
const isLink = (step: Step): step is Link =>
  'stores' in step.work &&
  !isScalar(step.work) &&
  !step.work.terms.some(({ kind }) => kind === 'lookUp') &&
  !(step.work.kind === 'tile' && (step.work.staging || step.work.weights.packing.blocks));
const total = <T>(list: readonly T[], of: (item: T) => number): number => list.reduce((sum, item) => sum + of(item), 0);

function writes({ work, operands }: Step, operand: number): boolean {
  if (!('stores' in work)) return operand === operands.length - 1;
  const stores = work.kind === 'map' ? [...work.stores, ...work.phases.flatMap((phase) => phase.stores)] : work.stores;
  return stores.some((store) => store.operand === operand);
}

/** At most: any literal may become an argument. */
const countArguments = ({ operands, work }: Link): number =>
  operands.length + work.terms.filter(({ kind }) => kind === 'literal').length;

const outputsOf = (step: Step): Buffer[] => step.operands.filter((_, i) => writes(step, i)).map(({ buffer }) => buffer);

function weightBytesOf({ work }: Link): number {
  if (work.kind !== 'tile' || work.outer.some(({ strides }) => strides[1] !== 0)) return 0;
  return (
    work.window[0].size *
    work.window[1].size *
    work.depth *
    work.columns.size *
    formats[work.weights.packing.format].stepBytes
  );
}

/** The same kernel with its items in the order of its rows. */
function byRows(kernel: Link): Link {
  const { work } = kernel;
  if (work.kind !== 'tile' || !work.columnsFirst) return kernel;
  return { ...kernel, work: { ...work, columnsFirst: false, item: { ...work.item, columnTiles: work.columns.size } } };
}

function streamsOf(kernel: Link, passed: ReadonlySet<Buffer>, lanes: number): (Stream | undefined)[] {
  return kernel.operands.flatMap((view, i) => {
    if (!passed.has(view.buffer)) return [];
    const found = streamOf(kernel.work, i, lanes);
    const at = byteOffsetOf(view) as number;
    return (
      found && { ...found, low: found.low + at, high: found.high + at, buffer: view.buffer, writes: writes(kernel, i) }
    );
  });
}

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

/** The chain of these links, if it can be run and is worth it. `isPrivate` tells the buffers that nothing else uses. */
function planChain(
  kernels: readonly Link[],
  isPrivate: (buffer: Buffer) => buffer is ScratchBuffer,
  options: ChainOptions,
): Chain | undefined {
  const { machine, always } = options;
  const itemsOf = ({ work }: Link): number => countItems(work, machine) as number;
  const early = kernels.slice(0, -1);
  // Two threads may run the same item of an early link. That is harmless, unless it parks values in a shared output.
  if (
    early.some(
      (kernel) => kernel.work.kind === 'map' && kernel.work.phases.length > 1 && !outputsOf(kernel).every(isPrivate),
    )
  )
    return undefined;
  const passed = new Set(
    early
      .flatMap(outputsOf)
      .filter((buffer) =>
        kernels.some((kernel) => kernel.operands.some((view, i) => view.buffer === buffer && !writes(kernel, i))),
      ),
  );
  const streams = kernels.map((kernel) => streamsOf(kernel, passed, machine.lanes));
  if (streams.some((list) => list.includes(undefined))) return undefined;

  const hidden = [...passed].filter(isPrivate);
  const hiddenBytes = total(hidden, (buffer) => buffer.bytes as number);
  const isBusy = always && total(kernels, (kernel) => kernel.cycles) > BUSY_CYCLES_PER_BYTE * hiddenBytes;
  const fewest = BANDS_PER_THREAD[always ? 'smaller' : 'faster'] * options.threads;
  // A line of Winograd blocks is needed whole. A band that is less would only slide it again and again.
  const bands = Math.min(
    Math.max(Math.ceil(hiddenBytes / (isBusy ? BUSY_BAND_BYTES : BAND_BYTES)), fewest),
    ...kernels.map(({ work }) =>
      work.kind === 'winograd' && hiddenBytes > DISTANT_BYTES ? work.batch.size * work.loops[0].size : Infinity,
    ),
    itemsOf(kernels[kernels.length - 1]),
  );
  const threads = Math.min(options.threads, bands);
  const { items, bytes } = inferBands(streams as Stream[][], bands);
  const { windows, threadBytes } = layOutWindows(
    hidden,
    bytes,
    chainHeaderBytes(Math.max(...kernels.map((kernel) => countArguments(kernel)))),
  );
  const chain: Chain = { kind: 'chain', kernels, bands, items, windows, threads, threadBytes };
  if (always) return threads * threadBytes < hiddenBytes ? chain : undefined;

  const middle = 2 * (bands >> 1);
  const repeated = kernels.reduce(
    (sum, kernel, i) => sum + (kernel.cycles * Math.max(items[i][middle - 1] - items[i][middle], 0)) / itemsOf(kernel),
    0,
  );
  const isFaster =
    bands >= fewest &&
    threadBytes + total(kernels, weightBytesOf) <=
      (hiddenBytes > DISTANT_BYTES ? DISTANT_SHARE * hiddenBytes : CACHED_BYTES) &&
    repeated * 2 * (threads - 1) <= MOST_REPEATED_WORK * total(kernels, (kernel) => kernel.cycles);
  return isFaster ? chain : undefined;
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

/** Grows each chain backward from its last kernel. A kernel that joins is put off until then. */
export function formChains(steps: readonly Step[], options: ChainOptions): Step[] {
  const least = options.always ? 0 : LARGE_BYTES;
  const isLarge = (buffer: Buffer): boolean => buffer.kind === 'scratch' && (buffer.bytes as number) >= least;
  if (!steps.some(({ operands }) => operands.some(({ buffer }) => isLarge(buffer)))) return [...steps];
  const users = new Map<Buffer, number[]>();
  steps.forEach(({ operands }, i) =>
    operands.forEach(({ buffer }) => users.set(buffer, [...(users.get(buffer) ?? []), i])),
  );
  const usersOf = (buffer: Buffer): number[] => users.get(buffer) as number[];
  const linkAt = (i: number): Link => (options.always ? byRows(steps[i] as Link) : (steps[i] as Link));

  // A chain stays on one side of each end of a loop.
  const marks = steps.flatMap(({ work }, i) => (isLoopMark(work) ? i : []));
  const taken = new Set<number>();
  const grow = (members: readonly number[]): [number[], Chain] | undefined => {
    const last = members[members.length - 1];
    const makers = members.flatMap((i) =>
      steps[i].operands.flatMap(({ buffer }) => (isLarge(buffer) ? usersOf(buffer)[0] : [])),
    );
    const start = marks.findLast((i) => i < last) ?? -1;
    for (const first of [...new Set(makers)]
      .filter((i) => i > start && i < members[0] && !taken.has(i) && isLink(steps[i]))
      .sort((a, b) => b - a)) {
      const grown = [first, ...members];
      const isPrivate = (buffer: Buffer): buffer is ScratchBuffer =>
        buffer.kind === 'scratch' && usersOf(buffer).every((i) => grown.includes(i));
      const outputs = outputsOf(steps[first]);
      const canWait = outputs.every((buffer) =>
        usersOf(buffer).every((i) => i < first || i > last || grown.includes(i)),
      );
      const chain = canWait && outputs.some(isPrivate) ? planChain(grown.map(linkAt), isPrivate, options) : undefined;
      if (chain) return [grown, chain];
    }
    return undefined;
  };

  const result: Step[] = [];
  for (let last = steps.length - 1; last >= 0; last--) {
    if (taken.has(last)) continue;
    let members = [last];
    let chain: Chain | undefined;
    for (let grown; isLink(steps[last]) && members.length < MOST_LINKS && (grown = grow(members));)
      [members, chain] = grown;
    for (const i of members) taken.add(i);
    result.push(chain ? asStep(chain) : steps[last]);
  }
  return result.reverse();
}
