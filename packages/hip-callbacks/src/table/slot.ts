import type { TimedCall } from '../call.js';

/** A callback, activity hook or subscriber, without the type of its argument. */
export type Listener = (call: TimedCall, arg: unknown) => void;

/**
 * One installation of a listener. A call holds the installation that it began under until it ends, so ENTER and EXIT
 * reach the same function with the same argument, whatever happens to the slot meanwhile.
 */
export class Installation {
  readonly listener: Listener;
  readonly arg: unknown;
  #openCalls = 0;
  #onIdle: (() => void) | undefined;
  #hasWarned = false;

  constructor(listener: Listener, arg: unknown) {
    this.listener = listener;
    this.arg = arg;
  }

  hold(): void {
    this.#openCalls++;
  }

  release(): void {
    if (--this.#openCalls === 0) this.#onIdle?.();
  }

  /** Runs the listener. Nothing that it throws reaches the traced call. */
  notify(call: TimedCall): void {
    const { listener } = this;
    try {
      listener(call, this.arg);
    } catch (error) {
      // A broken listener on a hot call would bury everything else on stderr.
      if (!this.#hasWarned) warnOfThrow(`A listener on ${call.domain}.${call.op}`, error);
      this.#hasWarned = true;
    }
  }

  /** For an installation that takes no more calls: resolves when its last one ends. Undefined if none is open. */
  whenIdle(): Promise<void> | undefined {
    if (this.#openCalls === 0) return undefined;
    return new Promise((resolve) => (this.#onIdle = resolve));
  }
}

/** Where an op keeps its callback, its activity hook, or one subscriber. */
export class Slot {
  current: Installation | undefined = undefined;
  readonly #draining = new Set<Promise<void>>();

  set(listener: Listener | undefined, arg: unknown): void {
    const idle = this.current?.whenIdle();
    this.current = listener && new Installation(listener, arg);
    if (!idle) return;
    this.#draining.add(idle);
    void idle.then(() => this.#draining.delete(idle));
  }

  /** Keeps the listener, but lets `draining` wait for the calls that are open now. */
  renew(): void {
    this.set(this.current?.listener, this.current?.arg);
  }

  /** One promise for each former installation that still has a call open. */
  draining(): Iterable<Promise<void>> {
    return this.#draining;
  }
}

/** Reports, as a process warning, an error thrown by tracing code that a user supplied. */
export function warnOfThrow(who: string, error: unknown): void {
  const reason = error instanceof Error ? `: ${error.message}` : '';
  const warning = new Error(`${who} threw${reason}. The call went on, and later throws are not reported.`, {
    cause: error,
  });
  process.emitWarning(Object.assign(warning, { name: 'HeddleWarning', code: 'HEDDLE_CALLBACK_THREW' }));
}
