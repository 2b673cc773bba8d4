import { performance } from 'node:perf_hooks';
import { clearTimeout, setInterval, setTimeout } from 'node:timers';
import { HeddleError } from '@heddle/types';
import { AbortWatch } from '../abort-watch.js';
import { context, type TaskContext } from '../context.js';
import { aborted, uncloneable } from '../errors.js';
import { OwnerFigures, type PoolStats } from '../figures.js';
import { LocalGroup } from '../group.js';
import { TaskInterner } from '../interner.js';
import type { PoolSettings } from '../options.js';
import { checkRunOptions, MAX_TIMER_MS, type Pool, type PoolHost, type RunOptions } from '../pool.js';
import { Board, NO_SEAT } from '../shared/board.js';
import { Command, type LoopSource, MAX_COST, nextId } from '../shared/messages.js';
import { type Next, Pump, type Pumped } from '../shared/pump.js';
import type { TaskHandle } from '../task.js';
import { traceSubmit } from '../tracing.js';
import { Crew, type CrewListener, TERMINATE_TIMEOUT_MS } from './crew.js';
import { InlineWorker } from './inline.js';
import { type Definition, HANDED_OVER, Job, JobQueue, type Terms, termsOf, TICK_MASK } from './job.js';
import { freeWorker, rebalance, STALL_MS, workerAhead } from './placement.js';
import { readReports } from './reports.js';
import { Room } from './room.js';
import type { WorkerLink } from './worker-link.js';

/** The owner spins for a result only if it expects one within this many microseconds. */
const SPIN_BELOW_US = 50;
/**
 * A caller that submits this many tasks without a pause takes a step itself. Workers then work while it submits, and
 * most jobs settle before the collector has had to copy them.
 */
const BURST = 256;

/** The owner's side of a pool: it takes jobs, places them on workers, and settles each exactly once. */
export class Scheduler implements PoolHost, Pumped, CrewListener {
  readonly board = new Board();
  readonly seat = NO_SEAT;
  readonly cpus: number;
  readonly bodyContext: TaskContext;
  readonly crew: Crew;
  readonly inline: InlineWorker;
  /** What finalizers have thrown since the close began. */
  readonly finalizerErrors: unknown[] = [];
  /** The default pool's groups, by id. */
  readonly groups = new Map<number, LocalGroup>();
  /** While `closing`, only what running tasks submit is taken. */
  state: 'open' | 'closing' | 'closed' = 'open';

  readonly #pool: Pool;
  readonly #settings: PoolSettings;
  readonly #figures: OwnerFigures;
  /** Absent if the queue has no bound. */
  readonly #room: Room | undefined;
  readonly #queue = new JobQueue();
  /** Jobs for one seat each, which that worker has had no room for yet. */
  #pinned: Job[] = [];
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
  /** Submissions since the last step. */
  #burst = 0;
  #lastDefinition = 0;

  constructor(pool: Pool, settings: PoolSettings) {
    this.#pool = pool;
    this.#settings = settings;
    this.#figures = new OwnerFigures(settings.worker.name);
    this.#room = settings.maxQueue < Infinity ? new Room(() => this.#places) : undefined;
    this.cpus = settings.worker.cpus;
    this.bodyContext = { pool, signal: new AbortController().signal };
    this.inline = new InlineWorker(this, settings.worker);
    this.crew = new Crew(this.board, settings, this);
    this.#pump = context.tasks.exit(() => new Pump(this.#bell, this, this.cpus));
  }

  get isFull(): boolean {
    return this.#places <= 0 && !this.#isNested;
  }

  get isIdle(): boolean {
    return this.#unsettled === 0;
  }

  checkOpen(): void {
    if (this.state === 'closed') throw this.#closedError();
  }

