import { inspect } from 'node:util';
import { HeddleError } from '@heddle/types';
import { type Declaration, handleFor } from './registry/directory.js';
import { type Labels, seriesName, Tally } from './storage/tally.js';
import type { ThreadValue } from './threads/threads.js';

/** A number that only rises, and to which any thread can add without contention. */
export interface Counter {
  /** Adds a finite amount that is not negative; 1 by default. Whole amounts are exact up to a total of 2^53. */
  add(amount?: number): void;
  /** All that was ever added, also by threads that have exited. */
  total(): number;
  /** What each live thread has added, by thread id. */
  byThread(): ThreadValue<number>[];
}

class SharedCounter implements Counter {
  readonly #tally: Tally;

  constructor(declaration: Declaration) {
    this.#tally = new Tally(declaration, 1);
  }

  add(amount = 1): void {
    if (!(typeof amount === 'number' && amount >= 0 && amount < Infinity)) this.#refuse(amount);
    const tally = this.#tally;
    (tally.own ?? tally.claim())[0] += amount;
  }

  total(): number {
    return this.#tally.total()[0];
  }

  byThread(): ThreadValue<number>[] {
    return this.#tally.byThread((sums) => sums[0]);
  }

  #refuse(amount: unknown): never {
    throw new HeddleError(
      'INVALID_ARGUMENT',
      `Cannot add ${inspect(amount)} to the ${this.#tally.what}. Give a finite number, 0 or more.`,
    );
  }
}

/** The counter with this name and these labels, the same in every thread. On a hot path, keep the result. */
export function counter(name: string, labels: Labels = {}): Counter {
  const declaration: Declaration = { kind: 'counter', name: seriesName(name, labels), layout: 'f64' };
  return handleFor(declaration, () => new SharedCounter(declaration));
}
