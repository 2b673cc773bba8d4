import { AsyncLocalStorage } from 'node:async_hooks';
import type { TransferListItem } from './shared/transfer.js';

/** What `currentTask()` returns. The pool is opaque here, because pools are built on this module. */
export interface TaskScope {
  readonly pool: object;
  readonly signal: AbortSignal;
}

/** A task as its own thread sees it. */
export interface RunningTask extends TaskScope {
  /** The owner's number for it. */
  readonly job?: number;
  /** Lets the worker take other tasks until `promise` settles. Absent where there is no worker to free. */
  waitFor?(promise: Promise<unknown>): void;
  /** Has these moved along with the result. Absent where the result crosses no thread. */
  move?(items: readonly TransferListItem[]): void;
}

interface ThreadContext {
  readonly tasks: AsyncLocalStorage<RunningTask>;
  /** Stands in for a task inside a loop body that no task on this thread started. */
  loop: TaskScope | undefined;
  participant: number;
  /** On a worker of a default pool: the `InheritedPool` of default-pool.ts. */
  inherited: object | undefined;
}

// A worker's entry point and a task's module may hold different copies of this package, so the state is global.
const globals = globalThis as { [key: symbol]: ThreadContext | undefined };

/** What this thread is doing now. */
export const context: ThreadContext = (globals[Symbol.for('heddle.tasking.context.1')] ??= {
  tasks: new AsyncLocalStorage(),
  loop: undefined,
  participant: 0,
  inherited: undefined,
});

/** The task or loop body that is calling, also after an `await`; `undefined` outside one. */
export function currentScope(): TaskScope | undefined {
  return context.tasks.getStore() ?? context.loop;
}

/**
 * Inside a loop body: which of the run's threads this is, from 0 (the one that drives) to `threads - 1`. No two threads
 * in one run have the same index, so it can pick scratch memory. Outside a body it is 0.
 */
export function participantIndex(): number {
  return context.participant;
}
