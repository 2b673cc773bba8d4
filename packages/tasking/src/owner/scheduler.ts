import { performance } from 'node:perf_hooks';
import { HeddleError } from '@heddle/types';
import { context } from '../context.js';
import { aborted } from '../errors.js';
import type { PoolSettings } from '../options.js';
import type { Pool, PoolHost, TaskContext } from '../pool.js';
import { debug } from '../reporting/debug.js';
import { OwnerFigures, type PoolStats } from '../reporting/figures.js';
import { traceSubmit } from '../reporting/tracing.js';
import { Board, NO_SEAT } from '../shared/board.js';
import { type LoopSource, MAX_COST, nextId } from '../shared/messages.js';
import { type Next, Pump, type Pumped } from '../shared/pump.js';
import { OWNER_BLOCKS } from '../shared/short-wait.js';
import { AbortWatch } from '../tasks/abort-watch.js';
import { LocalGroup } from '../tasks/group.js';
import { TaskInterner } from '../tasks/interner.js';
import { checkRunOptions, type RunOptions } from '../tasks/run-options.js';
import type { TaskHandle } from '../tasks/task.js';
import type { SchedulerState } from './scheduler-state.js';
import { Supervisor, type SupervisorListener } from './supervisor.js';
import { dispatch, offer } from './dispatch.js';
import { InlineWorker } from './inline.js';
import { type Definition, Job, type JobOptions, jobOptions, TICK_MASK } from './job.js';
import { JobQueue } from './job-queue.js';
import { abortJob, recoverJobs } from './recovery.js';
import { freeWorker, isLong, recallBelow } from './placement.js';
import { readReports } from './reports.js';
import { BackPressure } from './back-pressure.js';
import { KeepAlive } from './keep-alive.js';
import type { WorkerLink } from './worker-link.js';

/** The owner spins or blocks for a result only if it expects one within this many microseconds. */
const SPIN_BELOW_US = 50;
/**
 * A caller that submits this many tasks without a pause takes a step itself. Workers then work while it submits, and
 * most jobs complete before the collector has had to copy them.
 */
const BURST = 256;

/** The owner's side of a pool: it takes jobs, places them on workers, and completes each exactly once. */
export class Scheduler implements PoolHost, SchedulerState, Pumped, SupervisorListener {
  readonly board = new Board();
  readonly seat = NO_SEAT;
  readonly name: string;
  readonly cpus: number;
  readonly bodyContext: TaskContext;
  readonly supervisor: Supervisor;
  readonly inline: InlineWorker;
  readonly figures: OwnerFigures;
  readonly queue = new JobQueue();
  pinned: Job[] = [];
  readonly keepAlive = new KeepAlive(() => this.onChange());
  /** What finalizers have thrown since the close began. */
  readonly finalizerErrors: unknown[] = [];
  /** The default pool's groups, by id. */
  readonly groups = new Map<number, LocalGroup>();
  /** While `closing`, only what running tasks submit is taken. */
  state: 'open' | 'closing' | 'closed' = 'open';

