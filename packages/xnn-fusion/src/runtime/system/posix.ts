// The calls that Linux and macOS share. The constants here have the same values on both.
import type * as Koffi from 'koffi';
import { bindCommon, type Library } from './common.js';
import type { FileMapper, System } from './system.js';

const PROT_READ = 1;
const PROT_WRITE = 2;
const PROT_EXEC = 4;
const MAP_PRIVATE = 2;
const MAP_FIXED = 0x10;
const MADV_DONTNEED = 4;

interface Dialect {
  /** The flags of `mmap` that ask for fresh memory. */
  readonly anonymous: number;
  /** Makes the CPUs fetch code that has just been written. An x86 CPU sees to that itself. */
  readonly flushCode: ((pages: Uint8Array) => void) | undefined;
}

export function bindPosix(
  koffi: typeof Koffi,
  libc: Library,
  { anonymous, flushCode }: Dialect,
): Omit<System, 'discard'> & { files: FileMapper; advise(pages: Uint8Array, advice: number): void } {
  const mprotect = libc.func('mprotect', 'int', ['void *', 'size_t', 'int']);
  const madvise = libc.func('madvise', 'int', ['void *', 'size_t', 'int']);
  const mmap = libc.func('mmap', 'intptr_t', ['void *', 'size_t', 'int', 'int', 'int', 'int64_t']);
  return {
    ...bindCommon(koffi, libc),
    protect(pages, access) {
      if (mprotect(pages, pages.length, PROT_READ | (access === 'write' ? PROT_WRITE : PROT_EXEC)) !== 0) return false;
      if (access === 'execute') flushCode?.(pages);
      return true;
    },
    advise: (pages, advice) => void madvise(pages, pages.length, advice),
    yieldFunction: () => koffi.address(libc.symbol('sched_yield')),
    files: {
      pageBytes: libc.func('getpagesize', 'int', [])(),
      map(pages, file) {
        const [access, kind] = file ? [PROT_READ, 0] : [PROT_READ | PROT_WRITE, anonymous];
        const flags = MAP_PRIVATE | MAP_FIXED | kind;
        return mmap(pages, pages.length, access, flags, file?.descriptor ?? -1, file?.offset ?? 0) !== -1;
      },
      evict: (pages) => void madvise(pages, pages.length, MADV_DONTNEED),
    },
  };
}
