import { inspect } from 'node:util';
import { HeddleError, optionChecker } from '@heddle/types';
import { hostStat, type Stat } from '../stats/stat.js';

/** Where an allocator gets its memory. A chunk is any value that stands for some bytes: a buffer, or an address. */
export interface ChunkSource<Chunk> {
  /**
   * Gives a chunk of `size` bytes, a multiple of the alignment. Its start must be aligned too. To refuse, return
   * undefined or null, or throw a `RangeError` or an error with the code `RESOURCE_EXHAUSTED`.
   */
  allocate(size: number): Chunk | undefined | null;
  /** Takes a chunk back. Chunks that the garbage collector frees need none. */
  free?(chunk: Chunk, size: number): void;
}

/** Settings of a `CachingAllocator`. Sizes are in bytes. */
export interface AllocatorOptions<Chunk> {
  /** Where its chunks come from. */
  readonly source: ChunkSource<Chunk>;
  /** Blocks' offsets and sizes are multiples of this power of two. 64 by default. */
  readonly alignment?: number;
  /** How much to take from the source at a time. A larger block gets a chunk of its own size. 2 MiB by default. */
  readonly chunkSize?: number;
  /** The most to hold from the source. There is no limit by default. */
  readonly limit?: number;
  /** Where it counts. The host's `Allocated` and `Reserved` by default. */
  readonly stats?: { readonly allocated: Stat; readonly reserved: Stat };
  /** Whether its figures leave the stats when its thread exits. True by default; false suits chunks that would leak. */
  readonly releaseOnExit?: boolean;
  /** How many events `history()` keeps. 0, the default, keeps no history. */
  readonly history?: number;
}

const checkOptions = optionChecker<AllocatorOptions<unknown>>('CachingAllocator', {
  source: true,
  alignment: true,
  chunkSize: true,
  limit: true,
  stats: true,
  releaseOnExit: true,
  history: true,
});

function check(name: string, value: unknown, valid: boolean, expected: string): void {
  if (valid) return;
  throw new HeddleError('INVALID_ARGUMENT', `The allocator's ${name} is ${inspect(value)}. Give ${expected}.`);
}

const isCount = (value: number): boolean => Number.isSafeInteger(value) && value >= 0;

/** Checks the options and fills in the defaults. `chunkSize` and `limit` come back as multiples of the alignment. */
export function resolveOptions<Chunk>(options: AllocatorOptions<Chunk>): Required<AllocatorOptions<Chunk>> {
  checkOptions(options);
  check('source', options?.source, typeof options?.source?.allocate === 'function', 'an object with allocate(size)');
  const {
    source,
    alignment = 64,
    chunkSize = 2 * 2 ** 20,
    limit = Infinity,
    releaseOnExit = true,
    history = 0,
  } = options;
  const { stats = { allocated: hostStat('Allocated'), reserved: hostStat('Reserved') } } = options;
  const isPowerOfTwo = isCount(alignment) && 2 ** Math.round(Math.log2(alignment || 1)) === alignment;
  check('alignment', alignment, isPowerOfTwo, 'a power of two');
  check('chunkSize', chunkSize, isCount(chunkSize) && chunkSize > 0, 'a whole number of bytes above 0');
  check('limit', limit, isCount(limit) || limit === Infinity, 'a whole number of bytes, or Infinity');
  check('history', history, isCount(history), 'the number of events to keep');
  const areStats = [stats?.allocated, stats?.reserved].every((stat) => typeof stat?.updateLocal === 'function');
  check('stats', stats, areStats, '{ allocated, reserved } from hostStat() or deviceStat()');
  return {
    source,
    alignment,
    chunkSize: Math.ceil(chunkSize / alignment) * alignment,
    limit: Math.floor(limit / alignment) * alignment,
    stats,
    releaseOnExit,
    history,
  };
}
