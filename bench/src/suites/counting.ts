import { once } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { counter } from '@heddle/per-thread';
import { batched, comparisonSuite, expectEqual } from '../harness/comparisons.js';
import { median } from '../harness/statistics.js';

const BATCH = 100_000;

export const counting = comparisonSuite('per-thread', 'a counter that two threads add to at once', [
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
]);
