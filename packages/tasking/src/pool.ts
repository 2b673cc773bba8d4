import { HeddleError, optionChecker } from '@heddle/types';
import { currentScope } from './context.js';
import { invalid } from './errors.js';
import { type Loop, type LoopHost, ParallelLoop } from './loops/loop.js';
import type { PoolStats } from './reporting/figures.js';
import { LocalGroup, type TaskGroup } from './tasks/group.js';
import { checkRunOptions, checkSignal, type RunOptions } from './tasks/run-options.js';
import { checkCall, loadTasks, type Task, type TaskHandle, type Tasks } from './tasks/task.js';

/** What a running task knows about itself. */
export interface TaskContext {
  /** The pool that runs the task. Nested tasks, groups and loops start here. */
  readonly pool: Pool;
  /** Aborted when the submitter's signal is. `aborted` and `throwIfAborted()` are current even in synchronous code. */
  readonly signal: AbortSignal;
}

/** The task or loop body that is calling, also after an `await`; `undefined` outside one. */
export function currentTask(): TaskContext | undefined {
  return currentScope() as TaskContext | undefined;
}

/** One thread's end of a pool. */
export interface PoolHost extends LoopHost {
  readonly isFull: boolean;
  submitToAll(task: TaskHandle, args: unknown[], options: RunOptions): Promise<unknown[]>;
  waitForRoom(signal: AbortSignal | undefined): Promise<void>;
  stats(): PoolStats;
}

const checkWaitNames = optionChecker<{ signal?: AbortSignal }>('waitForRoom()', { signal: true });

/** What a pool's owner and its tasks can both do with it. */
export class Pool {
  readonly #host: PoolHost;

  /** Users get a pool from `new ThreadPool()`, `getThreadPool()` or `currentTask()`. */
  constructor(connect: (pool: Pool) => PoolHost) {
    this.#host = connect(this);
  }

  /** How many workers the pool keeps, or the most that an elastic one starts. With 0, everything runs on the caller. */
  get size(): number {
    return this.#host.board.size;
  }

  /** Whether `run` would be refused now, because of `maxQueue`. It never is for a task of the pool. */
  get isFull(): boolean {
    return this.#host.isFull;
  }

  /** The pool's figures now. Only its owner can ask; other threads find the totals in `@heddle/per-thread`. */
  stats(): PoolStats {
    return this.#host.stats();
  }

  /**
   * Imports a module on this thread, and gives a handle for each function that it exports. For a module that can run
   * only in a worker, such as one that reads `workerData` as it loads, use `tasks()`.
   */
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

  /**
   * Runs a task once on each of the present workers, ahead of the queue, and gives the results in the order of their
   * names. It waits and throws as a group's join does. Workers that start later need an `initializer`.
   */
  async runOnAll<Args extends unknown[], Result>(
    task: Task<Args, Result>,
    args: NoInfer<Args>,
    options: Omit<RunOptions, 'transfer'> = {},
  ): Promise<Result[]> {
    const handle = checkCall(task, args);
    checkRunOptions(handle, options);
    const { transfer } = options as RunOptions;
    if (transfer?.length) throw invalid('transfer', 'left out of runOnAll, which copies to each worker', transfer);
    return this.#host.submitToAll(handle, args, options) as Promise<Result[]>;
  }

  /**
   * Resolves when the queue has a place, to producers in the order that they asked. The place is not offered to another
   * waiter before the event loop turns, so submit one task straight away.
   */
  waitForRoom(options?: { signal?: AbortSignal }): Promise<void> {
    try {
      checkWaitNames(options);
      checkSignal('waitForRoom', options?.signal);
      return this.#host.waitForRoom(options?.signal);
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
