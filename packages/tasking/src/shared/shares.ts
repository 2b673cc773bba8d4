/*
 * Shares: the fork and join of one parallel loop. The range is cut into tiles, and each thread of a run gets a
 * contiguous share of them. Share 0 is the driver's.
 *
 * Header   FAILURE   0, -1 while the first error is being written, then its length in bytes
 *          REACH     the most shares that any run has used
 *          CAUSE     the correlation id of the call that drives the run, written before any share is opened
 * Share    STATE     CLOSED -> open (-1 - seat, by the driver) -> entered (the helper's thread id) -> CLOSED
 *                    open -> CLOSED, by the driver, when the helper came too late
 *          RANGE     the tiles not yet taken: the first in the low 16 bits, the end in the high 16
 *          SEAT      whom the share was opened for
 *          THREADS, SMALLEST, LARGEST, COUNT, TILE   the run's plan, repeated so that a helper fetches one cache line
 *
 * A thread takes pieces from the front of its own RANGE and then from the back of the others', each by one
 * compare-and-swap, so every tile is taken once. A helper touches a run only between entering and closing its share,
 * and the driver returns only when every share is closed. So nobody is in the body after a run, the next plan is
 * written with nobody looking, and a helper that never came is not waited for.
 *
 * No invitation is lost. The driver opens a share and then rings, unless the board says that the helper is watching
 * that share. A helper withdraws that statement and then looks at every share again before it sleeps. One of the two
 * sees the other's write. No join is lost either: the driver sets AWAITED in STATE by compare-and-swap before it
 * sleeps on that word, and the helper's exchange to CLOSED returns the bit. A helper that dies leaves its share
 * entered, so the driver sleeps in short spells, and asks between them whether that thread still lives.
 */
import { MAX_WORKERS } from '../size.js';
import { packThrown, type Thrown, unpackThrown } from './thrown.js';

/** `node:v8` takes milliseconds to load, and only a loop that fails needs it. */
const v8 = () => process.getBuiltinModule('node:v8');

const FAILURE = 0;
const REACH = 1;
const CAUSE = 2;
const HEADER_WORDS = 32;

const STATE = 0;
const RANGE = 1;
const SEAT = 2;
const THREADS = 3;
const SMALLEST = 4;
const LARGEST = 5;
const COUNT = 6;
const TILE = 8;
/** Two cache lines, because CPUs fetch them in pairs. */
const SHARE_WORDS = 32;

const CLOSED = 0;
const AWAITED = 1 << 30;
const ERROR_BYTES = 16384;

/** The most tiles that RANGE can describe. */
export const MAX_TILES = 0x7fff;

const shareAt = (share: number) => HEADER_WORDS + share * SHARE_WORDS;
const ERROR_AT = shareAt(MAX_WORKERS + 1) * 4;

/** A loop's body with its arguments applied. */
export type Body = (begin: number, end: number) => void;

/** One thread's view of a loop's shares. */
export class Shares {
  readonly memory: SharedArrayBuffer;
  readonly #words: Int32Array;
  readonly #doubles: Float64Array;

  constructor(memory = new SharedArrayBuffer(ERROR_AT + ERROR_BYTES)) {
    this.memory = memory;
    this.#words = new Int32Array(memory);
    this.#doubles = new Float64Array(memory);
  }

