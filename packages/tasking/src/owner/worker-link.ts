import { performance } from 'node:perf_hooks';
import { MessageChannel, type Worker } from 'node:worker_threads';
import type { HeddleError } from '@heddle/types';
import type { PoolSettings } from '../options.js';
import type { Board } from '../shared/board.js';
import { channelMemory, ChannelReader, ChannelWriter } from '../shared/channel.js';
import { Command, WORKER_SETUP, type WorkerSetup } from '../shared/messages.js';
import { RequireGate } from '../shared/require-gate.js';
import type { TaskHandle } from '../tasks/task.js';
import { startWorker } from './entry-point.js';
import { HeldJobs, jobId } from './held-jobs.js';
import type { Job } from './job.js';
import { terminator } from './terminator.js';
import type { TransferListItem } from '../shared/transfer.js';

const TASK_SLOTS = 256;
const COMMAND_SLOTS = 64;
/** Room for a result for every task, and as much again for what tasks ask for. */
const REPORT_SLOTS = 2 * TASK_SLOTS;

/** The owner's end of one worker: its thread, its channels, and the jobs that it holds. */
export class WorkerLink {
  readonly seat: number;
  readonly name: string;
  readonly thread: Worker;
  readonly threadId: number;
  /** Ends the thread, whatever it is doing. */
  readonly terminate: () => void;
  /** The size of its channels. */
  readonly bytes: number;
  readonly reports: ChannelReader;
  readonly jobs = new HeldJobs(TASK_SLOTS);
  /** The tasks that the worker has described and the jobs that it has submitted, by its own numbers. */
  readonly nestedTasks = new Map<number, TaskHandle | Error>();
  readonly nestedJobs = new Map<number, Job[]>();
  /** How many tasks it runs at once. */
  readonly concurrency: number;
  /** The job for whose sake it is being terminated. */
  killedFor: Job | undefined;
  /** Set if its initializer threw. */
  failure: HeddleError | undefined;
  /** How many of its jobs are not waiting for others, and their estimated microseconds. */
  load = 0;
  backlog = 0;
  /** When it last finished a job, or got one with nothing to do. */
  lastProgress = 0;
  /** False while it boots, and after it has left a job unstarted, until it is heard from. */
  ready = false;
  booted = false;
  printing = false;
  /** `retiring` takes no more jobs, `stopping` has been told to exit, and `gone` has ended. */
  state: 'serving' | 'retiring' | 'stopping' | 'gone' = 'serving';

  readonly #board: Board;
  readonly #tasks: ChannelWriter;
  readonly #commands: ChannelWriter;
  readonly #defined = new Set<number>();
  #unannounced = false;

  constructor(board: Board, seat: number, { worker: settings, thread }: PoolSettings) {
    const taskPorts = new MessageChannel();
    const ports = new MessageChannel();
    const [tasks, commands, reports] = [TASK_SLOTS, COMMAND_SLOTS, REPORT_SLOTS].map(channelMemory);
    this.bytes = tasks.byteLength + commands.byteLength + reports.byteLength;
    this.seat = seat;
    this.name = `${settings.name}.${seat}`;
    this.concurrency = settings.tasksPerWorker;
    this.#board = board;
    this.#tasks = new ChannelWriter({ memory: tasks, port: taskPorts.port1 });
    this.#commands = new ChannelWriter({ memory: commands, port: ports.port1 });
    this.reports = new ChannelReader({ memory: reports, port: ports.port1 });
    const gate = new RequireGate();
    const setup: WorkerSetup = {
      kind: WORKER_SETUP,
      name: this.name,
      seat,
      settings,
      board: board.memory,
      requireGate: gate.memory,
      tasks: { memory: tasks, port: taskPorts.port2 },
      commands: { memory: commands, port: ports.port2 },
      reports: { memory: reports, port: ports.port2 },
    };
    const transferList = [taskPorts.port2, ports.port2];
    if (thread.workerData === undefined) {
      this.thread = startWorker({ ...thread, name: this.name, workerData: setup, transferList });
    } else {
      this.thread = startWorker({ ...thread, name: this.name });
      this.thread.postMessage(setup, transferList);
    }
    this.threadId = this.thread.threadId;
    this.terminate = terminator(this.thread, gate);
  }

