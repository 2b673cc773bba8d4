import { performance } from 'node:perf_hooks';
import { HeddleError } from '@heddle/types';
import { context } from '../context.js';
import { aborted, uncloneable } from '../errors.js';
import type { Pool, PoolHost, TaskContext } from '../pool.js';
import { traceSubmit } from '../reporting/tracing.js';
import { Board, NO_SEAT } from '../shared/board.js';
import { ChannelWriter, Unreadable } from '../shared/channel.js';
import { type LoopSource, nextId, Report, type Submission, type WorkerSetup } from '../shared/messages.js';
import { type Thrown, unpackThrown } from '../shared/thrown.js';
import { AbortWatch } from '../tasks/abort-watch.js';
import { foldResults, type TaskGroup } from '../tasks/group.js';
import { TaskInterner } from '../tasks/interner.js';
import { checkRunOptions, type RunOptions } from '../tasks/run-options.js';
import { checkCall, type TaskHandle } from '../tasks/task.js';
import type { TransferListItem } from '../shared/transfer.js';

/** A loop may run thousands of times before the owner reads a request for workers, so it repeats one only this often. */
const REQUEST_INTERVAL_MS = 50;

interface Request {
  readonly name: string;
  readonly signal: AbortSignal | undefined;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/** A worker's end of its pool: it reports to the owner, and asks it to run nested tasks and pass on loops. */
export class OwnerLink implements PoolHost {
  readonly board: Board;
  readonly seat: number;
  readonly cpus: number;
  readonly bodyContext: TaskContext;
  readonly isFull = false;
  /** While the initializer runs, the worker takes no task, so one that it awaited might never start. */
  initializing = false;
  readonly #reports: ChannelWriter;
  readonly #requests = new Map<number, Request>();
  readonly #signals = new AbortWatch<number>((request) => this.report(Report.Abort, request));
  readonly #definitions = new TaskInterner<number>(
    (task) => {
      this.report(Report.Define, (this.#lastId = nextId(this.#lastId)), 0, task.source());
      return this.#lastId;
    },
    (definition) => this.report(Report.Forget, definition),
  );
  readonly #isElastic: boolean;
  #lastId = 0;
  #nextRequestAt = 0;

  constructor(pool: Pool, setup: WorkerSetup) {
    this.board = new Board(setup.board);
    this.seat = setup.seat;
    this.cpus = setup.settings.cpus;
    this.#isElastic = setup.settings.isElastic;
    this.bodyContext = { pool, signal: new AbortController().signal };
    this.#reports = new ChannelWriter(setup.reports);
  }

  /** Tells the owner something. If `value` cannot be cloned, it throws and has sent nothing. */
  report(kind: number, id = 0, detail = 0, value?: unknown, transfer?: readonly TransferListItem[]): void {
    this.#reports.write(kind, id, detail, value, transfer);
    this.board.ring(NO_SEAT);
  }

  submit(
    task: TaskHandle,
    args: unknown[],
    options: RunOptions | undefined,
    target?: number | 'all',
  ): Promise<unknown> {
    if (this.initializing) {
      throw new HeddleError('FAILED_PRECONDITION', `An initializer cannot submit "${task.name}". Call it directly.`);
    }
    if (options) checkRunOptions(task, options);
    const parent = context.tasks.getStore();
    const transfer = options?.transfer?.length ? options.transfer : undefined;
    const submission: Submission = [
      parent?.job ?? 0,
      traceSubmit(task.name, args),
      target,
      transfer,
      options?.killAfter,
      options?.priority,
      ...args,
    ];
    try {
      const definition = this.#definitions.get(task);
      this.#lastId = nextId(this.#lastId);
      this.#reports.writeList(Report.Submit, this.#lastId, definition, submission, transfer);
    } catch (cause) {
      throw uncloneable(`The arguments of "${task.name}"`, cause);
    }
    this.board.ring(NO_SEAT);
    const outcome = this.#expect(this.#lastId, task.name, options?.signal);
    if (!parent?.waitFor) return outcome;
    parent.waitFor(outcome);
    // `waitFor` has handled that promise, and a failure that the task ignores should not pass in silence.
    return outcome.then();
  }

  submitToAll(task: TaskHandle, args: unknown[], options: RunOptions): Promise<unknown[]> {
    return this.submit(task, args, options, 'all') as Promise<unknown[]>;
  }

  waitForRoom(): Promise<void> {
    return Promise.resolve();
  }

  stats(): never {
    throw new HeddleError('FAILED_PRECONDITION', 'stats() is for the thread that owns the pool, not for its workers.');
  }

  /** The owner has answered a request. */
  complete(id: number, ok: boolean, value: unknown): void {
    const request = this.#requests.get(id);
    if (!request) return;
    const { name, signal } = request;
    this.#requests.delete(id);
    if (signal) this.#signals.delete(signal, id);
    if (value instanceof Unreadable) return request.reject(uncloneable(`The result of "${name}"`, value.cause));
    if (ok) return request.resolve(value);
    const error = unpackThrown(value as Thrown);
    const stopped = signal?.aborted && error instanceof HeddleError && error.code === 'ABORTED';
    request.reject(stopped ? aborted(name, signal.reason) : error);
  }

  /** One of the default pool's groups. They live on the owner, so that they outlive the workers that add to them. */
  group(id: number): TaskGroup {
    // A task that never left this thread is not in the owner's group, so its error is kept here.
    let unsent: Promise<unknown> | undefined;
    const run = (task: unknown, args: unknown[], options?: RunOptions) => {
      let outcome;
      try {
        outcome = this.submit(checkCall(task, args), args, options, id);
      } catch (error) {
        outcome = Promise.reject(error);
        unsent ??= outcome;
      }
      outcome.catch(() => {});
      return outcome;
    };
    const results = async () => {
      const failed = unsent;
      unsent = undefined;
      this.report(Report.Join, (this.#lastId = nextId(this.#lastId)), 0, id);
      const list = await this.#expect(this.#lastId, 'join', undefined);
      await failed;
      return list as unknown[];
    };
    const join = (fold?: (total: unknown, result: unknown) => unknown, initial?: unknown) =>
      foldResults(results(), fold, initial);
    return { run, join } as TaskGroup;
  }

  /** There is nothing to check, because a pool ends its workers when it closes. */
  checkOpen(): void {}

  addLoop(id: number, source: LoopSource): void {
    this.report(Report.AddLoop, id, 0, source);
  }

  dropLoop(id: number): void {
    this.report(Report.DropLoop, id);
  }

  hasDied(seat: number, threadId: number): boolean {
    return this.board.hasDied(seat, threadId);
  }

  /** The owner starts them later, so they help from the next run on. */
  requestWorkers(count: number): boolean {
    if (!this.#isElastic || performance.now() < this.#nextRequestAt) return false;
    this.#nextRequestAt = performance.now() + REQUEST_INTERVAL_MS;
    this.report(Report.RequestWorkers, 0, count);
    return false;
  }

  #expect(id: number, name: string, signal: AbortSignal | undefined): Promise<unknown> {
    if (signal) this.#signals.add(signal, id);
    return new Promise((resolve, reject) => this.#requests.set(id, { name, signal, resolve, reject }));
  }
}
