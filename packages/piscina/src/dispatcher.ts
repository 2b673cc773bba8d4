import { AsyncResource } from 'node:async_hooks';
import type { EventEmitter } from 'node:events';
import { createHistogram, performance } from 'node:perf_hooks';
import { clearTimeout, setTimeout } from 'node:timers';
import type { TransferListItem } from '@heddle/tasking';
import { AbortError, closeTimedOut, noFilename, queueFull, terminated } from './errors.js';
import { isMoved, transferListOf, valueSymbol } from './move.js';
import type { FilledOptions, RunOptions, Signal } from './options.js';
import { sharedNow, type Timing } from './protocol.js';
import { isCustom, type PiscinaTask, queueOptionsSymbol, type TaskQueue } from './task-queue.js';
import { threadCount, Workers } from './workers.js';

/** The longest delay that a timer takes. */
const MAX_TIMER_MS = 2 ** 31 - 1;

/** A task that has a signal, or may wait in a custom queue. Others need no object of their own. */
interface TrackedTask extends PiscinaTask {
  /** The argument, under the name by which custom queues know it. */
  readonly task: unknown;
  start(): void;
  drop(error: Error): void;
}

/** Counts a pool's tasks against piscina's limits, and passes them to the workers. */
export class Dispatcher {
  readonly options: FilledOptions;
  readonly events: EventEmitter;
  readonly timing: Timing | undefined;
  /** How many tasks can run at once. */
  readonly capacity: number;
  /** Absent from a `destroy` until the next task. */
  workers: Workers | undefined;
  /** Tasks that have not settled, and those that have. */
  pending = 0;
  completed = 0;

  readonly #customQueue: TaskQueue | undefined;
  /** How many of the pending tasks are in the custom queue. */
  #held = 0;
  #lastTaskId = 0;
  /** How many calls of `close` and `destroy` are under way. */
  #closing = 0;
  #terminating: Promise<void> | undefined;
  #onIdle: (() => void)[] = [];

  constructor(options: FilledOptions, events: EventEmitter) {
    this.options = options;
    this.events = events;
    this.timing = options.recordTiming ? { waitTime: createHistogram(), runTime: createHistogram() } : undefined;
    this.capacity = threadCount(options.maxThreads) * Math.ceil(options.concurrentTasksPerWorker);
    this.#customQueue = isCustom(options.taskQueue) ? options.taskQueue : undefined;
    this.workers = new Workers(this);
  }

