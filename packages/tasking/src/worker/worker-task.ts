import type { RunningTask } from '../context.js';
import { aborted } from '../errors.js';
import type { Pool } from '../pool.js';
import type { TransferListItem } from '../shared/transfer.js';

/** What a task needs from the worker that runs it. */
export interface TaskHost {
  readonly pool: Pool;
  /** Acts on the owner's commands, aborts among them. */
  readCommands(): void;
  setWaiting(task: WorkerTask, waiting: boolean): void;
}

/** A task from the moment a worker claims it until it has reported the outcome. */
export class WorkerTask implements RunningTask {
  readonly job: number;
  name = 'task';
  /** Whether the worker counts it as waiting for other tasks. */
  waiting = false;
  finished = false;
  /** When its function was called, or 0. */
  startedAt = 0;
  /** The correlation id of its submission, or 0. */
  causeId = 0;
  /** What is to be moved with its result. */
  moved: Set<TransferListItem> | undefined = undefined;
  readonly #host: TaskHost;
  #controller: AbortController | undefined;
  #waits = 0;

  constructor(host: TaskHost, job: number) {
    this.#host = host;
    this.job = job;
  }

  get pool(): Pool {
    return this.#host.pool;
  }

  get signal(): AbortSignal {
    return (this.#controller ??= this.#liveController()).signal;
  }

  abort(): void {
    (this.#controller ??= this.#liveController()).abort(aborted(this.name));
  }

  move(items: readonly TransferListItem[]): void {
    for (const item of items) (this.moved ??= new Set()).add(item);
  }

  waitFor(promise: Promise<unknown>): void {
    const update = () => {
      const waiting = this.#waits > 0;
      if (!this.finished && this.waiting !== waiting) this.#host.setWaiting(this, waiting);
    };
    const done = () => {
      this.#waits--;
      update();
    };
    // The worker is free only once the task's synchronous part is over.
    if (this.#waits++ === 0) queueMicrotask(update);
    promise.then(done, done);
  }

  /** A real signal that reads the owner's commands when asked, since a busy task keeps the worker from doing so. */
  #liveController(): AbortController {
    const controller = new AbortController();
    const { signal } = controller;
    const isAborted = (): boolean => {
      this.#host.readCommands();
      return Reflect.get(AbortSignal.prototype, 'aborted', signal);
    };
    Object.defineProperties(signal, {
      aborted: { get: isAborted },
      throwIfAborted: {
        value() {
          if (isAborted()) throw signal.reason;
        },
      },
    });
    return controller;
  }
}
