import type { MetricKind } from '../registry/directory.js';
import { counterStem, freeName, legalLabelName, legalLabelValue } from './names.js';
import type { Reading } from './readings.js';

type Labels = Record<string, string | number>;

interface Sample {
  readonly labels: Labels;
  readonly value: number;
  readonly metricName?: string;
}

/** How a family learns what to export. Each is asked at every scrape. */
interface FamilySource {
  read(): Reading[];
  help(readings: Reading[]): string;
  isOpenMetrics(): boolean;
}

/** Adds two series up. Histograms keep only the bounds that both have, since only there can the counts be added. */
function add(a: Reading, b: Reading): Reading {
  const shared = [...(a.buckets ?? [])].filter(([bound]) => b.buckets?.has(bound));
  const buckets = a.buckets && new Map(shared.map(([bound, count]) => [bound, count + b.buckets!.get(bound)!]));
  return { ...a, value: a.value + b.value, buckets };
}

/** All the series of one name, in the shape of a metric that prom-client's registry can hold. */
export class Family {
  /** prom-client strips one `_total` from this at every OpenMetrics scrape, so the samples are named from `#name`. */
  name: string;
  help: string;
  readonly type: MetricKind;
  /** How prom-client combines the processes of a cluster. */
  readonly aggregator = 'sum';
  readonly #name: string;
  readonly #source: FamilySource;
  /** From the given names to the exported ones. Entries stay, so a series never changes its identity. */
  readonly #labelNames = new Map<string, string>();
  readonly #taken = new Set<string>();

  constructor(name: string, readings: Reading[], source: FamilySource) {
    const [{ type, thread }] = readings;
    this.name = this.#name = name;
    this.help = source.help(readings);
    this.type = type;
    this.#source = source;
    if (type === 'histogram') this.#taken.add('le');
    if (thread) this.#taken.add('thread').add('thread_name');
  }

  async get(): Promise<{ name: string; help: string; type: MetricKind; aggregator: string; values: Sample[] }> {
    const readings = this.#source.read();
    if (readings.length > 0) this.help = this.#source.help(readings);
    this.#nameLabels(new Set(readings.flatMap(({ labels }) => Object.keys(labels))));
    // Series that Prometheus cannot tell apart are merged, since it would drop one of them.
    const merged = new Map<string, [Labels, Reading]>();
    for (const reading of readings) {
      const labels = this.#labelsOf(reading);
      const key = JSON.stringify(labels);
      const twin = merged.get(key);
      merged.set(key, [labels, twin ? add(twin[1], reading) : reading]);
    }
    const values = [...merged.values()].flatMap(([labels, reading]) => this.#samples(labels, reading));
    const name = this.type === 'counter' && this.#source.isOpenMetrics() ? counterStem(this.#name) : this.#name;
    return { name, help: this.help, type: this.type, aggregator: this.aggregator, values };
  }

  /** For `registry.resetMetrics()`. The totals belong to all threads and never fall, so it leaves them. */
  reset(): void {}

  #nameLabels(given: Set<string>): void {
    const fresh = [...given].filter((label) => !this.#labelNames.has(label)).sort();
    const altered = (label: string): number => Number(legalLabelName(label) !== label);
    for (const label of fresh.sort((a, b) => altered(a) - altered(b))) {
      const name = freeName(legalLabelName(label), label, (name) => this.#taken.has(name));
      this.#taken.add(name);
      this.#labelNames.set(label, name);
    }
  }

  #labelsOf({ labels, thread }: Reading): Labels {
    const entries = Object.keys(labels)
      .sort()
      .filter((label) => labels[label] !== '') // To Prometheus an empty label is no label.
      .map((label) => [this.#labelNames.get(label)!, legalLabelValue(labels[label])]);
    if (thread) entries.push(['thread', String(thread.id)], ['thread_name', legalLabelValue(thread.name)]);
    return Object.fromEntries(entries) as Labels;
  }

  #samples(labels: Labels, { value, buckets }: Reading): Sample[] {
    // OpenMetrics takes a counter and a histogram's sum as values that only rise. Its parsers reject the whole scrape
    // if one is negative or NaN, if a histogram with a negative bound has a sum, or if a count comes without its sum.
    const mayFall = !(value >= 0) || [...(buckets?.keys() ?? [])].some((bound) => bound < 0);
    const omitsValue = mayFall && this.type !== 'gauge' && this.#source.isOpenMetrics();
    if (!buckets) return omitsValue ? [] : [{ labels, value }];
    const sumAndCount = [
      { metricName: `${this.#name}_sum`, labels, value },
      { metricName: `${this.#name}_count`, labels, value: buckets.get(Infinity)! },
    ];
    return [
      ...Array.from(buckets, ([bound, count]) => ({
        metricName: `${this.#name}_bucket`,
        labels: { ...labels, le: bound === Infinity ? '+Inf' : bound },
        value: count,
      })),
      ...(omitsValue ? [] : sumAndCount),
    ];
  }
}
