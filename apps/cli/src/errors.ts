import { HeddleError } from '@heddle/types';

export function invalid(message: string): never {
  throw new HeddleError('INVALID_ARGUMENT', message);
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** The same error in other words. */
export const reworded = (cause: unknown, message: string): HeddleError =>
  new HeddleError(cause instanceof HeddleError ? cause.code : 'INTERNAL', message, { cause });

/** Does some work, and says where it went wrong if it does. */
export async function within<T>(place: string, work: () => T | Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw reworded(error, `${place}: ${messageOf(error)}`);
  }
}

export const quote = (name: string): string => JSON.stringify(name);

/** Writes one line on stderr. */
export function tell(message: string): void {
  process.stderr.write(`heddle: ${message.trim().replace(/\s*\p{Cc}[\s\p{Cc}]*/gu, ' ')}\n`);
}
