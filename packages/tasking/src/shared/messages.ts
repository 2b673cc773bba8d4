/*
 * What a pool's owner and one worker tell each other, over three channels.
 *
 * The owner alone decides which task runs where, nested tasks included, so it always knows what a dead worker held.
 * Tasks travel apart from commands, because a command must not wait behind a task that cannot start yet. A task's
 * definition is written before the task, so a worker that has read a task finds the definition among its commands.
 */
import type { WorkerSettings } from '../options.js';
import type { TaskSource } from '../tasks/task.js';
import type { ChannelEnd } from './channel.js';

/** Owner to worker. The comments give a record's id, detail and value. */
export const Command = {
  /** On the task channel: job, definition, arguments. */
  Run: 0,
  /** The same, with the submission's correlation id before the arguments. */
  RunTraced: 1,
  /** Definition, -, TaskSource. */
  Define: 2,
  /** Definition. */
  Forget: 3,
  /** Job. */
  Abort: 4,
  /** Request, -, result. */
  Resolve: 5,
  /** Request, -, Thrown. */
  Reject: 6,
  /** Loop, -, LoopSource. */
  AddLoop: 7,
  /** Loop. */
  DropLoop: 8,
  Stop: 9,
  /** Answers `Recycle`: the owner has taken back what it can, and the worker runs what is left. */
  Drain: 10,
} as const;

/** Worker to owner. Requests and definitions are numbered by the worker here. */
export const Report = {
  /** Job, microseconds taken, result. */
  Returned: 0,
  /** Job, microseconds taken, Thrown. */
  Threw: 1,
  /** Job, 1 while it waits for other tasks and 0 when it goes on. */
  Waiting: 2,
  /** Definition, -, TaskSource. */
  Define: 3,
  /** Definition. */
  Forget: 4,
  /** Request, definition, Submission. */
  Submit: 5,
  /** Request. */
  Abort: 6,
  /** Request, -, the id of one of the default pool's groups. */
  Join: 7,
  /** Loop, -, LoopSource. */
  AddLoop: 8,
  /** Loop. */
  DropLoop: 9,
  /** -, 1 while the worker's stdout or stderr holds text that the owner has yet to print, and then 0. */
  Printing: 10,
  /** It has booted, or has caught up with a task that was taken back. */
  Ready: 11,
  /** Job, microseconds taken, [result, what was moved with it]. */
  Moved: 12,
  /** -, -, Thrown. The worker exits next, and has started no task. */
  InitializerThrew: 13,
  /** -, -, Thrown. */
  FinalizerThrew: 14,
  /** -, -, the limit that it has reached. It starts no task until `Drain`. */
  Recycle: 15,
  /** -, how many workers a loop that it drives could use. */
  RequestWorkers: 16,
} as const;

/**
 * A task that `job` submits, to one of the default pool's groups, to all workers, or by itself. `transfer` lists what was
 * moved with it, and must be moved on.
 */
export type Submission = [
  job: number,
  causeId: number,
  target: number | 'all' | undefined,
  transfer: unknown,
  killAfter: number | undefined,
  priority: number | undefined,
  ...args: unknown[],
];

/** What a worker needs in order to help with a loop. The task's bound arguments come before `begin` and `end`. */
export interface LoopSource {
  readonly body: TaskSource;
  readonly args: readonly unknown[];
  readonly shares: SharedArrayBuffer;
}

/** Tells a {@link WorkerSetup} from a user's `workerData`. */
export const WORKER_SETUP = 'heddle:setup';

/** The module of the task that drives an asynchronous loop. Workers have it built in. */
export const DRIVE_LOOP_MODULE = 'heddle:loop';

/**
 * What a worker starts from. It is the thread's `workerData`, unless the user has given one: then it is the first message
 * on `parentPort`, so that modules that `execArgv` preloads see the user's data too.
 */
export interface WorkerSetup {
  readonly kind: typeof WORKER_SETUP;
  readonly settings: WorkerSettings;
  readonly name: string;
  readonly seat: number;
  readonly board: SharedArrayBuffer;
  readonly requireGate: SharedArrayBuffer;
  readonly tasks: ChannelEnd;
  readonly commands: ChannelEnd;
  readonly reports: ChannelEnd;
}

/** The id after `id`. Ids are positive, and small enough for V8 not to box them. */
export function nextId(id: number): number {
  return (id % 0x3fffffff) + 1;
}

/** The highest estimate of a task, in microseconds, which is also that for one that has never run. */
export const MAX_COST = 4000;
