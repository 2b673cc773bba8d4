// What is measured again and again on a pool that is already running, in a process of its own.
import { setTimeout as sleep } from 'node:timers/promises';
import { batched, expectEqual } from '../../harness/comparisons.js';
import { becomeIdle, type Contender, repeating } from '../../harness/timing.js';
import { type AnyPool, type PoolName, startReady, tasksUrl } from './pools.js';
import * as tasks from './tasks.js';

const TIMER_MS = 5;
const BURST = 50_000;
const JOB_PERIOD_MS = 100;
const LOOP_ITEMS = 1024;

async function roundTrips(pool: AnyPool, count: number): Promise<void> {
  for (let i = 0; i < count; i++) expectEqual('The sum', await pool.add(1, 2), 3);
}

/** Runs `work` under a repeating timer, and gives the most that it was late. One that is starved is late by it all. */
async function worstLateness(work: () => Promise<unknown>): Promise<number> {
  let worst = 0;
  let last = performance.now();
  const tick = (): void => {
    const now = performance.now();
    worst = Math.max(worst, now - last - TIMER_MS);
    last = now;
  };
  const timer = setInterval(tick, TIMER_MS);
  await work().finally(() => clearInterval(timer));
  tick();
  return worst;
}

function burst<Result>(submit: (i: number) => Promise<Result>, check: (result: Result, i: number) => void): Contender {
  return {
    async turn(ms) {
      const start = performance.now();
      let bursts = 0;
      do {
        const pending: Promise<Result>[] = [];
        for (let i = 0; i < BURST; i++) pending.push(submit(i));
        (await Promise.all(pending)).forEach(check);
        bursts++;
      } while (performance.now() - start < ms);
      const elapsed = performance.now() - start;
      await becomeIdle();
      return elapsed / bursts;
    },
  };
}

/** The share of a core that the process uses when `job` runs ten times a second. */
const cpuShare = (job?: () => Promise<void>): Contender => ({
  async turn(ms) {
    const periods = Math.ceil((3 * ms) / JOB_PERIOD_MS);
    const before = process.cpuUsage();
    const start = performance.now();
    if (job) for (let i = 0; i < periods; i++) await Promise.all([job(), sleep(JOB_PERIOD_MS)]);
    else await sleep(periods * JOB_PERIOD_MS);
    const { user, system } = process.cpuUsage(before);
    return (user + system) / 1000 / (performance.now() - start);
  },
});

const poolWorkloads = {
  roundTrip: (pool) => ({
    async turn(ms) {
      let time = NaN;
      await worstLateness(async () => (time = await batched(100, (count) => roundTrips(pool, count)).turn(ms)));
      return time;
    },
  }),
  lateness: (pool) => ({
    async turn(ms) {
      const worst = await worstLateness(async () => {
        for (const end = performance.now() + ms; performance.now() < end;) await roundTrips(pool, 100);
      });
      await becomeIdle();
      return worst;
    },
  }),
  numbers: (pool) =>
    burst(
      (i) => pool.add(i, 2),
      (sum, i) => expectEqual('The sum', sum, i + 2),
    ),
  objects: (pool) =>
    burst(
      (id) => pool.run('bill', { id, item: 'thread', price: 1.5, count: id }),
      ({ id, item, total, paid }, i) =>
        expectEqual('That the bill is right', id === i && item === 'thread' && total === 1.5 * i && !paid, true),
    ),
  idle: () => cpuShare(),
  trickle: (pool) => cpuShare(async () => expectEqual('The result', await pool.run('busy', 1), 1)),
} satisfies Record<string, (pool: AnyPool) => Contender>;

async function loopWorkload(workload: LoopWorkload, workers: number, steps: number): Promise<Contender> {
  const { task, ThreadPool } = await import('@heddle/tasking');
  const pool = new ThreadPool({ size: workers });
  const missing = new Int32Array(new SharedArrayBuffer(4)).fill(workers);
  await Promise.all(
    Array.from({ length: workers }, () => pool.run(task(tasksUrl, 'barrier', tasks.barrier), [missing])),
  );
  const options = { threads: workload === 'serialLoop' ? 1 : 2 };
  if (workload === 'emptyLoop') {
    const loop = await pool.loop(task(tasksUrl, 'nothing', tasks.nothing), []);
    return batched(1000, (count) => {
      for (let i = 0; i < count; i++) loop.runSync(2, options);
    });
  }
  const hashes = new Int32Array(new SharedArrayBuffer(4 * LOOP_ITEMS));
  const loop = await pool.loop(task(tasksUrl, 'hashAll', tasks.hashAll), [hashes, steps]);
  const timed = repeating(() => loop.runSync(LOOP_ITEMS, options));
  return {
    async turn(ms) {
      hashes.fill(0);
      const time = await timed.turn(ms);
      hashes.forEach((value, i) => expectEqual(`Hash ${i}`, value, tasks.hash(i, steps)));
      return time;
    },
  };
}

export type LoopWorkload = 'emptyLoop' | 'serialLoop' | 'parallelLoop';
export type Workload = keyof typeof poolWorkloads | LoopWorkload;

export interface Setup {
  readonly pool: PoolName;
  readonly workers: number;
  readonly workload: Workload;
  /** How many steps each item of a CPU-bound loop takes. */
  readonly steps?: number;
}

export async function prepare({ pool, workers, workload, steps = 0 }: Setup): Promise<Contender> {
  const isLoop = workload === 'emptyLoop' || workload === 'serialLoop' || workload === 'parallelLoop';
  return isLoop
    ? await loopWorkload(workload, workers, steps)
    : poolWorkloads[workload](await startReady(pool, workers));
}

/** The steps for each item that make the CPU-bound loop take 1 ms on one thread. */
export async function stepsInOneMs(): Promise<number> {
  const trial = 500;
  const hashes = new Int32Array(LOOP_ITEMS);
  return Math.round(trial / (await repeating(() => tasks.hashAll(0, LOOP_ITEMS, hashes, trial)).turn(50)));
}
