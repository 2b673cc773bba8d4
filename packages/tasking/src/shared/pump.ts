import { AsyncResource } from 'node:async_hooks';
import { performance } from 'node:perf_hooks';
import { setImmediate } from 'node:timers';
import type { Doorbell } from './doorbell.js';
import { type BlockLimits, ShortWait } from './short-wait.js';

/** How long a pump may keep the event loop from turning. A turn costs a few microseconds. */
const SLICE_MS = 1;

/**
 * What to do after a step: step `again` once pending promise callbacks have had a turn, `yield` to the event loop
 * first, `spin` or block briefly because work is likely to come, or `sleep` until the bell rings.
 */
export type Next = 'again' | 'yield' | 'spin' | 'sleep';

/** The work that a pump drives. */
export interface Pumped {
  /** Does what can be done now, and starts nothing new after `deadline`. */
  step(deadline: number): Next;
  /** Called just before the thread sleeps. Returns false to stay awake. */
  maySleep(): boolean;
  /** True once nothing can ring again, so that no wait should be left behind. */
  readonly finished?: boolean;
}

const resolved = Promise.resolve();

/** Runs a thread's share of the pool's work whenever its bell rings, without starving that thread's event loop. */
export class Pump {
  readonly #bell: Doorbell;
  readonly #work: Pumped;
  readonly #shortWait: ShortWait;
  /** Keeps the async context of whoever woke the pump out of the work that it starts. */
  readonly #scope = new AsyncResource('heddle.tasking');
  #scheduled = false;
  #stepping = false;
  #deadline = 0;

  constructor(bell: Doorbell, work: Pumped, cpus: number, blocks: BlockLimits) {
    this.#bell = bell;
    this.#work = work;
    this.#shortWait = new ShortWait(bell, cpus, blocks);
  }

  /** Asks for a step soon. */
  kick(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    this.#bell.wake();
    if (performance.now() < this.#deadline) void resolved.then(this.#turn);
    else setImmediate(this.#freshTurn);
  }

  /** Takes one step at once, unless the caller is inside one. Another follows soon, as after `kick`. */
  stepNow(): void {
    this.kick();
    if (!this.#stepping) this.#scope.runInAsyncScope(this.#guardedStep, this);
  }

  readonly #rung = (): void => {
    if (!this.#scheduled) this.#freshTurn();
  };

  readonly #freshTurn = (): void => {
    this.#deadline = performance.now() + SLICE_MS;
    this.#turn();
  };

  readonly #turn = (): void => this.#scope.runInAsyncScope(this.#step, this);

  #step(): void {
    const bell = this.#bell;
    this.#scheduled = false;
    bell.wake();
    const seen = bell.count;
    const next = this.#guardedStep();
    if (this.#scheduled || this.#work.finished) return;
    if (next === 'yield') this.#deadline = 0;
    const awake =
      next === 'again' ||
      next === 'yield' ||
      (next === 'spin' && this.#shortWait.wait(seen)) ||
      !this.#work.maySleep() ||
      !bell.sleep(seen, this.#rung);
    if (awake) this.kick();
  }

  #guardedStep(): Next {
    this.#stepping = true;
    try {
      return this.#work.step(this.#deadline);
    } finally {
      this.#stepping = false;
    }
  }
}
