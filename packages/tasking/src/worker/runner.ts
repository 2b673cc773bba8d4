import { performance } from 'node:perf_hooks';
import { context } from '../context.js';
import { uncloneable } from '../errors.js';
import type { WorkerSettings } from '../options.js';
import type { Pool } from '../pool.js';
import { WorkerFigures } from '../reporting/figures.js';
import { callTask } from '../reporting/tracing.js';
import { BUSY, FREE } from '../shared/board.js';
import { ChannelReader, Unreadable } from '../shared/channel.js';
import type { Doorbell } from '../shared/doorbell.js';
import { Command, DRIVE_LOOP_MODULE, type LoopSource, Report, type WorkerSetup } from '../shared/messages.js';
import { type Next, Pump, type Pumped } from '../shared/pump.js';
import { WORKER_BLOCKS } from '../shared/short-wait.js';
import { packThrown } from '../shared/thrown.js';
import { callHook } from '../tasks/hooks.js';
import { type Callable, TaskHandle, type TaskSource } from '../tasks/task.js';
import { LoopHelper } from './loop-helper.js';
import type { OwnerLink } from './owner-link.js';
import { RecycleLimits } from './recycling.js';
import { type TaskHost, WorkerTask } from './worker-task.js';

/** After a longer task than this, spinning saves little, and may take the CPU that the owner needs for the result. */
const SPIN_AFTER_US = 500;
const MAX_REPORTED_US = 1e9;

/** A worker's main loop: it obeys commands, runs tasks, and helps with loops in between. */
export class Runner implements Pumped, TaskHost {
  readonly pool: Pool;
  readonly loops: LoopHelper;
  readonly #owner: OwnerLink;
  readonly #settings: WorkerSettings;
  readonly #figures: WorkerFigures;
  readonly #bell: Doorbell;
  readonly #pump: Pump;
  readonly #tasks: ChannelReader;
  readonly #commands: ChannelReader;
  readonly #definitions = new Map<number, TaskHandle | Unreadable>();
  /** Tasks that have returned a promise, and the one that has been called and has not returned. */
  readonly #suspended = new Map<number, WorkerTask>();
  #calling: WorkerTask | undefined;
  /** How many tasks are under way and not waiting for others. Another starts only below `tasksPerWorker`. */
  #active = 0;
  /** While a task waits for its module, no other starts: the first may prove synchronous, and hold up the second. */
  #loading = false;
  /** Absent if the pool recycles no workers, or this one has asked to be recycled. */
  #limits: RecycleLimits | undefined;
  /** True from asking to be recycled until the owner has taken back the tasks that were sent ahead. */
  #paused = false;
  #finishedAt = 0;
  /** Whether the last thing done was a short task, after which another is likely. */
  #expectsTask = false;
  #answered = false;
  #phase: 'serving' | 'stopping' | 'finalizing' = 'serving';
  #printing = false;
  /** What the board says of this worker, or undefined if the loop helper wrote it last. */
  #activity: number | undefined = BUSY;

