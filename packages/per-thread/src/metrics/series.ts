// Lists the series that any thread has declared, for exporters.
import { declarations, locate, type MetricKind } from '../registry/directory.js';
import { perArena } from '../registry/registry.js';
import { Shards, widthOf } from '../storage/shards.js';
import { type ThreadInfo, threads } from '../threads/threads.js';
import { parseSeriesName } from './labels.js';
import { OVERFLOW_COUNTER } from './writer.js';

/** One counter, gauge or histogram, with one set of labels. */
export interface Series {
  readonly kind: MetricKind;
  readonly name: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly help: string | undefined;
  /** Set for a histogram. */
  readonly bounds: readonly number[] | undefined;
  readonly shards: Shards;
}

const OVERFLOW_HELP = 'Updates to series that the registry had no room for';

const opened = perArena(() => new Map<string, Omit<Series, 'help'>>());

/** Every series that any thread has declared, in an order that does not depend on who came first. */
export function listSeries(): Series[] {
  const known = opened();
  const helpTexts = new Map([[`counter help ${JSON.stringify(OVERFLOW_COUNTER)}`, OVERFLOW_HELP]]);
  for (const declaration of declarations()) {
    const { kind, name, layout } = declaration;
    if (kind.endsWith(' help')) helpTexts.set(`${kind} ${name}`, layout);
    const key = `${name} ${kind}`;
    if ((kind !== 'counter' && kind !== 'gauge' && kind !== 'histogram') || known.has(key)) continue;
    const bounds = kind === 'histogram' ? (JSON.parse(layout) as number[]) : undefined;
    // The series exists, so locating it allocates nothing.
    const shards = new Shards(declaration, locate(declaration, 0), widthOf(bounds));
    known.set(key, { kind, ...parseSeriesName(name), bounds, shards });
  }
  return [...known.keys()].sort().map((key) => {
    const series = known.get(key)!;
    return { ...series, help: helpTexts.get(`${series.kind} help ${JSON.stringify(series.name)}`) };
  });
}

/** The live threads, if any of these series needs them. Listing asks the system about each, so it is done once. */
export function threadsForGauges(series: readonly Series[]): ThreadInfo[] {
  return series.some(({ kind }) => kind === 'gauge') ? threads() : [];
}

/** A counter, gauge or histogram with one set of labels, added up over all threads. */
export interface SeriesTotal {
  /** As given to `counter()`, `gauge()` or `histogram()`. */
  readonly name: string;
  /** Its labels, with numbers as text. */
  readonly labels: Readonly<Record<string, string>>;
  /** The total of a counter or gauge, or the sum of what a histogram has observed. */
  readonly sum: number;
  /** How many values a histogram has observed. Undefined for a counter or gauge. */
  readonly count: number | undefined;
  /** Present for a gauge, whose total may fall. */
  readonly isGauge?: true;
  /** Present if the metric was declared with a help text. */
  readonly help?: string;
}

/** Reads every counter, gauge and histogram that any thread has made, for exporters. */
export function seriesTotals(): SeriesTotal[] {
  const series = listSeries();
  const live = threadsForGauges(series);
  return series.map(({ kind, name, labels, help, bounds, shards }) => {
    const [sum, ...counts] = shards.total(live);
    const count = bounds && counts.reduce((a, b) => a + b);
    return { name, labels, sum, count, ...(kind === 'gauge' && { isGauge: true }), ...(help && { help }) };
  });
}
