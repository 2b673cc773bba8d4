/*
 * The memory of an event log: a ring for each slot, with one writer and several *readers*. Reader 0 is `drain()`, and
 * the others are listeners.
 *
 *   header:  a bit for each open listener | ... | drops | drops that drain() reported | leases | each slot's ring
 *   ring:    head | ... | a cursor for each reader | records (f64: the thread's id, then the fields)
 *
 * Head and cursors count records, modulo 2^32. The writer fills a record and then stores the head, so a record that a
 * killed thread left half written is never seen, and the slot's next owner writes over it. That owner carries on in the
 * same ring, which is why a record names its thread. The writer stays within `capacity` of the slowest reader. A reader
 * copies first and then moves its cursor by compare-and-swap, so of two that race, one delivers and the other retries.
 *
 * A new listener sets its cursors to the heads both before and after it sets its bit. Before, so that the writer is not
 * held back by stale ones. After, because free space that the writer measured without the bit ends at most `capacity`
 * past the head of that moment, and so cannot overwrite what follows any later head.
 */
import { HeddleError } from '@heddle/types';
import { type Arena, CACHE_LINE, powerOfTwoAtLeast } from '../registry/arena.js';
import { type Declaration, describe, locate } from '../registry/directory.js';
import { registryLimits } from '../registry/registry.js';
import { acquireAnyLease, acquireLease } from '../threads/leases.js';
import { ownSlot, reapUnreported, slotsUsed } from '../threads/threads.js';

export const DRAIN = 0;
const READERS = CACHE_LINE;

const LISTENERS = 0;
const DROPS = CACHE_LINE;
const DROPS_DRAINED = CACHE_LINE + 2;
const LEASES = 2 * CACHE_LINE;
const RINGS = LEASES + READERS;

const CURSORS = CACHE_LINE;
const RECORDS = CURSORS + READERS;

/** A thread's own ring. */
export interface OwnRing {
  readonly address: number;
  /** One word: the head. */
  readonly head: Int32Array;
  readonly records: Float64Array;
}

export class Rings {
  /** One word, which is not 0 while anyone listens. */
  readonly listeners: Int32Array;
  /** Turns a count of records into an index. */
  readonly mask: number;
  readonly #arena: Arena;
  readonly #address: number;
  readonly #what: string;
  readonly #stride: number;
  readonly #capacity: number;
  readonly #drained: boolean;

  constructor(declaration: Declaration, fields: number, capacity: number, drained: boolean) {
    const { arena, address } = locate(declaration, RINGS + registryLimits().threads);
    this.listeners = arena.i32.subarray(address + LISTENERS, address + LISTENERS + 1);
    this.mask = powerOfTwoAtLeast(capacity) - 1;
    this.#arena = arena;
    this.#address = address;
    this.#what = describe(declaration);
    this.#stride = fields + 1;
    this.#capacity = capacity;
    this.#drained = drained;
  }