  readonly #pool: Pool;
  readonly #settings: PoolSettings;
  /** Absent if the queue has no bound. */
  readonly #backPressure: BackPressure | undefined;
  readonly #bell = this.board.doorbell(NO_SEAT);
  readonly #pump: Pump;
  readonly #signals = new AbortWatch<Job>((job, reason) => this.abort(job, aborted(job.task.name, reason)));
  readonly #definitions = new TaskInterner<Definition>(
    () => ({ id: (this.#lastDefinition = nextId(this.#lastDefinition)), cost: MAX_COST }),
    ({ id }) => this.supervisor.workers.forEach((worker) => worker.forget(id)),
  );
  #pending = 0;
  /** Submissions since the last step. */
  #burst = 0;
  #lastDefinition = 0;
  /** The lowest priority that any job has had. A job of that priority outranks none that a worker holds. */
  #lowestPriority = 0;

  constructor(pool: Pool, settings: PoolSettings) {
    this.#pool = pool;
    this.#settings = settings;
    this.name = settings.worker.name;
    this.figures = new OwnerFigures(this.name);
    this.#backPressure = settings.maxQueue < Infinity ? new BackPressure(() => this.#freeCapacity) : undefined;
    this.cpus = settings.worker.cpus;
    this.bodyContext = { pool, signal: new AbortController().signal };
    this.inline = new InlineWorker(this, settings.worker);
    this.supervisor = new Supervisor(this.board, settings, this.figures, this);
    this.#pump = context.tasks.exit(() => new Pump(this.#bell, this, this.cpus, OWNER_BLOCKS));
  }

  get isFull(): boolean {
    return this.#freeCapacity <= 0 && !this.#isNested;
  }

  get isIdle(): boolean {
    return this.#pending === 0;
  }

  checkOpen(): void {
    if (this.state === 'closed') throw this.#closedError();
  }

  submit(task: TaskHandle, args: unknown[], options: RunOptions | undefined): Promise<unknown> {
    if (this.state !== 'open' && !this.#isNested) throw this.#closedError();
    if (options) checkRunOptions(task, options);
    if (this.#backPressure && !this.#isNested && !this.#backPressure.take()) {
      const { worker, maxQueue } = this.#settings;
      const message = `The queue of the pool "${worker.name}" is full, at ${maxQueue}. Await pool.waitForRoom() first.`;
      throw new HeddleError('RESOURCE_EXHAUSTED', message);
    }
    const outcome = this.enqueue(task, args.slice(), jobOptions(options, traceSubmit(task.name, args)));
    if (++this.#burst >= BURST && this.board.size > 0) this.#pump.stepNow();
    return outcome;
  }

  submitToAll(task: TaskHandle, args: unknown[], options: RunOptions): Promise<unknown[]> {
    if (this.state !== 'open' && !this.#isNested) throw this.#closedError();
    return this.enqueueOnAll(task, args.slice(), jobOptions(options, traceSubmit(task.name, args)));
  }

  waitForRoom(signal: AbortSignal | undefined): Promise<void> {
    if (this.#isNested) return Promise.resolve();
    if (this.state !== 'open') throw this.#closedError();
    return this.#backPressure?.wait(signal) ?? Promise.resolve();
  }

  stats(): PoolStats {
    const { workers } = this.supervisor;
    const running = workers.reduce((sum, worker) => sum + worker.started, this.inline.jobs.size);
    this.figures.publish();
    return this.figures.read(
      running,
      workers.map((worker) => worker.threadId),
    );
  }

  enqueue(task: TaskHandle, args: unknown[], options: JobOptions, made?: Job[]): Promise<unknown> {
    this.checkOpen();
    const job = new Job(task, this.#definitions.get(task), args, options);
    const promise = new Promise((resolve) => (job.resolve = resolve));
    made?.push(job);
    if (options.signal) this.#signals.add(options.signal, job);
    this.#pending++;
    this.figures.submitted++;
    this.#pump.kick();
    this.#retry();
    if (options.priority < this.#lowestPriority) this.#lowestPriority = options.priority;
    const worker = options.seat !== undefined || this.queue.peek() ? undefined : this.#workerFor(job);
    if (worker) {
      this.figures.waitTimes.observe(0);
      offer(this, worker, job, 0);
      worker.announce();
    } else {
      job.queuedAt = (performance.now() * 1000) & TICK_MASK;
      if (options.seat === undefined) this.queue.push(job);
      else this.pinned.push(job);
      if (options.priority > this.#lowestPriority && this.queue.peek() === job) {
        recallBelow(this.supervisor.workers, this.queue, options.priority);
      }
    }
    return promise;
  }

  enqueueOnAll(task: TaskHandle, args: unknown[], options: JobOptions, made?: Job[]): Promise<unknown[]> {
    this.checkOpen();
    this.#retry();
    if (this.supervisor.failure) throw this.supervisor.failure;
    const group = new LocalGroup(this.#pool);
    for (const { seat, state } of this.supervisor.workers) {
      if (state === 'serving') void group.add(this.enqueue(task, args, { ...options, seat }, made));
    }
    return group.join();
  }

  complete(job: Job, ok: boolean, outcome: unknown): void {
    const { resolve, options } = job;
    if (!resolve) return;
    job.resolve = undefined;
    if (job.worker) job.worker.remove(job);
    else this.inline.jobs.delete(job);
    if (options.signal) this.#signals.delete(options.signal, job);
    this.#pending--;
    if (ok) {
      this.figures.completed++;
      return resolve(outcome);
    }
    this.figures.failed++;
    // A task that throws its signal's reason lacks the submitter's reason, so the owner's error replaces it.
    const stopped = outcome instanceof HeddleError && outcome.code === 'ABORTED';
    // Keeping `reject` would make each job a fifth larger, so the promise is resolved with a thenable that rejects.
    resolve({
      then: (_: unknown, reject: (error: unknown) => void) => reject(stopped ? (job.abortError ?? outcome) : outcome),
    });
  }

  abort(job: Job, error: Error): void {
    abortJob(this, job, error);
  }

  beginClosing(): void {
    debug('%s: closing, with %d tasks to finish', this.name, this.#pending);
    this.state = 'closing';
    this.#backPressure?.rejectAll(this.#closedError());
  }

  /** `close` throws a finalizer's error. At any other time there is no caller to throw it to, so it is a warning. */
  finalizerFailed(error: unknown): void {
    if (this.state !== 'open') this.finalizerErrors.push(error);
    else process.emitWarning(`The finalizer of the pool "${this.name}" failed: ${String(error)}`);
  }

  /** Lets go of the last resources of a closed pool. */
  release(): void {
    debug('%s: closed', this.name);
    this.keepAlive.release();
    this.figures.publish();
    this.#bell.release();
    this.supervisor.release();
  }

  group(id: number): LocalGroup {
    let group = this.groups.get(id);
    if (!group) this.groups.set(id, (group = new LocalGroup(this.#pool)));
    return group;
  }

  addLoop(id: number, source: LoopSource): void {
    this.supervisor.addLoop(id, source);
  }

  dropLoop(id: number): void {
    this.supervisor.dropLoop(id);
  }

  hasDied(seat: number, threadId: number): boolean {
    return this.supervisor.hasDied(seat, threadId);
  }

  requestWorkers(count: number): boolean {
    return this.supervisor.growTo(count);
  }

  onChange(): void {
    this.#pump.kick();
  }

  drainReports(worker: WorkerLink): void {
    while (readReports(this, worker) > 0);
  }

  recoverJobs(worker: WorkerLink, how: string, cause: unknown, loopsStopped: Promise<unknown>): boolean {
    return recoverJobs(this, worker, how, cause, loopsStopped);
  }

  step(): Next {
    this.#burst = 0;
    let reports = 0;
    for (const worker of this.supervisor.workers) reports += readReports(this, worker);
    if (this.#pending > 0) dispatch(this);
    this.#backPressure?.admit();
    this.figures.publish();
    let soon = false;
    for (const worker of this.supervisor.workers) {
      if (worker.state === 'retiring' && !worker.hasWork) this.supervisor.stop(worker);
      soon ||= worker.load > 0 && worker.backlog < worker.load * SPIN_BELOW_US;
    }
    this.keepAlive.afterStep();
    return reports > 0 ? 'again' : soon ? 'spin' : 'sleep';
  }

  maySleep(): boolean {
    this.keepAlive.beforeSleep(this.supervisor.workers, this.#pending > 0, this.supervisor.canGrow);
    return true;
  }

  /** Once this is true the pump stops waiting on the doorbell, so that a closed pool can be collected. */
  get finished(): boolean {
    return this.state === 'closed' && this.supervisor.workers.length === 0;
  }

  /** The worker that gets a job at once. A short job starts no new one yet, because `dispatch` may send it ahead. */
  #workerFor(job: Job): WorkerLink | undefined {
    return freeWorker(this.supervisor.workers) ?? (isLong(job) ? this.supervisor.grow() : undefined);
  }

  /** If the pool has stopped replacing workers because they kept failing, a new job makes it try once more. */
  #retry(): void {
    if (this.supervisor.failure) this.supervisor.resize(this.board.size);
  }

  /** How many more jobs the bound allows. */
  get #freeCapacity(): number {
    const { maxQueue, worker } = this.#settings;
    return maxQueue + Math.max(1, this.board.size) * worker.tasksPerWorker - this.#pending;
  }

  /** Whether the caller is a task of this pool, which can be so on the owner only at size 0. */
  get #isNested(): boolean {
    return context.tasks.getStore()?.pool === this.#pool;
  }

  #closedError(): HeddleError {
    return new HeddleError('FAILED_PRECONDITION', `The pool "${this.name}" has been closed. Make a new one.`);
  }
}
