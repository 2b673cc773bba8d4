import { setTimeout } from 'node:timers';
import { HeddleError } from '@heddle/types';
import { context, type TaskScope } from '../context.js';
import { type Describe, describerOf, traceLoop } from '../reporting/tracing.js';
import { type Board, NO_SEAT } from '../shared/board.js';
import { type Body, MAX_TILES, type Shares } from '../shared/shares.js';
import { MAX_WORKERS } from '../size.js';
import type { Callable } from '../tasks/task.js';

/** How many times a driver polls a helper's share before it sleeps: about 200 µs, more than the last piece of most runs. */
const JOIN_SPINS = 20_000;
/** How often a sleeping driver asks whether its helper is alive. */
const LIVENESS_MS = 20;

/** A pool's owner or one of its workers, as a loop sees it. */
export interface PoolThread {
  readonly board: Board;
  readonly seat: number;
  readonly cpus: number;
  /** What `currentTask()` gives in a body that no task started. */
  readonly bodyContext: TaskScope;
  hasDied(seat: number, threadId: number): boolean;
  /** Asks an elastic pool to have `count` workers. Returns true if it has just started some. */
  requestWorkers(count: number): boolean;
}

/** The seats of a run's helpers. They are needed only until the shares are open, so nested runs can reuse it. */
const picked = new Int32Array(MAX_WORKERS + 1);

/** A body with its arguments fixed. */
export interface AppliedBody {
  readonly run: Body;
  readonly describe: Describe;
}

export function applyBody(
  fn: Callable,
  { name, bound }: { name: string; bound: readonly unknown[] },
  args: readonly unknown[],
): AppliedBody {
  return { run: withArguments(fn, bound, args), describe: describerOf(fn, name, [...bound, ...args]) };
}

/** The common lengths are spelled out, because spreading costs more than a small piece. */
function withArguments(fn: Callable, bound: readonly unknown[], args: readonly unknown[]): Body {
  const [a, b, c] = args;
  if (bound.length > 0 || args.length > 3) return (begin, end) => fn(...bound, begin, end, ...args);
  if (args.length === 3) return (begin, end) => fn(begin, end, a, b, c);
  if (args.length === 2) return (begin, end) => fn(begin, end, a, b);
  if (args.length === 1) return (begin, end) => fn(begin, end, a);
  return (begin, end) => fn(begin, end);
}

/** Ends a run whose driver has died, and resolves when the last helper has left the body. */
export async function abandonRun(shares: Shares, pool: Pick<PoolThread, 'hasDied'>): Promise<void> {
  shares.cancel();
  for (let share = 1; share < shares.reach; share++) {
    for (let inside; (inside = shares.tryClose(share)) !== 0;) {
      await new Promise((resolve) => setTimeout(resolve, 1));
      if (pool.hasDied(shares.seat(share), inside)) shares.leave(share);
    }
  }
  shares.takeFailure();
}

/** Runs one loop from the calling thread: forks, works and joins. */
export class Driver {
  readonly #thread: PoolThread;
  readonly #id: number;
  readonly #name: string;
  readonly #shares: Shares;
  readonly #body: Body;
  readonly #describe: Describe;

  constructor(thread: PoolThread, id: number, name: string, shares: Shares, body: AppliedBody) {
    this.#thread = thread;
    this.#id = id;
    this.#name = name;
    this.#shares = shares;
    this.#body = body.run;
    this.#describe = body.describe;
  }

  /** Visits `[0, count)` with at most `threads` threads. A run that succeeds and has no signal allocates nothing. */
  run(count: number, grain: number, threads: number, signal?: AbortSignal): void {
    if (count === 0) return;
    const { board, seat, bodyContext } = this.#thread;
    const shares = this.#shares;
    const grains = Math.ceil(count / grain);
    const tile = grains > MAX_TILES ? grain * Math.ceil(grains / MAX_TILES) : grain;
    const wanted = Math.min(threads, Math.ceil(count / tile)) - 1;
    let helpers = board.pickHelpers(this.#id, seat, wanted, picked);
    if (helpers < wanted && this.#thread.requestWorkers(seat === NO_SEAT ? wanted : wanted + 1)) {
      helpers = board.pickHelpers(this.#id, seat, wanted, picked);
    }
    const { loop: outerLoop, participant: outerParticipant } = context;
    context.loop = bodyContext;
    context.participant = 0;
    const scope = traceLoop(shares, this.#describe, count, helpers + 1);
    try {
      if (helpers === 0 && !signal) return void this.#body(0, count);
      shares.plan(count, tile, helpers + 1, signal !== undefined);
      try {
        for (let share = 1; share <= helpers; share++) {
          shares.open(share, picked[share]);
          board.invite(picked[share], this.#id, share);
        }
        shares.work(0, signal ? this.#stoppable(signal) : this.#body);
      } catch (error) {
        shares.cancel();
        this.#join(helpers);
        throw error;
      }
      const failure = this.#join(helpers);
      if (failure) throw failure.error;
    } catch (error) {
      scope?.fail(error);
      throw error;
    } finally {
      scope?.end();
      context.loop = outerLoop;
      context.participant = outerParticipant;
    }
  }

  #stoppable(signal: AbortSignal): Body {
    return (begin, end) => {
      signal.throwIfAborted();
      this.#body(begin, end);
    };
  }

  /** Waits until no helper is in the body, and returns what went wrong among them, if anything did. */
  #join(helpers: number): { error: unknown } | undefined {
    const shares = this.#shares;
    let spins = this.#thread.cpus > 1 ? JOIN_SPINS : 0;
    let died = false;
    for (let share = 1; share <= helpers; share++) {
      for (let inside, slept = false; (inside = shares.tryClose(share)) !== 0;) {
        if (spins > 0) {
          spins--;
        } else if (slept && this.#thread.hasDied(shares.seat(share), inside)) {
          // The helper may have left in good order just before it ended.
          died ||= shares.tryClose(share) !== 0;
          shares.leave(share);
        } else {
          shares.awaitLeave(share, inside, LIVENESS_MS);
          slept = true;
        }
      }
    }
    const failure = shares.takeFailure();
    if (!died) return failure;
    const message = `A worker died inside the loop "${this.#name}", so some items were not visited.`;
    return { error: new HeddleError('WORKER_DIED', message) };
  }
}
