/*
 * How a thread waits for a ring that it expects within microseconds, such as a short task's result. There are three
 * ways to wait, and each costs several times the one before:
 *
 * 1. Spinning. It works only while the other thread is running on another CPU. If the system has put both on one CPU, it
 *    keeps the other from producing what is awaited.
 * 2. Blocking in `Atomics.wait`, which hands the CPU over at the cost of a context switch.
 * 3. Sleeping in `Atomics.waitAsync`, from which a wake-up goes through V8's task queue and the event loop.
 *
 * This class tries the first two. Without the second, two threads that have both fallen asleep each wake too slowly for
 * the other's spin, and so stay on the slowest way.
 */
import { performance } from 'node:perf_hooks';
import { Backoff } from './backoff.js';
import type { Doorbell } from './doorbell.js';

/** About twice what it costs to sleep and be woken. */
const SPIN_MS = 0.1;
/** A spin that times out wastes all of `SPIN_MS`. One in this many waits adds 0.4 µs to each. */
const MAX_WAITS_WITHOUT_SPIN = 256;
/** A block that times out holds up the event loop, but wastes no CPU time, so it is tried again sooner. */
const MAX_WAITS_WITHOUT_BLOCK = 64;

/** The limits on one thread's blocks. */
export interface BlockLimits {
  /**
   * The timeout. One that ends before the kernel's next tick, which is up to 4 ms away, makes the kernel set a hardware
   * timer. In a virtual machine that was measured at 10 µs, more than all the rest of the wait.
   */
  readonly timeoutMs: number;
  /** A block that takes longer than this counts as a miss, even if the bell rang. */
  readonly usefulMs: number;
}

/** The owner's event loop has the program's other work to do, so it goes on blocking only while answers come quickly. */
export const OWNER_BLOCKS: BlockLimits = { timeoutMs: 1, usefulMs: 0.2 };
/** A worker blocks only while it has no task under way, so nothing but its stray timers is held up. */
export const WORKER_BLOCKS: BlockLimits = { timeoutMs: 5, usefulMs: Infinity };

type Bell = Pick<Doorbell, 'count' | 'spin' | 'block'>;

/** One thread's short waits on its doorbell. */
export class ShortWait {
  readonly #bell: Bell;
  readonly #limits: BlockLimits;
  /** Absent where there is only one CPU. */
  readonly #spins: Backoff | undefined;
  readonly #blocks = new Backoff(MAX_WAITS_WITHOUT_BLOCK);

  constructor(bell: Bell, cpus: number, limits: BlockLimits) {
    this.#bell = bell;
    this.#limits = limits;
    this.#spins = cpus > 1 ? new Backoff(MAX_WAITS_WITHOUT_SPIN) : undefined;
  }

  /** Says whether the bell has rung since `seen`. If not, the thread should sleep. */
  wait(seen: number): boolean {
    // A ring that has come already is no sign that spinning works: the other thread may have preempted this one.
    return this.#bell.count !== seen || this.#spin(seen) || this.#block(seen);
  }

  #spin(seen: number): boolean {
    if (!this.#spins?.shouldTry()) return false;
    const rung = this.#bell.spin(seen, SPIN_MS);
    if (rung) this.#spins.hit();
    else this.#spins.miss();
    return rung;
  }

  #block(seen: number): boolean {
    if (!this.#blocks.shouldTry()) return false;
    const start = performance.now();
    const rung = this.#bell.block(seen, this.#limits.timeoutMs);
    if (rung && performance.now() - start <= this.#limits.usefulMs) this.#blocks.hit();
    else this.#blocks.miss();
    return rung;
  }
}
