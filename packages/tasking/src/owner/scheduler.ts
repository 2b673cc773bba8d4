import { performance } from 'node:perf_hooks';
import { clearTimeout, setInterval, setTimeout } from 'node:timers';
import { HeddleError } from '@heddle/types';
import { AbortWatch } from '../abort-watch.js';
import { context, type TaskContext } from '../context.js';
import { aborted, uncloneable } from '../errors.js';
import { LocalGroup } from '../group.js';
import { TaskInterner } from '../interner.js';
import type { LoopHost } from '../loop.js';
import { checkRunOptions, type Pool, type RunOptions } from '../pool.js';
import { Board, NO_SEAT } from '../shared/board.js';
import { Command, type LoopSource, MAX_COST, nextId } from '../shared/messages.js';
import { type Next, Pump, type Pumped } from '../shared/pump.js';
import type { TaskHandle } from '../task.js';
import { callTask, traceSubmit } from '../tracing.js';
import { Crew, type CrewListener } from './crew.js';
import { type Definition, Job, JobQueue } from './job.js';
import { freeWorker, rebalance, STALL_MS, workerAhead } from './placement.js';
import { readReports } from './reports.js';
import type { WorkerLink, WorkerSettings } from './worker-link.js';

/** The owner spins for a result only if it expects one within this many microseconds. */
const SPIN_BELOW_US = 50;

/** The owner's side of a pool: it takes jobs, places them on workers, and settles each exactly once. */
export class Scheduler implements LoopHost, Pumped, CrewListener {
  readonly board = new Board();
  readonly seat = NO_SEAT;
  readonly cpus: number;
  readonly bodyContext: TaskContext;
  readonly crew: Crew;
  /** The default pool's groups, by id. */
  readonly groups = new Map<number, LocalGroup>();
  /** While `closing`, only what running tasks submit is taken. */
  state: 'open' | 'closing' | 'closed' = 'open';

