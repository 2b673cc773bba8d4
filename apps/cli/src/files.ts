import { readFile } from 'node:fs/promises';
import path from 'node:path';
import { type ErrorCode, HeddleError } from '@heddle/types';

/**
 * Resolves a path that the user typed. The repository's `npm start` moves to its root before it runs this command, and
 * leaves the user's folder in `INIT_CWD`. Any other script's paths are relative to that script's own folder.
 */
export function userPath(file: string): string {
  const { INIT_CWD, npm_lifecycle_event: script, npm_package_name: owner } = process.env;
  return path.resolve((script === 'start' && owner === 'heddle' && INIT_CWD) || '.', file);
}

const reasons: Partial<Record<string, [ErrorCode, string]>> = {
  ENOENT: ['NOT_FOUND', 'there is no such file. Check the path'],
  ENOTDIR: ['NOT_FOUND', 'there is no such file. Check the path'],
  EISDIR: ['INVALID_ARGUMENT', 'it is a folder. Give the path of a file'],
  EACCES: ['FAILED_PRECONDITION', 'permission to read it was denied'],
};

/** Reads a whole file. `what` says what it is for, in the error. */
export async function readInput(file: string, what: string): Promise<Buffer> {
  try {
    return await readFile(file);
  } catch (cause) {
    const { code, message } = cause as NodeJS.ErrnoException;
    const [kind, reason] = reasons[code ?? ''] ?? ['UNAVAILABLE', message];
    throw new HeddleError(kind, `Cannot read the ${what} ${file}: ${reason}.`, { cause });
  }
}
