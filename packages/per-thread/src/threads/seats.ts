/*
 * A *seat* is a word that a thread holds on behalf of an open recording or listener: 0 when free, or else the holder's
 * id + 1. A seat whose holder has died counts as free, so a killed thread cannot keep one.
 */
import { threadId } from 'node:worker_threads';
import { arena } from '../registry/registry.js';
import { ownSlot, slotOf } from './threads.js';

export function isHeld(seat: number): boolean {
  const holder = Atomics.load(arena.i32, seat);
  return holder !== 0 && slotOf(holder - 1) >= 0;
}

/** Takes the seat unless a live thread holds it. */
export function takeSeat(seat: number): boolean {
  ownSlot(); // Only a thread with a slot counts as alive.
  const holder = Atomics.load(arena.i32, seat);
  if (holder !== 0 && slotOf(holder - 1) >= 0) return false;
  return Atomics.compareExchange(arena.i32, seat, holder, threadId + 1) === holder;
}

/** Takes one of `count` seats that start at `first`, and returns its index, or -1. */
export function takeAnySeat(first: number, count: number): number {
  for (let index = 0; index < count; index++) if (takeSeat(first + index)) return index;
  return -1;
}
