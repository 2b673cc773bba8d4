import { readFile } from 'node:fs/promises';
import path from 'node:path';
import { type ErrorCode, HeddleError } from '@heddle/types';
import { tell } from './errors.js';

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

/** Decodes text as editors, spreadsheets and Windows shells save it, with every line ended by a line feed. */
export function decodeFileText(bytes: Uint8Array, file: string): string {
  const isWide = (mark: number, zeroAt: number): boolean =>
    (bytes[0] << 8) + bytes[1] === mark || (bytes[zeroAt] === 0 && bytes[1 - zeroAt] !== 0);
  const encoding = isWide(0xfffe, 1) ? 'utf-16le' : isWide(0xfeff, 0) ? 'utf-16be' : 'utf-8';
  let text: string;
  try {
    text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    text = new TextDecoder('windows-1252').decode(bytes);
    tell(`${file} is not UTF-8, so it was read as Windows-1252. Save it as UTF-8 if that is wrong.`);
  }
  return text.replace(/\r\n?/g, '\n');
}

export const readText = async (file: string, what: string): Promise<string> =>
  decodeFileText(await readInput(file, what), file);
