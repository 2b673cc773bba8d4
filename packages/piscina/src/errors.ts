/* Programs tell piscina's errors apart by their messages, so these have the same ones, and a code besides. */
import { HeddleError } from '@heddle/types';

/** What an aborted task rejects with. Its `cause` is the signal's reason. */
export class AbortError extends Error {
  readonly code = 'ABORTED';

  constructor(reason: unknown) {
    super('The task has been aborted', { cause: reason });
  }

  override get name(): string {
    return 'AbortError';
  }
}

export const terminated = () => new HeddleError('ABORTED', 'Terminating worker thread');

export const exited = (code: number) => new HeddleError('WORKER_DIED', `worker exited with code: ${code}`);

export const closeTimedOut = () => new HeddleError('DEADLINE_EXCEEDED', 'Close operation timed out');

export const noFilename = () =>
  new HeddleError('INVALID_ARGUMENT', 'filename must be provided to run() or in options object');

export const queueFull = (maxQueue: number) =>
  new HeddleError(
    'RESOURCE_EXHAUSTED',
    maxQueue === 0 ? 'No task queue available and all Workers are busy' : 'Task queue is at limit',
  );
