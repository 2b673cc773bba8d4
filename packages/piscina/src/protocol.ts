/* What a pool's owner and worker/handler.ts agree on. */
import type { RecordableHistogram } from 'node:perf_hooks';

/** The message that the owner posts to each new worker. Histograms and arrays are shared, not copied. */
export interface WorkerSetup {
  /** The handler to load before any task. */
  readonly filename: string | null;
  readonly name: string;
  readonly niceIncrement: number;
  /** One word, which the owner sets to 1 when tasks that have not started are to be dropped. */
  readonly dropping: Int32Array;
  /** One word, in which the worker counts the tasks that it has under way. */
  readonly usage: Int32Array;
  /** The pool's histograms, in microseconds, unless `recordTiming` is off. */
  readonly timing: Timing | undefined;
  /** This worker's own run times, with `workerHistogram`. */
  readonly ownRunTime: RecordableHistogram | undefined;
}

/** How long tasks waited and ran. */
export interface Timing {
  readonly waitTime: RecordableHistogram;
  readonly runTime: RecordableHistogram;
}

/**
 * How a task fails in a worker: with what its handler threw, or with nothing if it was dropped. The array tells these
 * from the pool's own errors, even where a handler throws one that it got from another pool.
 */
export type Failure = [thrown: unknown] | [];

/** Set on `globalThis` in a pool's workers, where a task module may import another copy of this package. */
export const IN_WORKER = Symbol.for('heddle.piscina.worker');

// Captured at import, so that a test runner's fake timers cannot put one thread on another clock.
const { hrtime } = process;

/** Milliseconds on a clock that all threads share. */
export function sharedNow(): number {
  const time = hrtime();
  return time[0] * 1e3 + time[1] / 1e6;
}
