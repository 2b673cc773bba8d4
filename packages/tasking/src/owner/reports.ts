import { performance } from 'node:perf_hooks';
import { aborted, uncloneable } from '../errors.js';
import { debug } from '../reporting/debug.js';
import { Unreadable } from '../shared/channel.js';
import { Command, type LoopSource, MAX_COST, Report, type Submission } from '../shared/messages.js';
import { packThrown, type Thrown, unpackThrown } from '../shared/thrown.js';
import { initializerFailed } from '../tasks/hooks.js';
import { TaskHandle, type TaskSource } from '../tasks/task.js';
import type { SchedulerState } from './scheduler-state.js';
import { type Job, jobOptions } from './job.js';
import type { WorkerLink } from './worker-link.js';
import type { TransferListItem } from '../shared/transfer.js';

/** Acts on what a worker has reported, and returns how many reports there were. It reads one ringful at most. */
export function readReports(scheduler: SchedulerState, worker: WorkerLink): number {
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
      case Report.Moved: {
        const [result, items] = value instanceof Unreadable ? [value, []] : (value as [unknown, TransferListItem[]]);
        worker.jobs.get(id)?.options.onMoved?.(items);
        finish(scheduler, worker, id, detail, true, result);
        break;
      }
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
        submitNested(scheduler, worker, id, detail, value);
        break;
      case Report.Abort:
        for (const job of worker.nestedJobs.get(id) ?? []) scheduler.abort(job, aborted(job.task.name));
        break;
      case Report.Join:
        answer(scheduler, worker, id, scheduler.group(value as number).join());
        break;
      case Report.AddLoop:
        if (!(value instanceof Unreadable)) scheduler.supervisor.addLoop(id, value as LoopSource, worker);
        break;
      case Report.DropLoop:
        scheduler.supervisor.dropLoop(id);
        break;
      case Report.Printing:
        worker.printing = detail === 1;
        break;
      case Report.Ready:
        if (!worker.booted) debug('%s is ready', worker.name);
        worker.ready = worker.booted = true;
        break;
      case Report.Recycle:
        scheduler.supervisor.retire(worker, value as string);
        worker.recall(Infinity, (job) => scheduler.queue.unshift(job));
        worker.command(Command.Drain);
        break;
      case Report.RequestWorkers:
        scheduler.supervisor.growTo(detail);
        break;
      case Report.InitializerThrew:
        worker.failure = initializerFailed(unpackThrown(value as Thrown));
        break;
      case Report.FinalizerThrew:
        scheduler.finalizerFailed(unpackThrown(value as Thrown));
        break;
    }
  }
  return count;
}

function finish(
  scheduler: SchedulerState,
  worker: WorkerLink,
  id: number,
  cost: number,
  ok: boolean,
  value: unknown,
): void {
  const job = worker.jobs.get(id);
  if (!job) return;
  // The estimate falls fast, so that a first, cold call is soon forgotten.
  job.definition.cost = Math.max(1, (job.definition.cost + 3 * Math.min(cost, MAX_COST)) >> 2);
  worker.lastProgress = performance.now();
  scheduler.supervisor.noteSuccess();
  if (value instanceof Unreadable) {
    scheduler.complete(job, false, uncloneable(`The result of "${job.task.name}"`, value.cause));
  } else {
    scheduler.complete(job, ok, ok ? value : unpackThrown(value as Thrown));
  }
}

function submitNested(
  scheduler: SchedulerState,
  worker: WorkerLink,
  request: number,
  definition: number,
  value: unknown,
) {
  try {
    const task = worker.nestedTasks.get(definition);
    if (!(task instanceof TaskHandle)) throw task;
    if (value instanceof Unreadable) throw uncloneable(`The arguments of "${task.name}"`, value.cause);
    const [parent, causeId, target, transfer, killAfter, ownPriority, ...args] = value as Submission;
    const inherited = worker.jobs.get(parent)?.options;
    const depth = (inherited?.depth ?? 0) + 1;
    const priority = ownPriority ?? inherited?.priority;
    const options = {
      ...jobOptions({ transfer: transfer as TransferListItem[] | undefined, killAfter, priority }, causeId),
      depth,
    };
    const jobs: Job[] = [];
    worker.nestedJobs.set(request, jobs);
    if (target === 'all') return answer(scheduler, worker, request, scheduler.enqueueOnAll(task, args, options, jobs));
    // A group keeps the result for its join too, so only a lone task's is moved on.
    let moved: TransferListItem[] | undefined;
    if (target === undefined) options.onMoved = (items) => (moved = items);
    const outcome = scheduler.enqueue(task, args, options, jobs);
    answer(
      scheduler,
      worker,
      request,
      target === undefined ? outcome : scheduler.group(target).add(outcome),
      () => moved,
    );
  } catch (error) {
    answer(scheduler, worker, request, Promise.reject(error));
  }
}

/** Sends the outcome of a worker's request back to it. */
function answer(
  scheduler: SchedulerState,
  worker: WorkerLink,
  request: number,
  outcome: Promise<unknown>,
  moved?: () => TransferListItem[] | undefined,
): void {
  const forget = () => {
    worker.nestedJobs.delete(request);
    // A retiring worker may have been kept only for this request.
    if (worker.state === 'retiring') scheduler.onChange();
  };
  const reject = (error: unknown) => {
    forget();
    worker.command(Command.Reject, request, packThrown(error));
  };
  outcome.then((result) => {
    forget();
    try {
      worker.resolve(request, result, moved?.());
    } catch (cause) {
      reject(uncloneable('The result of a nested task', cause));
    }
  }, reject);
}
