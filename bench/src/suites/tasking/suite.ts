import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { isolate } from '../../harness/isolated.js';
import type { Suite } from '../../harness/suite.js';
import { showDuration, showRatio, startTable } from '../../harness/table.js';
import { alternate, type Contender } from '../../harness/timing.js';
import type { Options } from '../../options.js';
import type { Probe } from './cold.js';
import type { PoolName } from './pools.js';
import { type Setup, stepsInOneMs, type Workload } from './warm.js';

type Side = Contender & Partial<Disposable>;
type Start = (pool: PoolName, workers: number) => Side | Promise<Side>;

/** One figure, of which less is better. */
interface Row {
  readonly name: string;
  readonly show: (figure: number) => string;
  readonly start: Start;
  /** Heddle's side, where it is not the `start` of the pool `heddle`. */
  readonly ours?: Start;
  /** The two sides of a row that compares Heddle with itself: `start`, and this one. */
  readonly baseline?: { readonly name: string; readonly start: Start };
  /** The least ratio of piscina's figure, or the baseline's, to Heddle's. */
  readonly leastRatio?: number;
  readonly atMost?: number;
  /** Caps `--rounds`, where one turn takes seconds. */
  readonly rounds?: number;
}

const EXTRA_WORKERS = 4;
let loopSteps: Promise<number> | undefined;

const warm =
  (workload: Workload, steps?: number): Start =>
  (pool, workers) =>
    isolate(new URL('./warm.js', import.meta.url), { pool, workers, workload, steps } satisfies Setup);

const cpuBound =
  (workload: Workload): Start =>
  async (pool, workers) =>
    warm(workload, await (loopSteps ??= stepsInOneMs()))(pool, workers);

async function runProbe(probe: Probe, pool: PoolName, workers: number, count = 0): Promise<number> {
  const args = ['--expose-gc', fileURLToPath(new URL('./cold.js', import.meta.url)), probe, pool, workers, count];
  return Number.parseFloat((await promisify(execFile)(process.execPath, args.map(String))).stdout);
}

const cold =
  (probe: Probe, count?: number): Start =>
  (pool, workers) => ({ turn: () => runProbe(probe, pool, workers, count) });

/** A difference between two pools, which leaves out the process and the pool's own code. */
const bytesPerWorker: Start = (pool, workers) => ({
  turn: async () =>
    ((await runProbe('resident', pool, workers + EXTRA_WORKERS)) - (await runProbe('resident', pool, workers))) /
    EXTRA_WORKERS,
});

const showBytes = (bytes: number): string =>
  bytes < 2 ** 20 ? `${bytes.toFixed(0)} B` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
const showCpu = (share: number): string => `${(100 * share).toFixed(2)}%`;
const show = showDuration;

/** A row in which Heddle's side is `@heddle/piscina`, called exactly as piscina is. */
const asPiscina = (name: string, workload: Workload, leastRatio?: number): Row => ({
  name: `piscina's API: ${name}`,
  show,
  ours: (_, workers) => warm(workload)('@heddle/piscina', workers),
  start: warm(workload),
  leastRatio,
  rounds: 3,
});

