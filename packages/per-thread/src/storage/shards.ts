/*
 * The memory of one series of a counter, gauge or histogram. It has a *shard* for each slot, which is a row of numbers.
 *
 *   table:  the address of each slot's shard, or 0
 *   shard:  owner's id + 1 (padded to 64 bits) | values (f64) | baseline: the values when the owner took over (f64)
 *
 * Only a slot's owner writes its shard, so an update is a plain write. The shard of a counter or histogram is never
 * cleared: the slot's next owner adds on top. Hence a total, the sum of the shards, needs no hand-over when a thread
 * dies, and cannot dip or count twice. A gauge's shard is cleared for each owner, and counts only while that one lives.
 */
import { threadId } from 'node:worker_threads';
import { type Declaration, describe, type Allocation } from '../registry/directory.js';
import { ownSlot, slotsUsed, type ThreadInfo, threads, type ThreadValue } from '../threads/threads.js';

/** How many numbers a shard holds: one for a counter or gauge, and for a histogram its sum and then its buckets. */
export const widthOf = (bounds: readonly number[] | undefined): number => (bounds ? bounds.length + 2 : 1);

export class Shards {
  readonly #declaration: Declaration;
  readonly #allocation: Allocation;
  readonly #width: number;

  constructor(declaration: Declaration, allocation: Allocation, width: number) {
    this.#declaration = declaration;
    this.#allocation = allocation;
    this.#width = width;
  }

  /** This thread's values, to write to. The shard is allocated or taken over if need be. */
  claim(): Float64Array {
    const { arena, address } = this.#allocation;
    const width = this.#width;
    const what = `a thread's part of the ${describe(this.#declaration)}`;
    const shard = arena.getOrAllocate(address + ownSlot(), 2 + 4 * width, what);
    const first = shard / 2 + 1;
    if (Atomics.load(arena.i32, shard) !== threadId + 1) {
      Atomics.store(arena.i32, shard, 0);
      if (this.#declaration.kind === 'gauge') arena.f64.fill(0, first, first + width);
      arena.f64.copyWithin(first + width, first, first + width);
      Atomics.store(arena.i32, shard, threadId + 1);
    }
    return arena.f64.subarray(first, first + width);
  }

  /** The sum of the shards. For a gauge, it is over the `live` threads, which are listed now if they are not given. */
  total(live?: ThreadInfo[]): number[] {
    if (this.#declaration.kind === 'gauge') return [this.byThread(live).reduce((sum, { value }) => sum + value[0], 0)];
    const { arena, address } = this.#allocation;
    const total = new Array<number>(this.#width).fill(0);
    for (let slot = 0, used = slotsUsed(); slot < used; slot++) {
      const shard = Atomics.load(arena.i32, address + slot);
      if (shard !== 0) for (let i = 0; i < total.length; i++) total[i] += arena.f64[shard / 2 + 1 + i];
    }
    return total;
  }

  /** What each live thread has added since it took over its shard. */
  byThread(live = threads()): ThreadValue<number[]>[] {
    const { arena, address } = this.#allocation;
    const width = this.#width;
    return live.flatMap((thread) => {
      const shard = Atomics.load(arena.i32, address + thread.slot);
      if (shard === 0 || Atomics.load(arena.i32, shard) !== thread.id + 1) return [];
      const first = shard / 2 + 1;
      const value = Array.from({ length: width }, (_, i) => arena.f64[first + i] - arena.f64[first + width + i]);
      // If the shard changed hands meanwhile, these may be the next owner's values.
      return Atomics.load(arena.i32, shard) === thread.id + 1 ? [{ thread, value }] : [];
    });
  }
}

/**
 * Returns what this thread has added to the values that `claim()` gave it, and raises the baseline to them. Another
 * copy of this package in the thread then finds nothing to take, so `attach()` carries each count over once.
 */
export function takeOwnShare(own: Float64Array): number[] {
  const baseline = new Float64Array(own.buffer, own.byteOffset + own.byteLength, own.length);
  const share = Array.from(own, (value, i) => value - baseline[i]);
  baseline.set(own);
  return share;
}
