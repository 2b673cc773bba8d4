import { performance } from 'node:perf_hooks';
import { threadId } from 'node:worker_threads';
import { HeddleError } from '@heddle/types';
import { context, currentScope } from '../context.js';
import { type AppliedBody, applyBody, Driver, type PoolThread } from '../loops/driver.js';
import type { WorkerFigures } from '../reporting/figures.js';
import { traceHelp } from '../reporting/tracing.js';
import { Backoff } from '../shared/backoff.js';
import { type Doorbell, SPINS_PER_CLOCK } from '../shared/doorbell.js';
import type { LoopSource } from '../shared/messages.js';
import { Shares } from '../shared/shares.js';
import { TaskHandle } from '../tasks/task.js';

/** How long a helper keeps watching its share after a run: longer than the serial steps between most runs. */
const LINGER_MS = 0.3;
/** While watching keeps timing out, it is tried again after this many runs. */
const MAX_RUNS_WITHOUT_LINGER = 32;

interface KnownLoop {
  readonly id: number;
  readonly shares: Shares;
  readonly driver: Promise<Driver>;
  /** Set once the body's module is imported. Until then, invitations are left alone. */
  body?: AppliedBody;
}

/** A worker's part in the pool's parallel loops. */
export class LoopHelper {
  readonly #thread: PoolThread;
  readonly #bell: Doorbell;
  readonly #figures: WorkerFigures;
  readonly #backoff = new Backoff(MAX_RUNS_WITHOUT_LINGER);
  readonly #loops = new Map<number, KnownLoop>();
  /** The share that was last found open, which is the likeliest to open again. */
  #loop: KnownLoop | undefined;
  #share = 0;
  #inside = false;
  /** When watching that share stops being worth it, or 0 if it is not being watched. */
  #lingerUntil = 0;

  constructor(thread: PoolThread, bell: Doorbell, figures: WorkerFigures) {
    this.#figures = figures;
    this.#thread = thread;
    this.#bell = bell;
  }

  /** Learns a loop, and calls `onLoaded` when it can take part. */
  add(id: number, source: LoopSource, onLoaded: () => void): void {
    const { name } = source.body;
    const shares = new Shares(source.shares);
    const driver = new TaskHandle(source.body).load().then((fn) => {
      loop.body = applyBody(fn, source.body, source.args);
      onLoaded();
      return new Driver(this.#thread, id, name, shares, loop.body);
    });
    const loop: KnownLoop = { id, shares, driver };
    driver.catch((error: Error) => process.emitWarning(`A worker cannot help with "${name}". ${error.message}`));
    this.#loops.set(id, loop);
  }

  drop(id: number): void {
    if (this.#loop?.id === id) this.#loop = undefined;
    this.#loops.delete(id);
  }

  /** The task behind `loop.run()`. */
  readonly drive = async (id: number, count: number, grain: number, threads: number, stoppable: boolean) => {
    const driver = await this.#loops.get(id)?.driver;
    if (!driver) throw new HeddleError('INVALID_ARGUMENT', "The loop's arguments could not be sent to a worker.");
    driver.run(count, grain, threads, stoppable ? currentScope()?.signal : undefined);
  };

  /** Whether `help` has anything to do, going by the last share and the board's hint. */
  isWanted(): boolean {
    const { board, seat } = this.#thread;
    return (
      this.#select(this.#loop, this.#share) ||
      this.#select(this.#loops.get(board.hintedLoop(seat)), board.hintedShare(seat)) ||
      (this.#loop !== undefined && performance.now() < this.#lingerUntil)
    );
  }

  /** Looks at every share of every loop, because one hint can overwrite another. */
  findInvitation(): boolean {
    for (const loop of this.#loops.values()) {
      for (let share = loop.shares.reach - 1; share > 0; share--) if (this.#select(loop, share)) return true;
    }
    return false;
  }

  /**
   * Works on the selected share. With `linger`, it then watches for further runs until they stop coming, the bell
   * rings past `seen`, or `deadline` passes. The caller must set the worker's activity again afterwards.
   */
  help(seen: number, deadline: number, linger: boolean): void {
    const { board, seat, cpus, bodyContext } = this.#thread;
    const loop = this.#loop as Required<KnownLoop>;
    const { id, shares } = loop;
    const share = this.#share;
    board.watch(seat, id, share);
    context.loop = bodyContext;
    context.participant = share;
    let lingering = this.#lingerUntil > 0;
    for (let now = performance.now(), first = true; first || now < deadline; first = false) {
      let open = false;
      for (let i = 0; i < SPINS_PER_CLOCK && !open; i++) open = shares.isOpenFor(share, seat);
      const entered = open && shares.enter(share, seat, threadId);
      if (entered) {
        // The last reading of the clock is under a microsecond old, and another would delay the run.
        this.#figures.begin(now);
        this.#work(loop, share);
      }
      if (open && lingering) this.#backoff.hit();
      now = performance.now();
      if (entered) this.#figures.end(now);
      // Even a run that ended before the helper got in is likely to be followed by another.
      if (open || !lingering) this.#lingerUntil = linger && cpus > 1 && this.#backoff.shouldTry() ? now + LINGER_MS : 0;
      else if (now >= this.#lingerUntil) this.#backoff.miss();
      lingering = linger && now < this.#lingerUntil;
      if (!lingering || this.#bell.count !== seen) break;
    }
    if (!lingering) this.#lingerUntil = 0;
    context.loop = undefined;
    context.participant = 0;
  }

  /** The worker is exiting. If that is from inside a body, the run has failed, and the others need not finish it. */
  abandon(): void {
    if (this.#inside) this.#loop?.shares.cancel();
  }

  #work({ shares, body }: Required<KnownLoop>, share: number): void {
    const scope = traceHelp(shares, body.describe, share);
    this.#inside = true;
    try {
      shares.work(share, body.run);
    } catch (error) {
      shares.fail(error);
      scope?.fail(error);
    }
    // Before leaving, so that a recording that stops right after the run has this record.
    scope?.end();
    this.#inside = false;
    shares.leave(share);
  }

  #select(loop: KnownLoop | undefined, share: number): boolean {
    if (!loop?.body || !loop.shares.isOpenFor(share, this.#thread.seat)) return false;
    this.#loop = loop;
    this.#share = share;
    this.#lingerUntil = 0;
    return true;
  }
}
