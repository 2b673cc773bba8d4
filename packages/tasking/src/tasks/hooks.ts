import { HeddleError } from '@heddle/types';
import { TaskHandle, type TaskSource } from './task.js';

/** Calls a pool's initializer or finalizer, if it has one. */
export async function callHook(source: TaskSource | undefined): Promise<void> {
  if (source) await (await new TaskHandle(source).load())(...source.bound);
}

/** The error for tasks that cannot run because the initializer threw `cause`. */
export function initializerFailed(cause: unknown): HeddleError {
  const why = cause instanceof Error ? cause.message : String(cause);
  return new HeddleError('FAILED_PRECONDITION', `The pool's initializer failed: ${why}`, { cause });
}
