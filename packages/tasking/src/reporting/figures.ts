/* A pool's figures. They are kept in per-thread, so a worker that is stuck can be read, and any thread can export them. */
import { performance } from 'node:perf_hooks';
import { counter, histogram, nowNs, perThread } from '@heddle/per-thread';

/** One worker's figures. */
export interface WorkerStats {
  /** The pool's name and the worker's number, such as `heddle.0`. */
  readonly name: string;
  /** Its `threadId` from `node:worker_threads`. */
  readonly threadId: number;
  /** How many tasks it has finished. */
  readonly tasks: number;
  /** Milliseconds with a task or a loop's body under way, the present one included. */
  readonly busyMs: number;
  /** `busyMs` as a part of the time since it booted, from 0 to 1. */
  readonly utilization: number;
}

/** A pool's figures at one moment. */
export interface PoolStats {
  /** Tasks that have not started. */
  readonly queued: number;
  /** Tasks that have started and not settled, also those that wait for nested ones. */
  readonly running: number;
  /** Tasks that have resolved. */
  readonly completed: number;
  /** Tasks that have rejected after the pool took them. */
  readonly failed: number;
  /** Workers that have died, in a task or between tasks. Those that the pool ended do not count. */
  readonly workerDeaths: number;
  /** The mean of the workers' `utilization`, or 0 without workers. */
  readonly utilization: number;
  /** The workers that have booted and not ended. */
  readonly workers: readonly WorkerStats[];
}

const BOUNDS_SECONDS = [1e-5, 1e-4, 1e-3, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 60];

/**
 * `busy` is the milliseconds of work done while the worker is idle. While it works, `busy` is that minus the time at
 * which the work began, and so is negative. One number holds both, so a reader never sees half an update.
 */
const workerClocks = () => perThread('@heddle/tasking:1 worker', { bootedAt: 'f64', busy: 'f64', tasks: 'f64' });

/** What a worker records of itself. Times are from `performance.now()`. */
export class WorkerFigures {
  readonly #own = workerClocks().get();
  readonly #runTimes;
  readonly #toSharedClock = nowNs() / 1e6 - performance.now();
  #underWay = 0;

  constructor(pool: string) {
    this.#runTimes = histogram('heddle_pool_run_seconds', BOUNDS_SECONDS, { pool });
    this.#own.bootedAt = nowNs() / 1e6;
  }

  /** Work begins. Stretches may overlap, and then count once. */
  begin(now: number): void {
    if (this.#underWay++ === 0) this.#own.busy -= now + this.#toSharedClock;
  }

  end(now: number): void {
    if (--this.#underWay === 0) this.#own.busy = Math.max(0, this.#own.busy + now + this.#toSharedClock);
  }

  finishedTask(ms: number): void {
    this.#own.tasks++;
    this.#runTimes.observe(ms / 1000);
  }
}

/** What a pool's owner records. Counts are plain fields, which `publish` copies out in one go. */
export class OwnerFigures {
  submitted = 0;
  completed = 0;
  failed = 0;
  readonly waitTimes;
  readonly #series;
  readonly #pool: string;
  #workerDeaths = 0;

  constructor(pool: string) {
    this.#pool = pool;
    this.waitTimes = histogram('heddle_pool_wait_seconds', BOUNDS_SECONDS, { pool });
    this.#series = (['submitted', 'completed', 'failed'] as const).map((key) => ({
      total: counter(`heddle_pool_${key}_total`, { pool }),
      published: 0,
    }));
  }

  /** The series is made at the first death, so that a healthy pool takes no place in the registry for it. */
  countDeath(): void {
    this.#workerDeaths++;
    counter('heddle_pool_worker_deaths_total', { pool: this.#pool }).add(1);
  }

  publish(): void {
    const [submitted, completed, failed] = this.#series;
    submitted.total.add(this.submitted - submitted.published);
    completed.total.add(this.completed - completed.published);
    failed.total.add(this.failed - failed.published);
    submitted.published = this.submitted;
    completed.published = this.completed;
    failed.published = this.failed;
  }

  /** @param running How many of the unsettled tasks have started. */
  read(running: number, threadIds: readonly number[]): PoolStats {
    const { submitted, completed, failed } = this;
    const clocks = workerClocks().snapshot();
    const now = nowNs() / 1e6;
    const workers = clocks
      .filter(({ thread, value }) => value.bootedAt > 0 && threadIds.includes(thread.id))
      .map(({ thread, value: { bootedAt, busy, tasks } }) => {
        const busyMs = busy < 0 ? Math.max(0, busy + now) : busy;
        const utilization = busyMs > 0 ? Math.min(1, busyMs / (now - bootedAt)) : 0;
        return { name: thread.name, threadId: thread.id, tasks, busyMs, utilization };
      });
    const utilization = workers.reduce((sum, worker) => sum + worker.utilization / workers.length, 0);
    const queued = submitted - completed - failed - running;
    return { queued, running, completed, failed, workerDeaths: this.#workerDeaths, utilization, workers };
  }
}
