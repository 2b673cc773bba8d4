import { inspect } from 'node:util';
import { HeddleError, optionChecker } from '@heddle/types';
import { quoteName } from '../registry/directory.js';
import type { ThreadValue } from '../threads/threads.js';
import { type Labels, NO_LABELS } from './labels.js';
import {
  isOptionsCall,
  type Labelled,
  MetricCache,
  MetricHandle,
  type MetricOptions,
  type SeriesSpec,
} from './metric.js';
import type { SeriesWriter } from './writer.js';

/** Describes a histogram. */
export interface HistogramOptions extends MetricOptions {
  /** The buckets' inclusive upper bounds, rising. One more bucket takes what lies above them. */
  readonly bounds: readonly number[];
}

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

// A shard holds the sum, then the buckets. The count is derived, so it always agrees with them.
function toValue([sum, ...counts]: number[]): HistogramValue {
  return { count: counts.reduce((a, b) => a + b), sum, counts };
}

class SharedHistogram extends MetricHandle implements Histogram {
  readonly bounds: readonly number[];
  readonly #bounds: Float64Array;

  constructor(spec: SeriesSpec, writer?: SeriesWriter) {
    super(spec, writer);
    this.bounds = spec.bounds!;
    this.#bounds = new Float64Array(this.bounds);
  }

  static hasBounds(histogram: SharedHistogram, given: unknown): boolean {
    const bounds = histogram.#bounds;
    if (!Array.isArray(given) || given.length !== bounds.length) return false;
    for (let i = 0; i < bounds.length; i++) if (given[i] !== bounds[i]) return false;
    return true;
  }

  observe(value: number): void {
    if (!Number.isFinite(value)) {
      throw new HeddleError('INVALID_ARGUMENT', `The ${this.what} takes finite numbers, not ${inspect(value)}.`);
    }
    const bounds = this.#bounds;
    let low = 0;
    for (let high = bounds.length; low < high;) {
      const middle = (low + high) >>> 1;
      if (value <= bounds[middle]) high = middle;
      else low = middle + 1;
    }
    const { writer } = this;
    const values = writer.own ?? writer.claim();
    values[0] += value;
    values[low + 1] += 1;
  }

  total(): HistogramValue {
    return toValue(this.writer.total());
  }

  byThread(): ThreadValue<HistogramValue>[] {
    return this.writer.byThread(toValue);
  }
}

/** Checks a user's bounds, and returns a frozen copy. */
function checkBounds(name: string, given: unknown): readonly number[] {
  const quoted = quoteName(name);
  const bounds = Array.isArray(given) ? [...(given as number[])] : [];
  const rises = (bound: number, i: number): boolean => Number.isFinite(bound) && (i === 0 || bound > bounds[i - 1]);
  if (bounds.length > 0 && bounds.every(rises)) return Object.freeze(bounds);
  throw new HeddleError(
    'INVALID_ARGUMENT',
    `The bounds of the histogram ${quoted} are ${inspect(given)}. Give finite, rising numbers, such as [1, 10, 100].`,
  );
}

const histograms = new MetricCache('histogram', SharedHistogram);
const checkOptions = optionChecker<HistogramOptions>('histogram()', {
  name: true,
  help: true,
  labelNames: true,
  bounds: true,
});

/**
 * Declares a histogram with a help text or label names. Keep the result.
 *
 * @example
 * const seconds = histogram({ name: 'request_seconds', bounds: [0.01, 0.1, 1], labelNames: ['route'] });
 * seconds.labels('/a').observe(0.02);
 */
export function histogram(options: HistogramOptions): Labelled<Histogram>;
/**
 * The histogram with this name and these labels, the same in every thread.
 *
 * @param bounds The buckets' inclusive upper bounds, rising. One more bucket takes what lies above them.
 */
export function histogram(name: string, bounds: readonly number[], labels?: Labels): Histogram;
export function histogram(
  name: string | HistogramOptions,
  bounds?: readonly number[],
  labels: Labels = NO_LABELS,
): Labelled<Histogram> {
  const known = histograms.find(name, labels);
  if (known && SharedHistogram.hasBounds(known, bounds)) return known;
  if (!isOptionsCall(name, bounds)) return histograms.open(name, labels, checkBounds(name, bounds));
  checkOptions(name);
  return histograms.declare(name, checkBounds(name.name, name.bounds));
}
