import { EventEmitterAsyncResource } from 'node:events';
import { performance } from 'node:perf_hooks';
import type { Worker } from 'node:worker_threads';
import { Dispatcher } from './dispatcher.js';
import { histogramView, type PiscinaHistogram } from './histogram.js';
import { move, transferableSymbol, valueSymbol } from './move.js';
import {
  checkCloseOptions,
  checkRunOptions,
  type CloseOptions,
  type FilledOptions,
  fillOptions,
  type Options,
  type RunOptions,
} from './options.js';
import { ArrayTaskQueue, FixedQueue, queueOptionsSymbol } from './task-queue.js';
import { isWorkerThread, type Untyped, workerData } from './this-thread.js';

/** The version of piscina whose API this package has. */
export const version: string = '5.4.0';

/**
 * A pool of worker threads that call a module's handlers. It emits `error`, `message`, `needsDrain`, `drain`,
 * `workerCreate`, `workerDestroy` and `close`. Its static properties are the package's exports, for `require`.
 */
export class Piscina<T = Untyped, R = Untyped> extends EventEmitterAsyncResource {
  static readonly default: typeof Piscina = this;
  static readonly Piscina: typeof Piscina = this;
  static readonly ArrayTaskQueue = ArrayTaskQueue;
  static readonly FixedQueue = FixedQueue;
  static readonly isWorkerThread = isWorkerThread;
  static readonly move = move;
  static readonly queueOptionsSymbol: typeof queueOptionsSymbol = queueOptionsSymbol;
  static readonly transferableSymbol: typeof transferableSymbol = transferableSymbol;
  static readonly valueSymbol: typeof valueSymbol = valueSymbol;
  static readonly version = version;
  static readonly workerData = workerData;

  readonly #dispatcher: Dispatcher;
  readonly #histogram: PiscinaHistogram;
  readonly #createdAt = performance.now();

  /** Starts `minThreads` workers, which load the handler. */
  constructor(options: Options = {}) {
    super({ name: 'Piscina' });
    this.#dispatcher = new Dispatcher(fillOptions(options), this);
    this.#histogram = histogramView(this.#dispatcher.timing);
  }

  /** Calls the handler with `task` in a worker. */
  run(task: T, options?: RunOptions): Promise<R> {
    try {
      if (options !== undefined) checkRunOptions(options);
      return this.#dispatcher.run(task, options) as Promise<R>;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Refuses new tasks, waits up to `closeTimeout` for the others, and ends the workers. */
  async close(options: CloseOptions = {}): Promise<void> {
    checkCloseOptions(options);
    await this.#dispatcher.close(options.force ?? false);
  }

  /** Rejects all tasks, and ends the workers. A later task starts new ones. */
  destroy(): Promise<void> {
    return this.#dispatcher.destroy();
  }

  /** Starts a `close`. */
  [Symbol.dispose](): void {
    void this.close();
  }

  /** The same as `close()`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** The options, with the defaults filled in. */
  get options(): FilledOptions {
    return this.#dispatcher.options;
  }

  /** The fewest workers. */
  get minThreads(): number {
    return this.#dispatcher.options.minThreads;
  }

  /** The most workers. */
  get maxThreads(): number {
    return this.#dispatcher.options.maxThreads;
  }

  /** The threads that have not ended. */
  get threads(): Worker[] {
    return [...(this.#dispatcher.workers?.usage.keys() ?? [])];
  }

  /** How many threads have no task. */
  get idleThreads(): number {
    const { workers, pending } = this.#dispatcher;
    const counts = [...(workers?.usage.values() ?? [])].map((usage) => Atomics.load(usage, 0));
    // A task that has not started yet is on its way to an idle thread.
    const unstarted = counts.reduce((left, count) => left - count, pending);
    return Math.max(0, counts.filter((count) => count === 0).length - Math.max(0, unstarted));
  }

  /** How many tasks there are beyond those that the workers can run at once. */
  get queueSize(): number {
    return Math.max(0, this.#dispatcher.pending - this.#dispatcher.capacity);
  }

  /** Whether another task would have to wait. The event `drain` says when that ends. */
  get needsDrain(): boolean {
    return this.#dispatcher.pending >= this.#dispatcher.capacity;
  }

  /** How many tasks have resolved, or have rejected after the pool took them. */
  get completed(): number {
    return this.#dispatcher.completed;
  }

  /** How long tasks have waited and run. */
  get histogram(): PiscinaHistogram {
    return this.#histogram;
  }

  /** Milliseconds since the pool was made. */
  get duration(): number {
    return performance.now() - this.#createdAt;
  }

  /** The run time of the tasks in the histogram, as a part of what `maxThreads` threads could have done since the start. */
  get utilization(): number {
    const { timing, options } = this.#dispatcher;
    if (!timing?.runTime.count) return 0;
    return (timing.runTime.mean * timing.runTime.count) / 1000 / (this.duration * options.maxThreads);
  }
}
