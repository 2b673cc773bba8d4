import { close, closeSync, fstatSync, open, readSync } from 'node:fs';
import { promisify } from 'node:util';
import { HeddleError } from '@heddle/types';
import type { CacheFolder } from '@heddle/xnn-fusion';
import { within } from '../errors.js';
import { fileError } from './file-error.js';
import { Fingerprint } from './fingerprint.js';
import { identifyFile } from './identity.js';

/** Bytes that hold weights. */
export interface DataFile {
  readonly size: number;
  /**
   * Set for a file on disk, which can be read again later. A caller's buffer cannot, because its owner may change it.
   */
  readonly descriptor?: number;
  /** Fills `target` from a range that lies within `size`. */
  read(target: Uint8Array, offset: number): void;
  /**
   * Returns a digest of the contents, which `known` remembers. From then on, a file refuses to be read if it changes.
   */
  identify(known: CacheFolder): Promise<string>;
}

const NOTHING = new Uint8Array(0);
/** Closes the files of sessions that are garbage-collected without being released. */
const abandoned = new FinalizationRegistry<number>((descriptor) => close(descriptor, () => {}));

/** A file that stays readable when it is deleted or replaced, and that refuses to be read once it is overwritten. */
export class OpenFile implements DataFile {
  readonly size: number;
  readonly #path: string;
  #fingerprint: Fingerprint | undefined;
  #descriptor: number | undefined;

  static async open(path: string): Promise<OpenFile> {
    return new OpenFile(path, await promisify(open)(path, 'r'));
  }

  private constructor(path: string, descriptor: number) {
    const stats = fstatSync(descriptor);
    if (stats.isDirectory()) {
      closeSync(descriptor);
      throw fileError({ code: 'EISDIR' });
    }
    this.size = stats.size;
    this.#path = path;
    this.#descriptor = descriptor;
    abandoned.register(this, descriptor, this);
  }

  get descriptor(): number | undefined {
    return this.#descriptor;
  }

  read(target: Uint8Array, offset: number): void {
    const descriptor = this.#descriptor;
    let filled = 0;
    try {
      if (descriptor === undefined) throw new HeddleError('FAILED_PRECONDITION', 'its session has been released.');
      for (let count = 1; count > 0 && filled < target.length; filled += count) {
        count = readSync(descriptor, target, filled, target.length - filled, offset + filled);
      }
      if (filled === target.length && (this.#fingerprint?.matches() ?? true)) return;
    } catch (error) {
      throw within(`Cannot read weights from ${this.#path}`, fileError(error));
    }
    this.refuseChanged();
  }

  refuseChanged(): never {
    const advice = 'it has changed since the session was created. Create a new session.';
    throw new HeddleError('FAILED_PRECONDITION', `Cannot read weights from ${this.#path}: ${advice}`);
  }

  /** Takes the file's fingerprint. From then on, `read` throws if the contents have changed. */
  async guard(): Promise<void> {
    this.#fingerprint ??= await Fingerprint.take(this.#descriptor as number, this.size);
  }

  async identify(known: CacheFolder): Promise<string> {
    const { digest, fingerprint } = await identifyFile(this.#descriptor as number, this.size, known);
    this.#fingerprint = fingerprint;
    return digest;
  }

  /**
   * Throws if the file has been overwritten. Runs call this first, because weights may be memory-mapped from the file,
   * and touching a mapping of a truncated file crashes the process.
   */
  check(): void {
    this.read(NOTHING, 0);
  }

  close(): void {
    abandoned.unregister(this);
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }
}
