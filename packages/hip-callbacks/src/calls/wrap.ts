/*
 * A wrapped call takes the cheapest way that serves whoever wants it:
 *
 *   nobody            straight to the body
 *   a callback alone  here, in `traced`
 *   recordings alone  run-recorded.ts
 *   any other mix     run-open.ts, which also serves subscribers and async context
 */
import { type CallInfo, Phase } from '../call.js';
import type { OpEntry } from '../table/op.js';
import type { Installation } from '../table/slot.js';
import { mayHaveContext } from './async-context.js';
import { popCall, pushCall } from './correlation.js';
import { type Body, failedToDescribe, type MutableCall, newCall } from './new-call.js';
import { runOpen } from './run-open.js';
import { runRecorded } from './run-recorded.js';
import { endWhenSettled, isAwaited, type Pending } from './promises.js';

export type Describe = (this: unknown, ...args: unknown[]) => CallInfo | undefined;

export function wrap(entry: OpEntry, body: Body, describe: Describe | undefined): Body {
  function traced(this: unknown, ...args: unknown[]): unknown {
    const info = describe && describeCall(entry, describe, this, args);
    if (mayHaveContext()) return runOpen(entry, info, body, this, args);
    const recordings = info?.metadata || info?.metadataAtEnd ? 0 : entry.soleRecordings();
    if (recordings !== 0) return runRecorded(entry, newCall(entry, info), recordings, body, this, args);
    const callback = entry.soleCallback();
    if (!callback) return runOpen(entry, info, body, this, args);
    // A callback alone needs no `OpenCall`, which would be half of the cost. This is inline so that `args` is forwarded.
    const call = newCall(entry, info);
    const depth = pushCall(call.correlationId);
    call.args = args;
    callback.hold();
    callback.notify(call);
    let result: unknown;
    try {
      result = body.apply(this, args);
    } catch (error) {
      exitCallback(call, callback, depth, true, error);
      throw error;
    }
    if (isAwaited(result)) return endWhenSettled(pendingCallback(call, callback, depth), result);
    exitCallback(call, callback, depth, false, result);
    return result;
  }

  // `args` is only ever forwarded here, which lets the optimiser leave the array out.
  function wrapped(this: unknown, ...args: unknown[]): unknown {
    return entry.isTraced() ? traced.apply(this, args) : body.apply(this, args);
  }

  return Object.defineProperties(wrapped, { name: { value: body.name }, length: { value: body.length } });
}

function exitCallback(call: MutableCall, callback: Installation, depth: number, failed: boolean, value: unknown): void {
  if (failed) call.error = value;
  else call.result = value;
  call.failed = failed;
  call.phase = Phase.EXIT;
  callback.notify(call);
  callback.release();
  popCall(call.correlationId, depth);
}

function pendingCallback(call: MutableCall, callback: Installation, depth: number): Pending {
  return {
    suspend: () => popCall(call.correlationId, depth),
    end: (result) => exitCallback(call, callback, depth, false, result),
    fail: (error) => exitCallback(call, callback, depth, true, error),
  };
}

export function describeCall(entry: OpEntry, describe: Describe, self: unknown, args: unknown[]): CallInfo | undefined {
  try {
    return describe.apply(self, args);
  } catch (error) {
    return failedToDescribe(entry, error);
  }
}
