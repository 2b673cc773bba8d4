import { HeddleError, optionChecker } from '@heddle/types';
import { currentScope } from '../context.js';
import { invalid, uncloneable } from '../errors.js';
import { NO_SEAT } from '../shared/board.js';
import { DRIVE_LOOP_MODULE, type LoopSource } from '../shared/messages.js';
import { Shares } from '../shared/shares.js';
import type { RunOptions } from '../tasks/run-options.js';
import { type Callable, TaskHandle } from '../tasks/task.js';
import { abandonRun, applyBody, Driver, type PoolThread } from './driver.js';

/** How one run of a loop is divided. */
export interface LoopOptions {
  /** Pieces start and end on multiples of this, except that the last is clipped to the count. The default is 1. */
  grain?: number;
  /**
   * The most threads that take part, the one that drives included. Other workers are left asleep. The default is
   * every worker, and the caller too if there is a CPU for it.
   */
  threads?: number;
}

/** A body and its arguments, known to every worker and ready to run over a range any number of times. */
export interface Loop extends Disposable {
  /**
   * Calls the body on pieces that cover `[0, count)` once, on this thread and on workers. It throws what the body
   * threw, or `WORKER_DIED`, and neither returns nor throws while another thread is in the body.
   */
  runSync(count: number, options?: LoopOptions): void;
  /** Like `runSync`, on workers alone. Overlapping runs take turns. An abort skips the pieces that have not begun. */
  run(count: number, options?: LoopOptions & { signal?: AbortSignal }): Promise<void>;
  /** Lets the workers drop the arguments. A loop that is collected does so too. */
  dispose(): void;
}

/** What a loop needs from its pool. */
export interface LoopHost extends PoolThread {
  /** Throws if the pool has closed. */
  checkOpen(): void;
  addLoop(id: number, source: LoopSource): void;
  dropLoop(id: number): void;
  submit(task: TaskHandle, args: unknown[], options: RunOptions | undefined): Promise<unknown>;
}

const checkSyncNames = optionChecker<LoopOptions>("A loop's runSync()", { grain: true, threads: true });
const checkAsyncNames = optionChecker<LoopOptions & { signal?: AbortSignal }>("A loop's run()", {
  grain: true,
  threads: true,
  signal: true,
});

const collected = new FinalizationRegistry<{ host: LoopHost; id: number }>(({ host, id }) => host.dropLoop(id));

/** The one implementation of {@link Loop}. */
export class ParallelLoop implements Loop {
  readonly #host: LoopHost;
  readonly #id: number;
  readonly #name: string;
  readonly #shares: Shares;
  readonly #driver: Driver;
  readonly #drive: TaskHandle;
  /** Runs that have been asked for and have not ended. They all use the same shares, so only one may be under way. */
  #runs = 0;
  #lastRun: Promise<unknown> | undefined;
  #disposed = false;

  constructor(host: LoopHost, body: TaskHandle, fn: Callable, args: readonly unknown[]) {
    host.checkOpen();
    const shares = new Shares();
    const id = host.board.newLoopId();
    try {
      host.addLoop(id, { body: body.source(), args, shares: shares.memory });
    } catch (cause) {
      throw uncloneable(`The arguments of the loop "${body.name}"`, cause);
    }
    const driver = new Driver(host, id, body.name, shares, applyBody(fn, body, args));
    this.#host = host;
    this.#id = id;
    this.#name = body.name;
    this.#shares = shares;
    this.#driver = driver;
    // A pool without workers calls this function. A worker uses its own driver for the loop.
    const driveHere = (_id: number, count: number, grain: number, threads: number, stoppable: boolean) =>
      driver.run(count, grain, threads, stoppable ? currentScope()?.signal : undefined);
    this.#drive = new TaskHandle({ module: DRIVE_LOOP_MODULE, name: body.name, bound: [] }, driveHere as Callable);
    collected.register(this, { host, id }, this);
  }

  runSync(count: number, options?: LoopOptions): void {
    // A run can take under a microsecond, so the usual names are passed here without the checker's look-ups.
    for (const name in options) if (name !== 'grain' && name !== 'threads') checkSyncNames(options);
    const grain = options?.grain ?? 1;
    const threads = options?.threads ?? this.#defaultThreads();
    this.#check(count, grain, threads);
    if (this.#runs > 0) {
      const message = `The loop "${this.#name}" is already running. Wait for that run, or make a second loop.`;
      throw new HeddleError('FAILED_PRECONDITION', message);
    }
    this.#runs++;
    try {
      this.#driver.run(count, grain, threads);
    } finally {
      this.#ended();
    }
  }

  async run(count: number, options: LoopOptions & { signal?: AbortSignal } = {}): Promise<void> {
    const { grain = 1, threads = this.#defaultThreads(), signal } = options;
    checkAsyncNames(options);
    this.#check(count, grain, threads);
    const start = async () => {
      try {
        await this.#host.submit(this.#drive, [this.#id, count, grain, threads, signal !== undefined], { signal });
      } catch (error) {
        await abandonRun(this.#shares, this.#host);
        throw error;
      } finally {
        this.#ended();
      }
    };
    const run = this.#runs++ === 0 ? start() : Promise.resolve(this.#lastRun).then(start, start);
    this.#lastRun = run;
    await run;
  }

  dispose(): void {
    if (this.#disposed) return;
    this.#disposed = true;
    collected.unregister(this);
    if (this.#runs === 0) this.#host.dropLoop(this.#id);
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  #ended(): void {
    if (--this.#runs === 0 && this.#disposed) this.#host.dropLoop(this.#id);
  }

  #defaultThreads(): number {
    const { board, seat, cpus } = this.#host;
    return Math.max(1, seat === NO_SEAT && board.size < cpus ? board.size + 1 : board.size);
  }

  #check(count: number, grain: number, threads: number): void {
    if (this.#disposed) throw new HeddleError('FAILED_PRECONDITION', `The loop "${this.#name}" has been disposed.`);
    this.#host.checkOpen();
    if (!Number.isSafeInteger(count) || count < 0) throw invalid("A loop's count", 'a whole number, 0 or more', count);
    if (!Number.isSafeInteger(grain) || grain < 1) throw invalid("A loop's grain", 'a whole number, 1 or more', grain);
    if (!Number.isSafeInteger(threads) || threads < 1) {
      throw invalid("A loop's threads", 'a whole number, 1 or more', threads);
    }
  }
}
