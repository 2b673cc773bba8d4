// Builds the `Call` object from the caller's `CallInfo`. Nothing in a `CallInfo` may make the traced call throw.
import { inspect } from 'node:util';
import { threadId } from 'node:worker_threads';
import { type CallInfo, Phase, type TimedCall } from '../call.js';
import type { OpEntry } from '../table/op.js';
import { warnOfThrow } from '../table/slot.js';
import { currentContext, isAsyncContextEnabled } from './async-context.js';
import { nextCorrelationId, parentIdIn, topCallId } from './correlation.js';
import { pushedExternalId, topExternalId } from './external-ids.js';

/** Any function, as this package calls it. */
export type Body = (this: unknown, ...args: unknown[]) => unknown;

export type MutableCall = { -readonly [K in keyof TimedCall]: TimedCall[K] };

const warnedOf = new WeakSet<OpEntry>();

/** Tracing never changes a call's outcome, so a throw from a user's function that describes it is a warning. */
export function failedToDescribe(entry: OpEntry, error: unknown): undefined {
  const { domain, op } = entry.description;
  if (!warnedOf.has(entry)) warnOfThrow(`Describing a call of ${domain}.${op}`, error);
  warnedOf.add(entry);
}

export function guarded<T>(entry: OpEntry, describe: () => T): T | undefined {
  try {
    return describe();
  } catch (error) {
    return failedToDescribe(entry, error);
  }
}

export function metadataJson(entry: OpEntry, metadata: CallInfo['metadata']): string | undefined {
  return guarded(entry, () => {
    const made: unknown = typeof metadata === 'function' ? metadata() : metadata;
    const json: string | undefined = JSON.stringify(made, (_, value) =>
      typeof value === 'bigint' ? `${value}` : value,
    );
    return json === undefined || json.startsWith('{') ? json : `{"value":${json}}`;
  });
}

function text(value: unknown): string | undefined {
  return typeof value === 'string' || value === undefined ? value : toText(value);
}

function number(value: unknown): number {
  return typeof value === 'number' ? value : toNumber(value);
}

// `String()` and `Number()` throw for an object without a prototype, such as a parsed query string.

function toText(value: unknown): string {
  try {
    return String(value);
  } catch {
    return inspect(value, { customInspect: false });
  }
}

function toNumber(value: unknown): number {
  try {
    return Number(value);
  } catch {
    return NaN;
  }
}

function copyValues(values: ArrayLike<number>, count: number): number[] {
  const copy: number[] = [];
  for (let i = 0; i < count && i < values.length; i++) copy.push(number(values[i]));
  return copy;
}

/** Like `newCall`, whether or not async context is enabled. */
export function newCallInContext(entry: OpEntry, info: CallInfo | undefined): MutableCall {
  const call = newCall(entry, info);
  if (!isAsyncContextEnabled()) return call;
  const context = currentContext();
  call.parentId = parentIdIn(context, call.causeId !== 0);
  call.externalId = pushedExternalId(context) ?? context?.externalId;
  return call;
}

/** Ignores async context, which keeps it small enough for V8 to inline into the fast paths of a wrapped call. */
export function newCall(entry: OpEntry, info: CallInfo | undefined): MutableCall {
  const { description } = entry;
  return {
    domain: description.domain,
    domainId: description.domainId,
    op: description.op,
    opId: description.opId,
    phase: Phase.ENTER,
    correlationId: nextCorrelationId(),
    parentId: topCallId(),
    causeId: number(info?.causeId ?? 0),
    externalId: topExternalId(),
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
