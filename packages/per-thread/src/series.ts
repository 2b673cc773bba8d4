import { declarations } from './registry/directory.js';
import { perArena } from './registry/registry.js';
import { parseSeriesName, Tally } from './storage/tally.js';

/** One counter or histogram, with one set of labels. */
export interface Series {
  readonly name: string;
  readonly labels: Readonly<Record<string, string>>;
  /** Undefined for a counter. */
  readonly bounds: readonly number[] | undefined;
  /** A counter's row is its sum. A histogram's is its sum, then its buckets. */
  readonly tally: Tally;
}

const opened = perArena(() => new Map<string, Series>());

/** Every series that any thread has declared, in an order that does not depend on who came first. */
export function listSeries(): Series[] {
  const known = opened();
  for (const declaration of declarations()) {
    const { kind, name, layout } = declaration;
    const key = `${name} ${kind}`;
    if ((kind !== 'counter' && kind !== 'histogram') || known.has(key)) continue;
    const bounds = kind === 'histogram' ? (JSON.parse(layout) as number[]) : undefined;
    known.set(key, { ...parseSeriesName(name), bounds, tally: new Tally(declaration, bounds ? bounds.length + 2 : 1) });
  }
  return [...known.keys()].sort().map((key) => known.get(key)!);
}

/** A counter or histogram with one set of labels, added up over all threads. */
export interface SeriesTotal {
  /** As given to `counter()` or `histogram()`. */
  readonly name: string;
  /** Its labels, with numbers as text. */
  readonly labels: Readonly<Record<string, string>>;
  /** A counter's total, or the sum of what a histogram has observed. */
  readonly sum: number;
  /** How many values a histogram has observed. Undefined for a counter. */
  readonly count: number | undefined;
}

/** Reads every counter and histogram that any thread has made, for exporters. */
export function seriesTotals(): SeriesTotal[] {
  return listSeries().map(({ name, labels, bounds, tally }) => {
    const [sum, ...counts] = tally.total();
    return { name, labels, sum, count: bounds && counts.reduce((a, b) => a + b) };
  });
}
