/*
 * Which recordings want which ops, for the whole process.
 *
 * An open recording holds a *seat*, and with it one bit. It sets that bit in the *switch* of each thing that it wants:
 * everything, a domain, or one op. A switch is the word at the interned id of its name, so any thread finds it with no
 * lock, before or after the domain is defined. An op is recorded while any of its three switches is not 0.
 *
 * It also sets its *open* bit, in the upper half of the first switch. So that word is 0 while nothing is recorded,
 * and an untraced call reads no other.
 *
 * A seat is 0, or its holder's thread id + 1. Bits are set after the seat is taken and cleared before it is given up.
 * Whoever finds that a holder has died takes the seat over and then clears its bit, so a killed thread does not leave
 * tracing on, even one that is killed while clearing.
 */
import { threadId } from 'node:worker_threads';
import { currentThread, intern, registryLimits, sharedBlock, threads } from '@heddle/per-thread';
import { HeddleError } from '@heddle/types';
import { NAMESPACE } from '../namespace.js';

/** As many as an event log has listeners. */
const SEATS = 15;

/** The bits of a switch that name recordings. */
export const SEAT_BITS = (1 << SEATS) - 1;
const openBit = (seat: number): number => 1 << (SEATS + seat);

/** One more than the largest interned id. */
export const STRING_IDS = 4 * registryLimits().strings + 1;

const seats = sharedBlock(`${NAMESPACE} seats`, 4 * SEATS);
export const switches = sharedBlock(`${NAMESPACE} switches`, 4 * STRING_IDS);

/** The switch for every op of every domain. */
export const EVERYTHING = 0;

/** The switch for a domain, or for one of its ops. */
export function switchOf(domain: string, op?: string): number {
  return intern(JSON.stringify([domain, op]));
}

/** Frees the seats of threads that have died, and turns off what they had turned on. */
export function reclaimSeats(): void {
  for (let seat = 0; seat < SEATS; seat++) {
    const holder = Atomics.load(seats.i32, seat);
    if (holder === 0 || holder === threadId + 1 || threads().some(({ id }) => id === holder - 1)) continue;
    currentThread(); // Only a thread with a slot counts as alive.
    if (Atomics.compareExchange(seats.i32, seat, holder, threadId + 1) !== holder) continue;
    const words = switches.i32;
    for (let i = 0; i < words.length; i++) if (words[i] & (1 << seat)) Atomics.and(words, i, ~(1 << seat));
    Atomics.and(words, EVERYTHING, ~openBit(seat));
    Atomics.store(seats.i32, seat, 0);
  }
}

/** A recording's hold on its switches. */
export interface Hold {
  readonly bit: number;
  release(): void;
}

export function switchOn(wanted: readonly number[]): Hold {
  currentThread();
  reclaimSeats();
  const holders = seats.i32;
  const words = switches.i32;
  for (let seat = 0; seat < SEATS; seat++) {
    if (Atomics.compareExchange(holders, seat, 0, threadId + 1) !== 0) continue;
    const bit = 1 << seat;
    Atomics.or(words, EVERYTHING, openBit(seat));
    for (const index of wanted) Atomics.or(words, index, bit);
    const release = (): void => {
      for (const index of wanted) Atomics.and(words, index, ~bit);
      Atomics.and(words, EVERYTHING, ~openBit(seat));
      Atomics.store(holders, seat, 0);
    };
    return { bit, release };
  }
  throw new HeddleError('RESOURCE_EXHAUSTED', `${SEATS} activity recordings are open already. Stop one.`);
}
