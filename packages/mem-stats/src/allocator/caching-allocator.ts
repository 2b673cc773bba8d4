import { inspect } from 'node:util';
import { HeddleError } from '@heddle/types';
import type { Stat } from '../stats/stat.js';
import { Allocation, type Block } from './block.js';
import { type AllocatorHistory, History } from './history.js';
import { addHolder } from './holdings.js';
import { type AllocatorOptions, resolveOptions } from './options.js';
import { FreeSegments, Segment, segmentsOf } from './segments.js';
import type { AllocatorSnapshot } from './snapshot.js';
import { allocatorSummary } from './summary.js';
import { Usage } from './usage.js';

function isRefusal(error: unknown): boolean {
  return error instanceof RangeError || (error as { code?: unknown } | undefined)?.code === 'RESOURCE_EXHAUSTED';
}

const nameOf = (label: string | undefined): string => (label === undefined ? '' : ` for ${inspect(label)}`);

/**
 * Cuts blocks from large chunks by best fit, merges them when they are freed, and keeps the chunks for reuse. It never
 * touches the memory itself. It belongs to the thread that made it; the stats that it counts in are process-wide.
 */
export class CachingAllocator<Chunk> implements Disposable {
  readonly #options: Required<AllocatorOptions<Chunk>>;
  readonly #free = new FreeSegments<Chunk>();
  /** Each chunk's first segment, and the chunk's size. */
  readonly #chunks = new Map<Segment<Chunk>, number>();
  readonly #history: History | undefined;
  readonly #usage = new Usage();
  #disposed = false;

  /** Takes nothing from the source until the first allocation. */
  constructor(options: AllocatorOptions<Chunk>) {
    this.#options = resolveOptions(options);
    const { history, stats } = this.#options;
    this.#history = history > 0 ? new History(history) : undefined;
    // These empty updates claim a thread slot. If none is free, the error comes now and not halfway through an
    // allocation.
    this.#count(stats.allocated, 0);
    this.#count(stats.reserved, 0);
    addHolder(this, stats.allocated);
  }

  /** The bytes in this allocator's live blocks. */
  get allocated(): number {
    return this.#usage.allocated.current;
  }

  /** The bytes that this allocator holds from its source. */
  get reserved(): number {
    return this.#usage.reserved.current;
  }

