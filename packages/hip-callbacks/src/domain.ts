import { inspect } from 'node:util';
import { nowNs } from '@heddle/per-thread';
import { HeddleError } from '@heddle/types';
import { TRACING } from '#tracing';
import type { ActivityHook, Callback, CallInfo, FinishedCall, Scope, Subscriber } from './call.js';
import { checkCallInfo, checkFinishedCall, withInfoCheck } from './calls/check-info.js';
import type { Body } from './calls/new-call.js';
import { OpenCall, reportCall, UNTRACED } from './calls/open-call.js';
import { type Describe, wrap } from './calls/wrap.js';
import { wrapCallbackStyle } from './calls/wrap-callback-style.js';
import { define, type DomainOptions, unknownOp } from './table/definition.js';
import { type OpDescription, OpEntry } from './table/op.js';
import type { Listener } from './table/slot.js';
import { type Subscription, subscription } from './table/subscribers.js';

/**
 * A traced API: a table with a callback slot and an activity slot for each op, and any number of subscribers.
 * These and `setEnabled` belong to the calling thread. Every method takes an op's name or its id, and throws
 * `INVALID_ARGUMENT` for an unknown one.
 *
 * Under the condition `heddle-no-tracing` nothing is traced, and the setters return false instead of true.
 */
export interface Domain<Op extends string = string> {
  /** As given to `defineDomain()`. */
  readonly name: string;
  /** The `id` option, or else a hash of the name. */
  readonly id: number;
  /** The ops' names, in the order defined. */
  readonly ops: readonly Op[];

  /** Whether a call that began now would be traced. It takes only plain reads, so test it before building a label. */
  isTraced(op: Op | number): boolean;

  /**
   * A function that does what `body` does, as a call of `op`. If it returns a promise, the call ends when that settles.
   *
   * @param describe Gives a traced call its label and the like, from the same arguments.
   */
  wrap<F extends (...args: never[]) => unknown>(
    op: Op | number,
    body: F,
    describe?: (this: ThisParameterType<F>, ...args: Parameters<F>) => Omit<CallInfo, 'args' | 'async'> | undefined,
  ): F;

  /**
   * Like `wrap`, for a function whose last argument is an error-first callback, as in `node:fs`. The call ends when
   * `body` first calls back, or throws. A call whose last argument is no function is traced as `wrap` does it.
   */
  wrapCallbackStyle<F extends (...args: never[]) => unknown>(
    op: Op | number,
    body: F,
    describe?: (this: ThisParameterType<F>, ...args: Parameters<F>) => Omit<CallInfo, 'args' | 'async'> | undefined,
  ): F;

  /** Begins a call of `op`, for `using`. If it is not traced, `info` is not read and nothing is allocated. */
  scope(op: Op | number, info?: CallInfo): Scope;

  /** Gives recordings a call that is already over. No slot hears of it. Returns its correlation id, or else 0. */
  report(op: Op | number, call: FinishedCall): number;

  /** Replaces the op's callback, which also enables the domain, or removes it, given `null`. Returns true. */
  setCallback<Arg = undefined>(op: Op | number, callback: Callback<Op, Arg> | null, arg?: Arg): boolean;

  /** Replaces the op's activity hook, which also enables the domain, or removes it, given `null`. Returns true. */
  setActivity<Arg = undefined>(op: Op | number, hook: ActivityHook<Op, Arg> | null, arg?: Arg): boolean;

  /** What the op's callback slot holds, so that a tool can call on to it or put it back. Undefined if it is empty. */
  getCallback(op: Op | number): { readonly callback: Callback; readonly arg: unknown } | undefined;

  /** What the op's activity slot holds. Undefined if it is empty. */
  getActivity(op: Op | number): { readonly hook: ActivityHook; readonly arg: unknown } | undefined;

  /**
   * Adds a listener that takes no slot, so that several tools can watch one op. Subscribers get ENTER after the
   * callback, in order of subscription, and EXIT in the reverse order. Subscribing does not enable a disabled domain.
   */
  subscribe<Arg = undefined>(op: Op | number, subscriber: Subscriber<Op, Arg>, arg?: Arg): Subscription;

  /** False after `setEnabled(false)` on this thread, and under the condition `heddle-no-tracing`. */
  isEnabled(): boolean;

  /** While false, no new call of this domain on this thread is traced or recorded. Open calls still get their EXIT. */
  setEnabled(enabled: boolean): void;

  /**
   * Resolves when no call is open that began under a listener that has been removed, replaced or disabled, so that
   * what the listener uses can be freed. With no `op`, it waits for all of them.
   */
  drain(op?: Op | number): Promise<void>;
}

class Table<Op extends string> implements Domain<Op> {
  readonly name: string;
  readonly id: number;
  readonly ops: readonly Op[];
  readonly #entries: readonly OpEntry[];
  readonly #byNameOrId = new Map<string | number, OpEntry>();

