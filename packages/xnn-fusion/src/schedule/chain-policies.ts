// The two reasons to form a chain, each a policy that `chains.ts` follows. `forSpeed` is the default, and `forMemory` is
// what `useSlinky: true` asks for.
import type { Machine } from '../ir/instructions.js';
import { type ChainKernel, itemsOf, total, weightBytesOf } from './chain-kernels.js';
import type { Chain } from './steps.js';

/** Kernels that could run as a chain. */
export interface Candidate {
  readonly kernels: readonly ChainKernel[];
  /** The whole size of the intermediates that windows would replace. */
  readonly intermediateBytes: number;
  /** How many threads may run it. */
  readonly threads: number;
}

export interface ChainPolicy {
  /** An intermediate of fewer bytes is no reason to form a chain. */
  readonly leastBytes: number;
  /** The form of a kernel that goes into a chain. */
  prepare(kernel: ChainKernel): ChainKernel;
  /** How many bands it would like. The kernels may not have enough items for so many. */
  countBands(candidate: Candidate): number;
  /** Whether the chain, as it has been laid out, is better than its kernels one after another. */
  accepts(chain: Chain, candidate: Candidate, machine: Machine): boolean;
}

/** How many bytes of all the intermediates together one band computes. */
const BAND_BYTES = 192 * 1024;
/** Intermediates of more bytes than this would go through main memory, and not only through the last-level cache. */
export const DISTANT_BYTES = 32 * 2 ** 20;

const cyclesOf = (kernels: readonly ChainKernel[]): number => total(kernels, (kernel) => kernel.cycles);

/** A smaller intermediate stays in the caches anyway. Chaining those from 512 KiB up made whole models 5% slower. */
const LARGE_BYTES = 3 * 2 ** 20;
/** With at least this many bands each, the threads finish at about the same time. */
const EVEN_BANDS_PER_THREAD = 4;
/** Windows and weights of more bytes than this would push each other out of the second-level cache. */
const CACHED_BYTES = 512 * 1024;
/** For intermediates past `DISTANT_BYTES`, windows and weights may instead take this fraction of their size. */
const DISTANT_SHARE = 1 / 16;
/** The largest fraction of a chain's work that may be spent on computing halos twice. */
const MOST_REPEATED_WORK = 0.03;

/** The cycles of one band's halo: the items that the middle band shares with the band before it. */
function haloCycles({ bands, items }: Chain, kernels: readonly ChainKernel[], machine: Machine): number {
  const middle = 2 * (bands >> 1);
  const sharedItems = (i: number): number => Math.max(items[i][middle - 1] - items[i][middle], 0);
  return kernels.reduce((sum, kernel, i) => sum + (kernel.cycles * sharedItems(i)) / itemsOf(kernel, machine), 0);
}

/** Chains only where that should be faster: a large intermediate stays in the cache, and little is computed twice. */
export const forSpeed: ChainPolicy = {
  leastBytes: LARGE_BYTES,
  prepare: (kernel) => kernel,
  countBands: ({ intermediateBytes, threads }) =>
    Math.max(Math.ceil(intermediateBytes / BAND_BYTES), EVEN_BANDS_PER_THREAD * threads),
  accepts(chain, { kernels, intermediateBytes, threads }, machine) {
    const cacheBytes = intermediateBytes > DISTANT_BYTES ? DISTANT_SHARE * intermediateBytes : CACHED_BYTES;
    // A thread computes a halo again whenever it starts in the middle. Each but the first is taken to do so twice.
    const repeatedCycles = haloCycles(chain, kernels, machine) * 2 * (chain.threads - 1);
    return (
      chain.bands >= EVEN_BANDS_PER_THREAD * threads &&
      chain.threadBytes + total(kernels, weightBytesOf) <= cacheBytes &&
      repeatedCycles <= MOST_REPEATED_WORK * cyclesOf(kernels)
    );
  },
};

/** With at least this many bands each, the threads' windows together are a small part of the buffers that they replace. */
const SMALL_BANDS_PER_THREAD = 16;
/** A chain with more cycles than this for each byte of its intermediates is compute-bound. */
const COMPUTE_BOUND_CYCLES_PER_BYTE = 2;
/** Such a chain gains nothing from the cache, so it takes larger bands and slides its windows less often. */
const COMPUTE_BOUND_BAND_BYTES = 2 ** 20;

/** The same kernel with its items in the order of its rows. One that goes columns first sweeps its input many times. */
function byRows(kernel: ChainKernel): ChainKernel {
  const { work } = kernel;
  if (work.kind !== 'tile' || !work.columnsFirst) return kernel;
  return {
    ...kernel,
    work: {
      ...work,
      columnsFirst: false,
      stripPrefetch: undefined,
      item: { ...work.item, columnTiles: work.columns.size },
    },
  };
}

/** Chains wherever that takes less scratch, even if large weights must then be read again for each band. */
export const forMemory: ChainPolicy = {
  leastBytes: 0,
  prepare: byRows,
  countBands({ kernels, intermediateBytes, threads }) {
    const isComputeBound = cyclesOf(kernels) > COMPUTE_BOUND_CYCLES_PER_BYTE * intermediateBytes;
    const bandBytes = isComputeBound ? COMPUTE_BOUND_BAND_BYTES : BAND_BYTES;
    return Math.max(Math.ceil(intermediateBytes / bandBytes), SMALL_BANDS_PER_THREAD * threads);
  },
  accepts: ({ threads, threadBytes }, { intermediateBytes }) => threads * threadBytes < intermediateBytes,
};
