// The system calls that native code needs, on the one platform where they have been tested.
import { createRequire } from 'node:module';
import type * as Koffi from 'koffi';
import { HOME } from './module-urls.js';
import { FUTEX_WAKE_PRIVATE, Syscall } from './syscalls.js';
import { CPU_SET_BYTES } from './team-layout.js';

export const PAGE_BYTES = 4096;

/** Rounds a size or an address up to whole pages. */
export const inPages = (bytes: number): number => Math.ceil(bytes / PAGE_BYTES) * PAGE_BYTES;

const [PROT_READ, PROT_WRITE, PROT_EXEC] = [1, 2, 4];
const [MAP_PRIVATE, MAP_FIXED, MAP_ANONYMOUS, MAP_NORESERVE] = [2, 0x10, 0x20, 0x4000];
const [MADV_DONTNEED, MADV_HUGEPAGE] = [4, 14];

/** Native code without a result. `async` runs it on one of libuv's threads, and its last argument is then a callback. */
export interface NativeFunction {
  (...args: unknown[]): void;
  async(...args: unknown[]): void;
}

/** Ranges are whole pages, given as views. */
export interface System {
  /** Makes pages executable or writable, never both. Returns whether the system allowed it. */
  protect(pages: Uint8Array, access: 'execute' | 'write'): boolean;
  /** Gives the pages' memory back. They read as zeros afterwards. */
  discard(pages: Uint8Array): void;
  preferHugePages(pages: Uint8Array): void;
  /** Puts a file's bytes in the place of the pages, read-only, or fresh memory if none is given. Returns whether it did. */
  map(pages: Uint8Array, file?: { descriptor: number; offset: number }): boolean;
  /** Copies between arrays that do not overlap. From shared memory, that is faster than JavaScript's `set`. */
  copy(target: Uint8Array, source: Uint8Array): void;
  /** Where any bytes of this process lie. */
  addressOf(bytes: Uint8Array): number;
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
  /** The code at the start of `pages`. */
  functionAt(pages: Uint8Array, parameters: readonly ('uint32' | 'int32' | 'void *')[]): NativeFunction;
}

function bind(koffi: typeof Koffi): System {
  /** A worker meets one heap through several clones of its memory, and binds its entry only for the first. */
  const functions = new Map<string, NativeFunction>();
  const libc = koffi.load(null);
  const mprotect = libc.func('mprotect', 'int', ['void *', 'size_t', 'int']);
  const madvise = libc.func('madvise', 'int', ['void *', 'size_t', 'int']);
  const [getAffinity, setAffinity] = ['get', 'set'].map((verb) =>
    libc.func(`sched_${verb}affinity`, 'int', ['int', 'size_t', 'void *']),
  );
  const syscall = libc.func('syscall', 'int', ['long', 'long', 'long', 'long']);
  const mmap = libc.func('mmap', 'intptr_t', ['void *', 'size_t', 'int', 'int', 'int', 'int64_t']);
  const memcpy = libc.func('memcpy', 'void', ['void *', 'void *', 'size_t']);
  return {
    copy: (target, source) => memcpy(target, source, Math.min(target.length, source.length)),
    map(pages, file) {
      const [access, kind] = file ? [PROT_READ, 0] : [PROT_READ | PROT_WRITE, MAP_ANONYMOUS | MAP_NORESERVE];
      return (
        mmap(pages, pages.length, access, MAP_PRIVATE | MAP_FIXED | kind, file?.descriptor ?? -1, file?.offset ?? 0) !==
        -1
      );
    },
    addressOf: (bytes) => Number(koffi.address(bytes)),
    currentCpu: libc.func('sched_getcpu', 'int', []),
    currentThread: () => syscall(Syscall.gettid, 0, 0, 0),
    leaveCpu(cpu, thread = 0) {
      // The id of a thread that has ended may belong to another process by now.
      if (thread !== 0 && syscall(Syscall.tgkill, process.pid, thread, 0) !== 0) return;
      // The main thread's set, which is never narrowed here. Another thread may be moving this one right now.
      const allowed = new Uint8Array(CPU_SET_BYTES);
      if (cpu < 0 || cpu >= 8 * CPU_SET_BYTES || getAffinity(process.pid, CPU_SET_BYTES, allowed) !== 0) return;
      const others = allowed.with(cpu >> 3, allowed[cpu >> 3] & ~(1 << (cpu & 7)));
      if (setAffinity(thread, CPU_SET_BYTES, others) === 0) setAffinity(thread, CPU_SET_BYTES, allowed);
    },
    protect: (pages, access) =>
      mprotect(pages, pages.length, PROT_READ | (access === 'write' ? PROT_WRITE : PROT_EXEC)) === 0,
    discard: (pages) => void madvise(pages, pages.length, MADV_DONTNEED),
    preferHugePages: (pages) => void madvise(pages, pages.length, MADV_HUGEPAGE),
    startThread(code, argument, name) {
      const handle = new BigUint64Array(new ArrayBuffer(8));
      const create = libc.func('pthread_create', 'int', ['void *', 'void *', 'void *', 'intptr_t']);
      if (create(handle, null, code, argument) !== 0) return undefined;
      libc.func('pthread_setname_np', 'int', ['uint64_t', 'str'])(handle[0], name);
      return () => libc.func('pthread_join', 'int', ['uint64_t', 'void *'])(handle[0], null);
    },
    wakeAll: (words) => void syscall(Syscall.futex, koffi.address(words), FUTEX_WAKE_PRIVATE, 2 ** 31 - 1),
    functionAt(pages, parameters) {
      const address = koffi.address(pages);
      const key = `${address} ${parameters}`;
      if (!functions.has(key)) functions.set(key, koffi.decode(address, koffi.proto('void', [...parameters])));
      return functions.get(key) as NativeFunction;
    },
  };
}

let loaded: System | string | undefined;

/** The system, or why native code cannot run here. */
export function loadSystem(): System | string {
  if (process.platform !== 'linux' || process.arch !== 'x64') {
    return `native code has not been tested on ${process.platform} ${process.arch}`;
  }
  try {
    return (loaded ??= bind(createRequire(HOME)('koffi') as typeof Koffi));
  } catch (error) {
    return (loaded = `koffi did not load (${String((error as Error).message).split('\n')[0]})`);
  }
}
