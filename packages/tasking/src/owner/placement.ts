/*
 * Which worker gets which job. A job goes to a worker that has nothing to do. Short jobs are also sent ahead, so that
 * a worker need not wait for the owner between them. That relies on an estimate of their length, so jobs that have
 * not started are taken back when the estimate proves wrong.
 */
import type { Job } from './job.js';
import type { JobQueue } from './job-queue.js';
import type { WorkerLink } from './worker-link.js';

/** The estimated microseconds of work that a worker may hold: enough to cover one turn of the owner's event loop. */
const AHEAD_US = 1000;
/** A worker that has finished nothing for this long is not doing the short work that was expected of it. */
export const STALL_MS = 5;

/** The best worker that would start a job now: ready, with the fewest tasks, and the most recently used, for its caches. */
export function freeWorker(workers: readonly WorkerLink[]): WorkerLink | undefined {
  let best: WorkerLink | undefined;
  for (const worker of workers) {
    if (!worker.isFree) continue;
    const better = best
      ? Number(worker.ready) - Number(best.ready) ||
        best.load - worker.load ||
        best.jobs.size - worker.jobs.size ||
        worker.lastProgress - best.lastProgress
      : 1;
    if (better > 0) best = worker;
  }
  return best;
}

/** Whether a job is expected to be too long to be sent ahead. */
export const isLong = (job: Job): boolean => job.definition.cost > AHEAD_US;

/** The least busy worker that `job` may be queued on. */
export function workerAhead(workers: readonly WorkerLink[], job: Job, now: number): WorkerLink | undefined {
  if (!job.isMovable) return undefined;
  let best: WorkerLink | undefined;
  for (const worker of workers) {
    if (worker.backlog + job.definition.cost > AHEAD_US || now - worker.lastProgress > STALL_MS) continue;
    if (worker.ready && worker.takesJobs && (!best || worker.backlog < best.backlog)) best = worker;
  }
  return best;
}

/** Returns to the queue the jobs that workers hold and have not started, if their priority is below `priority`. */
export function recallBelow(workers: readonly WorkerLink[], queue: JobQueue, priority: number): void {
  const isOutranked = (job: Job) => job.isMovable && job.options.priority < priority;
  for (const worker of workers) worker.recall(Infinity, (job) => queue.unshift(job), isOutranked);
}

/** Returns to the queue the jobs that would start sooner elsewhere, which may be on a new worker if the pool `canGrow`. */
export function rebalance(workers: readonly WorkerLink[], queue: JobQueue, now: number, canGrow: boolean): void {
  const idle = queue.peek() ? undefined : freeWorker(workers);
  for (const worker of workers) {
    if (worker.load === 0) continue;
    const stalled = now - worker.lastProgress > STALL_MS;
    let most = 0;
    if (worker.state !== 'serving' || (stalled && idle?.ready)) most = worker.load;
    else if (stalled) most = worker.load - (canGrow ? 1 : worker.concurrency);
    else if (idle) most = (worker.load - worker.concurrency + 1) >> 1;
    if (most <= 0) continue;
    const before = worker.load;
    worker.recall(most, (job) => queue.unshift(job));
    // It had capacity and did not start the job, so other code blocks its thread. Others are preferred until it reports.
    if (worker.load < Math.min(before, worker.concurrency)) worker.ready = false;
  }
}
