// macOS, on x86-64 and arm64. No test has run this file on a Mac, so it is used only after `self-check.ts` has passed.
//
// Pages are writable or executable, never both, so `MAP_JIT` is not needed. A hardened program needs the entitlement
// `com.apple.security.cs.allow-unsigned-executable-memory` for that, and fails the self-check without it.
import type * as Koffi from 'koffi';
import { bindPosix } from './posix.js';
import type { System } from './system.js';

const MAP_ANON = 0x1000;

export function bindMacos(koffi: typeof Koffi): System {
  const libc = koffi.load('/usr/lib/libSystem.B.dylib');
  const invalidate = libc.func('sys_icache_invalidate', 'void', ['void *', 'size_t']);
  const posix = bindPosix(koffi, libc, { anonymous: MAP_ANON, flushCode: (pages) => invalidate(pages, pages.length) });
  return {
    ...posix,
    isUntested: true,
    // `madvise` would leave the contents in place here, so fresh pages are mapped over them.
    discard: (pages) => void posix.files.map(pages),
    // Every Apple CPU from the M1 on has both.
    armFeatures: process.arch === 'arm64' ? { hasDotProduct: true, hasAtomics: true } : undefined,
  };
}
