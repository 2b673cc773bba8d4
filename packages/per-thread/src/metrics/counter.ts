import { inspect } from 'node:util';
import { HeddleError, optionChecker } from '@heddle/types';
import type { ThreadValue } from '../threads/threads.js';
import { type Labels, NO_LABELS } from './labels.js';
import { isOptionsCall, type Labelled, MetricCache, MetricHandle, type MetricOptions } from './metric.js';

/** A number that only rises, and to which any thread can add without contention. */
export interface Counter {
  /** Adds a finite amount that is not negative; 1 by default. Whole amounts are exact up to a total of 2^53. */
  add(amount?: number): void;
  /** All that was ever added, also by threads that have exited. */
  total(): number;
  /** What each live thread has added, by thread id. */
  byThread(): ThreadValue<number>[];
}

class SharedCounter extends MetricHandle implements Counter {
  add(amount = 1): void {
    if (!(typeof amount === 'number' && amount >= 0 && amount < Infinity)) this.#refuse(amount);
    const { writer } = this;
    (writer.own ?? writer.claim())[0] += amount;
  }

  total(): number {
    return this.writer.total()[0];
  }

  byThread(): ThreadValue<number>[] {
    return this.writer.byThread((values) => values[0]);
  }

  #refuse(amount: unknown): never {
    throw new HeddleError(
      'INVALID_ARGUMENT',
      `Cannot add ${inspect(amount)} to the ${this.what}. Give a finite number, 0 or more.`,
    );
  }
}

const counters = new MetricCache('counter', SharedCounter);
const checkOptions = optionChecker<MetricOptions>('counter()', { name: true, help: true, labelNames: true });

/**
 * Declares a counter with a help text or label names. Keep the result.
 *
 * @example
 * const requests = counter({ name: 'requests_total', help: 'Requests served', labelNames: ['route'] });
 * requests.labels('/a').add();
 */
export function counter(options: MetricOptions): Labelled<Counter>;
/** The counter with this name and these labels, the same in every thread. */
export function counter(name: string, labels?: Labels): Counter;
export function counter(name: string | MetricOptions, labels?: Labels): Labelled<Counter> {
  const given = labels === undefined ? NO_LABELS : labels;
  const known = counters.find(name, given);
  if (known) return known;
  if (!isOptionsCall(name, labels)) return counters.open(name, given);
  checkOptions(name);
  return counters.declare(name);
}
