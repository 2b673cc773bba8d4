import { once } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { counter, type Counter as OurCounter, type Labelled, histogram } from '@heddle/per-thread';
import { Counter, Histogram } from 'prom-client';
import { batched, type Comparison, comparisonSuite, expectEqual } from '../harness/comparisons.js';
import { median } from '../harness/statistics.js';

const BATCH = 100_000;

const LABELLED_BATCH = 10_000;
const ROUTES = Array.from({ length: 16 }, (_, i) => `/api/route/${i}`);
const STATUSES = [200, 404, 500];
const BOUNDS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10];
const labelNames = ['route', 'status'];

/** One update that finds its series by labels, as a request handler does. */
type Update = (route: string, status: number) => void;

interface Side {
  readonly update: Update;
  /** How many updates one series has had. */
  count(labels: { route: string; status: number }): number | undefined | Promise<number | undefined>;
}

/** Updates each of the 48 series in turn. Afterwards each side's counts must add up to the updates that it was given. */
function labelled(name: string, beside: string, ours: () => Side, theirs: () => Side): Comparison {
  const contend = ({ update, count }: Side) => {
    let updates = 0;
    const contender = batched(LABELLED_BATCH, (size) => {
      for (let i = 0; i < size; i++) update(ROUTES[i & 15], STATUSES[i % 3]);
      updates += size;
    });
    const check = async (): Promise<void> => {
      let counted = 0;
      for (const route of ROUTES) for (const status of STATUSES) counted += (await count({ route, status })) ?? 0;
      expectEqual(`The count of "${name}"`, counted, updates);
    };
    return { contender, check };
  };
  return {
    name,
    beside,
    atMost: 1,
    prepare() {
      const [a, b] = [contend(ours()), contend(theirs())];
      return { ours: a.contender, theirs: b.contender, finish: () => Promise.all([a.check(), b.check()]) };
    },
  };
}

function ourCounter(name: string, bind: (metric: Labelled<OurCounter>) => Update): () => Side {
  return () => ({ update: bind(counter({ name, labelNames })), count: (labels) => counter(name, labels).total() });
}

function theirCounter(bind: (metric: Counter) => Update): () => Side {
  return () => {
    const metric = new Counter({ name: 'peer', help: 'Peer', labelNames, registers: [] });
    const count: Side['count'] = async ({ route, status }) =>
      (await metric.get()).values.find(({ labels }) => labels.route === route && labels.status === status)?.value;
    return { update: bind(metric), count };
  };
}

// Of prom-client's ways to update by an object of labels, `inc(labels)` is the fastest.
const theirInc = theirCounter((metric) => (route, status) => metric.inc({ route, status }));

export const counting = comparisonSuite('per-thread', 'counters under two threads, and look-ups by label', [
  {
    name: 'counter.add, two threads at once',
    beside: 'uncontended Atomics.add',
    atMost: 0.5,
    prepare() {
      const hits = counter('bench_hits');
      const [flags, word] = [8, 4].map((bytes) => new Int32Array(new SharedArrayBuffer(bytes)));
      const worker = new Worker(new URL('./counting-worker.js', import.meta.url), { workerData: flags });
      const tell = (state: number): void => void (Atomics.store(flags, 0, state), Atomics.notify(flags, 0));
      const addBatch = (): void => {
        for (let i = 0; i < BATCH; i++) hits.add(1);
      };
      let added = 0;
      return {
        ours: {
          async turn(ms) {
            tell(1);
            while (Atomics.load(flags, 1) !== 1) await setImmediate();
            const samples = [];
            for (const end = performance.now() + ms; performance.now() < end; added += BATCH) {
              const start = performance.now();
              addBatch();
              samples.push((performance.now() - start) / BATCH);
            }
            tell(0);
            while (Atomics.load(flags, 1) !== 0) await setImmediate();
            return median(samples);
          },
        },
        theirs: batched(BATCH, (count) => {
          for (let i = 0; i < count; i++) Atomics.add(word, 0, 1);
        }),
        async finish() {
          tell(2);
          const [theirs] = (await once(worker, 'message')) as [number];
          expectEqual("The counter's total", hits.total(), added + theirs);
        },
      };
    },
  },
  labelled(
    'counter(name, labels).add',
    "prom-client's inc(labels)",
    ourCounter('bench_named', () => (route, status) => counter('bench_named', { route, status }).add()),
    theirInc,
  ),
  labelled(
    'counter.labels(object).add',
    "prom-client's inc(labels)",
    ourCounter('bench_object', (metric) => (route, status) => metric.labels({ route, status }).add()),
    theirInc,
  ),
  labelled(
    'counter.labels(...values).add',
    "prom-client's labels().inc",
    ourCounter('bench_values', (metric) => (route, status) => metric.labels(route, status).add()),
    theirCounter((metric) => (route, status) => metric.labels(route, status as unknown as string).inc()),
  ),
  labelled(
    'histogram(name, bounds, labels).observe',
    "prom-client's observe",
    () => ({
      update: (route, status) => histogram('bench_seconds', BOUNDS, { route, status }).observe(0.2),
      count: (labels) => histogram('bench_seconds', BOUNDS, labels).total().count,
    }),
    () => {
      const metric = new Histogram({ name: 'peer', help: 'Peer', labelNames, buckets: BOUNDS, registers: [] });
      return {
        update: (route, status) => metric.observe({ route, status }, 0.2),
        count: async ({ route, status }) =>
          (await metric.get()).values.find(
            ({ metricName, labels }) =>
              metricName === 'peer_count' && labels.route === route && labels.status === status,
          )?.value,
      };
    },
  ),
]);
