import { nowNs } from '@heddle/per-thread';
import type { Use } from './segments.js';

/** Something that an allocator did. `reserve` and `release` are of chunks, and the others of blocks. */
export interface AllocatorEvent {
  /** What it did. */
  readonly action: 'allocate' | 'free' | 'reserve' | 'release';
  /** On the clock of `nowNs()` from `@heddle/per-thread`. */
  readonly time: number;
  /** The bytes of the block or chunk. */
  readonly size: number;
  /** The block's label. */
  readonly label: string | undefined;
}

/** What an allocator has done lately, and what it held at its peak. */
export interface AllocatorHistory {
  /** The latest events, oldest first. */
  readonly events: AllocatorEvent[];
  /** How many earlier events were forgotten. */
  readonly dropped: number;
  /** The first moment at which the most was allocated, however long ago, with its blocks in order of allocation. */
  readonly peak: {
    readonly time: number;
    readonly allocated: number;
    readonly blocks: { readonly size: number; readonly requested: number; readonly label: string | undefined }[];
  };
}

/**
 * The blocks at the peak are those allocated by then that are still live, and those that have been freed since. Keeping
 * only the second group makes a new peak cost nothing.
 */
export class History {
  readonly #capacity: number;
  readonly #events: AllocatorEvent[] = [];
  #recorded = 0;
  #peak = { time: nowNs(), allocated: 0, lastId: 0 };
  #freedSincePeak: Use[] = [];

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  record(action: AllocatorEvent['action'], size: number, label?: string): number {
    const time = nowNs();
    this.#events[this.#recorded++ % this.#capacity] = { action, time, size, label };
    return time;
  }

  allocated(use: Use, total: number): void {
    const time = this.record('allocate', use.size, use.label);
    if (total <= this.#peak.allocated) return;
    this.#peak = { time, allocated: total, lastId: use.id };
    this.#freedSincePeak = [];
  }

  freed({ id, size, requested, label }: Use): void {
    this.record('free', size, label);
    // The fields are copied, since a reference to the block would keep its chunk from being collected.
    if (id <= this.#peak.lastId) this.#freedSincePeak.push({ id, size, requested, label });
  }

  read(live: Use[]): AllocatorHistory {
    const { time, allocated, lastId } = this.#peak;
    const blocks = [...live.filter(({ id }) => id <= lastId), ...this.#freedSincePeak]
      .sort((a, b) => a.id - b.id)
      .map(({ size, requested, label }) => ({ size, requested, label }));
    const oldest = this.#recorded % this.#capacity;
    const events = [...this.#events.slice(oldest), ...this.#events.slice(0, oldest)];
    return { events, dropped: this.#recorded - events.length, peak: { time, allocated, blocks } };
  }
}
