import { freeName, legalLabelName, legalLabelValue, type MetricType } from './names.js';
import type { Reading } from './readings.js';

type Labels = Record<string, string | number>;

interface Sample {
  readonly labels: Labels;
  readonly value: number;
  readonly metricName?: string;
}

/** Cumulative counts can be added at the bounds that both histograms have. */
function add(a: Reading, b: Reading): Reading {
  const shared = [...(a.buckets ?? [])].filter(([bound]) => b.buckets?.has(bound));
  const buckets = a.buckets && new Map(shared.map(([bound, count]) => [bound, count + b.buckets!.get(bound)!]));
  return { ...a, value: a.value + b.value, buckets };
}

/** All the series of one name, in the shape of a metric that prom-client's registry can hold. */
export class Family {
  /** The registry rewrites this for OpenMetrics. */
  name: string;
  readonly help: string;
  readonly type: MetricType;
  /** How prom-client combines the processes of a cluster. */
  readonly aggregator = 'sum';
  readonly #read: () => Reading[];
  /** From the given names to the exported ones. Entries stay, so a series never changes its identity. */
  readonly #labelNames = new Map<string, string>();
  readonly #taken = new Set<string>();

  constructor(name: string, help: string, { type, thread }: Reading, read: () => Reading[]) {
    this.name = name;
    this.help = help;
    this.type = type;
    this.#read = read;
    if (type === 'histogram') this.#taken.add('le');
    if (thread) this.#taken.add('thread').add('thread_name');
  }

  async get(): Promise<{ name: string; help: string; type: MetricType; aggregator: string; values: Sample[] }> {
    const readings = this.#read();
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
    return { name: this.name, help: this.help, type: this.type, aggregator: this.aggregator, values };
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
    if (!buckets) return [{ labels, value }];
    return [
      ...Array.from(buckets, ([bound, count]) => ({
        metricName: `${this.name}_bucket`,
        labels: { ...labels, le: bound === Infinity ? '+Inf' : bound },
        value: count,
      })),
      { metricName: `${this.name}_sum`, labels, value },
      { metricName: `${this.name}_count`, labels, value: buckets.get(Infinity)! },
    ];
  }
}
