import { inspect } from 'node:util';
import { HeddleError, optionChecker } from '@heddle/types';
import type { Metric, Registry, RegistryContentType } from 'prom-client';
import { Family } from './family.js';
import { freeName, legalMetricName, namesUsedBy, withSuffix } from './names.js';
import { type Figure, readFigures, type Reading, readSeries } from './readings.js';

/** Settings of a collector. Names in them are those given to `counter()`, `gauge()` and `histogram()`. */
export interface CollectorOptions {
  /** Goes before every exported name, also those of figures. */
  readonly prefix?: string;
  /** Also export each live thread's share, as `<name>_by_thread` with the labels `thread` and `thread_name`. */
  readonly byThread?: boolean;
  /** The help text for each name, in place of the one that the metric was declared with. */
  readonly help?: Readonly<Record<string, string>>;
  /** Chooses the counters, gauges and histograms to export. All by default. */
  readonly include?: (name: string) => boolean;
}

/** Feeds a prom-client registry from shared memory, at each scrape. */
export interface Collector extends Disposable {
  /** Also exports what `source` returns at each scrape. If it throws, the scrape fails. Returns a way to remove it. */
  addSource(source: () => Iterable<Figure>): () => void;
  /** Takes its metrics out of the registry, as `registry.clear()` also does. Stopping twice is harmless. */
  stop(): void;
}

type AnyRegistry = Registry<RegistryContentType>;

const served = new WeakSet<AnyRegistry>();

const checkOptions = optionChecker<CollectorOptions>('registerCollector()', {
  prefix: true,
  byThread: true,
  help: true,
  include: true,
});

/**
 * The order in which new metrics choose their names. Those that need no change go first, so that they keep theirs. In
 * OpenMetrics, `x_created` goes after `x`, so that it is the one to be renamed.
 */
function namingOrder([{ name, thread }]: Reading[], isOpenMetrics: boolean): number {
  if (thread || legalMetricName(name) !== name) return 2;
  return isOpenMetrics && /_created(_total)?$/.test(name) ? 1 : 0;
}

function check(name: string, value: unknown, valid: boolean, expected: string): void {
  if (valid) return;
  const given = inspect(value, { depth: 0 });
  throw new HeddleError('INVALID_ARGUMENT', `The collector's ${name} is ${given}. Give ${expected}.`);
}

class RegistryCollector implements Collector {
  readonly #registry: AnyRegistry;
  readonly #options: Required<CollectorOptions>;
  readonly #original: Pick<AnyRegistry, 'getMetricsAsArray' | 'getSingleMetricAsString' | 'clear'>;
  readonly #sources = new Set<() => Iterable<Figure>>();
  /** The families in the registry, each with the name that it was registered under. */
  readonly #families = new Map<string, [string, Family]>();
  /**
   * The scrape in progress. Its families all read in one synchronous run, and so share one pass over memory and
   * sources.
   */
  #scrape: Map<string, Reading[]> | undefined;
  /** The format that the families were named for. */
  #isOpenMetrics = false;
  #stopped = false;

