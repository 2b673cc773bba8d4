import { inspect } from 'node:util';
import { HeddleError } from '@heddle/types';
import { type Declaration, handleFor } from './registry/directory.js';
import { type Labels, seriesName, Tally } from './storage/tally.js';
import type { ThreadValue } from './threads/threads.js';

/** What a histogram has seen. */
export interface HistogramValue {
  /** How many values there were. */
  readonly count: number;
  /** What they add up to. */
  readonly sum: number;
  /** `counts[i]` is how many values lay above bound `i - 1` and up to bound `i`. The last is those above all bounds. */
  readonly counts: number[];
}

/** Counts of values by size, to which any thread can add without contention. */
export interface Histogram {
  /** The buckets' inclusive upper bounds. */
  readonly bounds: readonly number[];
  /** Counts one finite value. */
  observe(value: number): void;
  /** All that was ever observed, also by threads that have exited. */
  total(): HistogramValue;
  /** What each live thread has observed, by thread id. */
  byThread(): ThreadValue<HistogramValue>[];
}

// A row is the sum, then the buckets. The count is derived, so it always agrees with them.
function toValue([sum, ...counts]: number[]): HistogramValue {
  return { count: counts.reduce((a, b) => a + b), sum, counts };
}

class SharedHistogram implements Histogram {
  readonly bounds: readonly number[];
  readonly #bounds: Float64Array;
  readonly #tally: Tally;

  constructor(declaration: Declaration, bounds: readonly number[]) {
    this.bounds = Object.freeze([...bounds]);
    this.#bounds = Float64Array.from(bounds);
    this.#tally = new Tally(declaration, bounds.length + 2);
  }

  observe(value: number): void {
    const tally = this.#tally;
    if (!Number.isFinite(value)) {
      throw new HeddleError('INVALID_ARGUMENT', `The ${tally.what} takes finite numbers, not ${inspect(value)}.`);
    }
    const bounds = this.#bounds;
    let low = 0;
    for (let high = bounds.length; low < high;) {
      const middle = (low + high) >>> 1;
      if (value <= bounds[middle]) high = middle;
      else low = middle + 1;
    }
    const row = tally.own ?? tally.claim();
    row[0] += value;
    row[low + 1] += 1;
  }

  total(): HistogramValue {
    return toValue(this.#tally.total());
  }

  byThread(): ThreadValue<HistogramValue>[] {
    return this.#tally.byThread(toValue);
  }
}

/**
 * The histogram with this name and these labels, the same in every thread. On a hot path, keep the result.
 *
 * @param bounds The buckets' inclusive upper bounds, rising. One more bucket takes what lies above them.
 */
export function histogram(name: string, bounds: readonly number[], labels: Labels = {}): Histogram {
  const series = seriesName(name, labels);
  const rises = (bound: number, i: number): boolean => Number.isFinite(bound) && (i === 0 || bound > bounds[i - 1]);
  if (!Array.isArray(bounds) || bounds.length === 0 || ![...bounds].every(rises)) {
    throw new HeddleError(
      'INVALID_ARGUMENT',
      `The bounds of the histogram ${series} are ${inspect(bounds)}. Give finite, rising numbers, such as [1, 10, 100].`,
    );
  }
  const declaration: Declaration = { kind: 'histogram', name: series, layout: `[${bounds.join(', ')}]` };
  return handleFor(declaration, () => new SharedHistogram(declaration, bounds));
}
