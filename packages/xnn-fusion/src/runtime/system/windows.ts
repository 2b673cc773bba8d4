// Windows, on x86-64. It cannot map a file into a range that is reserved already, so weights are always read.
import type * as Koffi from 'koffi';
import { bindCommon } from './common.js';
import type { Commitment, System } from './system.js';

const PAGE_READWRITE = 0x04;
const PAGE_EXECUTE_READ = 0x20;
const MEM_COMMIT = 0x1000;
const MEM_DECOMMIT = 0x4000;
const MEM_RESET = 0x80000;

export function bindWindows(koffi: typeof Koffi): System {
  const kernel32 = koffi.load('kernel32.dll');
  const protect = kernel32.func('VirtualProtect', 'int', ['void *', 'size_t', 'uint32', 'void *']);
  const allocate = kernel32.func('VirtualAlloc', 'intptr_t', ['void *', 'size_t', 'uint32', 'uint32']);
  const free = kernel32.func('VirtualFree', 'int', ['void *', 'size_t', 'uint32']);
  const flush = kernel32.func('FlushInstructionCache', 'int', ['intptr_t', 'void *', 'size_t']);
  const unlock = kernel32.func('VirtualUnlock', 'int', ['void *', 'size_t']);
  const thisProcess: number = kernel32.func('GetCurrentProcess', 'intptr_t', [])();
  const commitment: Commitment = {
    commit: (pages) => allocate(pages, pages.length, MEM_COMMIT, PAGE_READWRITE) !== 0,
    decommit: (pages) => void free(pages, pages.length, MEM_DECOMMIT),
  };
  return {
    ...bindCommon(koffi, koffi.load('ntdll.dll')),
    protect(pages, access) {
      const before = new Uint32Array(new ArrayBuffer(4));
      if (!protect(pages, pages.length, access === 'write' ? PAGE_READWRITE : PAGE_EXECUTE_READ, before)) return false;
      return access === 'write' || flush(thisProcess, pages, pages.length) !== 0;
    },
    // The pages stay committed, because a load may run into them from the block before.
    discard(pages) {
      allocate(pages, pages.length, MEM_RESET, PAGE_READWRITE);
      // On pages that are not locked, this takes them out of the working set.
      unlock(pages, pages.length);
    },
    yieldFunction: () => koffi.address(kernel32.symbol('SwitchToThread')),
    commitment,
  };
}
