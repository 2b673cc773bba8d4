/** A first-fit allocator of address ranges. It hands out the lowest free range, and merges freed neighbours. */
export class AddressSpace {
  /** The free ranges, sorted by address. No two are adjacent, because adjacent ones are merged. */
  readonly #free: { start: number; end: number }[];

  constructor(start: number, end: number) {
    this.#free = [{ start, end }];
  }

  take(size: number): number | undefined {
    const gap = this.#free.find(({ start, end }) => end - start >= size);
    if (!gap) return undefined;
    gap.start += size;
    if (gap.start === gap.end) this.#free.splice(this.#free.indexOf(gap), 1);
    return gap.start - size;
  }

  give(start: number, size: number): void {
    const free = this.#free;
    const range = { start, end: start + size };
    let at = free.findLastIndex((gap) => gap.start < start) + 1;
    if (free[at]?.start === range.end) range.end = free.splice(at, 1)[0].end;
    if (free[at - 1]?.end === start) range.start = free.splice(--at, 1)[0].start;
    free.splice(at, 0, range);
  }
}
