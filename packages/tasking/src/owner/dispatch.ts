/* Moves waiting jobs to the workers that placement.ts chooses, or to the owner if the pool has none. */
import { performance } from 'node:perf_hooks';
import { HeddleError } from '@heddle/types';
import { uncloneable } from '../errors.js';
import type { SchedulerState } from './scheduler-state.js';
import { HANDED_OVER, type Job, TICK_MASK } from './job.js';
import { freeWorker, rebalance, workerAhead } from './placement.js';
import type { WorkerLink } from './worker-link.js';

export function dispatch(scheduler: SchedulerState): void {
  const { queue, supervisor } = scheduler;
  const now = performance.now();
  rebalance(supervisor.workers, queue, now, supervisor.canGrow);
  if (scheduler.pinned.length > 0)
    scheduler.pinned = scheduler.pinned.filter((job) => !placePinned(scheduler, job, now));
  for (let job; (job = queue.peek());) {
    const { workers } = supervisor;
    const worker = freeWorker(workers) ?? workerAhead(workers, job, now) ?? supervisor.grow();
    const { failure } = supervisor;
    const stranded = failure !== undefined && !workers.some((each) => each.state === 'serving');
    if (!worker && !stranded && scheduler.board.size > 0) break;
    queue.shift();
    if (worker) offer(scheduler, worker, job, now);
    else if (stranded) scheduler.complete(job, false, failure);
    else runInline(scheduler, job);
  }
  for (const worker of supervisor.workers) worker.announce();
}

/** Offers a job to the worker in its seat, which may be a replacement. Returns false if that worker's channel is full. */
function placePinned(scheduler: SchedulerState, job: Job, now: number): boolean {
  if (job.isDone) return true;
  const worker = scheduler.supervisor.workers.find(({ seat }) => seat === job.options.seat);
  if (worker && worker.state !== 'stopping') {
    if (!worker.hasCapacity) return false;
    offer(scheduler, worker, job, now);
  } else {
    const message = `The worker that was to run "${job.task.name}" ended first.`;
    scheduler.complete(job, false, scheduler.supervisor.failure ?? new HeddleError('WORKER_DIED', message));
  }
  return true;
}

/** Hands a job to a worker, and leaves waking it to the caller. A queued job's wait is recorded as ending at `now`. */
export function offer(scheduler: SchedulerState, worker: WorkerLink, job: Job, now: number): void {
  if (job.queuedAt !== HANDED_OVER) {
    scheduler.figures.waitTimes.observe(((((now * 1000) & TICK_MASK) - job.queuedAt) & TICK_MASK) / 1e6);
    job.queuedAt = HANDED_OVER;
  }
  try {
    worker.offer(job);
  } catch (cause) {
    scheduler.complete(job, false, uncloneable(`The arguments of "${job.task.name}"`, cause));
  }
}

function runInline(scheduler: SchedulerState, job: Job): void {
  const complete = (ok: boolean) => (outcome: unknown) => {
    scheduler.complete(job, ok, outcome);
    scheduler.onChange();
  };
  scheduler.inline.run(job).then(complete(true), complete(false));
}
