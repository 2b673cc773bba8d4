// Starts runs, on the thread that owns the tensor heap. It gives each run a frame, and picks the thread that drives it:
//
//   a synchronous or short run   the caller, helped by the team or the pool
//   a long asynchronous run      one of libuv's threads, if the team is in use and free (`team-driver.ts`)
//                                else the caller, in time slices, while the workers are unstarted or booting (`workers.ts`)
//                                else a worker of the pool
import { isMainThread } from 'node:worker_threads';
import { getThreadPool, type Pool, type Task } from '@heddle/tasking';
import { isTurnOver, Line, takeTurn } from '@heddle/types';
import { areStepsTraced, drive, driveTaskHandle } from './driver.js';
import { openFrame } from './frame.js';
import { clientOf } from './heap-client.js';
import { addressOf, getHeap, type HeapBlock } from './heap.js';
import type { SizedProgram } from './loaded-program.js';
import { SHORT_CYCLES } from './program.js';
import { abortError, type Run } from './run.js';
import { cyclesOfStep, driveTeam, suitsTeam } from './team-driver.js';
import { teamFor } from './team.js';
import { domain } from './tracing.js';
import {
  isBooting,
  noteRunAlone,
  noteWorkersInUse,
  preloadKoffi,
  runsAlone,
  threadCount,
  type ThreadOptions,
  warmUp,
} from './workers.js';

export interface LaunchOptions extends ThreadOptions {
  readonly signal?: AbortSignal;
}

/** How many threads of the pool a synchronous run uses. One with nothing to share out does not start the pool. */
function chooseThreads({ program, cycles, isParallel }: SizedProgram, options: LaunchOptions): number {
  const isAlone = !isParallel || runsAlone(cycles, options);
  const threads = isAlone ? 1 : threadCount(options);
  if (threads > 1) noteWorkersInUse();
  else if (isAlone && isParallel) noteRunAlone(cycles);
  if (threads > 1 && !isMainThread) preloadKoffi(program.engine, options.pool ?? getThreadPool());
  return threads;
}

/** Runs a program with this thread as its driver. `externals` are the addresses of its parameters and results. */
export function launchSync(loaded: SizedProgram, externals: readonly number[], options: LaunchOptions): void {
  const { program, address } = loaded;
  const { pool, signal } = options;
  const team = loaded.isParallel && !areStepsTraced() ? teamFor(program.engine, options) : undefined;
  if (team && signal?.aborted) throw abortError(program.name, signal);
  const threads = team?.isBusy ? 1 : team ? (options.threads ?? team.size) : chooseThreads(loaded, options);
  const block = openFrame(loaded, externals);
  try {
    // No signal can abort while the caller is blocked in native code.
    const run = { program, address, frame: addressOf(block), threads, signal: team ? undefined : signal };
    drive(clientOf(getHeap().memory), run, pool, team && threads > 1 ? { from: 0, team } : undefined);
  } finally {
    block.free();
  }
}

/** For each pool, how many runs it is driving, and the queue of those that wait. A waiting run holds no scratch. */
const queues = new WeakMap<Pool, { running: number; waiting: Line }>();

/** Calls `work` once the pool is driving fewer runs than it has workers. */
async function whenAdmitted(
  pool: Pool,
  name: string,
  signal: AbortSignal | undefined,
  work: () => Promise<void>,
): Promise<void> {
  const queue = queues.get(pool) ?? { running: 0, waiting: new Line() };
  queues.set(pool, queue);
  if (queue.running < Math.max(pool.size, 1)) queue.running++;
  else await queue.waiting.join(signal, () => abortError(name, signal as AbortSignal));
  try {
    await work();
  } finally {
    if (!queue.waiting.admitNext()) queue.running--;
  }
}

/** A step of more cycles than this, about 15 ms, would keep the event loop waiting for too long. */
const LONGEST_STEP_CYCLES = 5e7;

/**
 * Runs steps on this thread in time slices, between which its event loop is free. It stops before a long step, or when
 * `mayGoOn` gives false, and gives the position of the next step.
 */
async function driveTimeSliced(run: Run, table: readonly number[], mayGoOn: () => boolean): Promise<number> {
  const { program } = run;
  const client = clientOf(getHeap().memory);
  const isLong = (index: number): boolean => cyclesOfStep(program.steps[index], table) > LONGEST_STEP_CYCLES;
  let next = 0;
  while (next < program.steps.length && !isLong(next) && mayGoOn()) {
    await takeTurn();
    const from = next;
    next = drive(client, run, undefined, {
      from,
      endsAt: (index) => index !== from && (isTurnOver() || isLong(index)),
    });
  }
  return next;
}

let boundTask:
  Task<[address: number, frame: number, threads: number, isAbortable: boolean, from: number], void> | undefined;

function driveOnWorker({ address, frame, signal }: Run, from: number, options: LaunchOptions): Promise<void> {
  noteWorkersInUse();
  const task = (boundTask ??= driveTaskHandle.bind(getHeap().memory));
  const pool = options.pool ?? getThreadPool();
  return pool.run(task, [address, frame, threadCount(options), signal !== undefined, from], { signal });
}

/** Whether an asynchronous run is under way on this thread or its team. A second one then goes to the pool. */
let isDriving = false;

/** Like `launchSync`, on the team or with a worker as the driver, unless the program is short or no worker is up. */
export async function launch(
  loaded: SizedProgram,
  externals: readonly number[],
  options: LaunchOptions,
): Promise<void> {
  const { program, address, cycles } = loaded;
  const { signal } = options;
  if (signal?.aborted) throw abortError(program.name, signal);
  if (cycles < SHORT_CYCLES) {
    const turn = takeTurn();
    if (turn) await turn;
    return launchSync(loaded, externals, options);
  }
  const runAt = (block: HeapBlock): Run => ({ program, address, frame: addressOf(block), threads: 1, signal });

  // A profile shows a run as one call on one thread, so a profiled run is never handed from one driver to another.
  const isTraced = domain.isTraced('run') || areStepsTraced();
  const team = isDriving || isTraced ? undefined : teamFor(program.engine, options);
  if (team && suitsTeam(loaded)) {
    using block = openFrame(loaded, externals);
    isDriving = true;
    const run = { ...runAt(block), threads: loaded.isParallel ? (options.threads ?? team.size) : 1 };
    return await driveTeam(team, clientOf(getHeap().memory), loaded, run).finally(() => (isDriving = false));
  }
  warmUp(program.engine, isDriving || isTraced ? Infinity : cycles, options);
  const isAlone = runsAlone(cycles, options);
  const waitsForBoot = (): boolean => isBooting(options.pool ?? getThreadPool());
  if (!isDriving && !isTraced && (isAlone || waitsForBoot())) {
    if (isAlone) noteRunAlone(cycles);
    using block = openFrame(loaded, externals);
    isDriving = true;
    const next = await driveTimeSliced(runAt(block), loaded.table, () => isAlone || waitsForBoot()).finally(
      () => (isDriving = false),
    );
    if (next < program.steps.length) await driveOnWorker(runAt(block), next, options);
    return;
  }
  const pool = options.pool ?? getThreadPool();
  if (!isMainThread) preloadKoffi(program.engine, pool);
  await whenAdmitted(pool, program.name, signal, async () => {
    using block = openFrame(loaded, externals);
    await driveOnWorker(runAt(block), 0, options);
  });
}
