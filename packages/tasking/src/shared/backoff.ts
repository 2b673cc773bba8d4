/**
 * Stops a thread from trying a way of waiting, such as spinning, while that keeps timing out. Each timeout in a row
 * doubles the number of waits that go without a try.
 */
export class Backoff {
  readonly #maxSkipped: number;
  #nextSkipped = 0;
  #left = 0;

  /** @param maxSkipped The most waits between two tries. */
  constructor(maxSkipped: number) {
    this.#maxSkipped = maxSkipped;
  }

  /** Whether this wait should try. */
  shouldTry(): boolean {
    if (this.#left === 0) return true;
    this.#left--;
    return false;
  }

  /** A try ended with what it was waiting for. */
  hit(): void {
    this.#nextSkipped = 0;
  }

  /** A try timed out. The first in a row skips nothing, because every burst of work ends with one. */
  miss(): void {
    this.#left = this.#nextSkipped;
    this.#nextSkipped = Math.min(2 * this.#nextSkipped + 1, this.#maxSkipped);
  }
}
