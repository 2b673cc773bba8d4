// Fills the registry with series, and only then imports the packages that keep their own state in it.
import { counter, seriesTotals } from '@heddle/per-thread';

for (let id = 0; id < 1000; id++) counter('hits', { id }).add();

await import('@heddle/profiler');
const { hostStat } = await import('@heddle/mem-stats');
const { task, ThreadPool } = await import('@heddle/tasking');

const pool = new ThreadPool({ size: 1 });
await pool.run(task(new URL('./body.js', import.meta.url), 'count'), [64]);
await pool.close();

const sumOf = (wanted) => seriesTotals().reduce((all, { name, sum }) => all + (name === wanted ? sum : 0), 0);
const allocated = hostStat('Allocated').current;
console.log(JSON.stringify({ hits: sumOf('hits'), allocated, completed: sumOf('heddle_pool_completed_total') }));
