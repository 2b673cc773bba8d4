// Writes a command's files into a folder: all of them whole, or none.
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmdirSync, rmSync, statSync } from 'node:fs';
import path from 'node:path';
import { HeddleError } from '@heddle/types';
import { invalid, messageOf } from './errors.js';

/** Most file systems allow 255 bytes, and a suffix may follow. */
const MOST_NAME_BYTES = 200;
const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

const reasons: Partial<Record<string, string>> = {
  ENOENT: 'no folder can be made there. Check the path',
  EEXIST: 'a part of that path is a broken link. Check the path',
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

/** Whether writing `file` would replace one of the files that were read, under that name or another. */
export function isAmong(file: string, sources: readonly string[]): boolean {
  const identify = (name: string): string | undefined => {
    if (!existsSync(name)) return undefined;
    const { dev, ino } = statSync(name, { bigint: true });
    return `${dev} ${ino}`;
  };
  const identity = identify(file);
  return identity !== undefined && sources.some((source) => identify(source) === identity);
}

function checkReplaceable(file: string, sources: readonly string[]): void {
  const name = path.basename(file);
  if (statSync(file, { throwIfNoEntry: false })?.isDirectory())
    invalid(`${name} there is a folder. Move it, or give another --output`);
  if (isAmong(file, sources)) invalid(`that would replace the input ${name}. Give another --output`);
}

/**
 * The folders that must be made for this one to exist, outermost first. They are made one by one, because Node's
 * recursive `mkdir` loops for ever inside a folder that has been deleted while it is still open.
 */
const missingFolders = (folder: string): string[] =>
  existsSync(folder) || path.dirname(folder) === folder ? [] : [...missingFolders(path.dirname(folder)), folder];

function removeIfEmpty(folder: string): void {
  try {
    rmdirSync(folder);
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
  const made: string[] = [];
  let staging: string | undefined;
  function cleanUp(): void {
    for (const signal of SIGNALS) process.off(signal, interrupt);
    if (staging) rmSync(staging, { recursive: true, force: true, maxRetries: 3 });
    made.toReversed().forEach(removeIfEmpty);
  }
  function interrupt(signal: NodeJS.Signals): void {
    cleanUp();
    process.kill(process.pid, signal);
  }
  for (const signal of SIGNALS) process.on(signal, interrupt);
  try {
    for (const missing of missingFolders(folder)) {
      try {
        mkdirSync(missing);
        made.push(missing);
      } catch (error) {
        // Another run may have made it meanwhile.
        if (!existsSync(missing)) throw error;
      }
    }
    if (!statSync(folder).isDirectory()) invalid('it is a file. Give a folder');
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
