import { declareStat, hostStat } from '@heddle/mem-stats';
import { HeddleError } from '@heddle/types';
import { abandonRun } from '../loops/driver.js';
import type { PoolSettings } from '../options.js';
import { debug } from '../reporting/debug.js';
import type { OwnerFigures } from '../reporting/figures.js';
import type { Board } from '../shared/board.js';
import { Command, type LoopSource } from '../shared/messages.js';
import { Shares } from '../shared/shares.js';
import { MAX_WORKERS } from '../size.js';
import { IdleTimer } from './idle-timer.js';
import { WorkerLink } from './worker-link.js';

/** Workers that may die in a row, outside any task or loop body, before the pool stops replacing them. */
const MAX_UNEXPLAINED_DEATHS = 3;
/** A thread that is inside native code cannot be terminated, and is not waited for beyond this. */
export const TERMINATE_TIMEOUT_MS = 1000;

declareStat('ThreadPool', { releaseOnExit: true });
/** The shared memory of boards, channels and loops, which goes when their owner does. */
const sharedBytes = hostStat('ThreadPool');

/** What a supervisor tells the scheduler. */
export interface SupervisorListener {
  /** Reads what an ended worker had reported, so that the tasks that it finished are not failed. */
  drainReports(worker: WorkerLink): void;
  /**
   * Deals with an ended worker's jobs, and returns whether it had started any.
   *
   * @param loopsStopped Resolves when no thread is left in the body of a loop that the worker was driving.
   */
  recoverJobs(worker: WorkerLink, how: string, cause: unknown, loopsStopped: Promise<unknown>): boolean;
  /** The set of workers has changed. */
  onChange(): void;
}

/** Starts, replaces and retires a pool's workers, and gives each of them every loop. */
export class Supervisor {
  /** Every worker that has not ended. The array is replaced, never changed, so it is safe to iterate. */
  workers: readonly WorkerLink[] = [];
  /** Why workers are missing, once replacing them has been given up. */
  failure: HeddleError | undefined;

  readonly #board: Board;
  readonly #settings: PoolSettings;
  readonly #figures: OwnerFigures;
  readonly #listener: SupervisorListener;
  readonly #idleTimer: IdleTimer;
  readonly #loops = new Map<number, { source: LoopSource; creator: WorkerLink | undefined }>();
  #unexplainedDeaths = 0;

  constructor(board: Board, settings: PoolSettings, figures: OwnerFigures, listener: SupervisorListener) {
    this.#board = board;
    this.#settings = settings;
    this.#figures = figures;
    this.#listener = listener;
    this.#idleTimer = new IdleTimer(this, board, settings.idleTimeout);
    sharedBytes.update(board.memory.byteLength);
  }

  /** The workers that take jobs. */
  get serving(): WorkerLink[] {
    return this.workers.filter((worker) => worker.state === 'serving');
  }