  claim(): OwnRing {
    const arena = this.#arena;
    const length = (this.mask + 1) * this.#stride;
    const address = arena.getOrAllocate(this.#address + RINGS + ownSlot(), RECORDS + 2 * length, `the ${this.#what}`);
    const first = (address + RECORDS) / 2;
    return {
      address,
      head: arena.i32.subarray(address, address + 1),
      records: arena.f64.subarray(first, first + length),
    };
  }

  /** How many more records the ring's owner may write. */
  freeSpace(ring: OwnRing): number {
    const { i32 } = this.#arena;
    const readers = Atomics.load(this.listeners, 0) | (this.#drained ? 1 << DRAIN : 0);
    let unread = 0;
    for (let reader = 0; readers >>> reader !== 0; reader++) {
      if ((readers & (1 << reader)) === 0) continue;
      unread = Math.max(unread, (ring.head[0] - Atomics.load(i32, ring.address + CURSORS + reader)) >>> 0);
    }
    return Math.max(0, this.#capacity - unread);
  }

  /**
   * Closes the listeners whose threads have died. It holds each lease meanwhile, or it could clear a new listener's
   * bit.
   */
  closeAbandoned(): void {
    const listeners = Atomics.load(this.listeners, 0);
    for (let reader = 1; listeners >>> reader !== 0; reader++) {
      if (listeners & (1 << reader) && acquireLease(this.#address + LEASES + reader)) this.close(reader);
    }
  }

  /** Opens a listener that starts after all that has been written, and returns its reader. */
  open(): number {
    const { i32 } = this.#arena;
    reapUnreported();
    this.closeAbandoned();
    const reader = acquireAnyLease(this.#address + LEASES + 1, READERS - 1) + 1;
    if (reader === 0) {
      throw new HeddleError('RESOURCE_EXHAUSTED', `The ${this.#what} already has ${READERS - 1} listeners. Stop one.`);
    }
    const catchUp = (ring: number): void => void Atomics.store(i32, ring + CURSORS + reader, Atomics.load(i32, ring));
    this.#forEachRing(catchUp);
    Atomics.or(this.listeners, 0, 1 << reader);
    this.#forEachRing(catchUp);
    return reader;
  }

  close(reader: number): void {
    Atomics.and(this.listeners, 0, ~(1 << reader));
    Atomics.store(this.#arena.i32, this.#address + LEASES + reader, 0);
  }

  /**
   * Takes a reader's unread records. `convert` gets each one's index in `f64`. If another thread takes the same records
   * first, its results are discarded, so it must have no side effects.
   */
  take<T>(reader: number, convert: (f64: Float64Array, index: number, slot: number) => T): T[] {
    const { i32, f64 } = this.#arena;
    const taken: T[] = [];
    this.#forEachRing((ring, slot) => {
      const cursor = ring + CURSORS + reader;
      for (const kept = taken.length; ; taken.length = kept) {
        const from = Atomics.load(i32, cursor);
        const to = Atomics.load(i32, ring);
        if ((to - from) >>> 0 > this.#capacity && Atomics.load(i32, cursor) !== from) continue;
        for (let at = from; at !== to; at = (at + 1) | 0) {
          taken.push(convert(f64, (ring + RECORDS) / 2 + (at & this.mask) * this.#stride, slot));
        }
        if (Atomics.compareExchange(i32, cursor, from, to) === from) return;
      }
    });
    return taken;
  }

  /** Like `take`, for a listener. Only its own thread moves its cursors, so each record is visited exactly once. */
  visit(reader: number, visit: (f64: Float64Array, index: number, slot: number) => void): void {
    const { i32, f64 } = this.#arena;
    this.#forEachRing((ring, slot) => {
      const cursor = ring + CURSORS + reader;
      const to = Atomics.load(i32, ring);
      let at = Atomics.load(i32, cursor);
      try {
        while (at !== to) {
          const index = (ring + RECORDS) / 2 + (at & this.mask) * this.#stride;
          at = (at + 1) | 0;
          visit(f64, index, slot);
        }
      } finally {
        Atomics.store(i32, cursor, at);
      }
    });
  }

  /** How many records a reader has yet to take, from all rings. */
  unread(reader: number): number {
    const { i32 } = this.#arena;
    let count = 0;
    this.#forEachRing((ring) => (count += (Atomics.load(i32, ring) - Atomics.load(i32, ring + CURSORS + reader)) | 0));
    return count;
  }

  countDrops(count: number): void {
    Atomics.add(this.#arena.i64, (this.#address + DROPS) / 2, BigInt(count));
  }

  /** All the drops that there have been. */
  drops(): number {
    return Number(Atomics.load(this.#arena.i64, (this.#address + DROPS) / 2));
  }

  /** The drops that no `drain()` has reported yet. */
  takeDrops(): number {
    const { i64 } = this.#arena;
    const index = (this.#address + DROPS_DRAINED) / 2;
    for (;;) {
      const reported = Atomics.load(i64, index);
      const drops = this.drops();
      if (Atomics.compareExchange(i64, index, reported, BigInt(drops)) === reported) return drops - Number(reported);
    }
  }

  /** Gives up what `drain()` has not taken from a ring, and returns how many records that was. */
  abandon(ring: OwnRing): number {
    const head = ring.head[0];
    return (head - Atomics.exchange(this.#arena.i32, ring.address + CURSORS + DRAIN, head)) >>> 0;
  }

  #forEachRing(visit: (ring: number, slot: number) => void): void {
    for (let slot = 0, used = slotsUsed(); slot < used; slot++) {
      const ring = Atomics.load(this.#arena.i32, this.#address + RINGS + slot);
      if (ring !== 0) visit(ring, slot);
    }
  }
}
