import type { TransferListItem } from 'node:worker_threads';
import { HeddleError } from '@heddle/types';
import { aborted, invalid } from './errors.js';
import { LocalGroup, type TaskGroup } from './group.js';
import { type Loop, type LoopHost, ParallelLoop } from './loop.js';
import { checkCall, loadTasks, type Task, type TaskHandle, type Tasks } from './task.js';

/** How one task is run. */
export interface RunOptions {
  /**
   * Drops the task, with `ABORTED`, if it has not started. A task that has started sees the abort through
   * `currentTask().signal`, and settles when it returns or throws.
   */
  signal?: AbortSignal;
  /** Buffers and ports among the arguments that are moved to the worker instead of copied. */
  transfer?: readonly TransferListItem[];
}

/** What a pool's owner and its tasks can both do with it. */
export class Pool {
  readonly #host: LoopHost;

  /** Users get a pool from `new ThreadPool()`, `getThreadPool()` or `currentTask()`. */
  constructor(connect: (pool: Pool) => LoopHost) {
    this.#host = connect(this);
  }

  /** How many workers the pool keeps. With 0, everything runs on the caller. */
  get size(): number {
    return this.#host.board.size;
  }

  /** Imports a module on this thread, and gives a handle for each function that it exports. */
  load<Module = Record<string, (...args: unknown[]) => unknown>>(module: string | URL): Promise<Tasks<Module>> {
    return loadTasks<Module>(module);
  }

  /**
   * Runs a task on a worker. Objects among the arguments are cloned when it is handed over, which may be after this
   * call returns, so leave them unchanged until it settles.
   */
  run<Args extends unknown[], Result>(
    task: Task<Args, Result>,
    args: NoInfer<Args>,
    options?: RunOptions,
  ): Promise<Result> {
    try {
      return this.#host.submit(checkCall(task, args), args, options) as Promise<Result>;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Makes an empty group. */
  taskGroup<Result = unknown>(): TaskGroup<Result> {
    return new LocalGroup<Result>(this);
  }

  /**
   * Makes a parallel loop from a synchronous `body(begin, end, ...args)`. Each worker gets one clone of `args`, so what
   * the body writes must be in shared memory.
   */
  async loop<Args extends unknown[]>(
    body: Task<[begin: number, end: number, ...args: Args]>,
    args: NoInfer<Args>,
  ): Promise<Loop> {
    await checkCall(body, args).load();
    return this.loopSync(body, args);
  }

  /** Like `loop`, for a body that this thread has imported. Workers join in as soon as they have imported it too. */
  loopSync<Args extends unknown[]>(body: Task<[begin: number, end: number, ...args: Args]>, args: NoInfer<Args>): Loop {
    const handle = checkCall(body, args);
    if (!handle.fn) {
      const message = `This thread has not imported "${handle.name}". Pass the function to task(), or await pool.loop().`;
      throw new HeddleError('FAILED_PRECONDITION', message);
    }
    if (/^(Async|Generator)/.test(handle.fn.constructor.name)) {
      throw invalid("A loop's body", 'a synchronous function', handle.fn);
    }
    return new ParallelLoop(this.#host, handle, handle.fn, [...args]);
  }
}

/** Throws if `options` are malformed, or say that the task should not start. */
export function checkRunOptions(task: TaskHandle, { signal, transfer }: RunOptions): void {
  if (transfer !== undefined && !Array.isArray(transfer)) throw invalid('transfer', 'an array', transfer);
  if (signal === undefined) return;
  if (typeof signal?.addEventListener !== 'function') throw invalid('signal', 'an AbortSignal', signal);
  if (signal.aborted) throw aborted(task.name, signal.reason);
}
