import { seriesTotals } from '@heddle/per-thread';
import type { BatchObservableCallback, Meter, Observable } from '@opentelemetry/api';
import {
  check,
  type Metric,
  type Metrics,
  metrics,
  type MetricsOptions,
  type Reading,
  startMetrics,
} from './readings.js';

export { exportSpans, type OpenTelemetryApi, type SpanExport, type SpanExportOptions } from '../opentelemetry/spans.js';
export type { MeteredPool, Metrics, MetricsOptions } from './readings.js';

/** A series that pools keep in `@heddle/per-thread`. OpenTelemetry has no observable histogram, so it gets only the sum. */
const poolSeries = (name: string, instrument: string, unit: string, help: string): Metric => ({
  name: `heddle_pool_${name}`,
  instrument: `heddle.pool.${instrument}`,
  type: 'counter',
  unit,
  help,
});

const sums = [
  poolSeries('submitted_total', 'submitted', '{task}', 'Tasks that were submitted'),
  poolSeries('completed_total', 'completed', '{task}', 'Tasks that have resolved'),
  poolSeries('failed_total', 'failed', '{task}', 'Tasks that have rejected'),
  poolSeries('worker_deaths_total', 'worker_deaths', '{thread}', 'Workers that have died'),
  poolSeries('wait_seconds', 'wait_time', 's', 'The time that tasks have waited for a worker'),
  poolSeries('run_seconds', 'run_time', 's', 'The time that tasks have run'),
];

function readSums(): Reading[] {
  return seriesTotals().flatMap(({ name, labels, sum }) =>
    sums.filter((metric) => metric.name === name).map((metric) => ({ metric, labels, value: sum })),
  );
}

/**
 * Reports live call, kernel, memory and pool metrics through an OpenTelemetry meter, whenever that collects.
 *
 * @example
 * observeMetrics(metrics.getMeter('heddle'), { pools: { default: getThreadPool() } });
 */
export function observeMetrics(meter: Meter, options: MetricsOptions = {}): Metrics {
  check('meter', meter, typeof meter?.addBatchObservableCallback === 'function', 'the result of getMeter()');
  return startMetrics(options, (read) => {
    const instruments = new Map<Metric, Observable>();
    for (const metric of [...Object.values(metrics), ...sums]) {
      const create = metric.type === 'counter' ? 'createObservableCounter' : 'createObservableGauge';
      instruments.set(metric, meter[create](metric.instrument, { unit: metric.unit, description: metric.help }));
    }
    const observe: BatchObservableCallback = (result) => {
      for (const { metric, labels, value } of [...read(), ...readSums()]) {
        result.observe(instruments.get(metric) as Observable, value, labels);
      }
    };
    meter.addBatchObservableCallback(observe, [...instruments.values()]);
    return () => meter.removeBatchObservableCallback(observe, [...instruments.values()]);
  });
}
