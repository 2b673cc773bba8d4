/* Moves waiting jobs to the workers that placement.ts chooses, or to the owner if the pool has none. */
import { performance } from 'node:perf_hooks';
import { HeddleError } from '@heddle/types';
import { uncloneable } from '../errors.js';
import type { Books } from './books.js';
import { HANDED_OVER, type Job, TICK_MASK } from './job.js';
import { freeWorker, rebalance, workerAhead } from './placement.js';
import type { WorkerLink } from './worker-link.js';

export function dispatch(books: Books): void {
  const { workers, failure } = books.crew;
  const { queue } = books;
  const now = performance.now();
  rebalance(workers, queue, now);
  if (books.pinned.length > 0) books.pinned = books.pinned.filter((job) => !placePinned(books, job, now));
  for (let job; (job = queue.peek());) {
    const worker = freeWorker(workers) ?? workerAhead(workers, job, now);
    const stranded = failure !== undefined && !workers.some((each) => each.state === 'serving');
    if (!worker && !stranded && books.board.size > 0) break;
    queue.shift();
    if (worker) offer(books, worker, job, now);
    else if (stranded) books.settle(job, false, failure);
    else runInline(books, job);
  }
  for (const worker of workers) worker.announce();
}

/** Offers a job to the worker in its seat, who may be a replacement. Returns false if it must wait for room. */
function placePinned(books: Books, job: Job, now: number): boolean {
  if (job.settled) return true;
  const worker = books.crew.workers.find(({ seat }) => seat === job.terms.seat);
  if (worker && worker.state !== 'stopping') {
    if (!worker.hasRoom) return false;
    offer(books, worker, job, now);
  } else {
    const message = `The worker that was to run "${job.task.name}" ended first.`;
    books.settle(job, false, books.crew.failure ?? new HeddleError('WORKER_DIED', message));
  }
  return true;
}

/** Hands a job to a worker, which is yet to be rung. `now` ends the wait of one that was queued. */
export function offer(books: Books, worker: WorkerLink, job: Job, now: number): void {
  if (job.queuedAt !== HANDED_OVER) {
    books.figures.waitTimes.observe(((((now * 1000) & TICK_MASK) - job.queuedAt) & TICK_MASK) / 1e6);
    job.queuedAt = HANDED_OVER;
  }
  try {
    worker.offer(job);
  } catch (cause) {
    books.settle(job, false, uncloneable(`The arguments of "${job.task.name}"`, cause));
  }
}

function runInline(books: Books, job: Job): void {
  const settle = (ok: boolean) => (outcome: unknown) => {
    books.settle(job, ok, outcome);
    books.onChange();
  };
  books.inline.run(job).then(settle(true), settle(false));
}
