import { inspect } from 'node:util';
import { HeddleError, optionChecker } from '@heddle/types';
import type { ThreadValue } from '../threads/threads.js';
import { type Labels, NO_LABELS } from './labels.js';
import { isOptionsCall, type Labelled, MetricCache, MetricHandle, type MetricOptions } from './metric.js';

/**
 * A number that rises and falls, such as the requests in flight. Each thread has a value of its own, which starts at 0
 * and ends with the thread, so a killed Worker leaves nothing behind in the total.
 */
export interface Gauge {
  /** Sets the calling thread's value to a finite number. */
  set(value: number): void;
  /** Adds a finite amount, which may be negative, to the calling thread's value; 1 by default. */
  add(amount?: number): void;
  /** Subtracts a finite amount from the calling thread's value; 1 by default. */
  subtract(amount?: number): void;
  /** The sum of the live threads' values. */
  total(): number;
  /** The value of each live thread that has updated it, by thread id. */
  byThread(): ThreadValue<number>[];
}

class SharedGauge extends MetricHandle implements Gauge {
  set(value: number): void {
    this.#valuesFor(value)[0] = value;
  }

  add(amount = 1): void {
    this.#valuesFor(amount)[0] += amount;
  }

  subtract(amount = 1): void {
    this.#valuesFor(amount)[0] -= amount;
  }

  total(): number {
    return this.writer.total()[0];
  }

  byThread(): ThreadValue<number>[] {
    return this.writer.byThread((values) => values[0]);
  }

  /** Checks the number of an update, and returns the values that it is to change. */
  #valuesFor(number: number): Float64Array {
    if (!Number.isFinite(number)) {
      throw new HeddleError('INVALID_ARGUMENT', `The ${this.what} takes finite numbers, not ${inspect(number)}.`);
    }
    const { writer } = this;
    return writer.own ?? writer.claim();
  }
}

const gauges = new MetricCache('gauge', SharedGauge);
const checkOptions = optionChecker<MetricOptions>('gauge()', { name: true, help: true, labelNames: true });

/**
 * Declares a gauge with a help text or label names. Keep the result.
 *
 * @example
 * const open = gauge({ name: 'open_sockets', help: 'Sockets that are open' });
 * open.add();
 */
export function gauge(options: MetricOptions): Labelled<Gauge>;
/** The gauge with this name and these labels, the same in every thread. */
export function gauge(name: string, labels?: Labels): Labelled<Gauge>;
export function gauge(name: string | MetricOptions, labels?: Labels): Labelled<Gauge> {
  const given = labels === undefined ? NO_LABELS : labels;
  const known = gauges.find(name, given);
  if (known) return known;
  if (!isOptionsCall(name, labels)) return gauges.open(name, given);
  checkOptions(name);
  return gauges.declare(name);
}
