/*
 * The shared memory of one stat, in 64-bit words, with a cache line for the header and for each thread's slot:
 *
 *   header:  current | peak | resets
 *   row:     owner's id + 1 | balance | local | peak | the value of `resets` that this peak belongs to
 *
 * The peak is exact because every update is one atomic add to `current`, whose result is a value that the total really
 * had, and the updater raises `peak` to it. A reset lowers `peak` and then raises it to a fresh reading of `current`;
 * an update either comes before that reading or sees the lowered peak, so the peak ends up no lower than the total.
 *
 * A row is written only by its owner. `local` is the part of the balance that dies with the owner. Whoever swaps a dead
 * owner's id for 0 takes that part off the total, so it comes off once. Every update and read first checks whether a
 * thread has exited since it last looked, which keeps dead memory out of later peaks.
 *
 * V8 stops a terminated thread only at a function's entry or a loop's back edge. So writes that belong together stand
 * in straight-line code, with no call to JavaScript between them.
 */
import {
  currentThread,
  nowNs,
  registryLimits,
  sharedBlock,
  threadExits,
  threads,
  type ThreadValue,
} from '@heddle/per-thread';
import { changeLog, labelId, PERSISTENT_UPDATE, LOCAL_UPDATE } from './change-log.js';

const CACHE_LINE = 8;

const CURRENT = 0;
const PEAK = 1;
const RESETS = 2;

const OWNER = 0;
const BALANCE = 1;
const LOCAL = 2;
const OWN_PEAK = 3;
const OWN_RESETS = 4;

/** On x86-64 an atomic add is a full fence, so a plain read after it is as good as an atomic one, and far cheaper. */
const ADD_IS_A_FENCE = process.arch === 'x64';

export class StatCounter {
  readonly #words: BigInt64Array;
  /** The same memory. `resets` is only a 32-bit count, because comparing bigints for equality is slow. */
  readonly #halves: Int32Array;
  readonly #id: number;
  /** Where this thread's row starts, or 0 until it has one. */
  #row = 0;
  #exitsSeen = -1;

  /** `id` stands for the stat in the log of changes. */
  constructor(name: string, id: number) {
    this.#id = id;
    // The size is in the name because attach() may bring a registry with another limit.
    const slots = registryLimits().threads;
    const block = sharedBlock(`${name}:${slots}`, (slots + 1) * CACHE_LINE * 8);
    this.#words = block.i64;
    this.#halves = block.i32;
  }

  /** `local` says that the memory dies with this thread. */
  add(delta: bigint, local: boolean, label?: string): void {
    this.#checkExits();
    const words = this.#words;
    const row = this.#row || this.#claimRow();
    const resets = this.#halves[2 * RESETS];
    if (this.#halves[2 * (row + OWN_RESETS)] !== resets) {
      words[row + OWN_PEAK] = words[row + BALANCE];
      this.#halves[2 * (row + OWN_RESETS)] = resets;
    }
    // `asIntN` lets V8 do the arithmetic in a register.
    const total = BigInt.asIntN(64, Atomics.add(words, CURRENT, delta) + delta);
    if (local) words[row + LOCAL] = BigInt.asIntN(64, words[row + LOCAL] + delta);
    const balance = BigInt.asIntN(64, words[row + BALANCE] + delta);
    words[row + BALANCE] = balance;
    if (delta > 0n) {
      if (balance > words[row + OWN_PEAK]) words[row + OWN_PEAK] = balance;
      if (!ADD_IS_A_FENCE || total > words[PEAK]) this.#raisePeak(total);
    }
    if (changeLog.listening) this.#log(delta, total, local ? LOCAL_UPDATE : PERSISTENT_UPDATE, label);
  }

