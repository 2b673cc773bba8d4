/* Jobs that cannot end in good order: they are aborted, their worker has died, or a close has run out of time. */
import { setTimeout } from 'node:timers';
import { HeddleError } from '@heddle/types';
import { aborted } from '../errors.js';
import { Command } from '../shared/messages.js';
import { MAX_TIMER_MS } from '../tasks/run-options.js';
import type { SchedulerState } from './scheduler-state.js';
import { TERMINATE_TIMEOUT_MS } from './supervisor.js';
import type { Job } from './job.js';
import { readReports } from './reports.js';
import type { WorkerLink } from './worker-link.js';

/** Requeues what an ended worker had not started, and rejects what it had, once `loopsStopped` resolves. True if it had any. */
export function recoverJobs(
  scheduler: SchedulerState,
  worker: WorkerLink,
  how: string,
  cause: unknown,
  loopsStopped: Promise<unknown>,
): boolean {
  const requeue = (job: Job) => {
    if (job.isMovable) scheduler.queue.unshift(job);
    else if (job.options.seat !== undefined) scheduler.pinned.unshift(job);
    else scheduler.complete(job, false, worker.failure ?? died(job, 'before it started'));
  };
  const died = ({ task }: Job, when: string) => {
    const message = `The worker ${worker.name} ${worker.killedFor ? 'was killed to stop another task' : how} ${when} "${task.name}".`;
    return new HeddleError('WORKER_DIED', message, cause === undefined ? undefined : { cause });
  };
  worker.recall(Infinity, requeue, () => true);
  const lost = worker.jobs.values();
  for (const job of lost) {
    const error = (job === worker.killedFor && job.abortError) || died(job, 'while it was running');
    worker.remove(job);
    // Its outcome is fixed, so a later abort must not complete it early.
    job.abortError = error;
    void loopsStopped.then(() => {
      scheduler.complete(job, false, error);
      scheduler.onChange();
    });
  }
  for (const orphan of [...worker.nestedJobs.values()].flat()) scheduler.abort(orphan, aborted(orphan.task.name));
  return lost.length > 0;
}

/** Drops a job that has not started, and signals one that has. */
export function abortJob(scheduler: SchedulerState, job: Job, error: Error): void {
  if (job.isDone || job.abortError) return;
  job.abortError = error;
  const { worker, options } = job;
  const inline = scheduler.inline.jobs.get(job);
  if (inline) {
    inline.abort(error);
  } else if (worker && !worker.revoke(job)) {
    worker.command(Command.Abort, job.id);
    const { killAfter = Infinity } = options;
    if (killAfter <= MAX_TIMER_MS) setTimeout(() => killWorkerOf(scheduler, job), killAfter).unref();
  } else {
    scheduler.complete(job, false, error);
  }
  scheduler.onChange();
}

/** Terminates the worker of an aborted job that is still running. The job rejects once the thread has ended. */
function killWorkerOf(scheduler: SchedulerState, job: Job): void {
  const worker = scheduler.supervisor.workers.find((each) => each === job.worker);
  if (!worker) return;
  // Once nothing is on offer, the worker can start nothing new, even if the job ends at this instant.
  worker.recall(Infinity, (each) => scheduler.queue.unshift(each));
  readReports(scheduler, worker);
  scheduler.onChange();
  if (job.isDone) return;
  worker.killedFor ??= job;
  scheduler.supervisor.kill(worker);
  setTimeout(() => {
    if (job.worker) scheduler.complete(job, false, job.abortError);
    scheduler.onChange();
  }, TERMINATE_TIMEOUT_MS).unref();
}

/** Rejects every job, wherever it is. */
export function rejectAll(scheduler: SchedulerState, error: Error): void {
  const held = scheduler.supervisor.workers.flatMap((worker) => worker.jobs.values());
  for (const job of [...scheduler.inline.jobs.keys(), ...held, ...scheduler.pinned.splice(0)]) {
    scheduler.inline.jobs.get(job)?.abort(error);
    scheduler.complete(job, false, error);
  }
  for (let job; (job = scheduler.queue.shift());) scheduler.complete(job, false, error);
  scheduler.onChange();
}