  /** Whether a job that is offered now can be taken back. */
  get hasCapacity(): boolean {
    return (this.load < TASK_SLOTS || this.load < this.concurrency) && this.#tasks.hasCapacity;
  }

  get takesJobs(): boolean {
    return this.state === 'serving' && this.hasCapacity;
  }

  /** Whether it should start another job without finishing one. */
  get isFree(): boolean {
    return (this.load === 0 || (this.load < this.concurrency && this.ready)) && this.takesJobs;
  }

  /** How many of its jobs it has started. */
  get started(): number {
    return this.jobs.values().filter(({ id }) => !this.#tasks.isOnOffer(id - 1, id)).length;
  }

  /** Whether it holds a job, or has submitted one that would be aborted if it ended now. */
  get hasWork(): boolean {
    return this.jobs.size > 0 || this.nestedJobs.size > 0;
  }

  /** Whether it may hold a job that it has not started. */
  get hasOffers(): boolean {
    return this.load > 0 && this.#tasks.unread > 0;
  }

  /** Sends a command. If `value` cannot be cloned, it throws and has sent nothing. */
  command(kind: number, id = 0, value?: unknown): void {
    if (this.state === 'gone') return;
    this.#commands.write(kind, id, 0, value);
    this.#board.ring(this.seat);
  }

  /** Answers a request with a result, and moves `transfer` with it. It throws as `command` does. */
  resolve(request: number, result: unknown, transfer: TransferListItem[] | undefined): void {
    if (this.state === 'gone') return;
    this.#commands.write(Command.Resolve, request, 0, result, transfer);
    this.#board.ring(this.seat);
  }

  /** Hands over a job, to be followed by `announce`. If its arguments cannot be cloned, it throws and the job stays with the caller. */
  offer(job: Job): void {
    const { definition } = job;
    const { causeId, transfer } = job.options;
    if (!this.#defined.has(definition.id)) {
      this.#commands.write(Command.Define, definition.id, 0, job.task.source());
      this.#defined.add(definition.id);
    }
    job.id = jobId(this.#tasks.tail);
    if (causeId === 0) this.#tasks.writeList(Command.Run, job.id, definition.id, job.args, transfer);
    else this.#tasks.writeList(Command.RunTraced, job.id, definition.id, [causeId, ...job.args], transfer);
    this.#unannounced = true;
    this.jobs.add(job);
    job.worker = this;
    job.cost = definition.cost;
    if (this.load < this.concurrency) this.lastProgress = performance.now();
    this.#count(job, 1);
  }

  /** Rings once for all the jobs offered since the last time. */
  announce(): void {
    if (this.#unannounced) this.#board.ring(this.seat);
    this.#unannounced = false;
  }

  forget(definition: number): void {
    if (this.#defined.delete(definition)) this.command(Command.Forget, definition);
  }

  /** Takes a job back, unless the worker has started it. */
  revoke(job: Job): boolean {
    if (!this.#tasks.revoke(job.id - 1, job.id)) return false;
    this.remove(job);
    return true;
  }

  /** Takes back up to `most` jobs that have not started, newest first. Only those that `which` accepts. */
  recall(most: number, each: (job: Job) => void, which = (job: Job) => job.isMovable): void {
    for (let back = 1, { unread, tail } = this.#tasks; back <= unread && most > 0; back++) {
      const job = this.jobs.get(jobId(tail - back));
      if (!job || !which(job) || !this.revoke(job)) continue;
      most--;
      each(job);
    }
  }

  setWaiting(job: Job, waiting: boolean): void {
    if (job.waiting !== waiting) this.#count(job, waiting ? -1 : 1);
    job.waiting = waiting;
  }

  remove(job: Job): void {
    if (!job.waiting) this.#count(job, -1);
    this.jobs.delete(job);
    job.worker = undefined;
  }

  #count(job: Job, sign: number): void {
    this.load += sign;
    this.backlog += sign * job.cost;
  }
}
