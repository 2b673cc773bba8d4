// The directory that holds a cache: whether it can be trusted, and keeping it within its size.
import { lstatSync, mkdirSync, readdirSync, realpathSync, rmSync, type Stats, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute, join, relative, sep } from 'node:path';
import { HeddleError } from '@heddle/types';

/** Only folders with this ending are counted and removed, so the directory may hold other things too. */
export const FOLDER_SUFFIX = '.heddle';
export const PARTIAL_SUFFIX = '.partial';

const DEFAULT_BYTES = 4 * 2 ** 30;
/** A file that has not grown for this long was left by a process that was killed. */
const ABANDONED_MS = 10 * 60_000;

const warned = new Set<string>();

/** Warns once for each directory and cause. */
export function warn(directory: string, cause: string): void {
  const message = `The cache in ${directory} ${cause}`;
  if (warned.has(message)) return;
  warned.add(message);
  process.emitWarning(message, { code: 'HEDDLE_CACHE' });
}

const isWindows = process.platform === 'win32';

/** The cache holds machine code, so only this user and root may be able to change it. Windows shows no owner or mode. */
export const isPrivate = ({ uid, mode }: Stats): boolean =>
  isWindows || ((uid === process.geteuid?.() || uid === 0) && (mode & 0o022) === 0);

/** What lies in a user's profile on Windows is closed to other users, unless somebody has opened it. */
function isInProfile(directory: string): boolean {
  const path = relative(realpathSync.native(homedir()), realpathSync.native(directory));
  return !isAbsolute(path) && path.split(sep)[0] !== '..';
}

export function sizeLimit(): number {
  const setting = process.env.HEDDLE_CACHE_BYTES;
  if (!setting) return DEFAULT_BYTES;
  if (Number(setting) >= 0) return Number(setting);
  throw new HeddleError('INVALID_ARGUMENT', `HEDDLE_CACHE_BYTES is "${setting}". Give a number of bytes.`);
}

/** Makes the directory if need be, and tells whether it may be used. If not, a warning says why. */
export function checkDirectory(directory: string): boolean {
  try {
    mkdirSync(directory, { recursive: true, mode: 0o700 });
    if (isWindows ? isInProfile(directory) : isPrivate(statSync(directory))) return true;
    const cause = isWindows
      ? `other users may be able to write to it. Choose a directory inside ${homedir()}.`
      : 'other users can write to it. Give it to this user, and `chmod 700` it.';
    warn(directory, `is not used, because ${cause}`);
  } catch (error) {
    warn(directory, `is not used, because it cannot be made (${(error as NodeJS.ErrnoException).code}).`);
  }
  return false;
}

/** The bytes of a folder's files. Other processes may be removing them meanwhile. */
function measure(folder: string): number {
  let bytes = 0;
  for (const name of readdirSync(folder)) {
    const stats = lstatSync(join(folder, name), { throwIfNoEntry: false });
    if (stats && name.endsWith(PARTIAL_SUFFIX) && Date.now() - stats.mtimeMs > ABANDONED_MS)
      rmSync(join(folder, name), { force: true });
    else bytes += stats?.size ?? 0;
  }
  return bytes;
}

/**
 * Removes the folders that were used longest ago, until `bytes` more fit in the folder `kept`. Returns whether they do.
 * A process that has mapped a file keeps its pages when the file is removed.
 */
export function evictToFit(directory: string, kept: string, bytes: number): boolean {
  let freeBytes = sizeLimit() - bytes - measure(kept);
  if (freeBytes < 0) return false;
  const others = readdirSync(directory).flatMap((name) => {
    const folder = join(directory, name);
    const stats = name.endsWith(FOLDER_SUFFIX) && folder !== kept && lstatSync(folder, { throwIfNoEntry: false });
    return stats && stats.isDirectory() ? { folder, used: stats.mtimeMs } : [];
  });
  for (const { folder } of others.sort((a, b) => b.used - a.used)) {
    try {
      if ((freeBytes -= measure(folder)) < 0) rmSync(folder, { recursive: true, force: true });
    } catch {
      // Another process is removing it, or has just written to it.
    }
  }
  return true;
}
