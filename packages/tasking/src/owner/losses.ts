/* Jobs that cannot end in good order: their worker has died or must be killed, or a close has run out of time. */
import { setTimeout } from 'node:timers';
import { HeddleError } from '@heddle/types';
import { aborted } from '../errors.js';
import type { Books } from './books.js';
import { TERMINATE_TIMEOUT_MS } from './crew.js';
import type { Job } from './job.js';
import { readReports } from './reports.js';
import type { WorkerLink } from './worker-link.js';

/** Requeues what an ended worker had not started, and rejects what it had, once `quiet` resolves. True if it had any. */
export function recoverJobs(
  books: Books,
  worker: WorkerLink,
  how: string,
  cause: unknown,
  quiet: Promise<unknown>,
): boolean {
  const requeue = (job: Job) => {
    if (job.isMovable) books.queue.unshift(job);
    else if (job.terms.seat !== undefined) books.pinned.unshift(job);
    else books.settle(job, false, worker.failure ?? died(job, 'before it started'));
  };
  const died = ({ task }: Job, when: string) => {
    const message = `The worker ${worker.name} ${worker.killedFor ? 'was killed to stop another task' : how} ${when} "${task.name}".`;
    return new HeddleError('WORKER_DIED', message, cause === undefined ? undefined : { cause });
  };
  worker.recall(Infinity, requeue, true);
  const lost = worker.jobs.values();
  for (const job of lost) {
    const error = (job === worker.killedFor && job.abortError) || died(job, 'while it was running');
    worker.remove(job);
    // Its outcome is fixed, so a later abort must not settle it early.
    job.abortError = error;
    void quiet.then(() => {
      books.settle(job, false, error);
      books.onChange();
    });
  }
  for (const orphan of [...worker.nestedJobs.values()].flat()) books.abort(orphan, aborted(orphan.task.name));
  return lost.length > 0;
}

/** Terminates the worker of an aborted job that is still running. The job settles once the thread has ended. */
export function killWorkerOf(books: Books, job: Job): void {
  const { worker } = job;
  if (!worker) return;
  // Once nothing is on offer, the worker can start nothing new, even if the job ends at this instant.
  worker.recall(Infinity, (each) => books.queue.unshift(each));
  readReports(books, worker);
  books.onChange();
  if (job.settled) return;
  worker.killedFor ??= job;
  books.crew.kill(worker);
  setTimeout(() => {
    if (job.worker) books.settle(job, false, job.abortError);
    books.onChange();
  }, TERMINATE_TIMEOUT_MS).unref();
}

/** Rejects every job, wherever it is. */
export function rejectAll(books: Books, error: Error): void {
  const held = books.crew.workers.flatMap((worker) => worker.jobs.values());
  for (const job of [...books.inline.jobs.keys(), ...held, ...books.pinned.splice(0)]) {
    books.inline.jobs.get(job)?.abort(error);
    books.settle(job, false, error);
  }
  for (let job; (job = books.queue.shift());) books.settle(job, false, error);
  books.onChange();
}
