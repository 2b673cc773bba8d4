import type { OwnerFigures } from '../reporting/figures.js';
import type { Board } from '../shared/board.js';
import type { LocalGroup } from '../tasks/group.js';
import type { TaskHandle } from '../tasks/task.js';
import type { Supervisor } from './supervisor.js';
import type { InlineWorker } from './inline.js';
import type { Job, JobOptions } from './job.js';
import type { JobQueue } from './job-queue.js';

/**
 * Where a pool's jobs are, and how one enters and leaves. The scheduler implements it, and dispatch.ts, reports.ts
 * and recovery.ts work on it.
 */
export interface SchedulerState {
  readonly board: Board;
  readonly supervisor: Supervisor;
  readonly inline: InlineWorker;
  readonly figures: OwnerFigures;
  /** Jobs that any worker may run. */
  readonly queue: JobQueue;
  /** Jobs for one seat each, which wait until that worker's task channel has a free slot. */
  pinned: Job[];

  /** Takes a job, adds it to `made`, and hands it over at once if it is next and a worker is free. It keeps `args`. */
  enqueue(task: TaskHandle, args: unknown[], options: JobOptions, made?: Job[]): Promise<unknown>;
  /** Takes one job for each worker. */
  enqueueOnAll(task: TaskHandle, args: unknown[], options: JobOptions, made?: Job[]): Promise<unknown[]>;
  /** Gives a job its outcome. Only the first counts. */
  complete(job: Job, ok: boolean, outcome: unknown): void;
  /** Drops a job that has not started, and tells one that has. */
  abort(job: Job, error: Error): void;
  /** One of the default pool's groups. */
  group(id: number): LocalGroup;
  finalizerFailed(error: unknown): void;
  /** Asks for a step soon. */
  onChange(): void;
}
