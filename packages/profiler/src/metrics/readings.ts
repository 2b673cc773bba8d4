// Defines the metrics and reads their current values, for both the Prometheus and the OpenTelemetry exporter.
import { inspect } from 'node:util';
import { listStats } from '@heddle/mem-stats';
import { HeddleError, optionChecker } from '@heddle/types';
import { CallTally } from './calls.js';

/** What is read of a pool, such as a `ThreadPool` of `@heddle/tasking`. */
export interface MeteredPool {
  /** Called at each scrape. */
  stats(): {
    readonly queued: number;
    readonly running: number;
    readonly utilization: number;
    readonly workers: readonly unknown[];
  };
}

/** What to export. */
export interface MetricsOptions {
  /** Pools to give gauges, each under the `pool` label that it is to have. */
  readonly pools?: Readonly<Record<string, MeteredPool>>;
  /** The domains whose calls are added up, such as `xnn-fusion` or `span`. All by default. */
  readonly domains?: readonly string[];
  /** How many labels of one op get series of their own. Later ones share the label `(other)`. 100 by default. */
  readonly maxLabels?: number;
}

/** Metrics that are being exported. Disposing of them stops that. */
export interface Metrics extends Disposable {
  /** Stops the export, and the recording behind it. Stopping twice is harmless. */
  stop(): void;
}

/** A metric, under its names in Prometheus and in OpenTelemetry. */
export interface Metric {
  readonly name: string;
  readonly instrument: string;
  readonly type: 'counter' | 'gauge';
  readonly unit: string;
  readonly help: string;
}

export interface Reading {
  readonly metric: Metric;
  readonly labels: Readonly<Record<string, string>>;
  readonly value: number;
}

const metric = (name: string, instrument: string, unit: string, help: string): Metric => ({
  name: `heddle_${name}`,
  instrument: `heddle.${instrument}`,
  type: name.endsWith('_total') ? 'counter' : 'gauge',
  unit,
  help,
});

// prettier-ignore
export const metrics = {
  calls: metric('calls_total', 'calls', '{call}', 'Traced calls, kernels and spans that have ended'),
  failed: metric('calls_failed_total', 'calls.failed', '{call}', 'Those of them that threw or rejected'),
  seconds: metric('call_seconds_total', 'calls.time', 's', 'The sum of their durations'),
  attributes: metric('call_attribute_total', 'calls.attribute', '1', 'The sum of each number that they carry, such as flops'),
  dropped: metric('calls_dropped_total', 'calls.dropped', '{call}', 'Calls that went uncounted for lack of room'),
  memory: metric('memory_bytes', 'memory.usage', 'By', 'What each memory stat holds'),
  peak: metric('memory_peak_bytes', 'memory.peak', 'By', 'The most that each memory stat has held'),
  queued: metric('pool_queued', 'pool.queued', '{task}', 'Tasks that have not started'),
  running: metric('pool_running', 'pool.running', '{task}', 'Tasks that have started and not settled'),
  workers: metric('pool_workers', 'pool.workers', '{thread}', 'Live workers'),
  utilization: metric('pool_utilization', 'pool.utilization', '1', 'The part of their lives that workers have been busy'),
};

export function check(name: string, value: unknown, isValid: boolean, expected: string): void {
  if (isValid) return;
  throw new HeddleError(
    'INVALID_ARGUMENT',
    `The metrics' ${name} is ${inspect(value, { depth: 1 })}. Give ${expected}.`,
  );
}

const checkOptions = optionChecker<MetricsOptions>('The export of metrics', {
  pools: true,
  domains: true,
  maxLabels: true,
});

const isPool = (value: unknown): boolean => typeof (value as Partial<MeteredPool> | undefined)?.stats === 'function';

function* readCalls(tally: CallTally): Generator<Reading> {
  const { sums, dropped } = tally.read();
  yield { metric: metrics.dropped, labels: {}, value: dropped };
  for (const { labels, count, failed, seconds, attributes } of sums) {
    yield { metric: metrics.calls, labels, value: count };
    yield { metric: metrics.seconds, labels, value: seconds };
    if (failed > 0) yield { metric: metrics.failed, labels, value: failed };
    for (const [attribute, value] of attributes)
      yield { metric: metrics.attributes, labels: { ...labels, attribute }, value };
  }
}

function* readMemory(): Generator<Reading> {
  for (const { name, device, current, peak } of listStats()) {
    const labels = { stat: name, device: String(device ?? 'host') };
    yield { metric: metrics.memory, labels, value: current };
    yield { metric: metrics.peak, labels, value: peak };
  }
}

function* readPools(pools: Readonly<Record<string, MeteredPool>>): Generator<Reading> {
  for (const [name, pool] of Object.entries(pools)) {
    const stats = pool.stats();
    const values = { ...stats, workers: stats.workers.length };
    for (const key of ['queued', 'running', 'workers', 'utilization'] as const) {
      yield { metric: metrics[key], labels: { pool: name }, value: values[key] };
    }
  }
}

/** Starts counting. `connect` hands a way to read everything to an exporter, and returns how to take it back. */
export function startMetrics(options: MetricsOptions, connect: (read: () => Reading[]) => () => void): Metrics {
  check('options', options, typeof options === 'object' && options !== null, 'an object');
  checkOptions(options);
  const { pools = {}, domains, maxLabels = 100 } = options;
  const isByName = typeof pools === 'object' && pools !== null && !Array.isArray(pools) && !isPool(pools);
  check(
    'pools',
    pools,
    isByName && Object.values(pools).every(isPool),
    'pools under their names, such as { images: pool }',
  );
  const areNames = Array.isArray(domains) && [...domains].every((domain) => typeof domain === 'string');
  check('domains', domains, domains === undefined || areNames, 'an array of names');
  check('maxLabels', maxLabels, Number.isInteger(maxLabels) && maxLabels >= 0, 'a whole number, 0 or more');

  const tally = new CallTally(domains, maxLabels);
  try {
    const disconnect = connect(() => [...readCalls(tally), ...readMemory(), ...readPools(pools)]);
    const stop = (): void => {
      disconnect();
      tally.stop();
    };
    return { stop, [Symbol.dispose]: stop };
  } catch (error) {
    tally.stop();
    throw error;
  }
}
