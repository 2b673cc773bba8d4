// A *team* is a native thread pool: a few plain system threads that run nothing but machine code. Starting one takes
// microseconds and next to no memory, where a Worker takes 60 ms and 16 MiB. So the main thread uses its team for as
// long as the default pool has not been started. The leader is the caller, or for an asynchronous run one of libuv's
// threads.
//
// Only Linux has teams, and only its main thread. A Worker can be terminated without running any clean-up, which would
// free its heap while the team's threads were still running code in it.
import { setInterval } from 'node:timers';
import { isMainThread } from 'node:worker_threads';
import { defaultPoolSize, threadPoolState } from '@heddle/tasking';
import { FIXED_BYTES, LEAD_TEAM_ADDRESS, THREAD_ADDRESS } from './fixed-addresses.js';
import { clientOf, type HeapClient } from './heap-client.js';
import { getHeap } from './heap.js';
import { type Engine, FAULT_SIZE, frameArguments } from './program.js';
import type { Run } from './run.js';
import { Control, Header, RANGE_BYTES, StepKind } from './step-table.js';
import { loadSystem } from './system/load.js';
import type { System, Threads } from './system/system.js';
import { MOST_TEAM_THREADS, TeamField } from './team-layout.js';
import type { ThreadOptions } from './workers.js';

/**
 * The leader checks the run's fault record after each step. Writing this there makes it return, which is how a run is
 * aborted.
 */
const CANCELLED = 2 ** 32 - 1;

const control = (field: keyof typeof Control): number => TeamField.control + Control[field];

/** A kernel that the helpers work on while the caller does other things. */
export interface PostedKernel {
  /** Runs one chunk of items on this thread, if any is unclaimed. Returns whether all chunks have finished. */
  help(): boolean;
  isDone(): boolean;
}

export class Team {
  /** The threads of a run that names no number, its leader included. */
  readonly size: number;
  readonly #threads: Threads;
  readonly #client: HeapClient = clientOf(getHeap().memory);
  readonly #longs = new BigInt64Array(this.#client.buffer, 0, FIXED_BYTES / 8);
  readonly #joins: (() => void)[] = [];
  /** The frame of the asynchronous run under way. */
  #frame: number | undefined;
  #posted: PostedKernel | undefined;
  isClosed = false;