  /** No share at or past this one has ever been opened. */
  get reach(): number {
    return Atomics.load(this.#words, REACH);
  }

  get causeId(): number {
    return this.#doubles[CAUSE >> 1];
  }

  /** An untraced run writes nothing, so that the helpers keep their copies of the header's cache line. */
  set causeId(id: number) {
    if (id !== this.causeId) this.#doubles[CAUSE >> 1] = id;
  }

  /**
   * Divides `count` items, in tiles of `tile`, between `threads` shares. A piece is half of what is left of a share,
   * but at least a sixteenth of the whole: five calls for an undisturbed share, and a finish that is even to within
   * the last of them. With `fine`, every piece is small, so that the run can be stopped promptly.
   */
  plan(count: number, tile: number, threads: number, fine: boolean): void {
    const words = this.#words;
    const tiles = Math.ceil(count / tile);
    const smallest = Math.ceil(tiles / (threads * (fine ? 256 : 16)));
    if (threads > words[REACH]) Atomics.store(words, REACH, threads);
    for (let share = 0, first = 0; share < threads; share++) {
      const at = shareAt(share);
      // Rounding up gives a spare tile to the driver, which starts first.
      const end = Math.ceil(((share + 1) * tiles) / threads);
      words[at + RANGE] = first | (end << 16);
      words[at + THREADS] = threads;
      words[at + SMALLEST] = smallest;
      words[at + LARGEST] = fine ? smallest : tiles;
      this.#doubles[(at + COUNT) >> 1] = count;
      this.#doubles[(at + TILE) >> 1] = tile;
      first = end;
    }
  }

  open(share: number, seat: number): void {
    this.#words[shareAt(share) + SEAT] = seat;
    Atomics.store(this.#words, shareAt(share) + STATE, -1 - seat);
  }

  seat(share: number): number {
    return this.#words[shareAt(share) + SEAT];
  }

  isOpenFor(share: number, seat: number): boolean {
    return Atomics.load(this.#words, shareAt(share) + STATE) === -1 - seat;
  }

  /** The helper in `seat` enters its share, if that is open. */
  enter(share: number, seat: number, threadId: number): boolean {
    return Atomics.compareExchange(this.#words, shareAt(share) + STATE, -1 - seat, threadId) === -1 - seat;
  }

  /** Closes an entered share: its helper does, or the driver for a dead one. */
  leave(share: number): void {
    const at = shareAt(share) + STATE;
    if (Atomics.exchange(this.#words, at, CLOSED) & AWAITED) Atomics.notify(this.#words, at);
  }

  /** Closes a share that nobody has entered. Returns the id of the thread that is inside, or 0 if it is now closed. */
  tryClose(share: number): number {
    const at = shareAt(share) + STATE;
    let state = Atomics.load(this.#words, at);
    if (state < 0) state = Atomics.compareExchange(this.#words, at, state, CLOSED);
    return state > 0 ? state & ~AWAITED : 0;
  }

  /** Blocks until `threadId` leaves the share, or for `ms`. */
  awaitLeave(share: number, threadId: number, ms: number): void {
    const at = shareAt(share) + STATE;
    Atomics.compareExchange(this.#words, at, threadId, threadId | AWAITED);
    Atomics.wait(this.#words, at, threadId | AWAITED, ms);
  }

  /** Calls `body` on pieces of the share `own`, and then of the others, until none is left. */
  work(own: number, body: Body): void {
    const words = this.#words;
    const plan = shareAt(own);
    const threads = words[plan + THREADS];
    const smallest = words[plan + SMALLEST];
    const largest = words[plan + LARGEST];
    const count = this.#doubles[(plan + COUNT) >> 1];
    const tile = this.#doubles[(plan + TILE) >> 1];
    for (let step = 0; step < threads; step++) {
      const at = shareAt(own + step < threads ? own + step : own + step - threads) + RANGE;
      // A plain read will do. A range only shrinks during a run, so a stale value just fails the swap.
      for (let range = words[at]; (range & 0xffff) < range >>> 16;) {
        const first = range & 0xffff;
        const end = range >>> 16;
        const size = Math.min(end - first, largest, Math.max(smallest, (end - first + 1) >> 1));
        const rest = step === 0 ? range + size : range - (size << 16);
        if (Atomics.compareExchange(words, at, range, rest) === range) {
          const begin = step === 0 ? first : end - size;
          body(begin * tile, Math.min((begin + size) * tile, count));
        }
        range = words[at];
      }
    }
  }

  /** Withdraws every piece that has not been taken. */
  cancel(): void {
    for (let share = this.reach - 1; share >= 0; share--) Atomics.store(this.#words, shareAt(share) + RANGE, 0);
  }

  /** A helper stops the run, and leaves `error` for the driver unless another helper was first. */
  fail(error: unknown): void {
    this.cancel();
    if (Atomics.compareExchange(this.#words, FAILURE, 0, -1) !== 0) return;
    const bytes = errorBytes(packThrown(error));
    new Uint8Array(this.memory, ERROR_AT).set(bytes);
    Atomics.store(this.#words, FAILURE, bytes.length);
  }

  /** With every share closed: removes and returns what a helper threw, if one did. */
  takeFailure(): { error: unknown } | undefined {
    const length = this.#words[FAILURE];
    if (length === 0) return undefined;
    Atomics.store(this.#words, FAILURE, 0);
    // A helper died while writing, and the driver reports the death.
    if (length < 0) return undefined;
    return { error: unpackThrown(v8().deserialize(new Uint8Array(this.memory, ERROR_AT, length).slice()) as Thrown) };
  }
}

/** Serialises an error into at most ERROR_BYTES, keeping the essentials of one that is too large. */
function errorBytes(packed: Thrown): Uint8Array {
  try {
    const bytes = v8().serialize(packed);
    if (bytes.length <= ERROR_BYTES) return bytes;
  } catch {
    // It holds something that clones but has no bytes, such as a SharedArrayBuffer.
  }
  if (!('name' in packed)) return v8().serialize({ value: 'A loop body threw a value that is too large to pass on.' });
  const clip = (text: string) => text.slice(0, ERROR_BYTES / 16);
  const code = packed.fields.find(([key]) => key === 'code')?.[1];
  const text = code && 'value' in code && typeof code.value === 'string' ? clip(code.value) : undefined;
  return v8().serialize({
    name: clip(packed.name),
    message: clip(packed.message),
    stack: clip(packed.stack ?? ''),
    heddle: packed.heddle,
    fields: text === undefined ? [] : [['code', { value: text }, true]],
  } satisfies Thrown);
}
