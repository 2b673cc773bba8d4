// What native code needs of an operating system. Each system has a file beside this one, and `load.ts` picks it.

/** Ranges of the heap are multiples of this, which is a whole number of pages on any system for this CPU. */
export const PAGE_BYTES = (globalThis.process as typeof process | undefined)?.arch === 'arm64' ? 65536 : 4096;

/** Rounds a size or an address up to whole pages. */
export const inPages = (bytes: number, pageBytes = PAGE_BYTES): number => Math.ceil(bytes / pageBytes) * pageBytes;

/** Native code without a result. `async` runs it on one of libuv's threads, and its last argument is then a callback. */
export interface NativeFunction {
  (...args: unknown[]): void;
  async(...args: unknown[]): void;
}

/** Maps files over pages of the heap. */
export interface FileMapper {
  /** The size of a page on this very machine. */
  readonly pageBytes: number;
  /** Puts a file's bytes in the place of the pages, read-only, or fresh memory if none is given. Returns whether it did. */
  map(pages: Uint8Array, file?: { descriptor: number; offset: number }): boolean;
  /** Takes mapped pages out of resident memory. They come back when they are read. */
  evict(pages: Uint8Array): void;
}

/** Plain system threads, and the CPUs that they run on. */
export interface Threads {
  currentCpu(): number;
  /** The system's id of this thread. */
  currentThread(): number;
  /**
   * Moves a thread of this process, by default the caller, to another of the CPUs that it may use, if there is one, and
   * leaves it free to move again.
   */
  leaveCpu(cpu: number, thread?: number): void;
  /** Starts a thread that calls the code at the start of `code`. It gives a function that waits for its end, if it did. */
  startThread(code: Uint8Array, argument: number, name: string): (() => void) | undefined;
  /** Wakes all the native threads that sleep on the first word of `words`. */
  wakeAll(words: Uint8Array): void;
}

/** For a system that counts memory against its limit from the moment that it may be touched. */
export interface Commitment {
  /** Makes pages usable. Returns whether the system had enough memory for them. */
  commit(pages: Uint8Array): boolean;
  /** Stops counting pages. Touching them afterwards ends the process. */
  decommit(pages: Uint8Array): void;
}

/** The optional instructions of an arm64 CPU, which only the system can list. */
export interface ArmFeatures {
  /** `sdot`. */
  readonly hasDotProduct: boolean;
  /** `ldadd`. */
  readonly hasAtomics: boolean;
}

/** Ranges are whole pages, given as views. */
export interface System {
  /** Makes pages executable or writable, never both. Returns whether the system allowed it. */
  protect(pages: Uint8Array, access: 'execute' | 'write'): boolean;
  /** Gives the pages' memory back. They hold anything afterwards. */
  discard(pages: Uint8Array): void;
  /** Says whether pages that are touched from now on should be huge ones. */
  adviseHugePages?(pages: Uint8Array, isWanted: boolean): void;
  /** Copies between arrays that do not overlap. From shared memory, that is faster than JavaScript's `set`. */
  copy(target: Uint8Array, source: Uint8Array): void;
  /** Where any bytes of this process lie. */
  addressOf(bytes: Uint8Array): number;
  /** The code at the start of `pages`. */
  functionAt(pages: Uint8Array, parameters: readonly ('uint32' | 'int32' | 'void *')[]): NativeFunction;
  /** The address of a C function without arguments that offers the caller's CPU to other threads. */
  yieldFunction(): bigint;
  /** Whether no test has run on this system, so that native code must pass a self-check first. */
  readonly isUntested?: boolean;
  readonly armFeatures?: ArmFeatures;
  readonly files?: FileMapper;
  readonly threads?: Threads;
  readonly commitment?: Commitment;
}
