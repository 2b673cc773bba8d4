import { isPromise } from 'node:util/types';
import type { Scope } from '../call.js';

/** A call whose body has returned a promise. */
export interface Pending extends Pick<Scope, 'end' | 'fail'> {
  /** What the thread runs from now on is not inside the call. */
  suspend(): void;
}

/** Only a real promise is waited for: calling `then` on a lazy thenable, such as a query builder, would run it. */
export function isAwaited(value: unknown): value is Promise<unknown> {
  return typeof value === 'object' && (value instanceof Promise || isForeignPromise(value));
}

/** A promise of another realm. `isPromise` calls into C++, so most results are ruled out first. */
function isForeignPromise(value: unknown): value is Promise<unknown> {
  return typeof value === 'object' && value !== null && !(value instanceof Object) && isPromise(value);
}

/** Ends the call when `promise` settles, and returns the promise to give its caller. */
export function endWhenSettled(call: Pending, promise: Promise<unknown>): Promise<unknown> {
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
