/** An amount, with its peak and all that was ever added to it. */
export class Meter {
  current = 0;
  peak = 0;
  added = 0;

  add(amount: number): void {
    this.added += amount;
    this.current += amount;
    if (this.current > this.peak) this.peak = this.current;
  }
}

/** One allocator's own figures. The stats that it counts in may be shared with others. */
export class Usage {
  readonly allocated = new Meter();
  readonly requested = new Meter();
  readonly reserved = new Meter();
  readonly blocks = new Meter();
  readonly chunks = new Meter();
  /** How often it was refused a chunk and asked again. */
  retries = 0;
  /** How often the second request was refused too. */
  failures = 0;

  allocate(size: number, requested: number): void {
    this.allocated.add(size);
    this.requested.add(requested);
    this.blocks.add(1);
  }

  free(size: number, requested: number): void {
    this.allocated.current -= size;
    this.requested.current -= requested;
    this.blocks.current--;
  }

  reserve(size: number): void {
    this.reserved.add(size);
    this.chunks.add(1);
  }

  release(size: number): void {
    this.reserved.current -= size;
    this.chunks.current--;
  }
}
