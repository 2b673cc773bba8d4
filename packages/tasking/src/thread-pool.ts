import { clearTimeout, setTimeout } from 'node:timers';
import { HeddleError, optionChecker } from '@heddle/types';
import { invalid } from './errors.js';
import { poolSettings, type ThreadPoolOptions } from './options.js';
import { TERMINATE_TIMEOUT_MS } from './owner/supervisor.js';
import { rejectAll } from './owner/recovery.js';
import { Scheduler } from './owner/scheduler.js';
import { Pool } from './pool.js';
import { debug } from './reporting/debug.js';
import { checkSize, usableCpus } from './size.js';
import { throwFirst } from './tasks/group.js';
import { MAX_TIMER_MS } from './tasks/run-options.js';

/** How a pool is closed. */
export interface CloseOptions {
  /**
   * Milliseconds for submitted tasks to finish. After that they reject with `DEADLINE_EXCEEDED` and the workers are
   * terminated. The default is 30,000, and `Infinity` waits for ever.
   */
  timeout?: number;
}

const CLOSE_TIMEOUT_MS = 30_000;

const checkCloseNames = optionChecker<CloseOptions>('close() or shutdown()', { timeout: true });

const defaultPoolOptions = new WeakSet<ThreadPoolOptions>();
const schedulers = new WeakMap<Pool, Scheduler>();

/**
 * A set of worker threads. They start at once, or on demand in an elastic pool. They are replaced if they die, and keep
 * no process alive while idle.
 */
export class ThreadPool extends Pool implements AsyncDisposable {
  readonly #scheduler: Scheduler;
  #closing: Promise<void> | undefined;

  /** Starts the workers, and does not wait for them to boot. */
  constructor(options: ThreadPoolOptions = {}) {
    const settings = poolSettings(options, usableCpus(), defaultPoolOptions.has(options));
    super((pool) => {
      const scheduler = new Scheduler(pool, settings);
      schedulers.set(pool, scheduler);
      return scheduler;
    });
    this.#scheduler = schedulerOf(this);
    this.resize(settings.size);
  }

  /** Whether `close` has been called. */
  get closed(): boolean {
    return this.#scheduler.state !== 'open';
  }

  /**
   * Changes the number of workers, or the most that an elastic pool has. One that is no longer wanted finishes what it
   * has started, so no task is lost.
   */
  resize(size: number): void {
    checkSize(size);
    if (this.closed) throw new HeddleError('FAILED_PRECONDITION', 'A closed pool cannot be resized. Make a new one.');
    this.#scheduler.supervisor.resize(size);
    this.#scheduler.onChange();
  }

  /**
   * Refuses new tasks, lets those already submitted finish, and ends the workers. If a finalizer threw, it then throws
   * that error. Calling it again is harmless.
   */
  async close(options?: CloseOptions): Promise<void> {
    const timeout = closeTimeout(options);
    if (this.#closing) return this.#closing.catch(() => {});
    await (this.#closing = this.#close(timeout));
  }

  /** The same as `close()`, with the default timeout. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #close(timeout: number): Promise<void> {
    const scheduler = this.#scheduler;
    const { supervisor } = scheduler;
    const ended = () => scheduler.keepAlive.until(() => supervisor.workers.length === 0);
    const drain = async () => {
      await scheduler.keepAlive.until(() => scheduler.isIdle);
      scheduler.state = 'closed';
      supervisor.resize(0);
      await ended();
      await scheduler.inline.finalize().catch((error: unknown) => scheduler.finalizerFailed(error));
    };
    scheduler.beginClosing();
    if (!(await within(timeout, drain()))) {
      scheduler.state = 'closed';
      const message = `The pool was closed, and this task had not finished ${timeout} ms later.`;
      debug('%s: terminating the workers, %d ms into the close', scheduler.name, timeout);
      rejectAll(scheduler, new HeddleError('DEADLINE_EXCEEDED', message));
      supervisor.terminate();
      await within(TERMINATE_TIMEOUT_MS, ended());
    }
    scheduler.release();
    throwFirst(scheduler.finalizerErrors);
  }
}

/** Makes a pool whose workers take it as their default pool too. */
export function createDefaultPool(options: ThreadPoolOptions = {}): ThreadPool {
  const marked = typeof options === 'object' && options !== null ? { ...options } : options;
  if (marked !== options) defaultPoolOptions.add(marked);
  return new ThreadPool(marked);
}

/** The inside of a pool, for the default pool's functions. */
export function schedulerOf(pool: ThreadPool): Scheduler {
  return schedulers.get(pool) as Scheduler;
}

/** The checked timeout of a close. */
export function closeTimeout(options: CloseOptions = {}): number {
  const { timeout = CLOSE_TIMEOUT_MS } = options;
  checkCloseNames(options);
  if (typeof timeout !== 'number' || !(timeout >= 0)) throw invalid('timeout', 'milliseconds, 0 or more', timeout);
  return timeout;
}

/** Waits for `promise` for at most `ms`, and says whether it settled. */
export function within(ms: number, promise: Promise<unknown>): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = ms > MAX_TIMER_MS ? undefined : setTimeout(resolve, ms, false);
    const settled = () => {
      clearTimeout(timer);
      resolve(true);
    };
    promise.then(settled, settled);
  });
}
