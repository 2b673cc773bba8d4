import { clearTimeout, setInterval, setTimeout } from 'node:timers';
import { freeWorker, STALL_MS } from './placement.js';
import type { WorkerLink } from './worker-link.js';

/** Keeps the process alive while the owner waits for a job, a worker's output or a close, and no longer. */
export class KeepAlive {
  readonly #wake: () => void;
  /** A pending `waitAsync` does not keep the process alive, so this timer is referenced in its place. */
  readonly #keepAlive = setInterval(() => {}, 2 ** 30).unref();
  #stallTimer: NodeJS.Timeout | undefined;
  #conditions: { holds: () => boolean; resolve: () => void }[] = [];

  /** @param wake Asks the owner for a step. */
  constructor(wake: () => void) {
    this.#wake = wake;
  }

  /** Resolves once `holds` is true after a step. */
  until(holds: () => boolean): Promise<void> {
    this.#wake();
    return new Promise((resolve) => this.#conditions.push({ holds, resolve }));
  }

  afterStep(): void {
    if (this.#conditions.length === 0) return;
    this.#conditions = this.#conditions.filter(({ holds, resolve }) => !holds() || resolve());
  }

  beforeSleep(workers: readonly WorkerLink[], hasJobs: boolean, canGrow: boolean): void {
    if (hasJobs || this.#conditions.length > 0 || workers.some((worker) => worker.printing)) this.#keepAlive.ref();
    else this.#keepAlive.unref();
    // A worker that is stuck in a task reports nothing, so a timer brings the step that moves its queued jobs elsewhere.
    if (!this.#stallTimer && workers.some((worker) => worker.hasOffers) && (canGrow || freeWorker(workers)?.ready)) {
      this.#stallTimer = setTimeout(() => {
        this.#stallTimer = undefined;
        this.#wake();
      }, 2 * STALL_MS).unref();
    }
  }

  /** Ends every wait, for a pool that has closed. */
  release(): void {
    for (const { resolve } of this.#conditions.splice(0)) resolve();
    clearTimeout(this.#keepAlive);
    clearTimeout(this.#stallTimer);
  }
}
