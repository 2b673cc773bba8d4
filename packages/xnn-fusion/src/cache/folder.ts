// A cache's entries for one key, such as one model. An entry is a file:
//
//   a checksum of all up to the appendix | the lengths of the next two | JSON | a payload | an appendix, on a page of its own
//
// The JSON repeats the folder's key and the entry's name, so an entry of another build or model is never taken for it.
// A file is written under another name and then renamed, so no process sees a part of one.
import {
  closeSync,
  fstatSync,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readSync,
  renameSync,
  rmSync,
  utimesSync,
  writeSync,
} from 'node:fs';
import { join, resolve } from 'node:path';
import { crc32 } from 'node:zlib';
import { drain } from '@heddle/types';
import { invalid } from '../graph/shape.js';
import { inPages } from '../runtime/system/system.js';
import { checkDirectory, evictToFit, FOLDER_SUFFIX, isPrivate, PARTIAL_SUFFIX, sizeLimit, warn } from './directory.js';

/** The same on every machine, whatever its pages, because machines may share a cache. */
const APPENDIX_ALIGNMENT = 4096;

/** The build replaces this with a digest of the package's code. */
const BUILD = 'HEDDLE_BUILD_DIGEST';

const HEADER_BYTES = 12;
/** What is written between two yields. */
const BYTES_PER_YIELD = 2 ** 21;
const NOTHING = new Uint8Array();

/** A short form of a key, for a file's name. */
export const tagOf = (text: string): string => crc32(text).toString(16).padStart(8, '0');

/** Where a function's programs are kept. */
export interface CacheOptions {
  /** The folder of the model that the function belongs to. */
  readonly folder: CacheFolder;
  /** Names what the builder builds, among all that are kept in the folder. */
  readonly key: string;
}

/** @internal */
export interface Entry extends Disposable {
  readonly value: unknown;
  readonly payload: Buffer;
  /** Open until the entry is disposed. The checksum does not cover it. */
  readonly appendix: { readonly descriptor: number; readonly offset: number; readonly bytes: number };
}

/** @internal */
interface WriteOptions {
  readonly payload?: Uint8Array;
  readonly appendix?: readonly Uint8Array[];
  readonly isOptional?: boolean;
}

function readAt(descriptor: number, offset: number, length: number): Buffer {
  const bytes = Buffer.allocUnsafe(length);
  return bytes.subarray(0, readSync(descriptor, bytes, 0, length, offset));
}

/**
 * Where the programs and packed weights of one model are kept on disk. It is disposable: what is missing, damaged or
 * from another build is made again, and what cannot be written costs a warning.
 */
export class CacheFolder {
  readonly #directory: string;
  readonly #path: string;
  readonly #key: string;

  /**
   * Gives the folder for `key`, which must change whenever what is built under it does. If the directory cannot be
   * made, or other users can write to it, this warns and gives `undefined`.
   */
  static open(directory: string, key: string): CacheFolder | undefined {
    if (typeof directory !== 'string' || directory === '' || typeof key !== 'string')
      invalid("A cache needs a directory's path and a key.");
    sizeLimit();
    return checkDirectory(resolve(directory)) ? new CacheFolder(resolve(directory), `${BUILD} ${key}`) : undefined;
  }