  constructor(registry: AnyRegistry, options: Required<CollectorOptions>) {
    this.#registry = registry;
    this.#options = options;
    const { getMetricsAsArray, getSingleMetricAsString, clear } = registry;
    this.#original = { getMetricsAsArray, getSingleMetricAsString, clear };
    // prom-client fixes its list of metrics before it calls any `collect()`, and has no hook that runs earlier. Without
    // these wrappers, a name that a Worker has just made would miss the scrape.
    registry.getMetricsAsArray = () => (this.#read(), getMetricsAsArray.call(registry));
    registry.getSingleMetricAsString = async (name) => (this.#read(), getSingleMetricAsString.call(registry, name));
    registry.clear = () => (this.stop(), clear.call(registry));
    served.add(registry);
  }

  addSource(source: () => Iterable<Figure>): () => void {
    check('source', source, typeof source === 'function', 'a function that returns figures');
    if (this.#stopped) throw new HeddleError('FAILED_PRECONDITION', 'This collector has stopped. Register another.');
    this.#sources.add(source);
    return () => void this.#sources.delete(source);
  }

  stop(): void {
    if (this.#stopped) return;
    this.#stopped = true;
    this.#scrape = undefined;
    Object.assign(this.#registry, this.#original);
    this.#unregister();
    served.delete(this.#registry);
  }

  [Symbol.dispose](): void {
    this.stop();
  }

  #read(): Map<string, Reading[]> {
    const scrape = new Map<string, Reading[]>();
    if (this.#stopped) return scrape;
    const isOpenMetrics = this.#registry.contentType.includes('openmetrics');
    // The formats reserve different names, so after `setContentType()` the families are named afresh.
    if (isOpenMetrics !== this.#isOpenMetrics) this.#unregister();
    this.#isOpenMetrics = isOpenMetrics;
    const { include, byThread } = this.#options;
    for (const reading of [...readSeries(include, byThread), ...[...this.#sources].flatMap(readFigures)]) {
      const key = `${reading.type} ${reading.thread ? 'share' : 'total'} ${reading.name}`;
      const group = scrape.get(key);
      if (group) group.push(reading);
      else scrape.set(key, [reading]);
    }
    this.#register([...scrape].filter(([key]) => !this.#families.has(key)));
    queueMicrotask(() => (this.#scrape = undefined));
    return (this.#scrape = scrape);
  }

  #unregister(): void {
    for (const [name, family] of this.#families.values()) {
      if ((this.#registry.getSingleMetric(name) as unknown) === family) this.#registry.removeSingleMetric(name);
    }
    this.#families.clear();
  }

  #register(fresh: [string, Reading[]][]): void {
    if (fresh.length === 0) return;
    const registry = this.#registry;
    const { prefix, help } = this.#options;
    const present = this.#original.getMetricsAsArray.call(registry);
    const isOpenMetrics = this.#isOpenMetrics;
    const taken = new Set(present.flatMap(({ name, type }) => namesUsedBy(name, String(type), isOpenMetrics)));
    fresh.sort((a, b) => namingOrder(a[1], isOpenMetrics) - namingOrder(b[1], isOpenMetrics));
    for (const [key, readings] of fresh) {
      const [first] = readings;
      const legal = legalMetricName(prefix + first.name);
      // prom-client keeps its metrics in a plain object, so inherited names such as `constructor` count as taken too.
      const isTaken = (name: string): boolean =>
        !!registry.getSingleMetric(name) ||
        namesUsedBy(name, first.type, isOpenMetrics).some((used) => taken.has(used));
      const name = freeName(first.thread ? withSuffix(legal, 'by_thread') : legal, key, isTaken);
      for (const used of namesUsedBy(name, first.type, isOpenMetrics)) taken.add(used);
      const given = Object.hasOwn(help, first.name) ? help[first.name] : undefined;
      const family = new Family(name, readings, {
        read: () => (this.#scrape ?? this.#read()).get(key) ?? [],
        help: (current) => (given ?? current.find(({ help }) => help)?.help) || legal,
        isOpenMetrics: () => this.#isOpenMetrics,
      });
      registry.registerMetric(family as unknown as Metric);
      this.#families.set(key, [name, family]);
    }
  }
}

/**
 * Exports every thread's counters, gauges and histograms through a prom-client registry, also those that this thread
 * never named. A scrape sends no message, so busy and killed Workers are counted like the others.
 *
 * @example
 * registerCollector(register, { byThread: true });
 * response.end(await register.metrics());
 */
export function registerCollector(registry: Registry<RegistryContentType>, options: CollectorOptions = {}): Collector {
  check(
    'registry',
    registry,
    typeof registry?.getMetricsAsArray === 'function',
    "prom-client's register or a Registry",
  );
  check('options', options, typeof options === 'object' && options !== null, 'an object');
  checkOptions(options);
  const { prefix = '', byThread = false, help = {}, include = () => true } = options;
  const isPrefix = typeof prefix === 'string' && /^(?!\d)[\w:]*$/.test(prefix);
  check('prefix', prefix, isPrefix, 'letters, digits, _ and :, with no digit first');
  check('byThread', byThread, typeof byThread === 'boolean', 'true or false');
  const isHelp = typeof help === 'object' && help !== null && Object.values(help).every((v) => typeof v === 'string');
  check('help', help, isHelp, 'an object with a text for each name');
  check('include', include, typeof include === 'function', 'a function from a name to true or false');
  if (served.has(registry)) {
    throw new HeddleError(
      'FAILED_PRECONDITION',
      'This registry already has a collector, and a second would export everything twice. ' +
        'Use addSource() on the first, or stop() it.',
    );
  }
  return new RegistryCollector(registry, { prefix, byThread, help, include });
}