  constructor(size: number, threads: Threads) {
    this.#threads = threads;
    this.size = size;
    this.#client.words[(TeamField.noSteps + Header.kind) / 4] = StepKind.exit;
    process.once('exit', () => this.#close());
    // This timer never fires. It keeps the team, and so the heap that holds its threads' code, from being collected
    // when a test runner drops this module.
    setInterval(() => this, 2 ** 31 - 1).unref();
  }

  /** Whether an asynchronous run is under way. The team can take no other work until that has ended. */
  get isBusy(): boolean {
    return this.#frame !== undefined;
  }

  /** Runs steps from `index` on, up to one that JavaScript must run or a fault. It gives the position of the next. */
  runSync(run: Run, index: number): number {
    this.#describe(run, index);
    this.#lead();
    return this.#client.words[control('step') / 4];
  }

  /** Like `runSync`, but off this thread. It also ends, after its current step, when the run's signal aborts. */
  async run(run: Run, index: number): Promise<number> {
    this.#describe(run, index);
    const cancel = (): void => this.#cancel();
    this.#frame = run.frame;
    run.signal?.addEventListener('abort', cancel);
    try {
      await this.#client.callAsync(LEAD_TEAM_ADDRESS, TeamField.control, 0, 1);
    } finally {
      this.#frame = undefined;
      run.signal?.removeEventListener('abort', cancel);
    }
    return this.#client.words[control('step') / 4];
  }

  /**
   * Starts a kernel on the helpers, in chunks of `grain` items. Its memory is in use until `help` has returned true.
   */
  post(code: number, args: number, items: number, grain: number, wanted: number): PostedKernel {
    const [{ words }, longs] = [this.#client, this.#longs];
    const threads = this.#admit(wanted);
    const chunks = Math.ceil(items / grain);
    const fields = { table: TeamField.noSteps, step: 0, code, arguments: args, grain, items, stride: 0 };
    for (const [field, value] of Object.entries(fields)) words[control(field as keyof typeof Control) / 4] = value;
    const due = (longs[control('due') / 8] += BigInt(chunks));
    const ranges = Array.from({ length: threads }, (_, i) => control('ranges') + RANGE_BYTES * i);
    const boundary = (i: number): bigint => BigInt(Math.ceil((chunks * i) / ranges.length));
    ranges.forEach((range, i) => Atomics.store(longs, range / 8, boundary(i) | (boundary(i + 1) << 32n)));
    this.#lead();

    const isDone = (): boolean => Atomics.load(longs, control('done') / 8) >= due;
    const help = (): boolean => {
      if (isDone()) return true;
      for (; ranges.length > 0; ranges.shift()) {
        const range = Atomics.add(longs, ranges[0] / 8, 1n);
        const chunk = Number(range & 0xffffffffn);
        if (chunk >= Number(range >> 32n)) continue;
        this.#client.caller('native')(code, args, chunk * grain, Math.min((chunk + 1) * grain, items));
        Atomics.add(longs, control('done') / 8, 1n);
        return false;
      }
      return isDone();
    };
    return (this.#posted = { help, isDone });
  }

  #lead(): void {
    this.#client.caller('native')(LEAD_TEAM_ADDRESS, TeamField.control, 0, 1);
  }

  #describe({ program, frame, threads }: Run, index: number): void {
    const { words } = this.#client;
    this.#admit(Math.min(threads, program.mostThreads));
    words[control('table') / 4] = program.stepTable;
    words[control('frame') / 4] = frame;
    words[control('values') / 4] = frame + frameArguments(program);
    words[control('step') / 4] = index;
  }

  /** Finishes any posted kernel, and lets up to `wanted` threads into the runner. It gives how many there are. */
  #admit(wanted: number): number {
    const { words } = this.#client;
    while (this.#posted?.help() === false);
    this.#posted = undefined;
    const threads = Math.min(wanted, this.#start(Math.min(wanted, this.size)));
    // With one thread the leader shares no step, so helpers that are still awake need not be sent away.
    if (threads > 1 && threads !== words[control('sharers') / 4]) {
      this.#dismiss();
      words[control('isOver') / 4] = 0;
      words[control('sharers') / 4] = threads;
      Atomics.store(words, TeamField.admitted / 4, threads);
    }
    return (words[control('threads') / 4] = threads);
  }

  /** Starts helpers until there are this many threads, or the system refuses. It gives how many there are. */
  #start(threads: number): number {
    const joins = this.#joins;
    while (joins.length + 1 < threads) {
      const number = joins.length + 1;
      const join = this.#threads.startThread(getHeap().bytes(THREAD_ADDRESS, 1), number, `heddle-${number}`);
      if (!join) break;
      joins.push(join);
    }
    return joins.length + 1;
  }

  /** Returns once no helper is in the runner, and none will enter it. */
  #dismiss(): void {
    const { words } = this.#client;
    Atomics.store(words, TeamField.admitted / 4, 0);
    Atomics.store(words, control('isOver') / 4, 1);
    while (Atomics.load(words, TeamField.awake / 4) !== 0);
  }

  #cancel(): void {
    if (this.#frame !== undefined) Atomics.store(this.#client.words, (this.#frame + FAULT_SIZE) / 4, CANCELLED);
  }

  #close(): void {
    const { words } = this.#client;
    this.isClosed = true;
    this.#cancel();
    Atomics.store(words, TeamField.isClosed / 4, 1);
    this.#dismiss();
    Atomics.add(words, TeamField.generation / 4, 1);
    this.#threads.wakeAll(getHeap().bytes(TeamField.generation, 4));
    for (const join of this.#joins.splice(0)) join();
  }
}

let team: Team | undefined;

/** This thread's team, if that is what a run with these options uses. */
export function teamFor(engine: Engine, { pool }: Pick<ThreadOptions, 'pool'>): Team | undefined {
  if (engine !== 'native' || pool || !isMainThread || threadPoolState() === 'active') return undefined;
  const { threads } = loadSystem() as System;
  if (!threads) return undefined;
  team ??= new Team(Math.min(defaultPoolSize(), MOST_TEAM_THREADS), threads);
  return team.size > 0 && !team.isClosed ? team : undefined;
}
