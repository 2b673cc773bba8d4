/*
 * Correlation ids, and which call the running code is inside.
 *
 * Two things say so. The *call stack* holds the calls that are running synchronously on this thread. The *async
 * context*, if it is enabled, names the wrapped call that started the running code. Each entry of the stack remembers
 * the context that it was pushed in, and counts only in that context. So a scope that one request leaves open across an
 * `await` does not adopt another request's calls, and neither does a call that runs another request's bound callback.
 */
import { inspect } from 'node:util';
import { onAttach, sharedBlock } from '@heddle/per-thread';
import { HeddleError } from '@heddle/types';
import { NAMESPACE } from '../namespace.js';
import {
  type Context,
  contextStorage,
  currentContext,
  isAsyncContextEnabled,
  mayHaveContext,
} from './async-context.js';
import { pushedExternalId } from './external-ids.js';

/** A thread reserves ids in batches, so that a call pays for no atomic operation. */
const BATCH_SIZE = 1024;

const batchesTaken = sharedBlock(`${NAMESPACE} correlation ids`, 8);
const batch = { last: 0, end: 0 };
onAttach(() => (batch.end = batch.last));

export function nextCorrelationId(): number {
  if (batch.last === batch.end) {
    batch.last = Number(Atomics.add(batchesTaken.i64, 0, 1n)) * BATCH_SIZE;
    batch.end = batch.last + BATCH_SIZE;
  }
  return ++batch.last;
}

/** The call stack, up to `depth`. Entry 0 stands for no call. */
const stack = { ids: [0], depth: 0 };
/** By depth, the last call that was pushed there in an async context. It is out of date if the stack has another id. */
const pushedIn: ({ readonly id: number; readonly context: Context | undefined } | undefined)[] = [];

/** The id on top of the call stack, whatever the async context. */
export function topCallId(): number {
  return stack.ids[stack.depth];
}

/**
 * The correlation id of the innermost traced call that the running code is inside, or 0. It crosses `await` only after
 * `enableAsyncContext()`.
 */
export function currentCorrelationId(): number {
  return isAsyncContextEnabled() ? parentIdIn(currentContext(), false) : topCallId();
}

/**
 * The parent of a call that begins in `context`. A call that names its cause inherits no parent from the context: it
 * comes out of a queue, whose consumer runs in the context of whichever request happened to start it.
 */
export function parentIdIn(context: Context | undefined, hasCause: boolean): number {
  const top = topCallId();
  const pushed = pushedIn[stack.depth];
  const topContext = pushed?.id === top ? pushed.context : undefined;
  if (topContext === context || top === context?.correlationId) return top;
  return hasCause ? 0 : (context?.correlationId ?? 0);
}

/** Pushes `id` on the call stack, and returns the depth to give `popCall`. Only while async context is disabled. */
export function pushCall(id: number): number {
  stack.ids[++stack.depth] = id;
  return stack.depth;
}

/** Like `pushCall`, whether or not async context is enabled. */
export function pushCallInContext(id: number): number {
  const depth = pushCall(id);
  if (mayHaveContext()) pushedIn[depth] = { id, context: currentContext() };
  return depth;
}

/** Restores what was current before `id`. That also drops scopes left open inside it, and their own ends do nothing. */
export function popCall(id: number, depth: number): void {
  if (depth <= stack.depth && stack.ids[depth] === id) stack.depth = depth - 1;
}

function checkCorrelationId(id: number): void {
  if (Number.isSafeInteger(id) && id >= 0) return;
  throw new HeddleError(
    'INVALID_ARGUMENT',
    `A correlation id must be a whole number, 0 or more, not ${inspect(id)}. Take it from currentCorrelationId() or a scope.`,
  );
}

/** The inherited external id is left out, because it may belong to another request than `correlationId` does. */
function contextFor(correlationId: number): Context {
  return { correlationId, externalId: pushedExternalId(currentContext()) };
}

/**
 * Runs `body` as part of the call `id`, which may be on any thread, or of no call if `id` is 0. With async context
 * enabled, that also holds for whatever `body` starts. Use it for an `async` scope, and for the jobs of your own queue.
 *
 * @example
 * using scope = api.scope('request', { async: true });
 * await runWithCorrelationId(scope.correlationId, () => handle(request));
 */
export function runWithCorrelationId<T>(id: number, body: () => T): T {
  checkCorrelationId(id);
  if (typeof body !== 'function') {
    throw new HeddleError('INVALID_ARGUMENT', `runWithCorrelationId() needs a function to run, not ${inspect(body)}.`);
  }
  const depth = pushCallInContext(id);
  try {
    return isAsyncContextEnabled() ? contextStorage().run(contextFor(id), body) : body();
  } finally {
    popCall(id, depth);
  }
}

/**
 * Like `runWithCorrelationId()`, for a hook that cannot wrap the code that follows it. As with AsyncLocalStorage's
 * `enterWith()`, it lasts for the rest of the current callback of the event loop, callers included.
 * It does nothing unless async context is enabled.
 */
export function enterWithCorrelationId(id: number): void {
  checkCorrelationId(id);
  if (isAsyncContextEnabled()) contextStorage().enterWith(contextFor(id));
}