  read(): { current: bigint; peak: bigint } {
    this.#checkExits();
    const current = Atomics.load(this.#words, CURRENT);
    const peak = Atomics.load(this.#words, PEAK);
    // Another thread may have added to `current` and not yet raised `peak`, so the larger of the two is the peak.
    return { current, peak: peak > current ? peak : current };
  }

  resetPeak(): bigint {
    const { current } = this.read();
    const old = Atomics.exchange(this.#words, PEAK, current);
    Atomics.add(this.#halves, 2 * RESETS, 1);
    this.#raisePeak(Atomics.load(this.#words, CURRENT));
    return old > current ? old : current;
  }

  byThread(): ThreadValue<{ current: number; peak: number }>[] {
    const words = this.#words;
    return threads().flatMap((thread) => {
      const row = (thread.slot + 1) * CACHE_LINE;
      const isOwner = (): boolean => Atomics.load(words, row + OWNER) === BigInt(thread.id + 1);
      if (!isOwner()) return [];
      const current = Number(Atomics.load(words, row + BALANCE));
      const fresh = Atomics.load(this.#halves, 2 * (row + OWN_RESETS)) === Atomics.load(this.#halves, 2 * RESETS);
      const peak = fresh ? Math.max(current, Number(Atomics.load(words, row + OWN_PEAK))) : current;
      return isOwner() ? [{ thread, value: { current, peak } }] : [];
    });
  }

  /** Moves this thread's balance to another counter. */
  moveTo(other: StatCounter): void {
    if (this.#row === 0) return;
    const words = this.#words;
    const local = Atomics.exchange(words, this.#row + LOCAL, 0n);
    other.add(Atomics.exchange(words, this.#row + BALANCE, 0n) - local, false);
    other.add(local, true);
  }

  #log(delta: bigint, total: bigint, origin: number, label?: string): void {
    if (delta !== 0n) changeLog.write(nowNs(), this.#id, Number(delta), Number(total), labelId(label), origin);
  }

  #raisePeak(total: bigint): void {
    const words = this.#words;
    for (let peak = Atomics.load(words, PEAK); peak < total;) {
      const found = Atomics.compareExchange(words, PEAK, peak, total);
      if (found === peak) return;
      peak = found;
    }
  }

  #checkExits(): void {
    if (threadExits() !== this.#exitsSeen) this.#releaseDead();
  }

  #releaseDead(): void {
    const words = this.#words;
    this.#exitsSeen = threadExits();
    const holders = new Map<number, bigint>();
    for (let row = CACHE_LINE; row < words.length; row += CACHE_LINE) {
      const owner = words[row + OWNER];
      if (owner !== 0n && row !== this.#row && words[row + LOCAL] !== 0n) holders.set(row, owner);
    }
    if (holders.size === 0) return;
    // The threads are listed after the owners were read, so an owner that is missing here is dead and not just new.
    const alive = new Set(threads().map(({ id }) => BigInt(id + 1)));
    for (const [row, owner] of holders) if (!alive.has(owner)) this.#release(row, owner);
  }

  #release(row: number, deadOwner: bigint): void {
    const words = this.#words;
    const delta = -Atomics.load(words, row + LOCAL);
    if (Atomics.compareExchange(words, row + OWNER, deadOwner, 0n) !== deadOwner || delta === 0n) return;
    const total = BigInt.asIntN(64, Atomics.add(words, CURRENT, delta) + delta);
    if (delta > 0n) this.#raisePeak(total);
    if (changeLog.listening) this.#log(delta, total, Number(deadOwner) - 1);
  }

  #claimRow(): number {
    const words = this.#words;
    const { id, slot } = currentThread();
    const row = (slot + 1) * CACHE_LINE;
    const owner = Atomics.load(words, row + OWNER);
    if (owner !== BigInt(id + 1)) {
      if (owner !== 0n) this.#release(row, owner);
      words.fill(0n, row + BALANCE, row + CACHE_LINE);
      Atomics.store(words, row + OWNER, BigInt(id + 1));
    }
    return (this.#row = row);
  }
}
