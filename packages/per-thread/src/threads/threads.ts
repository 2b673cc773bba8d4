/*
 * The table of slots, a cache line each:
 *
 *   claim (64 bits: thread id + 1, kernel's thread id) | initialized | name | ancestors ...
 *
 * A thread takes the first slot whose claim is 0 by compare-and-swap, fills in the rest, and sets `initialized` to its
 * id + 1; until then the rest is the previous owner's and is ignored. Node never reuses a thread id, so a claim cannot
 * come back, and a thread is *alive* exactly while its slot holds its claim.
 *
 * A thread never frees its own slot, since its last exit handler may still write. It is *reaped* by another, once it
 * has stopped: by its parent on the `exit` event, together with its descendants, which end without one; or, on Linux,
 * by whoever lists threads and finds that the kernel no longer has it.
 */
import { subscribe } from 'node:diagnostics_channel';
import { isMainThread, threadId, type Worker } from 'node:worker_threads';
import { EXITS, highOf, CACHE_LINE, lowOf, pair } from '../registry/arena.js';
import { quoteName } from '../registry/directory.js';
import { exhausted } from '../registry/limits.js';
import { ancestors, arena, onMove, perArena } from '../registry/registry.js';
import { intern, internedString } from '../registry/strings.js';
import { osThreadEnded, osThreadId } from './os-thread.js';

/** A thread, as it was when this was read. */
export interface ThreadInfo {
  /** Its `threadId` from `node:worker_threads`: 0 for the main thread, and never reused. */
  readonly id: number;
  /** A small index that no other live thread has. It is reused after the thread exits. */
  readonly slot: number;
  /** What it gave `setThreadName()`, or else `main` or `worker-<id>`. */
  readonly name: string;
  /** False once its exit has been seen. */
  readonly alive: boolean;
}

/** One thread's entry in a listing. The value is a copy. */
export interface ThreadValue<T> {
  /** The thread that wrote the value. */
  readonly thread: ThreadInfo;
  /** What it wrote. */
  readonly value: T;
}

const INITIALIZED = 2;
const NAME = 3;
const ANCESTORS = 4;
const MAX_ANCESTORS = CACHE_LINE - ANCESTORS;

/**
 * The size of a ring of (id, name) pairs, indexed by id. It lets a listing name a dead thread whose slot was reused.
 */
const REMEMBERED_NAMES = 16_384;

// The first line holds how many slots have ever been used, which bounds every scan.
const table = perArena((arena) => arena.root('slots', (arena.limits.threads + 1) * CACHE_LINE));
const names = perArena((arena) => arena.root('names', 2 * REMEMBERED_NAMES) / 2);

const addressOf = (slot: number): number => table() + (slot + 1) * CACHE_LINE;
const claimOf = (slot: number): bigint => Atomics.load(arena.i64, addressOf(slot) / 2);
const ownerOf = (slot: number): number => highOf(claimOf(slot)) - 1;

/** No slot at or above this has ever had an owner. */
export function slotsUsed(): number {
  return Atomics.load(arena.i32, table());
}

export function isAlive(id: number, slot: number): boolean {
  return ownerOf(slot) === id;
}

/** The slot of a live thread, or -1. */
export function slotOf(id: number): number {
  for (let slot = 0, used = slotsUsed(); slot < used; slot++) if (ownerOf(slot) === id) return slot;
  return -1;
}

function reapWhere(hasEnded: (claim: bigint, address: number) => boolean): void {
  const { i32, i64 } = arena;
  for (let slot = 0, used = slotsUsed(); slot < used; slot++) {
    const address = addressOf(slot);
    const claim = claimOf(slot);
    if (claim === 0n || !hasEnded(claim, address)) continue;
    if (Atomics.compareExchange(i64, address / 2, claim, 0n) === claim) Atomics.add(i32, EXITS, 1);
  }
}

/** Reaps the threads whose parents have not done so: those are blocked, or never imported this package. */
export function reapUnreported(): void {
  reapWhere((claim) => highOf(claim) - 1 !== threadId && osThreadEnded(lowOf(claim)));
}

