import type { Collector } from '@heddle/per-thread/prometheus';
import { check, type Metrics, type MetricsOptions, startMetrics } from './readings.js';

export type { MeteredPool, Metrics, MetricsOptions } from './readings.js';

/**
 * Adds live call, kernel, memory and pool metrics to a collector of `@heddle/per-thread/prometheus`, which exports the
 * pools' own counters and histograms already.
 *
 * @example
 * addMetrics(registerCollector(register), { pools: { default: getThreadPool() } });
 */
export function addMetrics(collector: Collector, options: MetricsOptions = {}): Metrics {
  check('collector', collector, typeof collector?.addSource === 'function', 'the result of registerCollector()');
  return startMetrics(options, (read) =>
    collector.addSource(() =>
      read().map(({ metric: { name, type, help }, labels, value }) => ({ name, type, help, labels, value })),
    ),
  );
}