  /** How many workers are kept even if they are idle. */
  get minWorkers(): number {
    return Math.min(this.#settings.minWorkers, this.#board.size);
  }

  /** Whether the pool is elastic and may start another worker. */
  get canGrow(): boolean {
    if (!this.#settings.worker.isElastic || this.failure) return false;
    let serving = 0;
    for (const worker of this.workers) if (worker.state === 'serving') serving++;
    return serving < this.#board.size;
  }

  /** Forgets what is left of a closed pool. */
  release(): void {
    this.#idleTimer.stop();
    for (const id of this.#loops.keys()) this.dropLoop(id);
    sharedBytes.update(-this.#board.memory.byteLength);
  }

  /** Starts or retires workers until `size` are serving, or no more than that in an elastic pool. */
  resize(size: number): void {
    debug('%s: size %d', this.#settings.worker.name, size);
    this.#board.size = size;
    this.failure = undefined;
    for (const worker of this.serving.slice(size)) this.retire(worker, 'the pool has shrunk');
    this.#fill();
  }

  /** Starts one more worker, if the pool can grow. */
  grow(): WorkerLink | undefined {
    return this.canGrow ? this.#start() : undefined;
  }

  /** Grows until `count` workers are serving, as far as the pool can. Returns whether it started any. */
  growTo(count: number): boolean {
    let grew = false;
    while (this.canGrow && this.serving.length < count && this.#start()) grew = true;
    return grew;
  }

  /** Gives a worker no more jobs or loops. The scheduler stops it when it has finished those that it has. */
  retire(worker: WorkerLink, why: string): void {
    if (worker.state !== 'serving') return;
    debug('%s retires, because %s', worker.name, why);
    worker.state = 'retiring';
    this.#board.unlist(worker.seat);
    this.#fill();
    this.#listener.onChange();
  }

  /** A task has finished, which shows that workers can boot, so the count of deaths in a row starts again. */
  noteSuccess(): void {
    this.#unexplainedDeaths = 0;
  }

  /** Tells a worker that holds no jobs to exit. */
  stop(worker: WorkerLink): void {
    worker.state = 'stopping';
    worker.command(Command.Stop);
  }

  /** Ends one worker now, and starts another in its place. */
  kill(worker: WorkerLink): void {
    debug('%s is being killed, to stop an aborted task', worker.name);
    worker.state = 'stopping';
    this.#board.unlist(worker.seat);
    worker.terminate();
    this.#fill();
  }

  /** Ends every worker now, whatever it is doing. */
  terminate(): void {
    this.resize(0);
    for (const worker of this.workers) {
      worker.state = 'stopping';
      worker.terminate();
    }
  }

  /** Gives a loop to every worker, present and future. `creator` is the worker whose loop it is, if not the owner's. */
  addLoop(id: number, source: LoopSource, creator?: WorkerLink): void {
    // A replacement must get what the first workers got, whatever has happened to the originals since.
    if (!creator && this.#board.size > 0) source = structuredClone(source);
    this.#loops.set(id, { source, creator });
    sharedBytes.update(source.shares.byteLength);
    for (const worker of this.workers) this.#sendLoop(worker, id, source);
  }

  loop(id: number): LoopSource | undefined {
    return this.#loops.get(id)?.source;
  }

  dropLoop(id: number): void {
    const loop = this.#loops.get(id);
    if (!loop) return;
    this.#loops.delete(id);
    sharedBytes.update(-loop.source.shares.byteLength);
    for (const worker of this.workers) worker.command(Command.DropLoop, id);
  }

  /** Whether a worker has ended, for an owner that is blocked and so gets no events. If so, it is replaced now. */
  hasDied(seat: number, threadId: number): boolean {
    const worker = this.workers.find((each) => each.threadId === threadId);
    if (!worker) return true;
    const died =
      this.#board.hasDied(seat, threadId) ||
      (!this.#board.isWatchedBySystem(seat) && worker.thread.performance.eventLoopUtilization().idle < 0);
    if (died) this.#handleExit(worker, 'ended inside a loop', undefined, true);
    return died;
  }

  #fill(): void {
    while (this.serving.length < this.minWorkers && !this.failure && this.#start());
  }

  /** Starts a worker in the lowest free seat. */
  #start(): WorkerLink | undefined {
    let seat = 0;
    while (this.workers[seat]?.seat === seat) seat++;
    if (seat >= MAX_WORKERS) return undefined;
    let worker: WorkerLink;
    this.#board.reserve(seat);
    try {
      worker = new WorkerLink(this.#board, seat, this.#settings);
    } catch (cause) {
      this.#board.vacate(seat);
      this.failure = new HeddleError('UNAVAILABLE', `A worker could not be started: ${String(cause)}`, { cause });
      return undefined;
    }
    let error: unknown;
    worker.thread.on('error', (thrown) => (error = thrown));
    worker.thread.on('exit', (code) => {
      this.#handleExit(
        worker,
        error === undefined ? `exited with code ${code}` : `failed with ${String(error)}`,
        error,
      );
    });
    sharedBytes.update(worker.bytes);
    this.workers = [...this.workers, worker].sort((a, b) => a.seat - b.seat);
    for (const [id, { source }] of this.#loops) this.#sendLoop(worker, id, source);
    debug('%s started, as thread %d', worker.name, worker.threadId);
    this.#idleTimer.start();
    callUser(this.#settings.onWorkerStart, worker.thread);
    // This comes last, because adding a `message` listener makes a thread keep the process alive again.
    worker.thread.unref();
    return worker;
  }

  #sendLoop(worker: WorkerLink, id: number, source: LoopSource): void {
    try {
      worker.command(Command.AddLoop, id, source);
    } catch {
      // Only a loop that was made while the pool had no workers can fail to clone. Its caller goes on doing it alone.
    }
  }

  /** @param loopThrows Whether a loop's caller is about to get an error for this death. */
  #handleExit(worker: WorkerLink, how: string, cause: unknown, loopThrows = false): void {
    if (worker.state === 'gone') return;
    debug('%s %s', worker.name, how);
    const died = worker.state !== 'stopping' || cause !== undefined;
    const expected = worker.state !== 'serving';
    const wasInLoop = this.#board.activity(worker.seat) > 0;
    worker.state = 'gone';
    this.#board.vacate(worker.seat);
    this.workers = this.workers.filter((each) => each !== worker);
    sharedBytes.update(-worker.bytes);
    this.#listener.drainReports(worker);
    const orphans = [...this.#loops].filter(([, { creator }]) => creator === worker);
    const loopsStopped = Promise.all(orphans.map(([, { source }]) => abandonRun(new Shares(source.shares), this)));
    for (const [id] of orphans) this.dropLoop(id);
    const wasInTask = this.#listener.recoverJobs(worker, how, cause, loopsStopped);
    if (died) this.#figures.countDeath();
    if (died && !wasInTask && !loopThrows) this.#reportDeath(worker, how, cause);
    if (worker.failure) {
      if (!expected) this.failure = worker.failure;
    } else if (!expected && !wasInLoop && !wasInTask && ++this.#unexplainedDeaths >= MAX_UNEXPLAINED_DEATHS) {
      const message = `The pool's workers keep dying before they run a task. The last one, ${worker.name}, ${how}.`;
      this.failure = new HeddleError('WORKER_DIED', message, { cause });
    }
    this.#fill();
    this.#listener.onChange();
  }

  #reportDeath(worker: WorkerLink, how: string, cause: unknown): void {
    const message = `The worker ${worker.name} ${how}, outside any task.`;
    const error =
      worker.failure ?? new HeddleError('WORKER_DIED', message, cause === undefined ? undefined : { cause });
    const { onWorkerError } = this.#settings;
    if (onWorkerError) return queueMicrotask(() => onWorkerError(error));
    const stack = error.cause instanceof Error ? `${error.cause.stack}\n` : '';
    const detail = `${stack}Give the pool an onWorkerError to handle this yourself.`;
    process.emitWarning(error.message, { code: 'HEDDLE_WORKER_DIED', detail });
  }
}

/** What the callback throws becomes an uncaught exception, and does not interrupt the pool's work. */
function callUser<Value>(callback: ((value: Value) => void) | undefined, value: Value): void {
  try {
    callback?.(value);
  } catch (error) {
    queueMicrotask(() => {
      throw error;
    });
  }
}