function reapWithDescendants(id: number): void {
  const { i32 } = arena;
  reapWhere(
    (claim, address) =>
      highOf(claim) === id + 1 ||
      (Atomics.load(i32, address + INITIALIZED) === highOf(claim) &&
        i32.subarray(address + ANCESTORS, address + CACHE_LINE).includes(id)),
  );
}

const watched = new WeakSet<Worker>();

export function watch(worker: Worker): void {
  const id = worker.threadId;
  if (id <= 0 || watched.has(worker)) return;
  watched.add(worker);
  // This listener is prepended, so that the user's own exit listeners already see the thread as gone.
  worker.prependOnceListener('exit', () => reapWithDescendants(id));
}

// The diagnostics channel reports a new Worker from inside its constructor. The process event fires a tick later, and
// so also reports a Worker that was made just before this import.
subscribe('worker_threads', (message) => watch((message as { worker: Worker }).worker));
process.on('worker', watch);

function claimFreeSlot(): number {
  const { i32, i64, limits } = arena;
  const claim = pair(threadId + 1, isMainThread ? 0 : osThreadId());
  for (let slot = 0; slot < limits.threads; slot++) {
    const address = addressOf(slot);
    Atomics.compareExchange(i32, table(), slot, slot + 1);
    if (Atomics.compareExchange(i64, address / 2, 0n, claim) !== 0n) continue;
    i32.fill(0, address + NAME, address + CACHE_LINE);
    i32.set(ancestors.slice(0, MAX_ANCESTORS), address + ANCESTORS);
    Atomics.store(i32, address + INITIALIZED, threadId + 1);
    return slot;
  }
  return -1;
}

/** This thread's slot, claimed on first use. */
export const ownSlot = perArena((arena) => {
  // Another copy of this package may have claimed one for this thread.
  let slot = slotOf(threadId);
  if (slot < 0) slot = claimFreeSlot();
  if (slot < 0) {
    reapUnreported();
    slot = claimFreeSlot();
  }
  if (slot < 0) throw exhausted(`thread ${threadId}`, arena.limits, 'threads');
  return slot;
});

/** Describes the thread `id`, which has or once had `slot`. */
export function threadInfo(id: number, slot: number): ThreadInfo {
  const { i32, i64 } = arena;
  const address = addressOf(slot);
  let name = Atomics.load(i32, address + INITIALIZED) === id + 1 ? Atomics.load(i32, address + NAME) : 0;
  const alive = isAlive(id, slot);
  if (!alive) {
    const remembered = Atomics.load(i64, names() + (id % REMEMBERED_NAMES));
    name = highOf(remembered) === id ? lowOf(remembered) : 0;
  }
  return { id, slot, name: internedString(name) || (id === 0 ? 'main' : `worker-${id}`), alive };
}

/** The calling thread. This takes a slot if it has none. */
export function currentThread(): ThreadInfo {
  return threadInfo(threadId, ownSlot());
}

/** The live threads that have a slot, by id. */
export function threads(): ThreadInfo[] {
  reapUnreported();
  const found: ThreadInfo[] = [];
  for (let slot = 0, used = slotsUsed(); slot < used; slot++) {
    const id = ownerOf(slot);
    if (id >= 0) found.push(threadInfo(id, slot));
  }
  return found.filter((thread) => thread.alive).sort((a, b) => a.id - b.id);
}

/** How many threads with a slot are known to have exited. It is one plain read, so a hot path can watch it change. */
export function threadExits(): number {
  return arena.i32[EXITS];
}

let ownName: string | undefined;

/** Names the calling thread in every listing, also for what it wrote earlier and after it has exited. */
export function setThreadName(name: string): void {
  quoteName(name);
  const id = intern(name);
  Atomics.store(arena.i32, addressOf(ownSlot()) + NAME, id);
  Atomics.store(arena.i64, names() + (threadId % REMEMBERED_NAMES), pair(threadId, id));
  ownName = name;
}

onMove(() => {
  if (ownName !== undefined) setThreadName(ownName);
});
