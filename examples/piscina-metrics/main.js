// Prometheus metrics from a piscina pool, read while a worker is stuck and again after it has been killed.
import { setTimeout } from 'node:timers/promises';
import { counter } from '@heddle/per-thread';
import { registerCollector } from '@heddle/per-thread/prometheus';
import { Piscina } from 'piscina';
import { register } from 'prom-client';

// per-thread was imported before the pool starts, so the workers share it with no set-up.
registerCollector(register, { help: { files_total: 'Files begun', compressed_bytes: 'Sizes after compression' } });
const pool = new Piscina({ filename: new URL('./worker.js', import.meta.url).href, minThreads: 2, maxThreads: 2 });

await Promise.all([1, 10, 100, 1000].map((lines) => pool.run('a line of a log\n'.repeat(lines), { name: 'compress' })));

const abort = new AbortController();
const stuck = pool.run(undefined, { name: 'hang', signal: abort.signal }).catch(() => {});
while (counter('files_total', { kind: 'corrupt' }).total() === 0) await setTimeout(5);
console.log(`While a worker is stuck:\n${await register.getSingleMetricAsString('files_total')}\n`);

abort.abort(); // piscina terminates the worker
await stuck;
console.log(`After it was killed:\n${await register.metrics()}`);
await pool.destroy();
