/** A stretch of a chunk. A chunk's segments tile it, linked by address, and no two free ones are neighbours. */
export class Segment<Chunk> {
  readonly chunk: Chunk;
  offset: number;
  size: number;
  before: Segment<Chunk> | undefined;
  after: Segment<Chunk> | undefined;
  /** The other free segments of this size. */
  older: Segment<Chunk> | undefined;
  newer: Segment<Chunk> | undefined;
  /** The allocation that occupies it, if any. */
  use: Use | undefined;

  constructor(chunk: Chunk, offset: number, size: number) {
    this.chunk = chunk;
    this.offset = offset;
    this.size = size;
  }
}

/** What the bookkeeping knows of an allocation. */
export interface Use {
  /** Counts allocations from 1. */
  readonly id: number;
  readonly size: number;
  readonly requested: number;
  readonly label: string | undefined;
}

/**
 * The free segments of all chunks, for best fit. They are kept in one list for each size, so a search costs the
 * logarithm of the number of distinct sizes, however many blocks there are. Among equals the newest goes first: it is
 * the likeliest to be in the CPU's cache.
 *
 * A chunk's first segment stays the same object through every split and merge, and so stands for the chunk.
 */
export class FreeSegments<Chunk> {
  /** The newest free segment of each size, largest first, since the small sizes come and go the most. */
  readonly #lists: (Segment<Chunk> | undefined)[] = [];
  #count = 0;

  get largest(): number {
    return this.#lists[0]?.size ?? 0;
  }

  /** Takes `size` bytes from the start of the smallest segment that has them. */
  take(size: number): Segment<Chunk> | undefined {
    const index = this.#countAtLeast(size) - 1;
    if (index < 0) return undefined;
    const segment = this.#lists[index]!;
    this.#unlink(segment, index);
    return this.trim(segment, size);
  }

  /** Cuts a segment that is not listed down to `size`, and lists the rest. */
  trim(segment: Segment<Chunk>, size: number): Segment<Chunk> {
    if (segment.size === size) return segment;
    const rest = new Segment(segment.chunk, segment.offset + size, segment.size - size);
    rest.before = segment;
    rest.after = segment.after;
    if (rest.after) rest.after.before = rest;
    segment.after = rest;
    segment.size = size;
    this.#add(rest);
    return segment;
  }

  /** Frees a segment, merging it with free neighbours. */
  give(segment: Segment<Chunk>): void {
    const { before, after } = segment;
    segment.use = undefined;
    if (after && !after.use) {
      this.remove(after);
      absorb(segment, after);
    }
    if (before && !before.use) {
      this.remove(before);
      absorb(before, segment);
      this.#add(before);
    } else {
      this.#add(segment);
    }
  }

  remove(segment: Segment<Chunk>): void {
    this.#unlink(segment, segment.newer ? -1 : this.#countAtLeast(segment.size) - 1);
  }

  #add(segment: Segment<Chunk>): void {
    const lists = this.#lists;
    const index = this.#countAtLeast(segment.size);
    const newest = index > 0 ? lists[index - 1] : undefined;
    if (newest?.size === segment.size) {
      segment.older = newest;
      newest.newer = lists[index - 1] = segment;
    } else {
      // Shifted by hand: `splice` allocates, and so does an array that keeps becoming empty.
      for (let i = this.#count++; i > index; i--) lists[i] = lists[i - 1];
      lists[index] = segment;
    }
  }

  /** `index` is that of the segment's list, and is needed only if the segment is its newest. */
  #unlink(segment: Segment<Chunk>, index: number): void {
    const lists = this.#lists;
    const { older, newer } = segment;
    segment.older = segment.newer = undefined;
    if (older) older.newer = newer;
    if (newer) newer.older = older;
    else if (older) lists[index] = older;
    else {
      const last = --this.#count;
      for (let i = index; i < last; i++) lists[i] = lists[i + 1];
      lists[last] = undefined;
    }
  }

  /** How many lists hold segments of at least `size`. */
  #countAtLeast(size: number): number {
    let low = 0;
    for (let high = this.#count; low < high;) {
      const middle = (low + high) >>> 1;
      if (this.#lists[middle]!.size >= size) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

function absorb<Chunk>(segment: Segment<Chunk>, next: Segment<Chunk>): void {
  segment.size += next.size;
  segment.after = next.after;
  if (next.after) next.after.before = segment;
}

/** A chunk's segments, by address. */
export function segmentsOf<Chunk>(first: Segment<Chunk>): Segment<Chunk>[] {
  const segments: Segment<Chunk>[] = [];
  for (let segment: Segment<Chunk> | undefined = first; segment; segment = segment.after) segments.push(segment);
  return segments;
}
