import type { Segment, Use } from './segments.js';

/** Bytes `offset` to `offset + size` of a chunk. They are not cleared between uses. */
export interface Block<Chunk> extends Disposable {
  /** As the source gave it. */
  readonly chunk: Chunk;
  /** Where it starts in the chunk, a multiple of the alignment. */
  readonly offset: number;
  /** What was asked for, rounded up to the alignment. */
  readonly size: number;
  /** What was asked for. */
  readonly requested: number;
  /** As given to `allocate()`. */
  readonly label: string | undefined;
  /** Whether it has been freed, by itself or along with its allocator. */
  readonly freed: boolean;
  /** Returns it to its allocator. Freeing twice is an error; leaving a `using` scope after a `free()` is not. */
  free(): void;
}

interface Owner<Chunk> {
  free(block: Block<Chunk>): void;
}

/** A block. Each allocation gets a new object, so that a freed block differs from a later one at the same address. */
export class Allocation<Chunk> implements Block<Chunk>, Use {
  readonly id: number;
  readonly chunk: Chunk;
  readonly offset: number;
  readonly size: number;
  readonly requested: number;
  readonly label: string | undefined;
  readonly #owner: Owner<Chunk>;
  readonly #segment: Segment<Chunk>;

  constructor(owner: Owner<Chunk>, segment: Segment<Chunk>, id: number, requested: number, label: string | undefined) {
    this.id = id;
    this.chunk = segment.chunk;
    this.offset = segment.offset;
    this.size = segment.size;
    this.requested = requested;
    this.label = label;
    this.#owner = owner;
    this.#segment = segment;
  }

  /** The segment that a block has or had, if it is one of `owner`'s. */
  static segmentOf<Chunk>(block: unknown, owner: Owner<Chunk>): Segment<Chunk> | undefined {
    return block instanceof Allocation && block.#owner === owner ? block.#segment : undefined;
  }

  get freed(): boolean {
    return this.#segment.use !== this;
  }

  free(): void {
    this.#owner.free(this);
  }

  [Symbol.dispose](): void {
    if (!this.freed) this.free();
  }
}
