import { threadId } from 'node:worker_threads';
import { nowNs } from '@heddle/per-thread';
import { type CallInfo, Phase, type Scope, type TimedCall } from './call.js';
import { currentCorrelationId, currentExternalId, nextCorrelationId, stepInto, stepOut } from './correlation.js';
import type { Observation } from './observer.js';
import type { OpEntry } from './op.js';
import { record } from './recording.js';
import { type Installation, warnOfThrow } from './slot.js';

export type MutableCall = { -readonly [K in keyof TimedCall]: TimedCall[K] };

const warnedOf = new WeakSet<OpEntry>();

/** Tracing never changes a call's outcome, so a throw from a user's function that describes it is a warning. */
export function failedToDescribe(entry: OpEntry, error: unknown): undefined {
  const { domain, op } = entry.description;
  if (!warnedOf.has(entry)) warnOfThrow(`Describing a call of ${domain}.${op}`, error);
  warnedOf.add(entry);
}

function guarded<T>(entry: OpEntry, describe: () => T): T | undefined {
  try {
    return describe();
  } catch (error) {
    return failedToDescribe(entry, error);
  }
}

function metadataJson(entry: OpEntry, metadata: CallInfo['metadata']): string | undefined {
  return guarded(entry, () => {
    const made: unknown = typeof metadata === 'function' ? metadata() : metadata;
    const json: string | undefined = JSON.stringify(made, (_, value) =>
      typeof value === 'bigint' ? `${value}` : value,
    );
    return json === undefined || json.startsWith('{') ? json : `{"value":${json}}`;
  });
}

function text(value: unknown): string | undefined {
  return typeof value === 'string' || value === undefined ? value : String(value);
}

function copyValues(values: ArrayLike<number>, count: number): number[] {
  const copy: number[] = [];
  for (let i = 0; i < count && i < values.length; i++) copy.push(Number(values[i]));
  return copy;
}

export function newCall(entry: OpEntry, info: CallInfo | undefined): MutableCall {
  const { description } = entry;
  return {
    domain: description.domain,
    domainId: description.domainId,
    op: description.op,
    opId: description.opId,
    phase: Phase.ENTER,
    correlationId: nextCorrelationId(),
    parentId: currentCorrelationId(),
    causeId: Number(info?.causeId ?? 0),
    externalId: currentExternalId(),
    label: text(info?.label),
    detail: text(info?.detail),
    attributes: info?.attributes && copyValues(info.attributes, description.attributes.length),
    args: undefined,
    result: undefined,
    error: undefined,
    failed: false,
    threadId,
    begin: NaN,
    end: NaN,
  };
}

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
