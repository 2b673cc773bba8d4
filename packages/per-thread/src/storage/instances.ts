/*
 * The instances of one struct, and its recordings.
 *
 *   header:  first node | tick | a seat for each recording | the tick at which each began
 *   node:    state (64 bits: owner's id + 1, phase) | next node | owner's slot | the struct
 *
 * Nodes form a list that only grows. They are not tied to slots, so a recording may outlast any number of threads.
 * The phase is FILLING while the owner zeroes the node, then READY. A thread that wants a node and finds a dead
 * owner's replaces the phase by the current tick: the owner died at that tick or before. It may take the node if no
 * open recording began at or before that tick. Owner and phase change together, so a late stamp cannot hit a new owner.
 *
 * A recording takes its seat, advances the tick, and only then looks at who is alive. So any owner that it saw alive,
 * or that came later, gets a stamp that the recording protects.
 */
import { threadId } from 'node:worker_threads';
import { HeddleError } from '@heddle/types';
import { highOf, lowOf, pair } from '../registry/arena.js';
import { type Declaration, describe, locate, type Place } from '../registry/directory.js';
import { isHeld, takeAnySeat } from '../threads/seats.js';
import { isAlive, ownSlot, reapUnseen, slotOf, threadInfo, type ThreadValue } from '../threads/threads.js';

const MAX_RECORDINGS = 64;

const FIRST = 0;
const TICK = 1;
const SEATS = 2;
const BEGAN = SEATS + MAX_RECORDINGS;
const HEADER_WORDS = BEGAN + MAX_RECORDINGS;

const NEXT = 2;
const SLOT = 3;
const DATA = 4;

// Ticks are never negative.
const FILLING = -2;
const READY = -1;

export class Instances {
  readonly place: Place;
  readonly #what: string;
  readonly #words: number;

  constructor(declaration: Declaration, bytes: number) {
    this.place = locate(declaration, HEADER_WORDS);
    this.#what = describe(declaration);
    this.#words = bytes / 4;
  }

  /** The byte offset of this thread's instance, which is made if there is none. */
  claim(): number {
    const { i32, i64 } = this.place.arena;
    const slot = ownSlot();
    const ready = pair(threadId + 1, READY);
    const nodes = this.#nodes();
    let node = nodes.find((node) => Atomics.load(i64, node / 2) === ready);
    if (node === undefined) {
      node = nodes.find((node) => this.#takeOver(node));
      if (node === undefined) node = this.#append();
      else i32.fill(0, node + DATA, node + DATA + this.#words);
      Atomics.store(i32, node + SLOT, slot);
      Atomics.store(i64, node / 2, ready);
    }
    return (node + DATA) * 4;
  }

  /** Reads the instances, by thread id. Of those that have dead owners, only the ones that `keepDead` wants. */
  list<T>(read: (byteOffset: number) => T, keepDead: (id: number) => boolean): ThreadValue<T>[] {
    const { i32, i64 } = this.place.arena;
    const listing: ThreadValue<T>[] = [];
    reapUnseen();
    for (const node of this.#nodes()) {
      const state = Atomics.load(i64, node / 2);
      if (lowOf(state) === FILLING) continue;
      const thread = threadInfo(highOf(state) - 1, Atomics.load(i32, node + SLOT));
      if (!thread.alive && !keepDead(thread.id)) continue;
      const value = read((node + DATA) * 4);
      // If the node changed hands meanwhile, the copy may be of the next owner's values.
      if (highOf(Atomics.load(i64, node / 2)) === highOf(state)) listing.push({ thread, value });
    }
    return listing.sort((a, b) => a.thread.id - b.thread.id);
  }

  /** Keeps the instances of threads that exit from now on, until the function that it returns is called. */
  retain(): () => void {
    const { arena, address } = this.place;
    const seat = takeAnySeat(address + SEATS, MAX_RECORDINGS);
    if (seat < 0) {
      throw new HeddleError(
        'RESOURCE_EXHAUSTED',
        `The ${this.#what} already has ${MAX_RECORDINGS} open recordings. Stop one first.`,
      );
    }
    // Until this store the seat shows an earlier recording's tick, which only protects more.
    Atomics.store(arena.i32, address + BEGAN + seat, Atomics.add(arena.i32, address + TICK, 1) + 1);
    return () => void Atomics.store(arena.i32, address + SEATS + seat, 0);
  }

  #nodes(): number[] {
    const { arena, address } = this.place;
    const nodes: number[] = [];
    for (let node = Atomics.load(arena.i32, address + FIRST); node !== 0; node = arena.i32[node + NEXT])
      nodes.push(node);
    return nodes;
  }

  #takeOver(node: number): boolean {
    const { arena, address } = this.place;
    const { i32, i64 } = arena;
    let state = Atomics.load(i64, node / 2);
    const owner = highOf(state) - 1;
    if (lowOf(state) === FILLING) {
      if (slotOf(owner) >= 0) return false;
    } else {
      if (isAlive(owner, Atomics.load(i32, node + SLOT))) return false;
      if (lowOf(state) === READY) {
        const stamped = pair(owner + 1, Atomics.load(i32, address + TICK));
        if (Atomics.compareExchange(i64, node / 2, state, stamped) !== state) return false;
        state = stamped;
      }
      for (let seat = 0; seat < MAX_RECORDINGS; seat++) {
        if (isHeld(address + SEATS + seat) && Atomics.load(i32, address + BEGAN + seat) <= lowOf(state)) return false;
      }
    }
    return Atomics.compareExchange(i64, node / 2, state, pair(threadId + 1, FILLING)) === state;
  }

  #append(): number {
    const { arena, address } = this.place;
    const node = arena.allocate(DATA + this.#words, `an instance of the ${this.#what}`);
    Atomics.store(arena.i64, node / 2, pair(threadId + 1, FILLING));
    for (;;) {
      const first = (arena.i32[node + NEXT] = Atomics.load(arena.i32, address + FIRST));
      if (Atomics.compareExchange(arena.i32, address + FIRST, first, node) === first) return node;
    }
  }
}
