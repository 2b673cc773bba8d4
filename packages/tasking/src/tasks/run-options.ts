import { optionChecker } from '@heddle/types';
import { aborted, invalid } from '../errors.js';
import type { TransferListItem } from '../shared/transfer.js';
import type { TaskHandle } from './task.js';

/** How one task is run. */
export interface RunOptions {
  /**
   * Drops the task, with `ABORTED`, if it has not started. A task that has started sees the abort through
   * `currentTask().signal`, and settles when it returns or throws.
   */
  signal?: AbortSignal;
  /** Buffers and ports among the arguments that are moved to the worker instead of copied. */
  transfer?: readonly TransferListItem[];
  /**
   * Milliseconds that a started task gets to settle after `signal` aborts. Then its worker is terminated and replaced,
   * the task rejects with `ABORTED`, and others that the worker had started reject with `WORKER_DIED`. By default no
   * worker is ever killed.
   */
  killAfter?: number;
  /**
   * Among waiting tasks, one of higher priority starts first. A task that has started is never interrupted. The default
   * is 0, or for a task that a worker's task submits, the priority of that task.
   */
  priority?: number;
}

/** The longest delay that a timer takes. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

const checkNames = optionChecker<RunOptions>('run() or runOnAll()', {
  signal: true,
  transfer: true,
  killAfter: true,
  priority: true,
});

/** Throws if `options` are malformed, or say that the task should not start. */
export function checkRunOptions(task: TaskHandle, options: RunOptions): void {
  const { signal, transfer, killAfter, priority } = options;
  checkNames(options);
  if (priority !== undefined && !Number.isFinite(priority)) throw invalid('priority', 'a finite number', priority);
  if (transfer !== undefined && !Array.isArray(transfer)) throw invalid('transfer', 'an array', transfer);
  if (killAfter !== undefined && !(typeof killAfter === 'number' && killAfter >= 0)) {
    throw invalid('killAfter', 'milliseconds, 0 or more', killAfter);
  }
  checkSignal(task.name, signal);
}

/** Throws if `signal` is malformed or has aborted. */
export function checkSignal(name: string, signal: AbortSignal | undefined): void {
  if (signal === undefined) return;
  if (typeof signal?.addEventListener !== 'function') throw invalid('signal', 'an AbortSignal', signal);
  if (signal.aborted) throw aborted(name, signal.reason);
}
