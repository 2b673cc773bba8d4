/*
 * Doorbell: any thread rings, one thread listens.
 *
 * Words    COUNT   rises with every ring
 *          ASLEEP  1 while the listener relies on a notification; only the listener writes it
 *
 * A ringer publishes its work, raises COUNT, then notifies if ASLEEP. The listener reads COUNT, looks for work, sets
 * ASLEEP, then waits only if COUNT is unchanged. These accesses are sequentially consistent, so either the ringer sees
 * ASLEEP or the listener sees the new COUNT: no wake-up is lost. A ringer changes nothing else, so one that is killed
 * half way leaves the bell working for the rest.
 */
import { performance } from 'node:perf_hooks';

const COUNT = 0;
const ASLEEP = 1;

/** Loads between two looks at the clock, which costs as much as four of them. */
export const SPINS_PER_CLOCK = 32;

/** Rings the bell whose words start at `at`. */
export function ring(words: Int32Array, at: number): void {
  Atomics.add(words, at + COUNT, 1);
  if (Atomics.load(words, at + ASLEEP) === 1) Atomics.notify(words, at + COUNT);
}

/** The listening end. */
export class Doorbell {
  readonly #words: Int32Array;
  readonly #at: number;
  #asleep = false;
  /** A `waitAsync` cannot be cancelled, so one that is still pending serves the next sleep too. */
  #waiting = false;

  constructor(words: Int32Array, at: number) {
    this.#words = words;
    this.#at = at;
  }

  /** Read this before looking for work, and pass it to `spin`, `block` or `sleep`. */
  get count(): number {
    return Atomics.load(this.#words, this.#at + COUNT);
  }

  /** Spins for up to `ms`, and says whether the bell rang. */
  spin(seen: number, ms: number): boolean {
    const deadline = performance.now() + ms;
    do {
      for (let i = 0; i < SPINS_PER_CLOCK; i++) if (this.count !== seen) return true;
    } while (performance.now() < deadline);
    return false;
  }

  /** Blocks the thread for up to `ms`, which leaves its CPU to others, and says whether the bell rang. */
  block(seen: number, ms: number): boolean {
    this.#asleep = true;
    Atomics.store(this.#words, this.#at + ASLEEP, 1);
    const rung = Atomics.wait(this.#words, this.#at + COUNT, seen, ms) !== 'timed-out';
    this.wake();
    return rung;
  }

  /** Has `onRing` called after the next ring, or returns false if there has been one since `seen`. */
  sleep(seen: number, onRing: () => void): boolean {
    this.#asleep = true;
    Atomics.store(this.#words, this.#at + ASLEEP, 1);
    if (this.#waiting) return this.count === seen;
    const wait = Atomics.waitAsync(this.#words, this.#at + COUNT, seen);
    if (!wait.async) return false;
    this.#waiting = true;
    void wait.value.then(() => {
      this.#waiting = false;
      onRing();
    });
    return true;
  }

  /** Spares ringers the system call while the listener is looking anyway. */
  wake(): void {
    if (!this.#asleep) return;
    this.#asleep = false;
    Atomics.store(this.#words, this.#at + ASLEEP, 0);
  }

  /** Ends a pending wait, which would otherwise hold its callback for ever. */
  release(): void {
    Atomics.notify(this.#words, this.#at + COUNT);
  }
}
