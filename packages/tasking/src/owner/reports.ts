import { performance } from 'node:perf_hooks';
import type { TransferListItem } from 'node:worker_threads';
import { aborted, packThrown, type Thrown, uncloneable, unpackThrown } from '../errors.js';
import { Unreadable } from '../shared/channel.js';
import { Command, type LoopSource, Report, type Submission } from '../shared/messages.js';
import { TaskHandle, type TaskSource } from '../task.js';
import type { Scheduler } from './scheduler.js';
import type { WorkerLink } from './worker-link.js';

/** Acts on what a worker has reported, and returns how many reports there were. It reads one ringful at most. */
export function readReports(scheduler: Scheduler, worker: WorkerLink): number {
  const { reports } = worker;
  let count = 0;
  for (; count < reports.slots && reports.next(); count++) {
    const { kind, id, detail } = reports;
    const value = reports.take();
    switch (kind) {
      case Report.Returned:
      case Report.Threw:
        finish(scheduler, worker, id, detail, kind === Report.Returned, value);
        break;
      case Report.Waiting: {
        const job = worker.jobs.get(id);
        if (job) worker.setWaiting(job, detail === 1);
        break;
      }
      case Report.Define:
        worker.nestedTasks.set(
          id,
          value instanceof Unreadable ? uncloneable('A task', value.cause) : new TaskHandle(value as TaskSource),
        );
        break;
      case Report.Forget:
        worker.nestedTasks.delete(id);
        break;
      case Report.Submit:
        answer(worker, id, submitNested(scheduler, worker, id, detail, value));
        break;
      case Report.Abort: {
        const job = worker.nestedJobs.get(id);
        if (job) scheduler.abort(job, aborted(job.task.name));
        break;
      }
      case Report.Join:
        answer(worker, id, scheduler.group(value as number).join());
        break;
      case Report.AddLoop:
        if (!(value instanceof Unreadable)) scheduler.crew.addLoop(id, value as LoopSource, worker);
        break;
      case Report.DropLoop:
        scheduler.crew.dropLoop(id);
        break;
      case Report.Printing:
        worker.printing = detail === 1;
        break;
      case Report.Ready:
        worker.ready = true;
        break;
    }
  }
  return count;
}

function finish(scheduler: Scheduler, worker: WorkerLink, id: number, cost: number, ok: boolean, value: unknown): void {
  const job = worker.jobs.get(id);
  if (!job) return;
  // The estimate falls fast, so that a first, cold call is soon forgotten.
  job.definition.cost = Math.max(1, (job.definition.cost + 3 * cost) >> 2);
  worker.lastProgress = performance.now();
  scheduler.crew.noteSuccess();
  if (value instanceof Unreadable) {
    scheduler.settle(job, false, uncloneable(`The result of "${job.task.name}"`, value.cause));
  } else {
    scheduler.settle(job, ok, ok ? value : unpackThrown(value as Thrown));
  }
}

function submitNested(scheduler: Scheduler, worker: WorkerLink, request: number, definition: number, value: unknown) {
  try {
    const task = worker.nestedTasks.get(definition);
    if (!(task instanceof TaskHandle)) throw task;
    if (value instanceof Unreadable) throw uncloneable(`The arguments of "${task.name}"`, value.cause);
    const [parent, causeId, group, transfer, ...args] = value as Submission;
    const depth = (worker.jobs.get(parent)?.depth ?? 0) + 1;
    const job = scheduler.enqueue(task, args, { transfer: transfer as TransferListItem[] | undefined }, depth, causeId);
    worker.nestedJobs.set(request, job);
    return group === undefined ? job.promise : scheduler.group(group).add(job.promise);
  } catch (error) {
    return Promise.reject(error);
  }
}

/** Sends the outcome of a worker's request back to it. */
function answer(worker: WorkerLink, request: number, outcome: Promise<unknown>): void {
  const reject = (error: unknown) => {
    worker.nestedJobs.delete(request);
    worker.command(Command.Reject, request, packThrown(error));
  };
  outcome.then((result) => {
    worker.nestedJobs.delete(request);
    try {
      worker.command(Command.Resolve, request, result);
    } catch (cause) {
      reject(uncloneable('The result of a nested task', cause));
    }
  }, reject);
}