  private constructor(directory: string, key: string) {
    this.#directory = directory;
    this.#path = join(directory, tagOf(key) + FOLDER_SUFFIX);
    this.#key = key;
    try {
      utimesSync(this.#path, new Date(), new Date());
    } catch {
      // It is new, or read-only. The time only decides what is removed first.
    }
  }

  /** The names of its entries. */
  list(): string[] {
    try {
      return readdirSync(this.#path).filter((name) => !name.endsWith(PARTIAL_SUFFIX));
    } catch {
      return [];
    }
  }

  /** What `write` was given under this name, or `undefined`. */
  read(name: string): unknown {
    using entry = this.openEntry(name);
    return entry?.value;
  }

  /** Keeps anything that JSON can hold. If that fails it warns, unless the value `isOptional`. */
  write(name: string, value: unknown, { isOptional = false } = {}): void {
    drain(this.writeEntry(name, value, { isOptional }));
  }

  /** @internal */
  openEntry(name: string): Entry | undefined {
    const file = this.#fileOf(name);
    let descriptor: number | undefined;
    let entry: Entry | undefined;
    try {
      entry = this.#readEntry((descriptor = openSync(file, 'r')), name);
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      if (code === 'EACCES') warn(this.#directory, 'cannot be read by this user.');
    }
    if (!entry && descriptor !== undefined) closeSync(descriptor);
    return entry;
  }

  /** @internal Gives whether it was written. It yields now and then. */
  *writeEntry(
    name: string,
    value: unknown,
    { payload = NOTHING, appendix = [], isOptional = false }: WriteOptions,
  ): Generator<void, boolean> {
    const text = Buffer.from(JSON.stringify([this.#key, name, value]));
    const head = Buffer.concat([new Uint8Array(HEADER_BYTES), text, payload]);
    head.writeUInt32LE(text.length, 4);
    head.writeUInt32LE(payload.length, 8);
    head.writeUInt32LE(crc32(head.subarray(4)), 0);
    const padding =
      appendix.length > 0 ? new Uint8Array(inPages(head.length, APPENDIX_ALIGNMENT) - head.length) : NOTHING;
    const file = this.#fileOf(name);
    try {
      return yield* this.#writeFile(file, [head, padding, ...appendix]);
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      if (!isOptional)
        warn(this.#directory, `cannot be written to (${code}), so what it lacks is compiled by every process.`);
      return false;
    }
  }

  /** @internal */
  remove(name: string): void {
    try {
      rmSync(this.#fileOf(name), { force: true });
    } catch {
      // It is read-only, and the entry is passed over each time.
    }
  }

  #fileOf(name: string): string {
    if (!/^\w[\w.-]*$/.test(name)) invalid(`A cache entry's name must be letters, digits, dots and dashes: ${name}`);
    return join(this.#path, name);
  }

  #readEntry(descriptor: number, name: string): Entry | undefined {
    const stats = fstatSync(descriptor);
    if (!isPrivate(stats))
      return void warn(this.#directory, 'has files that other users can write. They are not used.');
    const header = readAt(descriptor, 0, HEADER_BYTES);
    const [textBytes, payloadBytes] = [header.readUInt32LE(4), header.readUInt32LE(8)];
    const end = HEADER_BYTES + textBytes + payloadBytes;
    if (end > stats.size) return undefined;
    const body = readAt(descriptor, HEADER_BYTES, textBytes + payloadBytes);
    if (crc32(body, crc32(header.subarray(4))) !== header.readUInt32LE(0)) return undefined;
    const [key, ownName, value] = JSON.parse(body.toString('utf8', 0, textBytes)) as unknown[];
    if (key !== this.#key || ownName !== name) return undefined;
    const appendix = {
      descriptor,
      offset: inPages(end, APPENDIX_ALIGNMENT),
      bytes: Math.max(stats.size - inPages(end, APPENDIX_ALIGNMENT), 0),
    };
    return { value, payload: body.subarray(textBytes), appendix, [Symbol.dispose]: () => closeSync(descriptor) };
  }

  *#writeFile(file: string, parts: readonly Uint8Array[]): Generator<void, boolean> {
    mkdirSync(this.#path, { recursive: true, mode: 0o700 });
    if (!isPrivate(lstatSync(this.#path))) {
      warn(this.#directory, 'has a folder that other users can write to. It is not used.');
      return false;
    }
    const bytes = parts.reduce((sum, part) => sum + part.length, 0);
    if (!evictToFit(this.#directory, this.#path, bytes)) {
      warn(this.#directory, 'is too small for this model. Raise HEDDLE_CACHE_BYTES.');
      return false;
    }
    const partial = `${file}.${process.pid}-${Math.random().toString(36).slice(2)}${PARTIAL_SUFFIX}`;
    const descriptor = openSync(partial, 'wx', 0o600);
    try {
      for (const part of parts) {
        for (let at = 0; at < part.length; yield)
          at += writeSync(descriptor, part, at, Math.min(BYTES_PER_YIELD, part.length - at));
      }
      renameSync(partial, file);
      return true;
    } finally {
      closeSync(descriptor);
      rmSync(partial, { force: true });
    }
  }
}