  readonly #pool: Pool;
  readonly #name: string;
  readonly #queue = new JobQueue();
  readonly #inline = new Set<Job>();
  readonly #bell = this.board.doorbell(NO_SEAT);
  readonly #pump: Pump;
  readonly #signals = new AbortWatch<Job>((job, reason) => this.abort(job, aborted(job.task.name, reason)));
  readonly #definitions = new TaskInterner<Definition>(
    () => ({ id: (this.#lastDefinition = nextId(this.#lastDefinition)), cost: MAX_COST }),
    ({ id }) => this.crew.workers.forEach((worker) => worker.forget(id)),
  );
  /** A pending `waitAsync` keeps no process alive. This does, while the owner sleeps with work out. */
  readonly #keepAlive = setInterval(() => {}, 2 ** 30).unref();
  #stallTimer: NodeJS.Timeout | undefined;
  #conditions: { holds: () => boolean; resolve: () => void }[] = [];
  #unsettled = 0;
  #lastJob = 0;
  #lastDefinition = 0;

  constructor(pool: Pool, settings: WorkerSettings) {
    this.#pool = pool;
    this.#name = settings.name;
    this.cpus = settings.cpus;
    this.bodyContext = { pool, signal: new AbortController().signal };
    this.crew = new Crew(this.board, settings, this);
    this.#pump = context.tasks.exit(() => new Pump(this.#bell, this, settings.cpus));
  }

  get isIdle(): boolean {
    return this.#unsettled === 0;
  }

  checkOpen(): void {
    if (this.state === 'closed') throw this.#closedError();
  }

  submit(task: TaskHandle, args: unknown[], options: RunOptions | undefined): Promise<unknown> {
    if (this.state !== 'open' && context.tasks.getStore()?.pool !== this.#pool) throw this.#closedError();
    return this.enqueue(task, args.slice(), options, 0, traceSubmit(task.name, args)).promise;
  }

  /** Takes a job, and hands it over at once if it is next and a worker is free. It keeps `args`. */
  enqueue(task: TaskHandle, args: unknown[], options: RunOptions | undefined, depth: number, causeId: number): Job {
    this.checkOpen();
    if (options) checkRunOptions(task, options);
    const job = new Job((this.#lastJob = nextId(this.#lastJob)), task, this.#definitions.get(task), args, depth);
    job.causeId = causeId;
    if (options?.transfer?.length) job.transfer = [...options.transfer];
    if (options?.signal) this.#signals.add((job.signal = options.signal), job);
    this.#unsettled++;
    this.#pump.kick();
    // Each new job earns a pool that has given up on its workers one more try.
    if (this.crew.failure) this.crew.resize(this.board.size);
    const worker = this.#queue.peek() ? undefined : freeWorker(this.crew.workers);
    if (worker) this.#offer(worker, job);
    else this.#queue.push(job);
    worker?.announce();
    return job;
  }

  settle(job: Job, ok: boolean, outcome: unknown): void {
    if (job.settled) return;
    job.settled = true;
    job.worker?.remove(job);
    if (job.inline) this.#inline.delete(job);
    if (job.signal) this.#signals.delete(job.signal, job);
    this.#unsettled--;
    if (ok) return job.resolve(outcome);
    // The task's own abort error does not know the submitter's reason.
    const stopped = outcome instanceof HeddleError && outcome.code === 'ABORTED';
    job.reject(stopped ? (job.abortError ?? outcome) : outcome);
  }

  /** Drops a job that has not started, and tells one that has. */
  abort(job: Job, error: Error): void {
    if (job.settled || job.abortError) return;
    job.abortError = error;
    if (job.inline) job.inline.abort(error);
    else if (job.worker && !job.worker.revoke(job)) job.worker.command(Command.Abort, job.id);
    else this.settle(job, false, error);
    this.#pump.kick();
  }

  /** Rejects every job, wherever it is. */
  rejectAll(error: Error): void {
    const held = [...this.#inline, ...this.crew.workers.flatMap((worker) => [...worker.jobs.values()])];
    for (const job of held) {
      job.inline?.abort(error);
      this.settle(job, false, error);
    }
    for (let job; (job = this.#queue.shift());) this.settle(job, false, error);
    this.#pump.kick();
  }

  /** Resolves once `holds` is true after a step. The process is kept alive until then. */
  until(holds: () => boolean): Promise<void> {
    this.#pump.kick();
    return new Promise((resolve) => this.#conditions.push({ holds, resolve }));
  }

  /** Lets go of the last resources of a closed pool. */
  release(): void {
    for (const { resolve } of this.#conditions.splice(0)) resolve();
    clearTimeout(this.#keepAlive);
    clearTimeout(this.#stallTimer);
    this.#bell.release();
    this.crew.release();
  }

  group(id: number): LocalGroup {
    let group = this.groups.get(id);
    if (!group) this.groups.set(id, (group = new LocalGroup(this.#pool)));
    return group;
  }

  addLoop(id: number, source: LoopSource): void {
    this.crew.addLoop(id, source);
  }

  dropLoop(id: number): void {
    this.crew.dropLoop(id);
  }

  hasDied(seat: number, threadId: number): boolean {
    return this.crew.hasDied(seat, threadId);
  }

  onChange(): void {
    this.#pump.kick();
  }

  onLastWords(worker: WorkerLink): void {
    while (readReports(this, worker) > 0);
  }

  onGone(worker: WorkerLink, how: string, cause: unknown, quiet: Promise<unknown>): boolean {
    worker.recall(Infinity, (job) => this.#queue.unshift(job));
    const lost = [...worker.jobs.values()];
    for (const job of lost) {
      const message = `The worker ${worker.name} ${how} while it was running "${job.task.name}".`;
      const error = new HeddleError('WORKER_DIED', message, cause === undefined ? undefined : { cause });
      worker.remove(job);
      // Its outcome is fixed, so a later abort must not settle it early.
      job.abortError = error;
      void quiet.then(() => {
        this.settle(job, false, error);
        this.#pump.kick();
      });
    }
    for (const orphan of worker.nestedJobs.values()) this.abort(orphan, aborted(orphan.task.name));
    return lost.length > 0;
  }

  step(): Next {
    let reports = 0;
    for (const worker of this.crew.workers) reports += readReports(this, worker);
    if (this.#unsettled > 0) this.#dispatch();
    let soon = false;
    for (const worker of this.crew.workers) {
      if (worker.state === 'retiring' && worker.jobs.size === 0) this.crew.stop(worker);
      soon ||= worker.load > 0 && worker.backlog < worker.load * SPIN_BELOW_US;
    }
    if (this.#conditions.length > 0) {
      this.#conditions = this.#conditions.filter(({ holds, resolve }) => !holds() || resolve());
    }
    return reports > 0 ? 'again' : soon ? 'spin' : 'sleep';
  }

  maySleep(): boolean {
    const { workers } = this.crew;
    if (this.#unsettled > 0 || this.#conditions.length > 0 || workers.some((worker) => worker.printing)) {
      this.#keepAlive.ref();
    } else {
      this.#keepAlive.unref();
    }
    // A stalled worker rings no bell, so an offer that it may be sitting on needs another look.
    if (!this.#stallTimer && workers.some((worker) => worker.hasOffers) && freeWorker(workers)?.ready) {
      this.#stallTimer = setTimeout(() => {
        this.#stallTimer = undefined;
        this.#pump.kick();
      }, 2 * STALL_MS).unref();
    }
    return true;
  }

  /** A closed pool leaves no wait behind. */
  get finished(): boolean {
    return this.state === 'closed' && this.crew.workers.length === 0;
  }

  #dispatch(): void {
    const { workers, failure } = this.crew;
    const queue = this.#queue;
    const now = performance.now();
    rebalance(workers, queue, now);
    for (let job; (job = queue.peek());) {
      const worker = freeWorker(workers) ?? workerAhead(workers, job, now);
      const stranded = failure !== undefined && !workers.some((each) => each.state === 'serving');
      if (!worker && !stranded && this.board.size > 0) break;
      queue.shift();
      if (worker) this.#offer(worker, job);
      else if (stranded) this.settle(job, false, failure);
      else void this.#runInline(job);
    }
    for (const worker of workers) worker.announce();
  }

  #offer(worker: WorkerLink, job: Job): void {
    try {
      worker.offer(job);
    } catch (cause) {
      this.settle(job, false, uncloneable(`The arguments of "${job.task.name}"`, cause));
    }
  }

  /** Runs a job of a pool that has no workers. Nothing is cloned. */
  async #runInline(job: Job): Promise<void> {
    const { task, args } = job;
    const { signal } = (job.inline = new AbortController());
    this.#inline.add(job);
    try {
      const fn = await task.load();
      signal.throwIfAborted();
      const running = { pool: this.#pool, signal };
      this.settle(
        job,
        true,
        await context.tasks.run(running, callTask, fn, [...task.bound, ...args], task.name, job.causeId),
      );
    } catch (error) {
      this.settle(job, false, error);
    }
    this.#pump.kick();
  }

  #closedError(): HeddleError {
    return new HeddleError('FAILED_PRECONDITION', `The pool "${this.#name}" has been closed. Make a new one.`);
  }
}
