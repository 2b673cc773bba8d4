import { randomBytes } from 'node:crypto';
import { appendFileSync, renameSync, rmSync } from 'node:fs';
import { open, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { type ErrorCode, HeddleError } from '@heddle/types';

/** Large enough that system calls cost little, and small enough that making one takes about a millisecond. */
const CHUNK_LENGTH = 1 << 16;

const failures: Partial<Record<string, [ErrorCode, string]>> = {
  ENOENT: ['NOT_FOUND', 'its folder does not exist. Create the folder or choose another path'],
  ENOTDIR: ['NOT_FOUND', 'part of the path is not a folder. Choose another path'],
  EISDIR: ['INVALID_ARGUMENT', 'that is a folder. Give the name of a file'],
  EACCES: ['FAILED_PRECONDITION', 'permission was denied. Choose another path'],
  EROFS: ['FAILED_PRECONDITION', 'the file system is read-only. Choose another path'],
  ENOSPC: ['RESOURCE_EXHAUSTED', 'the disk is full. Make room or choose another path'],
};

/** Streams `pieces` to a file, which afterwards holds either all of them or what it held before. */
export async function writeWhole(file: string | URL, pieces: Iterable<string>): Promise<void> {
  const name = file instanceof URL && file.protocol === 'file:' ? fileURLToPath(file) : file;
  if (typeof name !== 'string' || name === '') {
    throw new HeddleError('INVALID_ARGUMENT', `The place to write must be a path or a file: URL, not "${file}".`);
  }
  try {
    const existing = await stat(name).catch(() => undefined);
    // Renaming onto a pipe or a device would replace it, and renaming onto a link would cut it.
    if (existing && !existing.isFile()) await writeFile(name, chunks(pieces));
    else await replace(existing ? await realpath(name) : name, chunks(pieces), existing?.mode);
  } catch (cause) {
    throw cannotWrite(name, cause);
  }
}

/** Like `writeWhole`, for a process that is ending, and a name that nothing else has. */
export function writeNewSync(file: string, pieces: Iterable<string>): void {
  const draft = draftFor(file);
  try {
    for (const chunk of chunks(pieces)) appendFileSync(draft, chunk);
    renameSync(draft, file);
  } catch (cause) {
    rmSync(draft, { force: true });
    throw cannotWrite(file, cause);
  }
}

function cannotWrite(file: string, cause: unknown): HeddleError {
  const { code, message } = cause as NodeJS.ErrnoException;
  const [kind, reason] = failures[code ?? ''] ?? ['UNAVAILABLE', message];
  return new HeddleError(kind, `Cannot write ${file}: ${reason}.`, { cause });
}

const draftFor = (file: string): string =>
  path.join(path.dirname(file), `.heddle-${randomBytes(6).toString('hex')}.tmp`);

async function replace(file: string, content: Iterable<string>, mode: number | undefined): Promise<void> {
  const draft = draftFor(file);
  const handle = await open(draft, 'wx', mode);
  try {
    try {
      await writeFile(handle, content);
      await handle.datasync();
    } finally {
      await handle.close();
    }
    await rename(draft, file);
  } catch (error) {
    await rm(draft, { force: true });
    throw error;
  }
}

function* chunks(pieces: Iterable<string>): Generator<string> {
  let chunk = '';
  for (const piece of pieces) {
    chunk += piece;
    if (chunk.length < CHUNK_LENGTH) continue;
    yield chunk;
    chunk = '';
  }
  yield chunk;
}
