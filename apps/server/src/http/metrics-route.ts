import { registerCollector } from '@heddle/per-thread/prometheus';
import { addMetrics } from '@heddle/profiler/prometheus';
import { getThreadPool } from '@heddle/tasking';
import type { FastifyInstance } from 'fastify';
import { Registry } from 'prom-client';
import type { Service } from './protocol-routes.js';

/** Adds `/metrics`, with every series of `@heddle/per-thread` in the process and the gauges of this server. */
export function addMetricsRoute(
  app: FastifyInstance,
  { admission, catalogue }: Service,
  domains: readonly string[],
): void {
  const registry = new Registry();
  const collector = registerCollector(registry);
  const calls = addMetrics(collector, { domains, pools: { heddle: getThreadPool() } });
  collector.addSource(() => {
    const { user, system } = process.cpuUsage();
    return [
      { name: 'heddle_server_open_requests', help: 'Requests for work that are open', value: admission.openRequests },
      ...catalogue.loaded.map(({ name: model, version, queue }) => ({
        name: 'heddle_server_queued_requests',
        help: 'Requests that wait for a run',
        labels: { model, version },
        value: queue.length,
      })),
      // prom-client's default metrics have these too, but can never be stopped.
      { name: 'process_resident_memory_bytes', help: 'Resident memory', value: process.memoryUsage.rss() },
      { name: 'process_cpu_seconds_total', help: 'CPU time', type: 'counter' as const, value: (user + system) / 1e6 },
    ];
  });
  app.get('/metrics', (_, reply) => (reply.type(registry.contentType), registry.metrics()));
  app.addHook('onClose', async () => {
    calls.stop();
    collector.stop();
  });
}