  /**
   * A block of at least `bytes` bytes. Even an empty request gets a block of its own, of the smallest size.
   *
   * @param label Names the block in snapshots, history, profiles and errors.
   * @throws `RESOURCE_EXHAUSTED` if the limit or the source refuses, even after idle chunks have been released.
   */
  allocate(bytes: number, label?: string): Block<Chunk> {
    if (!Number.isSafeInteger(bytes) || bytes < 0) {
      throw new HeddleError(
        'INVALID_ARGUMENT',
        `Cannot allocate ${inspect(bytes)} bytes${nameOf(label)}. Give a whole number, 0 or more.`,
      );
    }
    const { alignment, stats } = this.#options;
    const size = Math.ceil((bytes || 1) / alignment) * alignment;
    const segment = this.#free.take(size) ?? this.#free.trim(this.#grow(size, bytes, label), size);
    const block = (segment.use = new Allocation(this, segment, this.#usage.blocks.added + 1, bytes, label));
    this.#usage.allocate(size, bytes);
    this.#count(stats.allocated, size, label);
    this.#history?.allocated(block, this.#usage.allocated.current);
    return block;
  }

  /** The same as `block.free()`. A block that is already free, or is another allocator's, is an error. */
  free(block: Block<Chunk>): void {
    const segment = Allocation.segmentOf(block, this);
    if (!segment) {
      throw new HeddleError(
        'INVALID_ARGUMENT',
        `Cannot free ${inspect(block, { depth: 0, breakLength: Infinity })}: it is not a block of this allocator. ` +
          "Call the block's own free().",
      );
    }
    if (block.freed) {
      if (this.#disposed) return;
      throw new HeddleError(
        'FAILED_PRECONDITION',
        `The block of ${block.size} bytes${nameOf(block.label)} has already been freed. Free each block once.`,
      );
    }
    this.#freeSegment(segment);
  }

  /** Hands the chunks that hold no live block back to the source, and returns how many bytes that was. */
  release(): number {
    const { source, stats } = this.#options;
    let released = 0;
    for (const [first, size] of this.#chunks) {
      if (first.use || first.after) continue;
      // The source is called before any figure changes, so that if it throws, the chunk is still counted as reserved.
      source.free?.(first.chunk, size);
      this.#free.remove(first);
      this.#chunks.delete(first);
      this.#usage.release(size);
      this.#count(stats.reserved, -size);
      this.#history?.record('release', size);
      released += size;
    }
    return released;
  }

  /** Lists every chunk and block. */
  snapshot(): AllocatorSnapshot<Chunk> {
    const chunks = Array.from(this.#chunks, ([first, size]) => ({
      chunk: first.chunk,
      size,
      blocks: segmentsOf(first).map(({ offset, size, use }) => ({
        offset,
        size,
        free: !use,
        requested: use?.requested ?? 0,
        label: use?.label,
      })),
    }));
    return { allocated: this.#usage.allocated.current, reserved: this.#usage.reserved.current, chunks };
  }

  /** A table to print: usage now, at its peak and in total, how the free bytes lie, and the largest labels. */
  summary(): string {
    return allocatorSummary(this.#usage, this.snapshot(), this.#options.limit);
  }

  /** The latest events, and the blocks that were alive at this allocator's peak. It needs the `history` option. */
  history(): AllocatorHistory {
    if (!this.#history) {
      throw new HeddleError('FAILED_PRECONDITION', 'This allocator keeps no history. Make it with { history: 1000 }.');
    }
    return this.#history.read(this.#usedSegments().map((segment) => segment.use!));
  }

  /** Frees every block and releases every chunk. After that, freeing does nothing and allocating is an error. */
  dispose(): void {
    this.#disposed = true;
    for (const segment of this.#usedSegments()) this.#freeSegment(segment);
    this.release();
  }

  /** The same as `dispose()`. */
  [Symbol.dispose](): void {
    this.dispose();
  }

  #usedSegments(): Segment<Chunk>[] {
    return [...this.#chunks.keys()].flatMap(segmentsOf).filter((segment) => segment.use);
  }

  #freeSegment(segment: Segment<Chunk>): void {
    const { size, use } = segment;
    this.#free.give(segment);
    this.#usage.free(size, use!.requested);
    this.#count(this.#options.stats.allocated, -size, use!.label);
    this.#history?.freed(use!);
  }

  #count(stat: Stat, delta: number, label?: string): void {
    if (this.#options.releaseOnExit) stat.updateLocal(delta, label);
    else stat.update(delta, label);
  }

  /** Returns the one segment of a new chunk that has at least `size` bytes. */
  #grow(size: number, requested: number, label: string | undefined): Segment<Chunk> {
    if (this.#disposed) {
      throw new HeddleError('FAILED_PRECONDITION', `Cannot allocate${nameOf(label)}: the allocator has been disposed.`);
    }
    const { chunkSize, limit } = this.#options;
    const usual = this.#reserve(Math.max(size, Math.min(chunkSize, limit - this.#usage.reserved.current)));
    if (usual instanceof Segment) return usual;
    this.#usage.retries++;
    this.release();
    // Memory is short, so the second try asks for no more than it must.
    const exact = this.#reserve(size);
    if (exact instanceof Segment) return exact;
    this.#usage.failures++;
    throw new HeddleError(
      'RESOURCE_EXHAUSTED',
      `Cannot allocate ${requested} bytes${nameOf(label)}: ${exact.reason}. ${this.allocated} bytes are allocated, ` +
        `${this.reserved} are reserved, and the largest free block has ${this.#free.largest}. Free some blocks first.`,
      exact.cause === undefined ? undefined : { cause: exact.cause },
    );
  }

  #reserve(size: number): Segment<Chunk> | { reason: string; cause?: unknown } {
    const { source, limit, stats } = this.#options;
    if (this.#usage.reserved.current + size > limit) return { reason: `that would pass the limit of ${limit} bytes` };
    const reason = 'the source has no more';
    let chunk: Chunk | undefined | null;
    try {
      chunk = source.allocate(size);
    } catch (cause) {
      if (isRefusal(cause)) return { reason, cause };
      throw cause;
    }
    if (chunk === undefined || chunk === null) return { reason };
    const first = new Segment<Chunk>(chunk, 0, size);
    this.#chunks.set(first, size);
    this.#usage.reserve(size);
    this.#count(stats.reserved, size);
    this.#history?.record('reserve', size);
    return first;
  }
}
