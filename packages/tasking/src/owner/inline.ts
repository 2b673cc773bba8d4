import { context } from '../context.js';
import { callHook, initializerFailed } from '../hooks.js';
import type { WorkerSettings } from '../options.js';
import type { Pool } from '../pool.js';
import { callTask } from '../tracing.js';
import type { Job } from './job.js';

/** Stands in for the workers of a pool that has none. Jobs run on the owner, and nothing is cloned. */
export class InlineWorker {
  /** The jobs under way. */
  readonly jobs = new Map<Job, AbortController>();
  readonly #pool: Pool;
  readonly #settings: WorkerSettings;
  #initialized: Promise<void> | undefined;

  constructor(pool: Pool, settings: WorkerSettings) {
    this.#pool = pool;
    this.#settings = settings;
  }

  async run(job: Job): Promise<unknown> {
    const { task, args, terms } = job;
    const controller = new AbortController();
    const { signal } = controller;
    this.jobs.set(job, controller);
    await (this.#initialized ??= callHook(this.#settings.initializer).catch((cause: unknown) => {
      this.#initialized = undefined;
      throw initializerFailed(cause);
    }));
    const fn = await task.load();
    signal.throwIfAborted();
    const running = { pool: this.#pool, signal };
    return context.tasks.run(running, callTask, fn, [...task.bound, ...args], task.name, terms.causeId);
  }

  /** Calls the finalizer, if the owner has ever stood in. */
  async finalize(): Promise<void> {
    if (this.#initialized) await callHook(this.#settings.finalizer);
  }
}