  /** It throws if the task is refused. */
  run(value: unknown, options: RunOptions | undefined): Promise<unknown> {
    const filename = options?.filename ?? this.options.filename;
    const name = options?.name ?? this.options.name;
    const signal = options?.signal;
    if (filename === null) throw noFilename();
    if (this.#closing > 0) throw new AbortError('queue is being terminated');
    if (signal && 'aborted' in signal && signal.aborted) throw new AbortError(signal.reason);
    if (this.pending >= this.capacity + this.options.maxQueue) throw queueFull(this.options.maxQueue);
    let transfer = options?.transferList;
    if (isMoved(value)) [value, transfer] = [value[valueSymbol], [...(transfer ?? []), ...transferListOf(value)]];
    const workers = (this.workers ??= new Workers(this));
    const outcome =
      signal || this.#customQueue
        ? this.#runTracked(workers, filename, name, value, transfer, signal)
        : workers
            .run(filename, name, this.#now(), value, transfer && { transfer })
            .then(this.#resolved, this.#rejected);
    if (++this.pending === this.capacity) queueMicrotask(() => this.events.emit('needsDrain'));
    return outcome;
  }

  async close(force: boolean): Promise<void> {
    this.#closing++;
    if (force) {
      this.#dropHeld(() => new AbortError('pool is closed'));
      this.workers?.dropWaiting();
    }
    try {
      if (!(await this.#idleWithin(this.options.closeTimeout))) this.events.emit('error', closeTimedOut());
    } finally {
      await this.destroy();
      this.#closing--;
      this.events.emit('close');
    }
  }

  async destroy(): Promise<void> {
    this.#closing++;
    this.#dropHeld(terminated);
    await (this.#terminating ??= this.workers?.terminate());
    await this.#idleWithin(Infinity);
    this.workers = this.#terminating = undefined;
    this.#closing--;
  }

  #now(): number {
    return this.timing ? sharedNow() : 0;
  }

  readonly #resolved = (result: unknown): unknown => {
    this.completed++;
    this.#release();
    return result;
  };

  readonly #rejected = (error: unknown): never => {
    this.completed++;
    this.#release();
    throw this.workers?.translate(error);
  };

  /** A task has left the pool, which may make room for one in the custom queue. */
  #release(): void {
    if (this.pending-- === this.capacity) queueMicrotask(() => this.events.emit('drain'));
    if (this.#held > 0 && this.pending - this.#held < this.capacity) this.#takeHeld()?.start();
    if (this.pending === 0 && this.#onIdle.length > 0) for (const done of this.#onIdle.splice(0)) done();
  }

  #runTracked(
    workers: Workers,
    filename: string,
    name: string,
    value: unknown,
    transfer: readonly TransferListItem[] | undefined,
    signal: Signal | null | undefined,
  ): Promise<unknown> {
    const submittedAt = this.#now();
    const controller = signal ? new AbortController() : undefined;
    let isHeld = this.#customQueue !== undefined && this.pending >= this.capacity;
    let resolve!: (result: unknown) => void;
    let reject!: (error: unknown) => void;
    const outcome = new Promise((...settlers) => ([resolve, reject] = settlers));
    const stopListening =
      signal &&
      onAbort(signal, () => {
        // The caller hears at once, without waiting for the worker to end.
        const error = new AbortError('reason' in signal ? signal.reason : undefined);
        reject(error);
        if (!isHeld) return controller?.abort();
        this.#customQueue?.remove(tracked);
        this.#held--;
        tracked.drop(error);
      });
    const tracked: TrackedTask = {
      taskId: ++this.#lastTaskId,
      filename,
      name,
      created: performance.now(),
      isAbortable: controller !== undefined,
      task: value,
      [queueOptionsSymbol]: (value as PiscinaTask | undefined)?.[queueOptionsSymbol] ?? null,
      start: () => {
        isHeld = false;
        const run = workers.run(filename, name, submittedAt, value, {
          transfer,
          signal: controller?.signal,
          killAfter: 0,
        });
        run
          .finally(() => stopListening?.())
          .then(this.#resolved, this.#rejected)
          .then(resolve, reject);
      },
      drop: (error) => {
        stopListening?.();
        reject(error);
        this.#release();
      },
    };
    if (isHeld) {
      // It will be started when another task ends, and must not be taken for a part of that task's request.
      tracked.start = AsyncResource.bind(tracked.start);
      this.#customQueue?.push(tracked);
      this.#held++;
    } else {
      tracked.start();
    }
    return outcome;
  }

  #takeHeld(): TrackedTask | undefined {
    const task = (this.#customQueue?.shift() ?? undefined) as TrackedTask | undefined;
    if (task) this.#held--;
    return task;
  }

  #dropHeld(error: () => Error): void {
    for (let task; this.#held > 0 && (task = this.#takeHeld());) task.drop(error());
  }

  /** Waits for at most `ms` until no task is pending, and says whether that came about. */
  #idleWithin(ms: number): Promise<boolean> {
    return new Promise((resolve) => {
      if (this.pending === 0) return resolve(true);
      const timer = ms > MAX_TIMER_MS ? undefined : setTimeout(resolve, ms, false);
      this.#onIdle.push(() => {
        clearTimeout(timer);
        resolve(true);
      });
    });
  }
}

/** Listens to either kind of signal, and returns the function that stops listening. */
function onAbort(signal: Signal, listener: () => void): () => void {
  if ('addEventListener' in signal) {
    signal.addEventListener('abort', listener, { once: true });
    return () => signal.removeEventListener('abort', listener);
  }
  signal.once('abort', listener);
  return () => signal.off('abort', listener);
}
