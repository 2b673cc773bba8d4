import { deviceStat } from '@heddle/mem-stats';
import { registerCollector } from '@heddle/per-thread/prometheus';
import { beginSpan, span } from '@heddle/profiler';
import { observeMetrics } from '@heddle/profiler/opentelemetry';
import { addMetrics } from '@heddle/profiler/prometheus';
import { ThreadPool } from '@heddle/tasking';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { Registry } from 'prom-client';
import { describe, expect, test } from 'vitest';
import { jobs, refusal, startWorker } from './helpers.js';

class Reader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

/** Each starts the metrics, and gives a way to collect them as [name, labels, value]. */
const exporters = {
  'prom-client'(options) {
    const registry = new Registry();
    const collect = async () =>
      (await registry.getMetricsAsJSON()).flatMap(({ name, values }) =>
        values.map(({ labels, value }) => [name, labels, value]),
      );
    return Object.assign(addMetrics(registerCollector(registry), options), { collect, registry });
  },
  OpenTelemetry(options) {
    const reader = new Reader();
    const collect = async () => {
      const { resourceMetrics, errors } = await reader.collect();
      expect(errors).toEqual([]);
      return resourceMetrics.scopeMetrics
        .flatMap(({ metrics }) => metrics)
        .flatMap(({ descriptor, dataPoints }) =>
          dataPoints.map(({ attributes, value }) => [descriptor.name, attributes, value]),
        );
    };
    return Object.assign(observeMetrics(new MeterProvider({ readers: [reader] }).getMeter('test'), options), {
      collect,
    });
  },
};

describe.each([
  ['prom-client', (name) => `heddle_${name}`],
  ['OpenTelemetry', (_, name) => `heddle.${name}`],
])('through %s', (library, named) => {
  const start = exporters[library];

  test('kernels of any thread add up, also those of one that was killed', async () => {
    using metrics = start();
    const worker = startWorker('kernels');
    const labels = { domain: 'jobs', op: 'run', label: 'dot' };
    for (const round of [1, 2]) {
      await worker.ask('run', { label: 'dot', attributes: [100] });
      if (round === 2) await worker.terminate();
      jobs.scope('run', { label: 'dot', attributes: [5] }).fail(new Error());
      expect(await metrics.collect()).toEqual(
        expect.arrayContaining([
          [named('calls_total', 'calls'), labels, 2 * round],
          [named('calls_failed_total', 'calls.failed'), labels, round],
          [named('call_attribute_total', 'calls.attribute'), { ...labels, attribute: 'flops' }, 105 * round],
          [named('call_seconds_total', 'calls.time'), labels, expect.toSatisfy((seconds) => seconds > 0)],
        ]),
      );
    }
    metrics.stop();
    expect(jobs.isTraced('run')).toBe(false);
  });

  test('a span in two parts is one call, with its name and its time', async () => {
    using metrics = start({ domains: ['span'] });
    await startWorker('ending').ask('end', beginSpan('upload'));
    const labels = { domain: 'span', op: 'level-1', label: 'upload' };
    expect((await metrics.collect()).filter(([, { domain }]) => domain === 'span')).toEqual([
      [named('calls_total', 'calls'), labels, 1],
      [named('call_seconds_total', 'calls.time'), labels, expect.toSatisfy((seconds) => seconds > 0)],
    ]);
  });

  test('a pool may have any name', async () => {
    const pool = { stats: () => ({ queued: 3, running: 0, utilization: 0, workers: [] }) };
    using metrics = start({ pools: { stats: pool } });
    expect(await metrics.collect()).toContainEqual([named('pool_queued', 'pool.queued'), { pool: 'stats' }, 3]);
  });

  test.each([{ pools: 5 }, { pools: [] }, { domains: [undefined] }])('%o is refused by name', (options) => {
    expect(() => start(options).stop()).toThrow(refusal(`The metrics' ${Object.keys(options)} is`));
  });

  test('memory has its value and its peak', async () => {
    using metrics = start();
    const stat = deviceStat('Reserved', library.length);
    stat.update(900);
    stat.update(-200);
    const labels = { stat: 'Reserved', device: String(library.length) };
    expect(await metrics.collect()).toEqual(
      expect.arrayContaining([
        [named('memory_bytes', 'memory.usage'), labels, 700],
        [named('memory_peak_bytes', 'memory.peak'), labels, 900],
      ]),
    );
  });

  test('a pool is read while its worker is stuck', async () => {
    await using pool = new ThreadPool({ size: 1, name: library });
    using metrics = start({ pools: { [library]: pool } });
    const work = await pool.load(new URL('./fixtures/tasks.js', import.meta.url));
    const flags = new Int32Array(new SharedArrayBuffer(8));
    await pool.run(work.add, [1, 2]);
    const tasks = [pool.run(work.hold, [flags]), pool.run(work.add, [1, 2]), pool.run(work.add, [1, 2])];
    await expect.poll(() => Atomics.load(flags, 0)).toBe(1);
    const collected = await metrics.collect();
    Atomics.store(flags, 1, 1);
    Atomics.notify(flags, 1);
    await Promise.all(tasks);
    const labels = { pool: library };
    expect(collected).toEqual(
      expect.arrayContaining([
        [named('pool_queued', 'pool.queued'), labels, 2],
        [named('pool_running', 'pool.running'), labels, 1],
        [named('pool_workers', 'pool.workers'), labels, 1],
        [named('pool_submitted_total', 'pool.submitted'), labels, 4],
        [named('pool_completed_total', 'pool.completed'), labels, 1],
      ]),
    );
  });

  test("a worker's death is counted", async () => {
    const name = `dying ${library}`;
    await using pool = new ThreadPool({ size: 1, name });
    using metrics = start();
    const work = await pool.load(new URL('./fixtures/tasks.js', import.meta.url));
    await expect(pool.run(work.exit, [])).rejects.toMatchObject({ code: 'WORKER_DIED' });
    const deaths = named('pool_worker_deaths_total', 'pool.worker_deaths');
    expect(await metrics.collect()).toContainEqual([deaths, { pool: name }, 1]);
  });

  test('only the chosen domains count, in a bounded number of series', async () => {
    using metrics = start({ domains: ['span'], maxLabels: 2 });
    for (const id of [1, 2, 3, 4, 1]) span(`request ${id}`, () => jobs.scope('run').end());
    const calls = (await metrics.collect()).filter(([name]) => name === named('calls_total', 'calls'));
    expect(Object.fromEntries(calls.map(([, { label }, count]) => [label, count]))).toEqual({
      'request 1': 2,
      'request 2': 1,
      '(other)': 2,
    });
  });

  test('bad options are refused, and leave nothing switched on', () => {
    expect(() => start({ pools: { stats() {} } })).toThrow(refusal(/pools under their names/));
    expect(() => start({ domains: ['jobs', ''] })).toThrow(refusal(/domain/));
    expect(() => start({ maxLabels: -1 })).toThrow(refusal(/maxLabels/));
    expect(jobs.isTraced('run')).toBe(false);
  });
});

test("users' names stay text in Prometheus's format", async () => {
  using metrics = exporters['prom-client']();
  span('a"} 1\nfake{b="\\', () => {});
  const text = await metrics.registry.metrics();
  expect(text).toContain('label="a\\"} 1\\nfake{b=\\"\\\\"');
  expect(text).not.toMatch(/^fake/m);
});

test('a registry in place of a collector, or a provider in place of a meter, is refused', () => {
  expect(() => addMetrics(new Registry())).toThrow(refusal(/registerCollector/));
  expect(() => observeMetrics(new MeterProvider())).toThrow(refusal(/getMeter/));
});
