// The parts of a `System` that are alike everywhere.
import type * as Koffi from 'koffi';
import type { NativeFunction, System } from './system.js';

export type Library = ReturnType<typeof Koffi.load>;

/** @param libc The library that has `memcpy`. */
export function bindCommon(koffi: typeof Koffi, libc: Library): Pick<System, 'copy' | 'addressOf' | 'functionAt'> {
  /**
   * Functions by address and signature. A worker gets several clones of one heap's memory, and binds its entry only
   * once.
   */
  const functions = new Map<string, NativeFunction>();
  const memcpy = libc.func('memcpy', 'void', ['void *', 'void *', 'size_t']);
  return {
    copy: (target, source) => memcpy(target, source, Math.min(target.length, source.length)),
    addressOf: (bytes) => Number(koffi.address(bytes)),
    functionAt(pages, parameters) {
      const address = koffi.address(pages);
      const key = `${address} ${parameters}`;
      if (!functions.has(key)) functions.set(key, koffi.decode(address, koffi.proto('void', [...parameters])));
      return functions.get(key) as NativeFunction;
    },
  };
}
