import {
  currentCorrelationId,
  defineDomain,
  enterWithCorrelationId,
  isAsyncContextEnabled,
  runWithCorrelationId,
  type Scope,
} from '@heddle/hip-callbacks';
import type { Shares } from '../shared/shares.js';
import type { Callable } from '../tasks/task.js';

/**
 * What pools report, each labelled with the export's name: `submit` where a task is submitted, `task` where it runs,
 * with the submission as its cause, `loop` on the thread that drives a run, and `help` on each worker that joins in,
 * with the loop as its cause.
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

/**
 * Opens the scope of the driver's part in a run, if that is traced. It tells the helpers their cause: this scope, or
 * else the call that the driver is inside, such as a kernel.
 */
export function traceLoop(shares: Shares, describe: Describe, count: number, threads: number): Scope | undefined {
  const name = taskingDomain.isTraced('loop') ? describe() : undefined;
  const scope =
    name && taskingDomain.scope('loop', { label: name.label, detail: name.detail, attributes: [count, threads] });
  if (threads > 1) shares.causeId = currentCorrelationId();
  return scope;
}

/** Opens the scope of a helper's part in a run, if that is traced. */
export function traceHelp(shares: Shares, describe: Describe, share: number): Scope | undefined {
  const name = taskingDomain.isTraced('help') ? describe() : undefined;
  // The worker may still be in the async context of its last task, which has nothing to do with this run.
  if (isAsyncContextEnabled()) enterWithCorrelationId(name ? 0 : shares.causeId);
  return (
    name &&
    taskingDomain.scope('help', {
      label: name.label,
      detail: name.detail,
      attributes: [share],
      causeId: shares.causeId,
    })
  );
}

/** Reports a submission, and returns the task's cause. With async context, an untraced submission passes on its caller. */
export function traceSubmit(label: string, args: readonly unknown[]): number {
  if (!taskingDomain.isTraced('submit')) return isAsyncContextEnabled() ? currentCorrelationId() : 0;
  const scope = taskingDomain.scope('submit', { label, args });
  scope.end();
  return scope.correlationId;
}

/** Calls a task's function, as a `task` call that lasts until its promise, if any, settles. */
export function callTask(fn: Callable, args: readonly unknown[], label: string, causeId: number): unknown {
  const isPlain = !taskingDomain.isTraced('task') && !isAsyncContextEnabled();
  return isPlain ? fn(...args) : callTracedTask(fn, args, label, causeId);
}

/** This is a function of its own so that its closures cost an untraced task nothing. */
function callTracedTask(fn: Callable, args: readonly unknown[], label: string, causeId: number): unknown {
  if (!taskingDomain.isTraced('task')) return runWithCorrelationId(causeId, () => fn(...args));
  const traced = taskingDomain.wrap('task', fn, () => ({ label, causeId }));
  // A task has a cause and no parent. The context here is that of whichever task or request last woke this thread.
  return isAsyncContextEnabled() ? runWithCorrelationId(0, () => traced(...args)) : traced(...args);
}
