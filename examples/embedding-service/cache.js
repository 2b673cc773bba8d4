// The latest embeddings, outside the JavaScript heap and inside a budget that mem-stats keeps and reports.
import { CachingAllocator, declareStat } from '@heddle/mem-stats';

export class EmbeddingCache {
  /** Least recently used first. */
  #blocks = new Map();
  #allocator;
  #budget;

  constructor(budget) {
    this.#budget = budget;
    this.#allocator = new CachingAllocator({
      source: { allocate: (size) => new ArrayBuffer(size) },
      stats: { allocated: declareStat('Cache'), reserved: declareStat('CacheReserved') },
    });
  }

  get(key) {
    const block = this.#blocks.get(key);
    if (!block) return undefined;
    this.#blocks.delete(key);
    this.#blocks.set(key, block);
    return new Float32Array(block.chunk, block.offset, block.requested / 4).slice();
  }

  set(key, embedding) {
    if (this.#blocks.has(key)) return;
    const block = this.#allocator.allocate(embedding.byteLength, 'embedding');
    new Float32Array(block.chunk, block.offset).set(embedding);
    this.#blocks.set(key, block);
    for (const [oldest, evicted] of this.#blocks) {
      if (this.#allocator.allocated <= this.#budget) break;
      this.#blocks.delete(oldest);
      evicted.free();
    }
  }
}
