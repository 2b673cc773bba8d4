import { clearTimeout, setInterval, setTimeout } from 'node:timers';
import { freeWorker, STALL_MS } from './placement.js';
import type { WorkerLink } from './worker-link.js';

/** What a pool's owner waits for while it sleeps. It keeps the process alive exactly that long. */
export class Vigil {
  readonly #wake: () => void;
  /** A pending `waitAsync` keeps no process alive. This does. */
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

  beforeSleep(workers: readonly WorkerLink[], hasJobs: boolean): void {
    if (hasJobs || this.#conditions.length > 0 || workers.some((worker) => worker.printing)) this.#keepAlive.ref();
    else this.#keepAlive.unref();
    // A stalled worker rings no bell, so an offer that it may be sitting on needs another look.
    if (!this.#stallTimer && workers.some((worker) => worker.hasOffers) && freeWorker(workers)?.ready) {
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
