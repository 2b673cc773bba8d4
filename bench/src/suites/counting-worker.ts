// Adds to the counter for as long as the flag is 1, and sleeps while it is 0. At 2 it reports its count and ends.
import { parentPort, workerData } from 'node:worker_threads';
import { counter } from '@heddle/per-thread';

const flags = workerData as Int32Array;
const hits = counter('bench_hits');
let added = 0;
for (let state = 0; state !== 2; state = Atomics.load(flags, 0)) {
  Atomics.store(flags, 1, state);
  if (state === 0) Atomics.wait(flags, 0, 0);
  else for (const end = added + 10_000; added < end; added++) hits.add(1);
}
parentPort?.postMessage(added);
