import { type ErrorCode, HeddleError } from '@heddle/types';

/** A name that a client sent is repeated in a message only up to this length. */
const LONGEST_QUOTE = 100;

export function quote(value: unknown): string {
  if (typeof value === 'object' && value !== null) return Array.isArray(value) ? 'an array' : 'an object';
  const text = typeof value === 'string' ? JSON.stringify(value) : String(value);
  return text.length > LONGEST_QUOTE ? `${text.slice(0, LONGEST_QUOTE)}...` : text;
}

export function fail(code: ErrorCode, message: string): never {
  throw new HeddleError(code, message);
}

export function invalid(message: string): never {
  fail('INVALID_ARGUMENT', message);
}

/** The same error, with where it happened before its message. */
export const within = (place: string, cause: unknown): HeddleError =>
  new HeddleError(cause instanceof HeddleError ? cause.code : 'INTERNAL', `${place}: ${(cause as Error).message}`, {
    cause,
  });
