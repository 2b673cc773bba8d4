import { isPromise } from 'node:util/types';
import type { CallInfo } from './call.js';
import type { OpEntry } from './op.js';
import { guarded, OpenCall } from './open-call.js';

export type Body = (this: unknown, ...args: unknown[]) => unknown;
export type Describe = (this: unknown, ...args: unknown[]) => CallInfo | undefined;

export function wrap(entry: OpEntry, body: Body, describe: Describe | undefined): Body {
  function traced(this: unknown, ...args: unknown[]): unknown {
    const call = new OpenCall(entry, describe && describeCall(entry, describe, this, args), args);
    return entry.isObserved() ? runObserved(call, body, this, args) : run(call, body, this, args);
  }

  // `args` is only ever forwarded here, which lets the optimiser leave the array out.
  function wrapped(this: unknown, ...args: unknown[]): unknown {
    return entry.isTraced() ? traced.apply(this, args) : body.apply(this, args);
  }

  return Object.defineProperties(wrapped, { name: { value: body.name }, length: { value: body.length } });
}

function run(call: OpenCall, body: Body, self: unknown, args: unknown[]): unknown {
  let result: unknown;
  try {
    result = body.apply(self, args);
  } catch (error) {
    call.fail(error);
    throw error;
  }
  // Only a real promise is waited for: calling `then` on a lazy thenable, such as a query builder, would run it.
  if (result instanceof Promise || isForeignPromise(result)) return endOnSettling(call, result);
  call.end(result);
  return result;
}

// These two are kept out of `traced`, where their closures would make every call allocate a context.
function runObserved(call: OpenCall, body: Body, self: unknown, args: unknown[]): unknown {
  return call.observe(args).startAround(() => run(call, body, self, args));
}

function describeCall(entry: OpEntry, describe: Describe, self: unknown, args: unknown[]): CallInfo | undefined {
  return guarded(entry, () => describe.apply(self, args));
}

/** A promise of another realm. `isPromise` calls into C++, so most results are ruled out first. */
function isForeignPromise(value: unknown): value is Promise<unknown> {
  return typeof value === 'object' && value !== null && !(value instanceof Object) && isPromise(value);
}

function endOnSettling(call: OpenCall, promise: Promise<unknown>): Promise<unknown> {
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
