import type { EventEmitter } from 'node:events';
import { createHistogram } from 'node:perf_hooks';
import type { Worker } from 'node:worker_threads';
import { type RunOptions, type Task, task, ThreadPool } from '@heddle/tasking';
import { HeddleError } from '@heddle/types';
import { AbortError, exited, terminated } from './errors.js';
import { summarize } from './histogram.js';
import { type FilledOptions, pathOf } from './options.js';
import type { Failure, Timing, WorkerSetup } from './protocol.js';

/** The most workers that a `ThreadPool` takes. */
const MAX_WORKERS = 512;
/** A program that makes up a module for each task would otherwise keep a handle for every one. */
const MAX_MODULES = 1000;

// The build puts it beside the file that this module ends up in.
const handlerTask = (name: string) => task(new URL('./handler.js', import.meta.url), name);

const sharedWord = () => new Int32Array(new SharedArrayBuffer(4));

/** Piscina takes fractions, such as its own default for `maxThreads`, and rounds them up. */
export const threadCount = (threads: number): number => Math.min(Math.ceil(threads), MAX_WORKERS);

/** What the workers need from their pool. */
interface Owner {
  readonly options: FilledOptions;
  readonly timing: Timing | undefined;
  readonly events: EventEmitter;
  /** How many tasks have not settled. */
  readonly pending: number;
}

/** A pool's threads, from its start until it is destroyed. A pool that is used after that gets new ones. */
export class Workers {
  /** The live threads, each with its count of tasks under way. */
  readonly usage = new Map<Worker, Int32Array>();
  readonly #owner: Owner;
  readonly #pool: ThreadPool;
  readonly #dropping = sharedWord();
  /** Handles by module and then by name. Each has its own estimate of how long it takes. */
  readonly #handles = new Map<string, Map<string, Task>>();
  #lastExitCode = 0;

  constructor(owner: Owner) {
    const { options } = owner;
    this.#owner = owner;
    this.#pool = new ThreadPool({
      name: 'piscina',
      minWorkers: threadCount(options.minThreads),
      maxWorkers: threadCount(options.maxThreads),
      idleTimeout: options.idleTimeout,
      tasksPerWorker: Math.min(Math.ceil(options.concurrentTasksPerWorker), Number.MAX_SAFE_INTEGER),
      initializer: handlerTask('initialize'),
      workerData: options.workerData,
      env: options.env ?? undefined,
      argv: options.argv ?? undefined,
      execArgv: options.execArgv ?? undefined,
      resourceLimits: options.resourceLimits,
      onWorkerStart: (thread) => this.#adopt(thread),
      onWorkerError: (error) => this.#report(error),
    });
  }

  /** Runs a handler. Pass what it rejects with through `translate`. */
  run(filename: string, name: string, submittedAt: number, value: unknown, options?: RunOptions): Promise<unknown> {
    const handle = this.#handles.get(filename)?.get(name) ?? this.#addHandle(filename, name);
    return this.#pool.run(handle, [submittedAt, value], options);
  }

  /** The error that piscina would give in place of one from `run`. */
  translate(error: unknown): unknown {
    if (Array.isArray(error)) {
      const failure = error as Failure;
      if (failure.length > 0) return failure[0];
      return this.#pool.closed ? terminated() : new AbortError('pool is closed');
    }
    if (!(error instanceof HeddleError)) return error;
    if (error.code === 'DEADLINE_EXCEEDED') return terminated();
    return error.cause ?? (error.code === 'WORKER_DIED' ? exited(this.#lastExitCode) : error);
  }

  /** Has the workers reject every task that they come to from now on. */
  dropWaiting(): void {
    Atomics.store(this.#dropping, 0, 1);
  }

  /** Rejects all tasks, and ends the threads. */
  terminate(): Promise<void> {
    this.dropWaiting();
    return this.#pool.close({ timeout: 0 });
  }

  #addHandle(filename: string, name: string): Task {
    if (this.#handles.size >= MAX_MODULES) this.#handles.clear();
    const handle = handlerTask('call').bind(pathOf(filename), name) as Task;
    this.#handles.set(filename, (this.#handles.get(filename) ?? new Map()).set(name, handle));
    return handle;
  }

  #adopt(thread: Worker): void {
    const { options, timing, events } = this.#owner;
    const { filename, name, niceIncrement } = options;
    const usage = sharedWord();
    const ownRunTime = options.workerHistogram ? createHistogram() : undefined;
    thread.postMessage({
      filename,
      name,
      niceIncrement,
      dropping: this.#dropping,
      usage,
      timing,
      ownRunTime,
    } satisfies WorkerSetup);
    const worker = {
      id: thread.threadId,
      destroyed: false,
      terminating: false,
      get currentUsage() {
        return Atomics.load(usage, 0);
      },
      get histogram() {
        return ownRunTime ? summarize(ownRunTime) : null;
      },
    };
    this.usage.set(thread, usage);
    thread.on('message', (message) => events.emit('message', message));
    thread.on('exit', (code) => {
      this.#lastExitCode = code;
      this.usage.delete(thread);
      worker.destroyed = true;
      events.emit('workerDestroy', worker);
    });
    // The first workers start in the constructor, before anyone can listen.
    queueMicrotask(() => events.emit('workerCreate', worker));
  }

  #report(error: HeddleError): void {
    // If the module failed to load while tasks were waiting, they reject with its error.
    if (error.code === 'FAILED_PRECONDITION' && this.#owner.pending > 0) return;
    if (error.cause !== undefined) this.#owner.events.emit('error', error.cause);
    // Piscina has no event for a worker that calls `process.exit`, and an `error` with no listener ends the process.
    else process.emitWarning(error.message, { code: 'HEDDLE_WORKER_DIED' });
  }
}
