import { isPromise } from 'node:util/types';
import { nowNs } from '@heddle/per-thread';
import { type CallInfo, Phase } from './call.js';
import { stepInto, stepOut } from './correlation.js';
import type { OpEntry } from './op.js';
import { failedToDescribe, type MutableCall, newCall, OpenCall } from './open-call.js';
import { record } from './recording.js';
import type { Installation } from './slot.js';

export type Body = (this: unknown, ...args: unknown[]) => unknown;
export type Describe = (this: unknown, ...args: unknown[]) => CallInfo | undefined;

type Pending = Pick<OpenCall, 'suspend' | 'end' | 'fail'>;

export function wrap(entry: OpEntry, body: Body, describe: Describe | undefined): Body {
  function traced(this: unknown, ...args: unknown[]): unknown {
    const info = describe && describeCall(entry, describe, this, args);
    const recordings = info?.metadata ? 0 : entry.soleRecordings();
    if (recordings !== 0) return runRecorded(entry, newCall(entry, info), recordings, body, this, args);
    const callback = entry.soleCallback();
    if (!callback) return runOpen(entry, info, body, this, args);
    // A callback alone needs no `OpenCall`, which would be half of the cost. This is inline so that `args` is forwarded.
    const call = newCall(entry, info);
    const depth = stepInto(call.correlationId);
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
    if (isAwaited(result)) return endOnSettling(pendingCallback(call, callback, depth), result);
    exitCallback(call, callback, depth, false, result);
    return result;
  }

  // `args` is only ever forwarded here, which lets the optimiser leave the array out.
  function wrapped(this: unknown, ...args: unknown[]): unknown {
    return entry.isTraced() ? traced.apply(this, args) : body.apply(this, args);
  }

  return Object.defineProperties(wrapped, { name: { value: body.name }, length: { value: body.length } });
}

function runOpen(entry: OpEntry, info: CallInfo | undefined, body: Body, self: unknown, args: unknown[]): unknown {
  const call = new OpenCall(entry, info, args);
  return entry.isObserved() ? runObserved(call, body, self, args) : run(call, body, self, args);
}

function run(call: OpenCall, body: Body, self: unknown, args: unknown[]): unknown {
  let result: unknown;
  try {
    result = body.apply(self, args);
  } catch (error) {
    call.fail(error);
    throw error;
  }
  if (isAwaited(result)) return endOnSettling(call, result);
  call.end(result);
  return result;
}

/** Recordings alone need no `OpenCall` either. */
function runRecorded(
  entry: OpEntry,
  call: MutableCall,
  recordings: number,
  body: Body,
  self: unknown,
  args: unknown[],
): unknown {
  const depth = stepInto(call.correlationId);
  let result: unknown;
  call.begin = nowNs();
  try {
    result = body.apply(self, args);
  } catch (error) {
    exitRecorded(entry, call, recordings, depth, true, false);
    throw error;
  }
  if (isAwaited(result)) return endOnSettling(pendingRecord(entry, call, recordings, depth), result);
  exitRecorded(entry, call, recordings, depth, false, false);
  return result;
}

function exitRecorded(
  entry: OpEntry,
  call: MutableCall,
  recordings: number,
  depth: number,
  failed: boolean,
  async: boolean,
): void {
  call.end = nowNs();
  call.failed = failed;
  record(entry.kind, call, recordings, async);
  stepOut(call.correlationId, depth);
}

function pendingRecord(entry: OpEntry, call: MutableCall, recordings: number, depth: number): Pending {
  return {
    suspend: () => stepOut(call.correlationId, depth),
    end: () => exitRecorded(entry, call, recordings, depth, false, true),
    fail: () => exitRecorded(entry, call, recordings, depth, true, true),
  };
}

function exitCallback(call: MutableCall, callback: Installation, depth: number, failed: boolean, value: unknown): void {
  if (failed) call.error = value;
  else call.result = value;
  call.failed = failed;
  call.phase = Phase.EXIT;
  callback.notify(call);
  callback.release();
  stepOut(call.correlationId, depth);
}

function pendingCallback(call: MutableCall, callback: Installation, depth: number): Pending {
  return {
    suspend: () => stepOut(call.correlationId, depth),
    end: (result) => exitCallback(call, callback, depth, false, result),
    fail: (error) => exitCallback(call, callback, depth, true, error),
  };
}

// Kept out of its caller, where its closure would make every call allocate a context.
function runObserved(call: OpenCall, body: Body, self: unknown, args: unknown[]): unknown {
  return call.observe(args).startAround(() => run(call, body, self, args));
}

function describeCall(entry: OpEntry, describe: Describe, self: unknown, args: unknown[]): CallInfo | undefined {
  try {
    return describe.apply(self, args);
  } catch (error) {
    return failedToDescribe(entry, error);
  }
}

/** Only a real promise is waited for: calling `then` on a lazy thenable, such as a query builder, would run it. */
function isAwaited(value: unknown): value is Promise<unknown> {
  return typeof value === 'object' && (value instanceof Promise || isForeignPromise(value));
}

/** A promise of another realm. `isPromise` calls into C++, so most results are ruled out first. */
function isForeignPromise(value: unknown): value is Promise<unknown> {
  return typeof value === 'object' && value !== null && !(value instanceof Object) && isPromise(value);
}

function endOnSettling(call: Pending, promise: Promise<unknown>): Promise<unknown> {
  call.suspend();
  // Listening marks a promise as handled, so the caller gets a new one, whose rejection can still go unhandled. But
  // that would lose a subclass's methods and extras such as `child`, so those promises are passed on themselves.
  const replaceable = Object.getPrototypeOf(promise) === Promise.prototype && Object.keys(promise).length === 0;
  const settled = promise.then(
    (result) => {
      call.end(result);
      return result;
    },
    (error: unknown) => {
      call.fail(error);
      if (replaceable) throw error;
    },
  );
  return replaceable ? settled : promise;
}
