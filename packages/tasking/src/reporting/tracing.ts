import { defineDomain, type Scope } from '@heddle/hip-callbacks';
import type { Callable } from '../tasks/task.js';

/**
 * What pools report, each labelled with the export's name: `submit` where a task is submitted, `task` where it runs,
 * with the submission as its cause, `loop` on the thread that drives a run, and `help` on each worker that joins in.
 */
export const taskingDomain = defineDomain('tasking', ['submit', 'task', 'loop', 'help'], {
  attributes: { loop: ['count', 'threads'], help: ['participant'] },
});

/** Names one thread's part in a run of a loop, or leaves it unreported. */
export type Describe = () => { readonly label: string; readonly detail?: string } | undefined;

/** A body can name its runs with a `describe` property, which gets the loop's arguments. */
export function describerOf(fn: Callable, label: string, args: readonly unknown[]): Describe {
  const { describe } = fn as { describe?: (...args: unknown[]) => ReturnType<Describe> };
  return () => {
    try {
      return typeof describe === 'function' ? describe(...args) : { label };
    } catch {
      // Being traced must not change a run's outcome.
      return { label };
    }
  };
}

/** Opens the scope of a thread's part in a run, for an op that is traced. */
export function tracePart(op: 'loop' | 'help', describe: Describe, attributes: readonly number[]): Scope | undefined {
  const name = describe();
  return name && taskingDomain.scope(op, { label: name.label, detail: name.detail, attributes });
}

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
