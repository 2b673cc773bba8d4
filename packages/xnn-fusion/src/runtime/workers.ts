// Decides when the pool's workers are started. Booting them takes longer than many a whole job, so the calling thread
// runs the first programs alone, and goes on doing so while they boot.
import { isMainThread } from 'node:worker_threads';
import { defaultPoolSize, getThreadPool, type Pool, ThreadPool, threadPoolState } from '@heddle/tasking';
import { loadEverywhereHandle, warmUpTaskHandle } from './driver.js';
import { getHeap } from './heap.js';
import { type Engine, SHORT_CYCLES } from './program.js';
import { setupDomain } from './tracing.js';

export interface ThreadOptions {
  /** The most threads to use. By default, as many as the pool has workers. */
  readonly threads: number | undefined;
  readonly pool?: Pool;
}

/**
 * The total work that the main thread does alone before it starts the workers. It takes about as long as starting them.
 */
const ALONE_TOTAL_CYCLES = 3e8;
/** A program that is longer than this, a few milliseconds, runs alone only if it is the first. */
const ALONE_CYCLES = 2e7;

let cyclesLeftAlone = isMainThread ? ALONE_TOTAL_CYCLES : 0;
let hasRunLong = false;

/** Whether a run of so many cycles should stay on the calling thread, and leave the workers unstarted. */
export const runsAlone = (cycles: number, { threads, pool }: ThreadOptions): boolean =>
  threads === undefined && pool === undefined && cycles < cyclesLeftAlone && (cycles < ALONE_CYCLES || !hasRunLong);

export function noteRunAlone(cycles: number): void {
  cyclesLeftAlone -= cycles;
  hasRunLong ||= cycles >= ALONE_CYCLES;
}

export function noteWorkersInUse(): void {
  cyclesLeftAlone = 0;
}

export const threadCount = ({ threads, pool }: ThreadOptions): number =>
  threads ?? Math.max(pool?.size ?? defaultPoolSize(), 1);

/** For each pool that has been warmed up, whether a worker has answered. */
const warmPools = new WeakMap<Pool, { isUp: boolean }>();

/** Starts the workers that a program of this length will need, so that they boot while it loads. */
export function warmUp(engine: Engine, cycles: number, options: ThreadOptions): void {
  if (cycles < SHORT_CYCLES || !isMainThread || runsAlone(cycles, options)) return;
  noteWorkersInUse();
  const pool = options.pool ?? getThreadPool();
  if (warmPools.has(pool)) return;
  const state = { isUp: pool.size === 0 };
  warmPools.set(pool, state);
  const start = state.isUp ? undefined : setupDomain.scope('warm-up', { label: 'start the workers', async: true });
  for (let i = 0; i < Math.min(threadCount(options), pool.size); i++) {
    // An error is ignored here, because the run that follows meets the same one and reports it.
    const answered = (): void => {
      state.isUp = true;
      start?.end();
    };
    pool.run(warmUpTaskHandle, [getHeap().memory, engine]).then(answered, answered);
  }
}

/** Whether a task for this pool would have to wait for its workers to boot. */
export const isBooting = (pool: Pool): boolean => warmPools.get(pool)?.isUp === false;

/** How many threads can take part in work right now, with no worker started or waited for. */
export function threadsReady(threads: number | undefined): number {
  const isUp = isMainThread && threadPoolState() === 'active' && warmPools.get(getThreadPool())?.isUp;
  return isUp ? threadCount({ threads }) : 1;
}

const preloadedPools = new WeakSet<Pool>();

/**
 * Blocks until every worker of a pool has loaded koffi. A Worker calls it before it first uses a pool for native code.
 * The main thread need not, since `loading-gate.ts` protects it. But that gate closes in an exit listener, and a Worker
 * that is terminated runs none.
 */
export function preloadKoffi(engine: Engine, pool: Pool): void {
  if (engine !== 'native' || preloadedPools.has(pool) || !(pool instanceof ThreadPool)) return;
  preloadedPools.add(pool);
  const threads = pool.size + 1;
  using loop = pool.loopSync(loadEverywhereHandle, [
    getHeap().memory,
    new Int32Array(new SharedArrayBuffer(4)),
    threads,
  ]);
  loop.runSync(threads, { threads });
}
