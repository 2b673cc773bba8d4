// Writes a command's files into a folder: all of them whole, or none.
import { mkdirSync, mkdtempSync, renameSync, rmdirSync, rmSync, statSync } from 'node:fs';
import path from 'node:path';
import { HeddleError } from '@heddle/types';
import { invalid, messageOf } from './errors.js';

/** Most file systems allow 255 bytes, and a suffix may follow. */
const MOST_NAME_BYTES = 200;
const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

const reasons: Partial<Record<string, string>> = {
  EEXIST: 'it is a file. Give a folder',
  ENOTDIR: 'a part of that path is a file. Give a folder',
  EACCES: 'permission was denied',
  EROFS: 'the file system is read-only',
  ENOSPC: 'the disk is full',
};

function safeStem(name: string): string {
  const letters = [
    ...name
      .normalize()
      .replace(/[^\p{L}\p{M}\p{N}._-]+/gu, '_')
      .replace(/^[._-]+/, '')
      .slice(0, MOST_NAME_BYTES),
  ];
  while (Buffer.byteLength(letters.join('')) > MOST_NAME_BYTES) letters.pop();
  const stem = letters.join('').toWellFormed() || 'output';
  // Windows keeps these names for devices.
  return /^(con|prn|aux|nul|com\d|lpt\d)(\.|$)/i.test(stem) ? `_${stem}` : stem;
}

/** A file name for each name, all distinct even where case is ignored. A name that is already safe keeps itself. */
export function fileNames(names: readonly string[], extension: string): string[] {
  const taken = new Set<string>();
  const claim = (stem: string): boolean => !taken.has(stem.toLowerCase()) && Boolean(taken.add(stem.toLowerCase()));
  const keeps = names.map((name) => safeStem(name) === name && claim(name));
  return names.map((name, i) => {
    let stem = safeStem(name);
    for (let n = 2; !keeps[i] && !claim(stem); n++) stem = `${safeStem(name)}-${n}`;
    return stem + extension;
  });
}

function checkReplaceable(file: string, sources: readonly string[]): void {
  const old = statSync(file, { throwIfNoEntry: false, bigint: true });
  if (!old) return;
  if (old.isDirectory()) invalid(`${path.basename(file)} there is a folder. Move it, or give another --output`);
  for (const source of sources) {
    const { dev, ino } = statSync(source, { bigint: true });
    if (dev === old.dev && ino === old.ino)
      invalid(`that would replace the input ${path.basename(file)}. Give another --output`);
  }
}

/** Removes the folders from `deepest` up to `top`, as far as they are empty. */
function removeEmpty(deepest: string, top: string): void {
  try {
    for (let folder = deepest; folder.length >= top.length; folder = path.dirname(folder)) rmdirSync(folder);
  } catch {
    // It holds files, so it stays.
  }
}

/**
 * Has each file written under another name, then moves them all into place. The folder's other files are left alone.
 * @param sources Files that were read, and must not be replaced.
 */
export async function writeFolder(
  folder: string,
  files: readonly (readonly [name: string, write: (file: string) => Promise<void>])[],
  sources: readonly string[],
): Promise<void> {
  let made: string | undefined;
  let staging: string | undefined;
  function cleanUp(): void {
    for (const signal of SIGNALS) process.off(signal, interrupt);
    if (staging) rmSync(staging, { recursive: true, force: true, maxRetries: 3 });
    if (made) removeEmpty(folder, made);
  }
  function interrupt(signal: NodeJS.Signals): void {
    cleanUp();
    process.kill(process.pid, signal);
  }
  for (const signal of SIGNALS) process.on(signal, interrupt);
  try {
    made = mkdirSync(folder, { recursive: true });
    for (const [name] of files) checkReplaceable(path.join(folder, name), sources);
    staging = mkdtempSync(path.join(folder, '.heddle-'));
    for (const [name, write] of files) await write(path.join(staging, name));
    for (const [name] of files) renameSync(path.join(staging, name), path.join(folder, name));
  } catch (cause) {
    const reason = reasons[(cause as NodeJS.ErrnoException).code ?? ''] ?? messageOf(cause).replace(/\.$/, '');
    throw new HeddleError('FAILED_PRECONDITION', `Cannot write to ${folder}: ${reason}.`, { cause });
  } finally {
    cleanUp();
  }
}
