import { inspect } from 'node:util';
import { HeddleError } from '@heddle/types';

/** The error for a value that a user got wrong. */
export function invalid(what: string, expected: string, got: unknown): HeddleError {
  const shown = inspect(got, { depth: 0, maxArrayLength: 4, maxStringLength: 80, breakLength: Infinity });
  return new HeddleError('INVALID_ARGUMENT', `${what} must be ${expected}, but got ${shown}.`);
}

/** The error for work that a signal stopped. */
export function aborted(name: string, reason?: unknown): HeddleError {
  return new HeddleError('ABORTED', `"${name}" was aborted.`, reason === undefined ? undefined : { cause: reason });
}

/** The error for a value that could not cross threads. */
export function uncloneable(what: string, cause: unknown): HeddleError {
  const why = cause instanceof Error ? cause.message : String(cause);
  const message = `${what} could not be sent to another thread: ${why} Pass only what structuredClone() accepts.`;
  return new HeddleError('INVALID_ARGUMENT', message, { cause });
}
