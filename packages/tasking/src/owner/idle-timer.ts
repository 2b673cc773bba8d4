import { performance } from 'node:perf_hooks';
import { clearTimeout, setTimeout } from 'node:timers';
import { type Board, FREE } from '../shared/board.js';
import { MAX_TIMER_MS } from '../tasks/run-options.js';
import type { WorkerLink } from './worker-link.js';

/** The least time between two checks, so that a busy pool with a timeout of 0 is not checked all the time. */
const MIN_DELAY_MS = 20;

/** What the timer needs from the supervisor. */
interface Shrinkable {
  /** The workers that take jobs. */
  readonly serving: readonly WorkerLink[];
  readonly minWorkers: number;
  retire(worker: WorkerLink, why: string): void;
}

/** Retires an elastic pool's idle workers. It samples them from one timer, so tasks and loops pay nothing for it. */
export class IdleTimer {
  readonly #pool: Shrinkable;
  readonly #board: Board;
  readonly #timeout: number;
  /** When each worker was last seen in use, and the board's `useCount` for it then. */
  readonly #seen = new WeakMap<WorkerLink, { at: number; useCount: number }>();
  #timer: NodeJS.Timeout | undefined;

  constructor(pool: Shrinkable, board: Board, timeout: number) {
    this.#pool = pool;
    this.#board = board;
    this.#timeout = timeout;
  }

  /** Makes sure that a check is due, if the pool has workers to spare. */
  start(delay = this.#timeout): void {
    if (this.#timer || delay > MAX_TIMER_MS || this.#pool.serving.length <= this.#pool.minWorkers) return;
    this.#timer = setTimeout(() => this.#check(), Math.max(delay, MIN_DELAY_MS)).unref();
  }

  stop(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  #check(): void {
    const pool = this.#pool;
    const now = performance.now();
    let delay = this.#timeout;
    // Loops prefer low seats, so high ones go first.
    for (const worker of pool.serving.toReversed()) {
      const left = this.#lastUsed(worker, now) + this.#timeout - now;
      if (left > 0) delay = Math.min(delay, left);
      else if (pool.serving.length > pool.minWorkers) pool.retire(worker, 'it is idle');
    }
    this.#timer = undefined;
    this.start(delay);
  }

  /** `Infinity` for a worker that is in use now. */
  #lastUsed(worker: WorkerLink, now: number): number {
    const useCount = this.#board.useCount(worker.seat);
    const inUse = worker.hasWork || this.#board.activity(worker.seat) !== FREE;
    let seen = this.#seen.get(worker) ?? { at: 0, useCount: 0 };
    if (inUse || useCount !== seen.useCount) this.#seen.set(worker, (seen = { at: now, useCount }));
    return inUse || seen.at === now ? Infinity : Math.max(seen.at, worker.lastProgress);
  }
}
