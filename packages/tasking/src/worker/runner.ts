import { performance } from 'node:perf_hooks';
import { context } from '../context.js';
import { packThrown, uncloneable } from '../errors.js';
import type { Pool } from '../pool.js';
import { BUSY, FREE } from '../shared/board.js';
import { ChannelReader, Unreadable } from '../shared/channel.js';
import type { Doorbell } from '../shared/doorbell.js';
import { Command, DRIVE_LOOP_MODULE, type LoopSource, MAX_COST, Report, type WorkerSetup } from '../shared/messages.js';
import { type Next, Pump, type Pumped } from '../shared/pump.js';
import { type Callable, TaskHandle, type TaskSource } from '../task.js';
import { callTask } from '../tracing.js';
import { LoopHelper } from './loop-helper.js';
import type { OwnerLink } from './owner-link.js';
import { type TaskHost, WorkerTask } from './worker-task.js';

/** After a longer task than this, spinning saves little, and may take the CPU that the owner needs for the result. */
const SPIN_AFTER_US = 500;

/** A worker's main loop: it obeys commands, runs tasks one at a time, and helps with loops in between. */
export class Runner implements Pumped, TaskHost {
  readonly pool: Pool;
  readonly loops: LoopHelper;
  readonly #owner: OwnerLink;
  readonly #bell: Doorbell;
  readonly #pump: Pump;
  readonly #tasks: ChannelReader;
  readonly #commands: ChannelReader;
  readonly #definitions = new Map<number, TaskHandle | Unreadable>();
  /** Tasks that have returned a promise, and the one that has been called and has not returned. */
  readonly #suspended = new Map<number, WorkerTask>();
  #calling: WorkerTask | undefined;
  /** How many tasks are under way and not waiting for others. Another starts only when there is none. */
  #active = 0;
  #finishedAt = 0;
  /** Whether the last thing done was a short task, after which another is likely. */
  #expectsTask = false;
  #answered = false;
  #stopping = false;
  #printing = false;
  /** What the board says of this worker, or undefined if the loop helper wrote it last. */
  #activity: number | undefined = BUSY;

  constructor(pool: Pool, owner: OwnerLink, setup: WorkerSetup) {
    this.pool = pool;
    this.#owner = owner;
    this.#bell = owner.board.doorbell(owner.seat);
    this.#pump = new Pump(this.#bell, this, owner.cpus);
    this.#tasks = new ChannelReader(setup.tasks);
    this.#commands = new ChannelReader(setup.commands);
    this.loops = new LoopHelper(owner, this.#bell);
    this.#pump.kick();
  }

  step(deadline: number): Next {
    const seen = this.#bell.count;
    this.readCommands();
    if (this.#stopping) process.exit(0);
    if (this.#answered) {
      // Tasks that were waiting go on before a new one starts.
      this.#answered = false;
      return 'yield';
    }
    if (this.#active === 0 && this.#tasks.next()) {
      do this.#start();
      while (this.#suspended.size === 0 && this.#finishedAt < deadline && this.#tasks.next());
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
    return idle && this.#expectsTask ? 'spin' : 'sleep';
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
          this.#owner.settle(id, kind === Command.Resolve, value);
          this.#answered = true;
          break;
        case Command.AddLoop:
          if (!(value instanceof Unreadable)) this.loops.add(id, value as LoopSource, () => this.#pump.kick());
          break;
        case Command.DropLoop:
          this.loops.drop(id);
          break;
        case Command.Stop:
          this.#stopping = true;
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

  #define(source: TaskSource): TaskHandle {
    return new TaskHandle(source, source.module === DRIVE_LOOP_MODULE ? (this.loops.drive as Callable) : undefined);
  }

  /** Starts the task that has just been read. */
  #start(): void {
    const { kind, id, detail, claimed } = this.#tasks;
    const args = this.#tasks.take();
    // The owner may have given up on this worker, or be waiting for the room that a revoked task took.
    if (!claimed) return this.#owner.report(Report.Ready);
    this.#setActivity(BUSY);
    this.#active++;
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
      handle.load().then(
        () => this.#run(task, handle, args),
        (error: unknown) => this.#finish(task, false, error),
      );
      return;
    }
    let result: unknown;
    this.#calling = task;
    task.startedAt = performance.now();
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
    const cost = Math.min(MAX_COST, Math.ceil((this.#finishedAt - task.startedAt) * 1000));
    this.#expectsTask = cost < SPIN_AFTER_US;
    this.#holdForOutput();
    // Before the report, so that a loop that the owner starts next finds this worker available.
    if (this.#active === 0) this.#setActivity(FREE);
    try {
      this.#owner.report(ok ? Report.Returned : Report.Threw, task.job, cost, ok ? outcome : packThrown(outcome));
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
