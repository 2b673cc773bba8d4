import { defineDomain } from '@heddle/hip-callbacks';
import type { Callable } from './task.js';

/**
 * What pools report, each labelled with the export's name: `submit` where a task is submitted, `task` where it runs,
 * with the submission as its cause, `loop` on the thread that drives a run, and `help` on each worker that joins in.
 */
export const taskingDomain = defineDomain('tasking', ['submit', 'task', 'loop', 'help'], {
  attributes: { loop: ['count', 'threads'], help: ['participant'] },
});

/** Reports a submission. Returns its correlation id, or 0 if nobody is listening. */
export function traceSubmit(label: string, args: readonly unknown[]): number {
  if (!taskingDomain.isTraced('submit')) return 0;
  const scope = taskingDomain.scope('submit', { label, args });
  scope.end();
  return scope.correlationId;
}

/** Calls a task's function, as a `task` call that lasts until its promise, if any, settles. */
export function callTask(fn: Callable, args: readonly unknown[], label: string, causeId: number): unknown {
  return (taskingDomain.isTraced('task') ? taskingDomain.wrap('task', fn, () => ({ label, causeId })) : fn)(...args);
}
