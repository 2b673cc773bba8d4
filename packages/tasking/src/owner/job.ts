import type { RunOptions } from '../tasks/run-options.js';
import type { TaskHandle } from '../tasks/task.js';
import type { TransferListItem } from '../shared/transfer.js';

/** What the owner knows of one task, over all its calls. */
export interface Definition {
  readonly id: number;
  /** A running estimate of one call, in whole microseconds. */
  cost: number;
}

/** The settings of a job that most jobs leave at their defaults. */
export interface JobOptions {
  /** How many tasks it is nested in. */
  readonly depth: number;
  readonly priority: number;
  /** The correlation id of its submission, or 0. */
  readonly causeId: number;
  readonly transfer: readonly TransferListItem[] | undefined;
  readonly signal: AbortSignal | undefined;
  readonly killAfter: number | undefined;
  /** The seat of the only worker that may run it. */
  readonly seat: number | undefined;
  /** Told what was moved with the result. */
  readonly onMoved: ((items: TransferListItem[]) => void) | undefined;
}

/** Jobs with no settings share this object, which keeps a long queue small. */
const DEFAULT_OPTIONS: JobOptions = {
  depth: 0,
  priority: 0,
  causeId: 0,
  transfer: undefined,
  signal: undefined,
  killAfter: undefined,
  seat: undefined,
  onMoved: undefined,
};

/** The options for a submission with checked options. */
export function jobOptions(options: RunOptions | undefined, causeId: number): JobOptions {
  if (!options && causeId === 0) return DEFAULT_OPTIONS;
  const { transfer, signal, killAfter, priority = 0 } = options ?? {};
  return {
    ...DEFAULT_OPTIONS,
    causeId,
    transfer: transfer?.length ? [...transfer] : undefined,
    signal,
    killAfter,
    priority,
  };
}

/** What a job needs from the worker that holds it. */
interface JobHolder {
  remove(job: Job): void;
  revoke(job: Job): boolean;
  command(kind: number, id: number): void;
}

/** Times are whole microseconds modulo 2^30, which V8 does not box, so a wait is right up to 17 minutes. */
export const TICK_MASK = 0x3fffffff;
/** The `queuedAt` of a job whose wait has been recorded. */
export const HANDED_OVER = -1;

/**
 * One call of a task, from submission until it completes. The collector copies every queued job twice, which is most of
 * what a long queue costs, so whatever is rare belongs in {@link JobOptions}.
 */
export class Job {
  readonly task: TaskHandle;
  readonly definition: Definition;
  readonly args: unknown[];
  readonly options: JobOptions;
  /** Resolves its promise. It is cleared when the job completes. */
  resolve: ((outcome: unknown) => void) | undefined;
  queuedAt = HANDED_OVER;
  /** The worker that holds it. */
  worker: JobHolder | undefined = undefined;
  /** The worker's number for it, and the estimate that it added to the worker's backlog. */
  id = 0;
  cost = 0;
  waiting = false;
  /** Set when it is asked to stop after it has started. */
  abortError: Error | undefined = undefined;

  constructor(task: TaskHandle, definition: Definition, args: unknown[], options: JobOptions) {
    this.task = task;
    this.definition = definition;
    this.args = args;
    this.options = options;
  }

  get isDone(): boolean {
    return this.resolve === undefined;
  }

  /** Whether it may go to another worker once it has been offered. What was transferred cannot be sent again. */
  get isMovable(): boolean {
    return this.options.transfer === undefined && this.options.seat === undefined;
  }
}
