import { inspect } from 'node:util';
import { HeddleError } from '@heddle/types';
import { listSeries, type Series } from '../series.js';
import { type Labels, seriesName } from '../storage/tally.js';
import { type ThreadInfo, threads } from '../threads/threads.js';
import type { MetricType } from './names.js';

/** A number from elsewhere, for a collector to export. Figures with the same name and labels are added up. */
export interface Figure {
  /** The metric's name, without the collector's prefix. */
  readonly name: string;
  /** Its value at this scrape. */
  readonly value: number;
  /** `gauge` by default. */
  readonly type?: 'gauge' | 'counter';
  /** Tells apart the figures of one name. */
  readonly labels?: Labels;
  /** The help text, unless the collector's options have one for the name. */
  readonly help?: string;
}

/** One series at one moment, under the names that its maker gave it. */
export interface Reading {
  readonly name: string;
  readonly type: MetricType;
  readonly labels: Labels;
  readonly help?: string | undefined;
  /** Set if this is one thread's share. */
  readonly thread?: ThreadInfo | undefined;
  /** For a histogram, the sum. */
  readonly value: number;
  /** How many values were at most each bound. The last bound is Infinity. */
  readonly buckets?: ReadonlyMap<number, number> | undefined;
}

function toReading({ name, labels, bounds }: Series, [value, ...counts]: number[], thread?: ThreadInfo): Reading {
  let seen = 0;
  const buckets = bounds && new Map(counts.map((count, i) => [bounds[i] ?? Infinity, (seen += count)]));
  return { name, type: bounds ? 'histogram' : 'counter', labels, thread, value, buckets };
}

/** Reads the counters and histograms whose names are wanted, and the live threads' shares if `byThread`. */
export function readSeries(include: (name: string) => boolean, byThread: boolean): Reading[] {
  // Listing threads asks the system about each, so it is done once and not for every series.
  const live = byThread ? threads() : [];
  return listSeries()
    .filter(({ name }) => include(name))
    .flatMap((series) => {
      // Shares first, so that they never sum to more than the total.
      const shares = series.tally.byThread((sums) => sums, live);
      const total = toReading(series, series.tally.total());
      return [total, ...shares.map(({ thread, value }) => toReading(series, value, thread))];
    });
}

export function readFigures(source: () => Iterable<Figure>): Reading[] {
  const figures = source();
  if (typeof figures?.[Symbol.iterator] !== 'function') {
    throw new HeddleError(
      'INVALID_ARGUMENT',
      `A collector's source returned ${inspect(figures)}. Return an array of figures, and not a promise.`,
    );
  }
  return Array.from(figures, (figure) => {
    const { name, value, type = 'gauge', labels = {}, help } = figure ?? {};
    if (typeof value !== 'number' || !['gauge', 'counter'].includes(type) || typeof (help ?? '') !== 'string') {
      throw new HeddleError(
        'INVALID_ARGUMENT',
        `A collector's source gave ${inspect(figure)}. Give { name, value } with a number as the value, ` +
          "'gauge' or 'counter' as any type, and text as any help.",
      );
    }
    seriesName(name, labels); // Checks both.
    return { name, value, type, labels, help };
  });
}
