/*
 * Board: one for each pool, where every thread can see every worker. A worker's index in this table is its
 * seat. It is also the number in the worker's name, and a later worker reuses it.
 *
 * Header   SIZE, SEATS   the pool's size, and one more than the highest seat ever taken; the owner writes them
 *          LAST_LOOP     the last loop id given out
 *          OWNER_BELL    the owner's doorbell, on a cache line of its own
 * Seat     LISTED        1 while loops may invite the worker
 *          THREAD, TID   its thread id, 0 before it has booted and after it has died; and the system's id for it
 *          ACTIVITY      FREE, BUSY, or the id of the loop whose share number WATCHED it is watching
 *          WATCHES       rises whenever it turns to a loop, so that an elastic pool does not take it for idle
 *          BELL          its doorbell; this and the next two are on the seat's second cache line
 *          HINT_LOOP, HINT_SHARE   the latest invitation
 *
 * Only THREAD, ACTIVITY and WATCHED carry guarantees, which shares.ts states. The rest are hints: a stale one costs
 * parallelism for one run and nothing else.
 */
import { existsSync, readlinkSync } from 'node:fs';
import { MAX_WORKERS } from '../size.js';
import { Doorbell, ring } from './doorbell.js';

const SIZE = 0;
const SEATS = 1;
const LAST_LOOP = 16;
const OWNER_BELL = 32;
const HEADER_WORDS = 64;

const LISTED = 0;
const THREAD = 1;
const TID = 2;
const ACTIVITY = 3;
const WATCHED = 4;
const WATCHES = 5;
const BELL = 32;
const HINT_LOOP = 34;
const HINT_SHARE = 35;
const SEAT_WORDS = 64;

/** A worker that has nothing to do. */
export const FREE = 0;
/** A worker that is booting or running a task. */
export const BUSY = -1;
/** The seat of the pool's owner, which has none. */
export const NO_SEAT = -1;

const seatAt = (seat: number) => HEADER_WORDS + seat * SEAT_WORDS;

/** One thread's view of a pool's board. */
export class Board {
  readonly memory: SharedArrayBuffer;
  readonly #words: Int32Array;

  constructor(memory = new SharedArrayBuffer(seatAt(MAX_WORKERS) * 4)) {
    this.memory = memory;
    this.#words = new Int32Array(memory);
  }

  get size(): number {
    return this.#words[SIZE];
  }

  set size(size: number) {
    Atomics.store(this.#words, SIZE, size);
  }

  /** A positive id that no other live loop of the pool has. */
  newLoopId(): number {
    return (Atomics.add(this.#words, LAST_LOOP, 1) & 0x3fffffff) + 1;
  }

  doorbell(seat: number): Doorbell {
    return new Doorbell(this.#words, seat === NO_SEAT ? OWNER_BELL : seatAt(seat) + BELL);
  }

  ring(seat: number): void {
    ring(this.#words, seat === NO_SEAT ? OWNER_BELL : seatAt(seat) + BELL);
  }

  /** The owner prepares a seat for a worker that is about to start. */
  reserve(seat: number): void {
    this.#words.fill(0, seatAt(seat), seatAt(seat + 1));
    this.setActivity(seat, BUSY);
    Atomics.store(this.#words, seatAt(seat) + LISTED, 1);
    if (seat >= this.#words[SEATS]) Atomics.store(this.#words, SEATS, seat + 1);
  }

  /** The calling worker takes its seat. */
  sit(seat: number, threadId: number): void {
    Atomics.store(this.#words, seatAt(seat) + TID, systemThreadId());
    Atomics.store(this.#words, seatAt(seat) + THREAD, threadId);
  }

  unlist(seat: number): void {
    Atomics.store(this.#words, seatAt(seat) + LISTED, 0);
  }

  /** Says that the seat's worker will run no more. */
  vacate(seat: number): void {
    this.unlist(seat);
    Atomics.store(this.#words, seatAt(seat) + THREAD, 0);
  }

  /** Whether the thread that sat here has ended. A heap limit runs no exit hook, so the system is asked as well. */
  hasDied(seat: number, threadId: number): boolean {
    const tid = Atomics.load(this.#words, seatAt(seat) + TID);
    if (Atomics.load(this.#words, seatAt(seat) + THREAD) !== threadId) return true;
    return tid !== 0 && !existsSync(`/proc/self/task/${tid}`);
  }

  /** Whether `hasDied` can see a death that ran no exit hook. */
  isWatchedBySystem(seat: number): boolean {
    return Atomics.load(this.#words, seatAt(seat) + TID) !== 0;
  }

  activity(seat: number): number {
    return Atomics.load(this.#words, seatAt(seat) + ACTIVITY);
  }

  setActivity(seat: number, activity: number): void {
    Atomics.store(this.#words, seatAt(seat) + ACTIVITY, activity);
  }

  /** The calling worker says that it is spinning on a share, and so needs no ring for it. */
  watch(seat: number, loop: number, share: number): void {
    Atomics.store(this.#words, seatAt(seat) + WATCHED, share);
    this.#words[seatAt(seat) + WATCHES]++;
    this.setActivity(seat, loop);
  }

  /**
   * A number that changes whenever the worker helps with a loop, or is asked to. A worker that is still importing the
   * loop's module can only be asked, and is no more idle than one that helps.
   */
  useCount(seat: number): number {
    return Atomics.load(this.#words, seatAt(seat) + WATCHES) + this.doorbell(seat).count;
  }

  /**
   * Picks up to `wanted` workers other than `self` into `seats[1..]`, and returns how many. Low seats come first, so a
   * loop gets the same workers each time. Occupied ones are picked last: they join when they are done.
   */
  pickHelpers(loop: number, self: number, wanted: number, seats: Int32Array): number {
    const words = this.#words;
    const end = words[SEATS];
    let found = 0;
    for (let seat = 0; seat < end && found < wanted; seat++) {
      const activity = words[seatAt(seat) + ACTIVITY];
      const available = activity === FREE || activity === loop;
      if (available && seat !== self && words[seatAt(seat) + LISTED] === 1) seats[++found] = seat;
    }
    // The first pass is in seat order, so one cursor is enough to skip what it took.
    for (let seat = 0, next = 1, taken = found; seat < end && found < wanted; seat++) {
      if (next <= taken && seats[next] === seat) next++;
      else if (seat !== self && words[seatAt(seat) + LISTED] === 1) seats[++found] = seat;
    }
    return found;
  }

  /** Draws a worker's attention to a share that has just been opened for it. */
  invite(seat: number, loop: number, share: number): void {
    const words = this.#words;
    const at = seatAt(seat);
    if (Atomics.load(words, at + ACTIVITY) === loop && words[at + WATCHED] === share) return;
    words[at + HINT_LOOP] = loop;
    words[at + HINT_SHARE] = share;
    ring(words, at + BELL);
  }

  hintedLoop(seat: number): number {
    return this.#words[seatAt(seat) + HINT_LOOP];
  }

  hintedShare(seat: number): number {
    return this.#words[seatAt(seat) + HINT_SHARE];
  }
}

/** The calling thread's name under /proc/self/task, or 0 where there is no such thing. */
function systemThreadId(): number {
  try {
    return Number(/\d+$/.exec(readlinkSync('/proc/thread-self'))?.[0] ?? 0);
  } catch {
    return 0;
  }
}
