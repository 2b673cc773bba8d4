import { setImmediate } from 'node:timers';
import { aborted } from '../errors.js';
import { AbortWatch } from '../tasks/abort-watch.js';

interface Waiter {
  readonly signal: AbortSignal | undefined;
  resolve(): void;
  reject(error: Error): void;
}

/**
 * Lets producers wait, in order, for a place in a bounded queue. A place that is granted is held until a task is
 * submitted or the event loop turns, so that two producers are not woken for one place and an unused one is not lost.
 */
export class BackPressure {
  readonly #freeCapacity: () => number;
  /** Waiters by ticket. Tickets before `#next` have been served, and one that was aborted is missing. */
  readonly #waiters = new Map<number, Waiter>();
  readonly #signals = new AbortWatch<number>((ticket, reason) =>
    this.#remove(ticket)?.reject(aborted('waitForRoom', reason)),
  );
  #next = 0;
  #tickets = 0;
  #held = 0;
  #expiring = false;

  /** @param freeCapacity How many more tasks the pool would take now. */
  constructor(freeCapacity: () => number) {
    this.#freeCapacity = freeCapacity;
  }

  /** Takes a place for a task, if there is one. */
  take(): boolean {
    if (this.#freeCapacity() <= 0) return false;
    if (this.#held > 0) this.#held--;
    return true;
  }

  wait(signal: AbortSignal | undefined): Promise<void> {
    return new Promise((resolve, reject) => {
      if (signal) this.#signals.add(signal, this.#tickets);
      this.#waiters.set(this.#tickets++, { signal, resolve, reject });
      this.admit();
    });
  }

  /** Wakes as many waiters as there are places. */
  admit(): void {
    while (this.#waiters.size > 0 && this.#freeCapacity() > this.#held) {
      const waiter = this.#remove(this.#next++);
      if (!waiter) continue;
      this.#held++;
      waiter.resolve();
      if (!this.#expiring) setImmediate(this.#expire);
      this.#expiring = true;
    }
  }

  rejectAll(error: Error): void {
    for (const ticket of this.#waiters.keys()) this.#remove(ticket)?.reject(error);
  }

  readonly #expire = (): void => {
    this.#expiring = false;
    this.#held = 0;
    this.admit();
  };

  #remove(ticket: number): Waiter | undefined {
    const waiter = this.#waiters.get(ticket);
    this.#waiters.delete(ticket);
    if (waiter?.signal) this.#signals.delete(waiter.signal, ticket);
    return waiter;
  }
}
