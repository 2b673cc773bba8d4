// Memory outside the tensor heap, for packed weights that would otherwise fill the heap's 4 GiB. Only native kernels
// can reach it: their addresses are 64-bit offsets from the start of the heap, and may be negative.
import { CachingAllocator } from '@heddle/mem-stats';
import type { HugePages } from './huge-pages.js';
import { inPages, PAGE_BYTES, type System } from './system/system.js';

const CHUNK_BYTES = 64 * 2 ** 20;

/** An allocator whose addresses are relative to the start of `heap`, although its memory is elsewhere. */
export function createOverflowAllocator(
  system: System,
  heap: ArrayBufferLike,
  hugePages?: HugePages,
): CachingAllocator<number> {
  const origin = system.addressOf(new Uint8Array(heap, 0, 1));
  /**
   * The pages of each chunk, by address. This map keeps them from being collected until they are freed or the thread
   * ends.
   */
  const chunks = new Map<number, Uint8Array>();
  const source = {
    allocate(size: number): number | undefined {
      const length = inPages(size);
      let buffer: SharedArrayBuffer;
      try {
        // One page aligns the start, and another is for a load that runs past the end.
        buffer = new SharedArrayBuffer(length + 2 * PAGE_BYTES);
      } catch {
        return undefined;
      }
      const start = system.addressOf(new Uint8Array(buffer, 0, 1));
      const pages = new Uint8Array(buffer, PAGE_BYTES - (start % PAGE_BYTES), length);
      hugePages?.prefer(pages);
      chunks.set(start + pages.byteOffset - origin, pages);
      return start + pages.byteOffset - origin;
    },
    free(address: number): void {
      system.discard(chunks.get(address) as Uint8Array);
      chunks.delete(address);
    },
  };
  return new CachingAllocator({ source, alignment: 64, chunkSize: CHUNK_BYTES });
}
