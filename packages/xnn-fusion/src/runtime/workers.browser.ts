// When a browser's Workers are started: for the first long program on a page that is cross-origin isolated.
import { availableParallelism } from 'node:os';
import { SHORT_CYCLES } from './program.js';
import { WorkerPool } from './web-worker-pool.js';
import type * as Node from './workers.js';

const isIsolated = (): boolean => (globalThis as { crossOriginIsolated?: boolean }).crossOriginIsolated === true;

export const threadCount: typeof Node.threadCount = ({ threads = Infinity }) =>
  Math.min(threads, availableParallelism());

let pool: WorkerPool | undefined;

/** Starts the Workers that a program of this length will need, and gives their pool, if there can be one. */
export function warmUp(_engine: unknown, cycles: number, options: Node.ThreadOptions): WorkerPool | undefined {
  if (cycles < SHORT_CYCLES || !isIsolated()) return undefined;
  (pool ??= new WorkerPool()).grow(threadCount(options));
  return pool;
}

/** A page's main thread may not block, so it does synchronous work alone. */
export const threadsReady: typeof Node.threadsReady = () => 1;
