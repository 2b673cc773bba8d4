import { nowNs } from '@heddle/per-thread';
import { type CallInfo, Phase, type Scope } from '../call.js';
import { record } from '../recording/recording.js';
import type { Observation } from '../table/observer.js';
import type { OpEntry } from '../table/op.js';
import type { Installation } from '../table/slot.js';
import { stepInto, stepOut } from './correlation.js';
import { guarded, metadataJson, type MutableCall, newCall } from './new-call.js';

/** Records a call that is already over, and returns its correlation id. */
export function reportCall(entry: OpEntry, recordings: number, info: CallInfo, begin: number, end: number): number {
  const call = newCall(entry, info);
  call.begin = begin;
  call.end = end;
  record(entry.kind, call, recordings, info.async ?? true, info.metadata && metadataJson(entry, info.metadata));
  return call.correlationId;
}

/** A traced call between its two ends. Who hears of its exit is settled when it enters. */
export class OpenCall implements Scope {
  readonly #entry: OpEntry;
  readonly #call: MutableCall;
  readonly #callback: Installation | undefined;
  readonly #activity: Installation | undefined;
  readonly #recordings: number;
  readonly #metadata: string | undefined;
  readonly #depth: number;
  #observation: Observation | undefined = undefined;
  #async = false;
  #open = true;

  constructor(entry: OpEntry, info: CallInfo | undefined, args: CallInfo['args']) {
    const call = newCall(entry, info);
    const callback = entry.callback.current;
    const activity = entry.activity.current;
    const recordings = entry.recordings();
    this.#entry = entry;
    this.#call = call;
    this.#callback = callback;
    this.#activity = activity;
    this.#recordings = recordings;
    // Hold both before running either: one may remove the other and drain.
    callback?.hold();
    activity?.hold();
    this.#metadata = recordings !== 0 && info?.metadata ? metadataJson(entry, info.metadata) : undefined;
    this.#depth = stepInto(call.correlationId);
    activity?.notify(call);
    if (callback) {
      call.args = typeof args === 'function' ? guarded(entry, args) : args;
      callback.notify(call);
    }
    // A callback alone does not pay for the clock, which costs more than the rest of the call.
    if (activity || recordings !== 0) call.begin = nowNs();
  }

  get correlationId(): number {
    return this.#call.correlationId;
  }

  /** Lets the op's observer follow this call. Only for an op that `isObserved()`. The caller starts the observation. */
  observe(args: CallInfo['args']): Observation {
    const captured = this.#call.args ?? (typeof args === 'function' ? guarded(this.#entry, args) : args);
    return (this.#observation = this.#entry.observer!.observe(this.#call, captured));
  }

  /** The call stays open, but what the thread runs from now on is not inside it. */
  suspend(): void {
    this.#async = true;
    this.#observation?.suspend();
    stepOut(this.#call.correlationId, this.#depth);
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
    this.#open = false;
    if (activity || this.#recordings !== 0) call.end = nowNs();
    if (this.#recordings !== 0) record(this.#entry.kind, call, this.#recordings, this.#async, this.#metadata);
    this.#observation?.exit(call);
    call.phase = Phase.EXIT;
    callback?.notify(call);
    activity?.notify(call);
    callback?.release();
    activity?.release();
    stepOut(call.correlationId, this.#depth);
  }
}

/** The scope of every untraced call. */
export const UNTRACED: Scope = Object.freeze({
  correlationId: 0,
  end() {},
  fail() {},
  [Symbol.dispose]() {},
});
