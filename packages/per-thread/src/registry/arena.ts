/*
 * The arena is the one SharedArrayBuffer that holds everything. An *address* is an index of a 32-bit word in it, and 0
 * means none. Space is handed out by moving TOP with a compare-and-swap and is never taken back, so it arrives zeroed
 * and an address stays valid for good.
 *
 * Nothing in this package takes a lock. Each structure is filled in privately and then published by one atomic write,
 * so a thread that is killed on the way wastes a little space and blocks nobody.
 */
import { HeddleError } from '@heddle/types';
import { exhausted, type Limits } from './limits.js';

/** Change this with any change to what lies in the arena. Copies with different versions keep apart. */
export const LAYOUT_VERSION = 1;

/** Words in a cache line. Allocations start on one, so that two threads' data do not share a line. */
export const CACHE_LINE = 16;

const VERSION = 0;
const CREATOR_ID = 1;
const ORIGIN_SECONDS = 2;
const ORIGIN_NANOSECONDS = 3;
const LIMITS = 4;
/** How many threads have been reaped. Read on hot paths, so it stays off the line that TOP is on. */
export const EXITS = 8;
/**
 * The limit on named things, where that is below the directory's size in LIMITS. A registry of an older version has 0.
 */
const REGISTRIES_LIMIT = 9;
const TOP = CACHE_LINE;
const ROOTS = CACHE_LINE + 1;
const HEADER_WORDS = 2 * CACHE_LINE;

/** The directory is never sized for fewer entries, so that its headroom is of use however low the limit is set. */
const MIN_DIRECTORY_SIZE = 2048;

const roots = { slots: 0, names: 1, directory: 2, strings: 3 };

/**
 * The buffer is growable, although it never grows. Node.js adds the whole length of an ordinary buffer to
 * `process.memoryUsage().arrayBuffers`, written or not, whereas a growable one is mapped by V8 itself and is not
 * counted. It has its full length from the start because other versions of this package share it, and cannot grow it.
 */
function reserve(bytes: number): SharedArrayBuffer {
  try {
    // Bun counts both kinds of buffer, and its views of a growable one are slower.
    return new SharedArrayBuffer(bytes, process.versions.bun ? undefined : { maxByteLength: bytes });
  } catch (cause) {
    throw new HeddleError(
      'RESOURCE_EXHAUSTED',
      `The system refused ${bytes} bytes of address space for the registry. Lower HEDDLE_REGISTRY_BYTES.`,
      { cause },
    );
  }
}

export class Arena {
  readonly buffer: SharedArrayBuffer;
  readonly i32: Int32Array;
  readonly i64: BigInt64Array;
  readonly f64: Float64Array;
  readonly limits: Limits;
  /** How many entries each table is sized for, which is at least its limit. */
  readonly tableSizes: { readonly registries: number; readonly strings: number };
  /** The id of the thread that made it. No thread makes two, so this identifies the arena. */
  readonly creatorId: number;
  /** `process.hrtime()` when it was made. */
  readonly originSeconds: number;
  readonly originNanoseconds: number;

  constructor(buffer: SharedArrayBuffer) {
    this.buffer = buffer;
    // A view without a length would track the growable buffer's length, which makes every access slower.
    const i32 = (this.i32 = new Int32Array(buffer, 0, buffer.byteLength / 4));
    this.i64 = new BigInt64Array(buffer, 0, buffer.byteLength / 8);
    this.f64 = new Float64Array(buffer, 0, buffer.byteLength / 8);
    const [threads, registries, strings, bytes] = i32.subarray(LIMITS, LIMITS + 4);
    this.limits = Object.freeze({ threads, registries: i32[REGISTRIES_LIMIT] || registries, strings, bytes });
    this.tableSizes = { registries, strings };
    this.creatorId = i32[CREATOR_ID];
    this.originSeconds = i32[ORIGIN_SECONDS];
    this.originNanoseconds = i32[ORIGIN_NANOSECONDS];
  }

  static create(limits: Limits, creatorId: number): Arena {
    const buffer = reserve(limits.bytes - (limits.bytes % 8));
    const header = new Int32Array(buffer, 0, HEADER_WORDS);
    header[VERSION] = LAYOUT_VERSION;
    header[CREATOR_ID] = creatorId;
    header.set(process.hrtime(), ORIGIN_SECONDS);
    header.set([limits.threads, Math.max(limits.registries, MIN_DIRECTORY_SIZE), limits.strings, limits.bytes], LIMITS);
    header[REGISTRIES_LIMIT] = limits.registries;
    header[TOP] = HEADER_WORDS;
    return new Arena(buffer);
  }

  /** The bytes that have not been handed out. */
  get freeBytes(): number {
    return 4 * (this.i32.length - Atomics.load(this.i32, TOP));
  }

  /** Returns the address of `words` zeroed words, a multiple of `alignment`. `what` names them in the error. */
  allocate(words: number, what: string, alignment = CACHE_LINE): number {
    for (;;) {
      const top = Atomics.load(this.i32, TOP);
      const address = roundUp(top, alignment);
      const end = address + roundUp(words, alignment);
      if (end > this.i32.length) throw exhausted(`${what} (${words * 4} bytes)`, this.limits, 'bytes');
      if (Atomics.compareExchange(this.i32, TOP, top, end) === top) return address;
    }
  }

  /**
   * Returns the address stored at `pointer`. If that is still 0, it allocates `words` words and stores their address.
   */
  getOrAllocate(pointer: number, words: number, what: string): number {
    const known = Atomics.load(this.i32, pointer);
    if (known !== 0) return known;
    const fresh = this.allocate(words, what);
    return Atomics.compareExchange(this.i32, pointer, 0, fresh) || fresh;
  }

  /** The address of one of the registry's own tables. */
  root(name: keyof typeof roots, words: number): number {
    return this.getOrAllocate(ROOTS + roots[name], words, `the table of ${name}`);
  }
}

export function roundUp(value: number, multiple: number): number {
  return Math.ceil(value / multiple) * multiple;
}

export function powerOfTwoAtLeast(value: number): number {
  return 2 ** (32 - Math.clz32(value - 1));
}

/** Packs two words, so that one atomic operation covers both. */
export function pair(high: number, low: number): bigint {
  return (BigInt(high) << 32n) | BigInt(low >>> 0);
}

export const highOf = (word: bigint): number => Number(word >> 32n);
export const lowOf = (word: bigint): number => Number(BigInt.asIntN(32, word));
