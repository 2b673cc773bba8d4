import { inspect } from 'node:util';
import { HeddleError } from '@heddle/types';
import { checkLabels, type Labels } from '../metrics/labels.js';
import { listSeries, type Series, threadsForGauges } from '../metrics/series.js';
import { type MetricKind, quoteName } from '../registry/directory.js';
import { type ThreadInfo, threads } from '../threads/threads.js';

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
  readonly type: MetricKind;
  readonly labels: Labels;
  readonly help?: string | undefined;
  /** Set if this is one thread's share. */
  readonly thread?: ThreadInfo | undefined;
  /** For a histogram, the sum. */
  readonly value: number;
  /** How many values were at most each bound. The last bound is Infinity. */
  readonly buckets?: ReadonlyMap<number, number> | undefined;
}

function toReading(series: Series, [value, ...counts]: number[], thread?: ThreadInfo): Reading {
  const { kind, name, labels, help, bounds } = series;
  let seen = 0;
  const buckets = bounds && new Map(counts.map((count, i) => [bounds[i] ?? Infinity, (seen += count)]));
  return { name, type: kind, labels, help, thread, value, buckets };
}

/** Reads the series whose names are wanted, and the live threads' shares if `byThread`. */
export function readSeries(include: (name: string) => boolean, byThread: boolean): Reading[] {
  const wanted = listSeries().filter(({ name }) => include(name));
  const live = byThread ? threads() : threadsForGauges(wanted);
  return wanted.flatMap((series) => {
    // The shares are read before the total, so that those of a counter never sum to more than it.
    const shares = byThread ? series.shards.byThread(live) : [];
    const total = toReading(series, series.shards.total(live));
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
    quoteName(name); // This throws for a bad name.
    return { name, value, type, labels: checkLabels(name, labels), help };
  });
}