const rows: readonly Row[] = [
  { name: 'round trip', show, start: warm('roundTrip'), leastRatio: 5 },
  { name: 'worst lateness of a 5 ms timer', show, start: warm('lateness'), atMost: 5 },
  { name: 'burst of 50k numbers', show, start: warm('numbers'), leastRatio: 15, rounds: 3 },
  { name: 'burst of 50k objects', show, start: warm('objects'), leastRatio: 5, rounds: 3 },
  asPiscina('one task at a time', 'roundTrip'),
  asPiscina('50k numbers', 'numbers', 5),
  asPiscina('50k objects', 'objects', 5),
  { name: 'empty loop (peers: a round trip)', show, ours: warm('emptyLoop'), start: warm('roundTrip'), leastRatio: 20 },
  { name: 'start to first result', show, start: cold('start'), leastRatio: 1 / 1.2 },
  { name: 'idle memory for each worker', show: showBytes, start: bytesPerWorker, leastRatio: 1 / 1.2, rounds: 3 },
  { name: 'idle CPU', show: showCpu, start: warm('idle'), atMost: 0.01, rounds: 3 },
  { name: 'CPU of ten 1 ms jobs a second', show: showCpu, start: warm('trickle'), atMost: 0.05, rounds: 3 },
  { name: '100k queued: time for each', show, start: cold('queueTime', 1e5), rounds: 1 },
  { name: '100k queued: heap for each', show: showBytes, start: cold('queueBytes', 1e5), rounds: 1 },
  {
    name: '1 ms loop on two threads',
    show,
    start: cpuBound('parallelLoop'),
    baseline: { name: 'one thread', start: cpuBound('serialLoop') },
    leastRatio: 1.8,
  },
  // Linear growth is a ratio of 1, and quadratic growth one of 0.1. The collector's work makes the time vary.
  {
    name: '1M queued: time for each',
    show,
    start: cold('queueTime', 1e6),
    baseline: { name: '100k', start: cold('queueTime', 1e5) },
    leastRatio: 1 / 1.5,
    rounds: 3,
  },
  {
    name: '1M queued: heap for each',
    show: showBytes,
    start: cold('queueBytes', 1e6),
    baseline: { name: '100k', start: cold('queueBytes', 1e5) },
    leastRatio: 1 / 1.2,
    rounds: 1,
  },
];

/** Heddle's figure, and then the baseline's or each peer's. */
async function measure(row: Row, peers: readonly PoolName[], workers: number, options: Options): Promise<number[]> {
  const sides: Side[] = [];
  try {
    sides.push(await (row.ours ?? row.start)('heddle', workers));
    if (row.baseline) sides.push(await row.baseline.start('heddle', workers));
    else for (const peer of peers) sides.push(await row.start(peer, workers));
    return await alternate(sides, { ...options, rounds: Math.min(options.rounds, row.rounds ?? Infinity) });
  } finally {
    for (const side of sides) side[Symbol.dispose]?.();
  }
}

function showGoal({ leastRatio, atMost, show }: Row, ours: number, reference: number | undefined): string {
  if (atMost !== undefined) return `under ${show(atMost)}${ours > atMost ? ', missed' : ''}`;
  if (leastRatio === undefined || reference === undefined) return '';
  return `ratio ${Number(leastRatio.toFixed(2))}${reference / ours < leastRatio ? ', missed' : ''}`;
}

/** Prints rows that all have a baseline, or all have none. */
async function printTable(chosen: readonly Row[], workers: number, options: Options): Promise<void> {
  if (chosen.length === 0) return;
  const peers = (['piscina', 'tinypool'] as const).filter((peer) => !options.without.includes(peer));
  const others = chosen[0].baseline
    ? ['Beside'.padStart(10), 'Its figure', 'Ratio']
    : peers.flatMap((peer) => [peer.padStart(8), 'Ratio']);
  console.log();
  const print = startTable(
    [`${workers} worker${workers === 1 ? '' : 's'}`, 'Heddle'.padStart(8), ...others, 'Goal'.padStart(21)],
    Math.max(...chosen.map(({ name }) => name.length)),
  );
  for (const row of chosen) {
    const [ours, ...theirs] = await measure(row, peers, workers, options);
    const cells = theirs.flatMap((figure) => [row.show(figure), showRatio(figure / ours)]);
    const goal = showGoal(row, ours, row.baseline || peers[0] === 'piscina' ? theirs[0] : undefined);
    print(row.name, row.show(ours), ...(row.baseline ? [row.baseline.name] : []), ...cells, goal);
  }
}

export const tasking: Suite = {
  name: 'tasking',
  description: 'the thread pool, beside piscina and tinypool (a ratio over 1 is a win)',
  cases: rows.map(({ name }) => name),
  async run(names, options) {
    const chosen = rows.filter(({ name }) => names.includes(name));
    const tables = [chosen.filter((row) => !row.baseline), chosen.filter((row) => row.baseline)];
    for (const workers of options.threads.length > 0 ? options.threads : [2]) {
      for (const table of tables) await printTable(table, workers, options);
    }
    return true;
  },
};