  submit(task: TaskHandle, args: unknown[], options: RunOptions | undefined): Promise<unknown> {
    if (this.state !== 'open' && !this.#isNested) throw this.#closedError();
    if (options) checkRunOptions(task, options);
    if (this.#room && !this.#isNested && !this.#room.take()) {
      const { worker, maxQueue } = this.#settings;
      const message = `The queue of the pool "${worker.name}" is full, at ${maxQueue}. Await pool.waitForRoom() first.`;
      throw new HeddleError('RESOURCE_EXHAUSTED', message);
    }
    const outcome = this.enqueue(task, args.slice(), termsOf(options, traceSubmit(task.name, args)));
    if (++this.#burst >= BURST && this.board.size > 0) this.#pump.stepNow();
    return outcome;
  }

  submitToAll(task: TaskHandle, args: unknown[], options: RunOptions): Promise<unknown[]> {
    if (this.state !== 'open' && !this.#isNested) throw this.#closedError();
    return this.enqueueOnAll(task, args.slice(), termsOf(options, traceSubmit(task.name, args)));
  }

  waitForRoom(signal: AbortSignal | undefined): Promise<void> {
    if (this.#isNested) return Promise.resolve();
    if (this.state !== 'open') throw this.#closedError();
    return this.#room?.wait(signal) ?? Promise.resolve();
  }

  stats(): PoolStats {
    const { workers } = this.crew;
    const running = workers.reduce((sum, worker) => sum + worker.started, this.inline.jobs.size);
    this.#figures.publish();
    return this.#figures.read(
      running,
      workers.map((worker) => worker.threadId),
    );
  }

  /** Takes a job, adds it to `made`, and hands it over at once if it is next and a worker is free. It keeps `args`. */
  enqueue(task: TaskHandle, args: unknown[], terms: Terms, made?: Job[]): Promise<unknown> {
    this.checkOpen();
    const job = new Job(task, this.#definitions.get(task), args, terms);
    const promise = new Promise((resolve) => (job.resolve = resolve));
    made?.push(job);
    if (terms.signal) this.#signals.add(terms.signal, job);
    this.#unsettled++;
    this.#figures.submitted++;
    this.#pump.kick();
    this.#retry();
    const worker = terms.seat !== undefined || this.#queue.peek() ? undefined : freeWorker(this.crew.workers);
    if (worker) {
      this.#figures.waitTimes.observe(0);
      this.#offer(worker, job, 0);
      worker.announce();
    } else {
      job.queuedAt = (performance.now() * 1000) & TICK_MASK;
      if (terms.seat === undefined) this.#queue.push(job);
      else this.#pinned.push(job);
    }
    return promise;
  }

  /** Takes one job for each worker. */
  enqueueOnAll(task: TaskHandle, args: unknown[], terms: Terms, made?: Job[]): Promise<unknown[]> {
    this.checkOpen();
    this.#retry();
    if (this.crew.failure) throw this.crew.failure;
    const group = new LocalGroup(this.#pool);
    for (const { seat, state } of this.crew.workers) {
      if (state === 'serving') void group.add(this.enqueue(task, args, { ...terms, seat }, made));
    }
    return group.join();
  }

  settle(job: Job, ok: boolean, outcome: unknown): void {
    const { resolve, terms } = job;
    if (!resolve) return;
    job.resolve = undefined;
    if (job.worker) job.worker.remove(job);
    else this.inline.jobs.delete(job);
    if (terms.signal) this.#signals.delete(terms.signal, job);
    this.#unsettled--;
    if (ok) {
      this.#figures.completed++;
      return resolve(outcome);
    }
    this.#figures.failed++;
    // The task's own abort error does not know the submitter's reason.
    const stopped = outcome instanceof HeddleError && outcome.code === 'ABORTED';
    // A job keeps no function for rejecting, which would be a fifth of its size. A thenable is handed one.
    resolve({
      then: (_: unknown, reject: (error: unknown) => void) => reject(stopped ? (job.abortError ?? outcome) : outcome),
    });
  }

  /** Drops a job that has not started, and tells one that has. */
  abort(job: Job, error: Error): void {
    if (job.settled || job.abortError) return;
    job.abortError = error;
    const { worker, terms } = job;
    const inline = this.inline.jobs.get(job);
    if (inline) {
      inline.abort(error);
    } else if (worker && !worker.revoke(job)) {
      worker.command(Command.Abort, job.id);
      const { killAfter = Infinity } = terms;
      if (killAfter <= MAX_TIMER_MS) setTimeout(() => this.#kill(job), killAfter).unref();
    } else {
      this.settle(job, false, error);
    }
    this.#pump.kick();
  }

  /** Rejects every job, wherever it is. */
  rejectAll(error: Error): void {
    const held = this.crew.workers.flatMap((worker) => worker.jobs.values());
    for (const job of [...this.inline.jobs.keys(), ...held, ...this.#pinned.splice(0)]) {
      this.inline.jobs.get(job)?.abort(error);
      this.settle(job, false, error);
    }
    for (let job; (job = this.#queue.shift());) this.settle(job, false, error);
    this.#pump.kick();
  }

  beginClosing(): void {
    this.state = 'closing';
    this.#room?.rejectAll(this.#closedError());
  }

  /** Nobody awaits a resize, so a finalizer's error is then a warning. */
  finalizerFailed(error: unknown): void {
    if (this.state !== 'open') this.finalizerErrors.push(error);
    else process.emitWarning(`The finalizer of the pool "${this.#settings.worker.name}" failed: ${String(error)}`);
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
    this.#figures.publish();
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
    const requeue = (job: Job) => {
      if (job.isMovable) this.#queue.unshift(job);
      else if (job.terms.seat !== undefined) this.#pinned.unshift(job);
      else this.settle(job, false, worker.failure ?? died(job, 'before it started'));
    };
    const died = ({ task }: Job, when: string) => {
      const message = `The worker ${worker.name} ${worker.killedFor ? 'was killed to stop another task' : how} ${when} "${task.name}".`;
      return new HeddleError('WORKER_DIED', message, cause === undefined ? undefined : { cause });
    };
    worker.recall(Infinity, requeue, true);
    const lost = worker.jobs.values();
    for (const job of lost) {
      const error = (job === worker.killedFor && job.abortError) || died(job, 'while it was running');
      worker.remove(job);
      // Its outcome is fixed, so a later abort must not settle it early.
      job.abortError = error;
      void quiet.then(() => {
        this.settle(job, false, error);
        this.#pump.kick();
      });
    }
    for (const orphan of [...worker.nestedJobs.values()].flat()) this.abort(orphan, aborted(orphan.task.name));
    return lost.length > 0;
  }

  step(): Next {
    this.#burst = 0;
    let reports = 0;
    for (const worker of this.crew.workers) reports += readReports(this, worker);
    if (this.#unsettled > 0) this.#dispatch();
    this.#room?.admit();
    this.#figures.publish();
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
    if (this.#pinned.length > 0) this.#pinned = this.#pinned.filter((job) => !this.#placePinned(job, now));
    for (let job; (job = queue.peek());) {
      const worker = freeWorker(workers) ?? workerAhead(workers, job, now);
      const stranded = failure !== undefined && !workers.some((each) => each.state === 'serving');
      if (!worker && !stranded && this.board.size > 0) break;
      queue.shift();
      if (worker) this.#offer(worker, job, now);
      else if (stranded) this.settle(job, false, failure);
      else this.#runInline(job);
    }
    for (const worker of workers) worker.announce();
  }

  /** Offers a job to the worker in its seat, who may be a replacement. Returns false if it must wait for room. */
  #placePinned(job: Job, now: number): boolean {
    if (job.settled) return true;
    const worker = this.crew.workers.find(({ seat }) => seat === job.terms.seat);
    if (worker && worker.state !== 'stopping') {
      if (!worker.hasRoom) return false;
      this.#offer(worker, job, now);
    } else {
      const message = `The worker that was to run "${job.task.name}" ended first.`;
      this.settle(job, false, this.crew.failure ?? new HeddleError('WORKER_DIED', message));
    }
    return true;
  }

  #offer(worker: WorkerLink, job: Job, now: number): void {
    if (job.queuedAt !== HANDED_OVER) {
      this.#figures.waitTimes.observe(((((now * 1000) & TICK_MASK) - job.queuedAt) & TICK_MASK) / 1e6);
      job.queuedAt = HANDED_OVER;
    }
    try {
      worker.offer(job);
    } catch (cause) {
      this.settle(job, false, uncloneable(`The arguments of "${job.task.name}"`, cause));
    }
  }

  #runInline(job: Job): void {
    const settle = (ok: boolean) => (outcome: unknown) => {
      this.settle(job, ok, outcome);
      this.#pump.kick();
    };
    this.inline.run(job).then(settle(true), settle(false));
  }

  /** Terminates the worker of an aborted job that is still running. The job settles once the thread has ended. */
  #kill(job: Job): void {
    const { worker } = job;
    if (!worker) return;
    // Once nothing is on offer, the worker can start nothing new, even if the job ends at this instant.
    worker.recall(Infinity, (each) => this.#queue.unshift(each));
    readReports(this, worker);
    this.#pump.kick();
    if (job.settled) return;
    worker.killedFor ??= job;
    this.crew.kill(worker);
    setTimeout(() => {
      if (job.worker) this.settle(job, false, job.abortError);
      this.#pump.kick();
    }, TERMINATE_TIMEOUT_MS).unref();
  }

  /** Each new job earns a pool that has given up on its workers one more try. */
  #retry(): void {
    if (this.crew.failure) this.crew.resize(this.board.size);
  }

  /** How many more jobs the bound allows. */
  get #places(): number {
    const { maxQueue, worker } = this.#settings;
    return maxQueue + Math.max(1, this.board.size) * worker.tasksPerWorker - this.#unsettled;
  }

  /** Whether the caller is a task of this pool, which can be so on the owner only at size 0. */
  get #isNested(): boolean {
    return context.tasks.getStore()?.pool === this.#pool;
  }

  #closedError(): HeddleError {
    return new HeddleError(
      'FAILED_PRECONDITION',
      `The pool "${this.#settings.worker.name}" has been closed. Make a new one.`,
    );
  }
}
