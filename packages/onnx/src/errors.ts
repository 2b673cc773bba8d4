import { HeddleError } from '@heddle/types';
import { type Dim, dim } from '@heddle/xnn-fusion';

export function invalid(message: string): never {
  throw new HeddleError('INVALID_ARGUMENT', message);
}

export function unimplemented(message: string): never {
  throw new HeddleError('UNIMPLEMENTED', message);
}

export function exhausted(message: string): never {
  throw new HeddleError('RESOURCE_EXHAUSTED', message);
}

export function outOfRange(message: string): never {
  throw new HeddleError('OUT_OF_RANGE', message);
}

/** Wraps an error in one with the same code, whose message begins with `place`. */
export function within(place: string, cause: unknown): HeddleError {
  const code = cause instanceof HeddleError ? cause.code : 'INTERNAL';
  return new HeddleError(code, `${place}: ${cause instanceof Error ? cause.message : String(cause)}`, { cause });
}

/** Names come from files, so they are escaped to keep a message on one line. */
export const quote = (name: string): string => JSON.stringify(name);

export const showList = (list: readonly (Dim | string)[]): string =>
  `[${list.map((item) => (typeof item === 'object' ? dim.show(item) : item)).join(', ')}]`;
