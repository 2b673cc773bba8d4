/** Hands out ranges of addresses, lowest first, and joins those that come back. */
export class AddressSpace {
  /** Sorted, and never touching. */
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
