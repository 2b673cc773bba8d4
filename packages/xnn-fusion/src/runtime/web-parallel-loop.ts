// The parallel loop of a browser's Workers. One of them leads, and runs one loop at a time; the others only help.
//
// Words    OPEN       the number of the loop that helpers may join, or 0
//          INSIDE     how many helpers have announced themselves, and not yet left
//          SLEEPERS   how many helpers are asleep on OPEN, or about to be
//          NEXT       the first item that nobody has taken
//          FAILED     set by a helper whose items threw
//          ITEMS, GRAIN, THREADS and the job, which the leader writes only while no helper can be reading them
//
// A helper counts itself INSIDE and then reads OPEN; the leader clears OPEN and then waits for INSIDE to reach 0. One of
// them sees the other's write, so no helper is in a loop once the leader has gone on. In the same way a helper counts
// itself among the SLEEPERS and then waits on OPEN, and the leader sets OPEN and then reads SLEEPERS, so no wake-up is
// lost. The leader takes items too, and so it never waits for a helper that has not come.
import { HeddleError } from '@heddle/types';

// Indices of the 32-bit words above. Those that several threads write are 16 apart, so each has its own cache line.
const OPEN = 0;
const INSIDE = 16;
const SLEEPERS = 32;
const NEXT = 48;
const FAILED = 64;
const ITEMS = 65;
const GRAIN = 66;
const THREADS = 67;
const JOB = 68;
export const LOOP_BYTES = 4 * 80;

/**
 * How many times a thread polls before it sleeps. That takes about 0.2 ms, which covers the short steps between two
 * loops.
 */
const SPINS = 20_000;

/** Runs some items. `job` is the list of numbers that the leader gave. */
export type LoopBody = (job: Uint32Array, thread: number, begin: number, end: number) => void;

export class ParallelLoop {
  readonly #words: Int32Array;
  readonly #job: Uint32Array;
  readonly #body: LoopBody;
  #number = 0;

  constructor(shared: SharedArrayBuffer, body: LoopBody) {
    this.#words = new Int32Array(shared);
    this.#job = new Uint32Array(shared, 4 * JOB);
    this.#body = body;
  }

  /** Runs all items, as thread 0, and with the helpers whose numbers are below `threads`. */
  lead(job: readonly number[], items: number, grain: number, threads: number): void {
    const words = this.#words;
    this.#job.set(job);
    words[ITEMS] = items;
    words[GRAIN] = grain;
    words[THREADS] = threads;
    words[NEXT] = words[FAILED] = 0;
    Atomics.store(words, OPEN, (this.#number = (this.#number % 2 ** 30) + 1));
    if (Atomics.load(words, SLEEPERS) > 0) Atomics.notify(words, OPEN);
    try {
      this.#takeItems(0);
    } finally {
      Atomics.store(words, OPEN, 0);
      for (let spins = 0, inside; (inside = Atomics.load(words, INSIDE)) > 0; spins++)
        if (spins > SPINS) Atomics.wait(words, INSIDE, inside);
    }
    if (words[FAILED]) throw new HeddleError('INTERNAL', 'A kernel failed in a Worker. The console has its error.');
  }

  /** Helps with every loop from now on. */
  help(thread: number): never {
    const words = this.#words;
    for (let last = 0; ;) {
      last = this.#awaitLoopAfter(last);
      Atomics.add(words, INSIDE, 1);
      try {
        if (Atomics.load(words, OPEN) !== 0 && thread < words[THREADS]) this.#takeItems(thread);
      } catch (error) {
        words[FAILED] = 1;
        console.error(error);
      }
      if (Atomics.sub(words, INSIDE, 1) === 1) Atomics.notify(words, INSIDE);
    }
  }

  #awaitLoopAfter(last: number): number {
    const words = this.#words;
    for (let spins = 0; ; spins++) {
      const open = Atomics.load(words, OPEN);
      if (open !== 0 && open !== last) return open;
      if (spins < SPINS) continue;
      Atomics.add(words, SLEEPERS, 1);
      Atomics.wait(words, OPEN, open);
      Atomics.sub(words, SLEEPERS, 1);
      spins = 0;
    }
  }

  /** Guided scheduling: each claim takes a fraction of what is left, so claims are few and threads finish together. */
  #takeItems(thread: number): void {
    const words = this.#words;
    const [items, grain, threads] = [words[ITEMS], words[GRAIN], words[THREADS]];
    for (let begin; (begin = Atomics.load(words, NEXT)) < items;) {
      const end = Math.min(begin + Math.max(grain, Math.floor((items - begin) / (2 * threads))), items);
      if (Atomics.compareExchange(words, NEXT, begin, end) === begin) this.#body(this.#job, thread, begin, end);
    }
  }
}
