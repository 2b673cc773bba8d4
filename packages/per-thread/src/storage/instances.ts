/*
 * The instances of one struct, and its recordings.
 *
 *   header:  first node | epoch | a lease for each recording | the epoch at which each began
 *   node:    state (64 bits: owner's id + 1, phase) | next node | owner's slot | the struct
 *
 * Nodes form a list that only grows. They are not tied to slots, so a recording may outlast any number of threads.
 * The phase is FILLING while the owner zeroes the node, then READY. A thread that wants a node and finds a dead
 * owner's replaces the phase by the current epoch: the owner died at that epoch or before. It may take the node if no
 * open recording began at or before that epoch. Owner and phase change together, so a late stamp cannot hit a new
 * owner.
 *
 * A recording takes its lease, advances the epoch, and only then looks at who is alive. So any owner that it saw alive,
 * or that came later, gets a stamp that the recording protects.
 */
import { threadId } from 'node:worker_threads';
import { HeddleError } from '@heddle/types';
import { highOf, lowOf, pair } from '../registry/arena.js';
import { type Declaration, describe, locate, type Allocation } from '../registry/directory.js';
import { isHeld, acquireAnyLease } from '../threads/leases.js';
import { isAlive, ownSlot, reapUnreported, slotOf, threadInfo, type ThreadValue } from '../threads/threads.js';

const MAX_RECORDINGS = 64;

const FIRST = 0;
const EPOCH = 1;
const LEASES = 2;
const START_EPOCHS = LEASES + MAX_RECORDINGS;
const HEADER_WORDS = START_EPOCHS + MAX_RECORDINGS;

const NEXT = 2;
const SLOT = 3;
const DATA = 4;

// The phases of a node. Any other value is an epoch, which is never negative.
const FILLING = -2;
const READY = -1;

export class Instances {
  readonly allocation: Allocation;
  readonly #what: string;
  readonly #words: number;

  constructor(declaration: Declaration, bytes: number) {
    this.allocation = locate(declaration, HEADER_WORDS);
    this.#what = describe(declaration);
    this.#words = bytes / 4;
  }

  /** The byte offset of this thread's instance, which is made if there is none. */
  claim(): number {
    const { i32, i64 } = this.allocation.arena;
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
    const { i32, i64 } = this.allocation.arena;
    const listing: ThreadValue<T>[] = [];
    reapUnreported();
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
    const { arena, address } = this.allocation;
    const lease = acquireAnyLease(address + LEASES, MAX_RECORDINGS);
    if (lease < 0) {
      throw new HeddleError(
        'RESOURCE_EXHAUSTED',
        `The ${this.#what} already has ${MAX_RECORDINGS} open recordings. Stop one first.`,
      );
    }
    // Until this store, the lease has an earlier recording's epoch. That is safe: it only keeps more nodes from reuse.
    Atomics.store(arena.i32, address + START_EPOCHS + lease, Atomics.add(arena.i32, address + EPOCH, 1) + 1);
    return () => void Atomics.store(arena.i32, address + LEASES + lease, 0);
  }

  #nodes(): number[] {
    const { arena, address } = this.allocation;
    const nodes: number[] = [];
    for (let node = Atomics.load(arena.i32, address + FIRST); node !== 0; node = arena.i32[node + NEXT])
      nodes.push(node);
    return nodes;
  }

  #takeOver(node: number): boolean {
    const { arena, address } = this.allocation;
    const { i32, i64 } = arena;
    let state = Atomics.load(i64, node / 2);
    const owner = highOf(state) - 1;
    if (lowOf(state) === FILLING) {
      if (slotOf(owner) >= 0) return false;
    } else {
      if (isAlive(owner, Atomics.load(i32, node + SLOT))) return false;
      if (lowOf(state) === READY) {
        const stamped = pair(owner + 1, Atomics.load(i32, address + EPOCH));
        if (Atomics.compareExchange(i64, node / 2, state, stamped) !== state) return false;
        state = stamped;
      }
      for (let lease = 0; lease < MAX_RECORDINGS; lease++) {
        if (isHeld(address + LEASES + lease) && Atomics.load(i32, address + START_EPOCHS + lease) <= lowOf(state))
          return false;
      }
    }
    return Atomics.compareExchange(i64, node / 2, state, pair(threadId + 1, FILLING)) === state;
  }

  #append(): number {
    const { arena, address } = this.allocation;
    const node = arena.allocate(DATA + this.#words, `an instance of the ${this.#what}`);
    Atomics.store(arena.i64, node / 2, pair(threadId + 1, FILLING));
    for (;;) {
      const first = (arena.i32[node + NEXT] = Atomics.load(arena.i32, address + FIRST));
      if (Atomics.compareExchange(arena.i32, address + FIRST, first, node) === first) return node;
    }
  }
}
