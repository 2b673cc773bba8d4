/*
 * Async context: which traced call the running code belongs to, across `await`, timers and callbacks.
 *
 * One shared word counts the open `enableAsyncContext()` handles of all threads. A thread makes its AsyncLocalStorage
 * when it first needs one, and disables it when it finds the count at 0, because an enabled storage slows every promise
 * down. A thread that is killed leaves its handles counted, which costs time and nothing else.
 */
import { AsyncLocalStorage } from 'node:async_hooks';
import { sharedBlock } from '@heddle/per-thread';
import { TRACING } from '#tracing';
import { NAMESPACE } from '../namespace.js';

/** What asynchronous work inherits from the call that started it. Contexts are compared by identity. */
export interface Context {
  readonly correlationId: number;
  readonly externalId: number | undefined;
}

/** Keeps async context enabled until it is stopped or disposed of. */
export interface AsyncContextHandle extends Disposable {
  /** Async context ends once every handle in the process is stopped. Stopping twice is harmless. */
  stop(): void;
}

type ContextStorage = AsyncLocalStorage<Context | undefined>;

const openHandles = sharedBlock(`${NAMESPACE} async context`, 4);

// A bundled worker and the task that it imports may hold different copies of this package, so the storage is global.
const globals = globalThis as Record<symbol, { storage: ContextStorage | undefined } | undefined>;
const thread = (globals[Symbol.for(`${NAMESPACE} async context`)] ??= { storage: undefined });

/** Whether any thread has an open handle from `enableAsyncContext()`. */
export function isAsyncContextEnabled(): boolean {
  return openHandles.i32[0] !== 0;
}

/** Whether a traced call must look at the context: it is enabled, or this thread has yet to disable its storage. */
export function mayHaveContext(): boolean {
  return openHandles.i32[0] !== 0 || thread.storage !== undefined;
}

/** This thread's storage. Call it only while async context is enabled. */
export function contextStorage(): ContextStorage {
  return (thread.storage ??= new AsyncLocalStorage());
}

/** The context of the running code. It is undefined outside any call, and while async context is disabled. */
export function currentContext(): Context | undefined {
  if (thread.storage === undefined) return undefined;
  releaseUnusedStorage();
  return thread.storage?.getStore();
}

function releaseUnusedStorage(): void {
  if (isAsyncContextEnabled()) return;
  thread.storage?.disable();
  thread.storage = undefined;
}

/**
 * Makes correlation ids and external ids follow `await`, timers and callbacks, on every thread: whatever a wrapped
 * function starts has that call as its parent. It uses AsyncLocalStorage, which slows promises down, so it is off by default.
 *
 * @example
 * enableAsyncContext();
 * const handle = api.wrap('request', async () => {
 *   await authorize();
 *   await read('user'); // Its `parentId` is the request's correlation id.
 * });
 */
export function enableAsyncContext(): AsyncContextHandle {
  const count = openHandles.i32;
  let isOpen = TRACING;
  if (isOpen) Atomics.add(count, 0, 1);
  const stop = (): void => {
    if (!isOpen) return;
    isOpen = false;
    Atomics.sub(count, 0, 1);
    releaseUnusedStorage();
  };
  return { stop, [Symbol.dispose]: stop };
}
