// Ids of the user's own that mark calls. Like the call stack in correlation.ts, an entry counts only in the async
// context that it was pushed in. The wrapped calls inside it carry it on in their own contexts.
import { inspect } from 'node:util';
import { HeddleError } from '@heddle/types';
import { type Context, currentContext } from './async-context.js';

const stack: { readonly id: number; readonly context: Context | undefined }[] = [];

/** The id on top of the stack, whatever the async context. */
export function topExternalId(): number | undefined {
  return stack.length === 0 ? undefined : stack[stack.length - 1].id;
}

/** The id on top of the stack, if it was pushed in `context`. */
export function pushedExternalId(context: Context | undefined): number | undefined {
  const top = stack.at(-1);
  return top?.context === context ? top?.id : undefined;
}

/**
 * Links the calls that begin on this thread, until the matching pop, to an id of your own, such as a request's. With
 * async context enabled, those calls pass it on to whatever they start. Pop it before you `await`.
 */
export function pushExternalId(id: number): void {
  if (!Number.isSafeInteger(id)) {
    throw new HeddleError('INVALID_ARGUMENT', `An external id must be a safe integer, not ${inspect(id)}.`);
  }
  stack.push({ id, context: currentContext() });
}

/** Undoes this thread's last `pushExternalId()`, and returns its id. */
export function popExternalId(): number {
  const top = stack.pop();
  if (top) return top.id;
  throw new HeddleError('FAILED_PRECONDITION', 'This thread has no external id to pop. Pair each pop with a push.');
}
