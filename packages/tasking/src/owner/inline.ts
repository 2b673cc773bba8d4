import { HeddleError } from '@heddle/types';
import { context } from '../context.js';
import { applyBody, Driver, type PoolThread } from '../loops/driver.js';
import type { WorkerSettings } from '../options.js';
import { callTask } from '../reporting/tracing.js';
import { DRIVE_LOOP_MODULE } from '../shared/messages.js';
import { Shares } from '../shared/shares.js';
import { callHook, initializerFailed } from '../tasks/hooks.js';
import { type Callable, TaskHandle } from '../tasks/task.js';
import type { Supervisor } from './supervisor.js';
import type { Job } from './job.js';

interface Owner extends PoolThread {
  readonly supervisor: Supervisor;
}

/** Stands in for the workers of a pool that has none. Jobs run on the owner, and nothing is cloned. */
export class InlineWorker {
  /** The jobs under way. */
  readonly jobs = new Map<Job, AbortController>();
  readonly #owner: Owner;
  readonly #settings: WorkerSettings;
  #initialized: Promise<void> | undefined;

  constructor(owner: Owner, settings: WorkerSettings) {
    this.#owner = owner;
    this.#settings = settings;
  }

  async run(job: Job): Promise<unknown> {
    const { task, args, options } = job;
    const controller = new AbortController();
    const { signal } = controller;
    this.jobs.set(job, controller);
    await (this.#initialized ??= callHook(this.#settings.initializer).catch((cause: unknown) => {
      this.#initialized = undefined;
      throw initializerFailed(cause);
    }));
    const fn =
      task.fn ?? (await (task.module === DRIVE_LOOP_MODULE ? this.#adoptLoop(args[0] as number, signal) : task.load()));
    signal.throwIfAborted();
    const running = { pool: this.#owner.bodyContext.pool, signal };
    return context.tasks.run(running, callTask, fn, [...task.bound, ...args], task.name, options.causeId);
  }

  /** Calls the finalizer, if any job has run on the owner. */
  async finalize(): Promise<void> {
    if (this.#initialized) await callHook(this.#settings.finalizer);
  }

  /** Gives the function that drives a loop of a task on a worker that is retiring. */
  async #adoptLoop(id: number, signal: AbortSignal): Promise<Callable> {
    const source = this.#owner.supervisor.loop(id);
    if (!source)
      throw new HeddleError('INVALID_ARGUMENT', "The loop's arguments could not be sent to the pool's owner.");
    const body = applyBody(await new TaskHandle(source.body).load(), source.body, source.args);
    const driver = new Driver(this.#owner, id, source.body.name, new Shares(source.shares), body);
    const drive = (_id: number, count: number, grain: number, threads: number, stoppable: boolean) =>
      driver.run(count, grain, threads, stoppable ? signal : undefined);
    return drive as Callable;
  }
}
