import type { TransferListItem } from 'node:worker_threads';
import type { TaskHandle } from '../task.js';
import type { WorkerLink } from './worker-link.js';

/** What the owner knows of one task, over all its calls. */
export interface Definition {
  readonly id: number;
  /** A running estimate of one call, in whole microseconds. */
  cost: number;
}

/** One call of a task, from submission until it settles. */
export class Job {
  readonly id: number;
  readonly task: TaskHandle;
  readonly definition: Definition;
  /** How many tasks it is nested in. */
  readonly depth: number;
  readonly promise: Promise<unknown>;
  resolve!: (result: unknown) => void;
  reject!: (error: unknown) => void;
  readonly args: unknown[];
  /** The correlation id of its submission, or 0. */
  causeId = 0;
  transfer: readonly TransferListItem[] | undefined = undefined;
  signal: AbortSignal | undefined = undefined;
  /** Where it is: with a worker, on the owner itself, or else in the queue. */
  worker: WorkerLink | undefined = undefined;
  inline: AbortController | undefined = undefined;
  /** Its place in the worker's task channel, and the estimate that it added to the worker's backlog. */
  position = 0;
  cost = 0;
  waiting = false;
  /** Set when it is asked to stop after it has started. */
  abortError: Error | undefined = undefined;
  settled = false;

  constructor(id: number, task: TaskHandle, definition: Definition, args: unknown[], depth: number) {
    this.id = id;
    this.task = task;
    this.definition = definition;
    this.args = args;
    this.depth = depth;
    this.promise = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
  }
}

/**
 * Jobs that no worker has yet. The deepest come first, which bounds how many parents are suspended at once; within a
 * depth, the oldest. Every operation takes amortised constant time. A job that settles here is skipped later.
 */
export class JobQueue {
  /** For each depth, `front` holds the oldest jobs in reverse and `back` the newest in order. */
  readonly #levels: { front: Job[]; back: Job[] }[] = [];
  #deepest = -1;

  push(job: Job): void {
    this.#level(job).back.push(job);
  }

  /** Puts a job before all others of its depth. */
  unshift(job: Job): void {
    this.#level(job).front.push(job);
  }

  peek(): Job | undefined {
    while (this.#deepest >= 0) {
      const level = this.#levels[this.#deepest];
      if (level.front.length > 0) {
        const job = level.front[level.front.length - 1];
        if (!job.settled) return job;
        level.front.pop();
      } else if (level.back.length > 0) {
        [level.front, level.back] = [level.back.reverse(), level.front];
      } else {
        this.#deepest--;
      }
    }
    return undefined;
  }

  shift(): Job | undefined {
    return this.peek() && this.#levels[this.#deepest].front.pop();
  }

  #level({ depth }: Job): { front: Job[]; back: Job[] } {
    while (this.#levels.length <= depth) this.#levels.push({ front: [], back: [] });
    this.#deepest = Math.max(this.#deepest, depth);
    return this.#levels[depth];
  }
}
