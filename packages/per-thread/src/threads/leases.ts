/*
 * A *lease* is a word that a thread holds on behalf of an open recording or listener: 0 when free, or else the holder's
 * id + 1. A lease whose holder has died counts as free, so a killed thread cannot keep one.
 */
import { threadId } from 'node:worker_threads';
import { arena } from '../registry/registry.js';
import { ownSlot, slotOf } from './threads.js';

export function isHeld(lease: number): boolean {
  const holder = Atomics.load(arena.i32, lease);
  return holder !== 0 && slotOf(holder - 1) >= 0;
}

/** Takes the lease unless a live thread holds it. */
export function acquireLease(lease: number): boolean {
  ownSlot(); // A holder without a slot would count as dead, and lose the lease at once.
  const holder = Atomics.load(arena.i32, lease);
  if (holder !== 0 && slotOf(holder - 1) >= 0) return false;
  return Atomics.compareExchange(arena.i32, lease, holder, threadId + 1) === holder;
}

/** Takes one of `count` leases that start at `first`, and returns its index, or -1. */
export function acquireAnyLease(first: number, count: number): number {
  for (let index = 0; index < count; index++) if (acquireLease(first + index)) return index;
  return -1;
}