  constructor(descriptions: readonly OpDescription[]) {
    this.name = descriptions[0].domain;
    this.id = descriptions[0].domainId;
    this.ops = Object.freeze(descriptions.map(({ op }) => op as Op));
    this.#entries = descriptions.map((description) => {
      const entry = new OpEntry(description);
      this.#byNameOrId.set(description.op, entry).set(description.opId, entry);
      return entry;
    });
  }

  static entriesOf(domain: unknown): readonly OpEntry[] | undefined {
    return domain instanceof Table ? domain.#entries : undefined;
  }

  isTraced(op: Op | number): boolean {
    return this.#entry(op).isTraced();
  }

  wrap<F>(op: Op | number, body: F, describe?: unknown): F {
    return this.#wrapWith(wrap, op, body, describe);
  }

  wrapCallbackStyle<F>(op: Op | number, body: F, describe?: unknown): F {
    return this.#wrapWith(wrapCallbackStyle, op, body, describe);
  }

  #wrapWith<F>(wrapper: typeof wrap, op: Op | number, body: F, describe: unknown): F {
    const entry = this.#entry(op);
    this.#checkFunction(entry, 'function to wrap', body);
    if (describe !== undefined) this.#checkFunction(entry, 'describing function', describe);
    if (!TRACING) return body;
    return wrapper(entry, body as Body, describe === undefined ? undefined : withInfoCheck(describe as Describe)) as F;
  }

  scope(op: Op | number, info?: CallInfo): Scope {
    const entry = this.#entry(op);
    if (!entry.isTraced()) return UNTRACED;
    checkCallInfo(info);
    const call = new OpenCall(entry, info, info?.args);
    if (entry.isObserved()) call.observe(info?.args).start();
    if (info?.async) call.suspend();
    return call;
  }

  report(op: Op | number, call: FinishedCall): number {
    const entry = this.#entry(op);
    const { begin, end = nowNs() } = call;
    if (!Number.isFinite(begin) || !Number.isFinite(end) || end < begin) {
      throw new HeddleError(
        'INVALID_ARGUMENT',
        `A call of ${this.name}.${entry.description.op} cannot run from ${inspect(begin)} to ${inspect(end)}. ` +
          'Give two times from nowNs(), in order.',
      );
    }
    const recordings = entry.recordings();
    if (recordings === 0) return 0;
    checkFinishedCall(call);
    return reportCall(entry, recordings, call, begin, end);
  }

  setCallback(op: Op | number, callback: unknown, arg?: unknown): boolean {
    return this.#install(op, 'callback', callback, arg);
  }

  setActivity(op: Op | number, hook: unknown, arg?: unknown): boolean {
    return this.#install(op, 'activity', hook, arg);
  }

  getCallback(op: Op | number): ReturnType<Domain<Op>['getCallback']> {
    const { current } = this.#entry(op).callback;
    return current && { callback: current.listener as Callback, arg: current.arg };
  }

  getActivity(op: Op | number): ReturnType<Domain<Op>['getActivity']> {
    const { current } = this.#entry(op).activity;
    return current && { hook: current.listener, arg: current.arg };
  }

  subscribe(op: Op | number, subscriber: unknown, arg?: unknown): Subscription {
    const entry = this.#entry(op);
    this.#checkFunction(entry, 'subscriber', subscriber);
    return subscription(entry.subscribe(subscriber as Listener, arg));
  }

  isEnabled(): boolean {
    return this.#entries[0].isEnabled();
  }

  setEnabled(enabled: boolean): void {
    if (typeof enabled !== 'boolean') {
      throw new HeddleError('INVALID_ARGUMENT', `setEnabled() takes true or false, not ${inspect(enabled)}.`);
    }
    for (const entry of this.#entries) entry.setEnabled(enabled);
  }

  async drain(op?: Op | number): Promise<void> {
    const entries = op === undefined ? this.#entries : [this.#entry(op)];
    await Promise.all(entries.flatMap((entry) => entry.draining()));
  }

  #install(op: Op | number, slot: 'callback' | 'activity', listener: unknown, arg: unknown): boolean {
    const entry = this.#entry(op);
    if (listener !== null) this.#checkFunction(entry, `${slot} (or null, to remove it)`, listener);
    if (!TRACING) return false;
    if (listener === null) {
      entry[slot].set(undefined, undefined);
      entry.refresh();
    } else {
      entry[slot].set(listener as Listener, arg);
      this.setEnabled(true);
    }
    return true;
  }

  #entry(op: Op | number): OpEntry {
    return this.#byNameOrId.get(op) ?? this.#refuse(op);
  }

  #refuse(op: unknown): never {
    const descriptions = this.#entries.map((entry) => entry.description);
    throw unknownOp(descriptions, op);
  }

  #checkFunction({ description }: OpEntry, what: string, value: unknown): void {
    if (typeof value === 'function') return;
    throw new HeddleError(
      'INVALID_ARGUMENT',
      `The ${what} for ${this.name}.${description.op} must be a function, not ${inspect(value)}.`,
    );
  }
}

/** The rows of a domain's table, or undefined for what is no domain. */
export const { entriesOf } = Table;

const tables = new Map<string, unknown>();

/**
 * Declares an API and its ops. Define it in each thread that calls it, usually by importing the same module. The same
 * definition again gives the same domain.
 *
 * @example
 * const storage = defineDomain('storage', ['read', 'write'], { attributes: { write: ['bytes'] } });
 * const read = storage.wrap('read', readImpl);
 */
export function defineDomain<const Op extends string>(
  name: string,
  ops: readonly Op[],
  options: DomainOptions<NoInfer<Op>> = {},
): Domain<Op> {
  const descriptions = define(name, ops, options as DomainOptions);
  if (!tables.has(name)) tables.set(name, new Table(descriptions));
  return tables.get(name) as Table<Op>;
}