  constructor(pool: Pool, owner: OwnerLink, setup: WorkerSetup) {
    this.pool = pool;
    this.#owner = owner;
    this.#settings = setup.settings;
    this.#limits = RecycleLimits.of(setup.settings);
    this.#figures = new WorkerFigures(setup.settings.name);
    this.#bell = owner.board.doorbell(owner.seat);
    this.#pump = new Pump(this.#bell, this, owner.cpus, WORKER_BLOCKS);
    this.#tasks = new ChannelReader(setup.tasks);
    this.#commands = new ChannelReader(setup.commands);
    this.loops = new LoopHelper(owner, this.#bell, this.#figures);
    this.#pump.kick();
  }

  step(deadline: number): Next {
    const seen = this.#bell.count;
    this.readCommands();
    if (this.#phase === 'stopping') void this.#finalize();
    if (this.#answered) {
      // Tasks that were waiting go on before a new one starts.
      this.#answered = false;
      return 'yield';
    }
    const hasCapacity = !this.#loading && this.#active < this.#settings.tasksPerWorker;
    if (hasCapacity) this.#recycleIfDue();
    if (hasCapacity && !this.#paused && this.#tasks.next()) {
      do this.#start();
      while (this.#suspended.size === 0 && this.#finishedAt < deadline && !this.#paused && this.#tasks.next());
      return 'again';
    }
    const idle = this.#suspended.size === 0;
    if (this.loops.isWanted()) {
      this.loops.help(seen, deadline, idle);
      this.#expectsTask = false;
      // Between two turns the worker still counts as the loop's, so that the next run picks it again.
      this.#activity = undefined;
      return 'again';
    }
    this.#setActivity(this.#active > 0 ? BUSY : FREE);
    return idle && this.#expectsTask && !this.#printing ? 'spin' : 'sleep';
  }

  maySleep(): boolean {
    this.#expectsTask = false;
    return !this.loops.findInvitation();
  }

  readCommands(): void {
    const commands = this.#commands;
    while (commands.next()) {
      const { kind, id } = commands;
      const value = commands.take();
      switch (kind) {
        case Command.Define:
          this.#definitions.set(id, value instanceof Unreadable ? value : this.#define(value as TaskSource));
          break;
        case Command.Forget:
          this.#definitions.delete(id);
          break;
        case Command.Abort:
          (this.#calling?.job === id ? this.#calling : this.#suspended.get(id))?.abort();
          break;
        case Command.Resolve:
        case Command.Reject:
          this.#owner.complete(id, kind === Command.Resolve, value);
          this.#answered = true;
          break;
        case Command.AddLoop:
          if (!(value instanceof Unreadable)) this.loops.add(id, value as LoopSource, () => this.#pump.kick());
          break;
        case Command.DropLoop:
          this.loops.drop(id);
          break;
        case Command.Drain:
          this.#paused = false;
          break;
        case Command.Stop:
          this.#phase = 'stopping';
          break;
      }
    }
  }

  setWaiting(task: WorkerTask, waiting: boolean): void {
    task.waiting = waiting;
    this.#active += waiting ? -1 : 1;
    if (!waiting) this.#setActivity(BUSY);
    this.#owner.report(Report.Waiting, task.job, waiting ? 1 : 0);
    this.#pump.kick();
  }

  /** The worker goes on stepping meanwhile, so that a finalizer that submits a task gets its answer. */
  async #finalize(): Promise<void> {
    this.#phase = 'finalizing';
    try {
      await callHook(this.#settings.finalizer);
    } catch (error) {
      this.#owner.report(Report.FinalizerThrew, 0, 0, packThrown(error));
    }
    process.exit(0);
  }

  /** Called only when the worker could start a task, so that with its replacement the pool runs no more than before. */
  #recycleIfDue(): void {
    if (!this.#limits?.reached) return;
    this.#owner.report(Report.Recycle, 0, 0, this.#limits.reached);
    this.#limits = undefined;
    this.#paused = true;
  }

  #define(source: TaskSource): TaskHandle {
    return new TaskHandle(source, source.module === DRIVE_LOOP_MODULE ? (this.loops.drive as Callable) : undefined);
  }

  /** Starts the task that has just been read. */
  #start(): void {
    const { kind, id, detail, claimed } = this.#tasks;
    const args = this.#tasks.take();
    // The owner took this task back. It must hear that the worker is responsive again, and that the slot is free.
    if (!claimed) return this.#owner.report(Report.Ready);
    this.#setActivity(BUSY);
    this.#active++;
    this.#limits?.taskStarted();
    // The task exists before its definition is read, because an abort may be among the same commands.
    const task = (this.#calling = new WorkerTask(this, id));
    this.readCommands();
    const handle = this.#definitions.get(detail) as TaskHandle | Unreadable;
    if (handle instanceof TaskHandle) task.name = handle.name;
    const unreadable = handle instanceof Unreadable ? handle : args instanceof Unreadable ? args : undefined;
    if (unreadable) return this.#finish(task, false, uncloneable(`The arguments of "${task.name}"`, unreadable.cause));
    if (kind === Command.RunTraced) task.causeId = (args as unknown[]).shift() as number;
    this.#run(task, handle as TaskHandle, args as unknown[]);
  }

  #run(task: WorkerTask, handle: TaskHandle, args: unknown[]): void {
    const { fn, bound } = handle;
    if (!fn) {
      this.#suspended.set(task.job, task);
      this.#loading = true;
      const after = (next: () => void) => {
        this.#loading = false;
        next();
        this.#pump.kick();
      };
      handle.load().then(
        () => after(() => this.#run(task, handle, args)),
        (error: unknown) => after(() => this.#finish(task, false, error)),
      );
      return;
    }
    let result: unknown;
    this.#calling = task;
    this.#figures.begin((task.startedAt = performance.now()));
    try {
      result = context.tasks.run(
        task,
        callTask,
        fn,
        bound.length > 0 ? [...bound, ...args] : args,
        task.name,
        task.causeId,
      );
      if (typeof (result as PromiseLike<unknown> | undefined)?.then === 'function') {
        this.#suspended.set(task.job, task);
        return void Promise.resolve(result).then(
          (value) => this.#finish(task, true, value),
          (error: unknown) => this.#finish(task, false, error),
        );
      }
    } catch (error) {
      return this.#finish(task, false, error);
    } finally {
      this.#calling = undefined;
    }
    this.#finish(task, true, result);
  }

  #finish(task: WorkerTask, ok: boolean, outcome: unknown): void {
    task.finished = true;
    if (!task.waiting) this.#active--;
    this.#finishedAt = performance.now();
    let cost = MAX_REPORTED_US;
    if (task.startedAt > 0) {
      const ms = this.#finishedAt - task.startedAt;
      cost = Math.min(cost, Math.ceil(ms * 1000));
      this.#figures.end(this.#finishedAt);
      this.#figures.finishedTask(ms);
    }
    this.#expectsTask = cost < SPIN_AFTER_US;
    this.#holdForOutput();
    // Before the result, so that the owner does not answer that with another task.
    this.#limits?.taskFinished();
    this.#recycleIfDue();
    // Before the report, so that a loop that the owner starts next finds this worker available.
    if (this.#active === 0) this.#setActivity(FREE);
    try {
      const moved = task.moved && [...task.moved];
      if (!ok) this.#owner.report(Report.Threw, task.job, cost, packThrown(outcome));
      else if (moved) this.#owner.report(Report.Moved, task.job, cost, [outcome, moved], moved);
      else this.#owner.report(Report.Returned, task.job, cost, outcome);
    } catch (cause) {
      this.#owner.report(Report.Threw, task.job, cost, packThrown(uncloneable(`The result of "${task.name}"`, cause)));
    }
    if (this.#suspended.size > 0 && this.#suspended.delete(task.job)) this.#pump.kick();
  }

  /** A worker's output passes through the owner's event loop, so the process must not exit before it has. */
  #holdForOutput(): void {
    const { stdout, stderr } = process;
    if (this.#printing || stdout.writableLength + stderr.writableLength === 0) return;
    this.#printing = true;
    this.#owner.report(Report.Printing, 0, 1);
    const poll = setInterval(() => {
      if (stdout.writableLength + stderr.writableLength > 0) return;
      clearInterval(poll);
      this.#printing = false;
      this.#owner.report(Report.Printing, 0, 0);
    }, 1);
  }

  #setActivity(activity: number): void {
    if (activity !== this.#activity) this.#owner.board.setActivity(this.#owner.seat, (this.#activity = activity));
  }
}
