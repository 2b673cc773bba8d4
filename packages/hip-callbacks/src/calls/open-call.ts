import { nowNs } from '@heddle/per-thread';
import { type CallInfo, Phase, type Scope } from '../call.js';
import { record } from '../recording/recording.js';
import type { Observation } from '../table/observer.js';
import type { OpEntry } from '../table/op.js';
import type { Installation } from '../table/slot.js';
import { contextStorage, isAsyncContextEnabled } from './async-context.js';
import { popCall, pushCallInContext } from './correlation.js';
import { guarded, metadataJson, type MutableCall, newCallInContext } from './new-call.js';

/** Records a call that is already over, and returns its correlation id. */
export function reportCall(entry: OpEntry, recordings: number, info: CallInfo, begin: number, end: number): number {
  const call = newCallInContext(entry, info);
  call.begin = begin;
  call.end = end;
  const metadata = info.metadataAtEnd ?? info.metadata;
  record(entry.kind, call, recordings, info.async ?? true, metadata && metadataJson(entry, metadata));
  return call.correlationId;
}

/** A traced call between its two ends. The listeners that get its ENTER also get its EXIT. */
export class OpenCall implements Scope {
  readonly #entry: OpEntry;
  readonly #call: MutableCall;
  readonly #callback: Installation | undefined;
  readonly #activity: Installation | undefined;
  readonly #subscribers: readonly Installation[] | undefined;
  readonly #recordings: number;
  readonly #metadata: string | undefined;
  readonly #metadataAtEnd: CallInfo['metadataAtEnd'];
  readonly #depth: number;
  #observation: Observation | undefined = undefined;
  #async = false;
  #open = true;

  constructor(entry: OpEntry, info: CallInfo | undefined, args: CallInfo['args']) {
    const call = newCallInContext(entry, info);
    const callback = entry.callback.current;
    const activity = entry.activity.current;
    const subscribers = entry.subscribers.current;
    const recordings = entry.recordings();
    this.#entry = entry;
    this.#call = call;
    this.#callback = callback;
    this.#activity = activity;
    this.#subscribers = subscribers;
    this.#recordings = recordings;
    // All listeners are held before any runs, because one may remove another and then wait for it in `drain()`.
    callback?.hold();
    activity?.hold();
    if (subscribers) for (const subscriber of subscribers) subscriber.hold();
    this.#metadata = recordings !== 0 && info?.metadata ? metadataJson(entry, info.metadata) : undefined;
    this.#metadataAtEnd = info?.metadataAtEnd;
    this.#depth = pushCallInContext(call.correlationId);
    activity?.notify(call);
    if (callback || subscribers) call.args = typeof args === 'function' ? guarded(entry, args) : args;
    callback?.notify(call);
    if (subscribers) for (const subscriber of subscribers) subscriber.notify(call);
    // A callback alone does not pay for the clock, which costs more than the rest of the call.
    if (activity || subscribers || recordings !== 0) call.begin = nowNs();
  }

  get correlationId(): number {
    return this.#call.correlationId;
  }

  /** Lets the op's observer follow this call. Only for an op that `isObserved()`. The caller starts the observation. */
  observe(args: CallInfo['args']): Observation {
    const captured = this.#call.args ?? (typeof args === 'function' ? guarded(this.#entry, args) : args);
    return (this.#observation = this.#entry.observer!.observe(this.#call, captured));
  }

  /** Whether a wrapped function's body must go through `runBody`. Calling it directly saves a closure. */
  needsRunBody(): boolean {
    return isAsyncContextEnabled() || this.#entry.isObserved();
  }

  /** Runs a wrapped function's body inside this call's async context, and inside the stores bound to its channel. */
  runBody<T>(args: readonly unknown[], body: () => T): T {
    const observed = this.#entry.isObserved() ? (): T => this.observe(args).startAround(body) : body;
    if (!isAsyncContextEnabled()) return observed();
    const { correlationId, externalId } = this.#call;
    return contextStorage().run({ correlationId, externalId }, observed);
  }

  /** The call stays open, but what the thread runs from now on is not inside it. */
  suspend(): void {
    if (!this.#open) return;
    this.#async = true;
    this.#observation?.suspend();
    popCall(this.#call.correlationId, this.#depth);
  }

  end(result?: unknown): void {
    if (!this.#open) return;
    this.#call.result = result;
    this.#exit();
  }

  fail(error: unknown): void {
    if (!this.#open) return;
    this.#call.error = error;
    this.#call.failed = true;
    this.#exit();
  }

  [Symbol.dispose](): void {
    this.end();
  }

  #exit(): void {
    const call = this.#call;
    const callback = this.#callback;
    const activity = this.#activity;
    const subscribers = this.#subscribers;
    this.#open = false;
    if (activity || subscribers || this.#recordings !== 0) call.end = nowNs();
    if (this.#recordings !== 0) {
      const metadata = this.#metadataAtEnd ? metadataJson(this.#entry, this.#metadataAtEnd) : this.#metadata;
      record(this.#entry.kind, call, this.#recordings, this.#async, metadata);
    }
    this.#observation?.exit(call);
    call.phase = Phase.EXIT;
    if (subscribers) for (let i = subscribers.length - 1; i >= 0; i--) subscribers[i].notify(call);
    callback?.notify(call);
    activity?.notify(call);
    callback?.release();
    activity?.release();
    if (subscribers) for (const subscriber of subscribers) subscriber.release();
    popCall(call.correlationId, this.#depth);
  }
}

/** The scope of every untraced call. */
export const UNTRACED: Scope = Object.freeze({
  correlationId: 0,
  end() {},
  fail() {},
  [Symbol.dispose]() {},
});
