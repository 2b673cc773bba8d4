// What can be measured only once in a process. Usage: node --expose-gc cold.js PROBE POOL WORKERS [TASKS]
// It imports nothing that a pool might need, so that each pays for its own imports.
import { type PoolName, pools, startReady } from './pools.js';

const SETTLE_MS = 200;

function checkSums(sums: number[]): void {
  const wrong = sums.findIndex((sum, i) => sum !== i + 2);
  if (wrong >= 0) throw new Error(`${wrong} + 2 came back as ${sums[wrong]}.`);
}

async function settledBytes(): Promise<number> {
  globalThis.gc?.();
  await new Promise((resolve) => setTimeout(resolve, SETTLE_MS));
  return process.memoryUsage.rss();
}

const probes = {
  /** Milliseconds from before the import to the first result. */
  async start(name, workers) {
    const start = process.hrtime.bigint();
    const sum = await (await pools[name](workers)).add(0, 2);
    const elapsed = process.hrtime.bigint() - start;
    checkSums([sum]);
    return Number(elapsed) / 1e6;
  },
  /** The resident bytes of a process whose workers have each run a task. */
  async resident(name, workers) {
    await startReady(name, workers);
    return settledBytes();
  },
  /** Milliseconds for each task, from the first submission to the last result. */
  async queueTime(name, workers, count) {
    const pool = await startReady(name, workers);
    const start = performance.now();
    const sums = await Promise.all(Array.from({ length: count }, (_, i) => pool.add(i, 2)));
    const elapsed = performance.now() - start;
    checkSums(sums);
    return elapsed / count;
  },
  /** The bytes that each queued task keeps alive, its promise included. */
  async queueBytes(name, workers, count) {
    const pool = await startReady(name, workers);
    const liveBytes = (): number => {
      globalThis.gc?.();
      const { heapUsed, external } = process.memoryUsage();
      return heapUsed + external;
    };
    const before = liveBytes();
    const pending = Array.from({ length: count }, (_, i) => pool.add(i, 2));
    const grown = liveBytes() - before;
    checkSums(await Promise.all(pending));
    return grown / count;
  },
} satisfies Record<string, (name: PoolName, workers: number, count: number) => Promise<number>>;

export type Probe = keyof typeof probes;

const [probe, name, workers, count] = process.argv.slice(2);
void probes[probe as Probe](name as PoolName, Number(workers), Number(count)).then((figure) =>
  process.stdout.write(String(figure), () => process.exit()),
);
