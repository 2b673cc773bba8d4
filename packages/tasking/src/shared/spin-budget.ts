/** The most waits that go without a spin between two tries. */
const MAX_PAUSE = 32;

/**
 * Stops a thread from spinning while that does not pay. When two threads share a CPU, a spin keeps the other from
 * producing what is awaited: a round trip then takes two whole spins, several times the cost of sleeping.
 */
export class SpinBudget {
  readonly #enabled: boolean;
  #pause = 0;
  #left = 0;

  constructor(cpus: number) {
    this.#enabled = cpus > 1;
  }

  /** Whether this wait should spin. */
  take(): boolean {
    if (this.#left === 0) return this.#enabled;
    this.#left--;
    return false;
  }

  /** A spin ended with what it was waiting for. */
  hit(): void {
    this.#pause = 0;
  }

  /** A spin ran out. The first in a row causes no pause, because every burst of work ends with one. */
  miss(): void {
    this.#left = this.#pause;
    this.#pause = Math.min(2 * this.#pause + 1, MAX_PAUSE);
  }
}
