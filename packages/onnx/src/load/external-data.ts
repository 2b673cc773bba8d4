import { isAnyArrayBuffer } from 'node:util/types';
import { HeddleError } from '@heddle/types';
import type { CacheFolder } from '@heddle/xnn-fusion';
import type { ExternalDataFileType, FileType } from 'onnxruntime-common';
import { invalid, quote, within } from '../errors.js';
import type { DataFile, OpenFile } from './data-file.js';
import { fileError } from './file-error.js';
import { basename, normalize, openBeside, openGiven } from './files.js';
import { inMemory } from './memory-file.js';
import { refuseMatching, standIns } from './parse.js';

/** The files in which a model keeps its weights. They stay open until `close()`. */
export class ExternalData {
  readonly #folder: string | undefined;
  readonly #given = new Map<string, FileType>();
  readonly #files = new Map<string, DataFile>();
  readonly #opened: OpenFile[] = [];

  /**
   * @param folder The model's folder, unless the model came as bytes.
   * @param given The `externalData` option, which is looked in first.
   */
  constructor(folder: string | undefined, given: readonly ExternalDataFileType[] = []) {
    this.#folder = folder;
    if (!Array.isArray(given)) invalid('externalData must be an array of paths or of { path, data }.');
    for (const entry of given) {
      if (typeof entry === 'string') this.#given.set(normalize(entry), entry).set(basename(entry), entry);
      else if (typeof entry?.path === 'string' && isSource(entry.data))
        this.#given.set(normalize(entry.path), entry.data);
      else
        invalid(
          'each entry of externalData must be a path or { path, data }, where data is a string, bytes or a Blob.',
        );
    }
  }

  /** The locations that have been opened. */
  get locations(): string[] {
    return [...this.#files.keys()];
  }

  /** Whether every opened location is a file on disk, which can be read again later, and none is a caller's buffer. */
  get areFiles(): boolean {
    return [...this.#files.values()].every(({ descriptor }) => descriptor !== undefined);
  }

  async open(location: string): Promise<void> {
    try {
      if (!this.#files.has(location)) this.#files.set(location, refuseStandIn(await this.#open(location)));
    } catch (error) {
      throw within(`the weights file ${quote(location)}`, fileError(error));
    }
  }

  /** A digest for each of the `locations`. */
  async identify(known: CacheFolder): Promise<string[]> {
    const digests = [];
    for (const file of this.#files.values()) digests.push(await file.identify(known));
    return digests;
  }

  /** Finds the `length` bytes that a tensor's entries point to, in a file that has been opened. */
  locate(entries: ReadonlyMap<string, string>, length: number): { file: DataFile; offset: number } {
    const location = entries.get('location') ?? '';
    try {
      const offset = Number(entries.get('offset') ?? 0);
      if (!Number.isSafeInteger(offset) || offset < 0) invalid('the offset into it is not a whole number.');
      // Some writers put 0 for a length that they leave to the tensor's shape.
      if (![0, length].includes(Number(entries.get('length') ?? 0)))
        invalid(`the tensor's stated length is not ${length}.`);
      const file = this.#files.get(location) as DataFile;
      if (offset + length > file.size)
        invalid(
          `it is truncated: it has ${file.size} bytes, and the model reads up to ${offset + length}. Get it again.`,
        );
      return { file, offset };
    } catch (error) {
      throw within(`the weights file ${quote(location)}`, fileError(error));
    }
  }

  /** Drops the references to the caller's buffers, so that they can be collected. Files stay open. */
  forgetBuffers(): void {
    this.#given.clear();
    this.#files.clear();
  }

  /** Makes the files refuse to be read once they no longer hold what they hold now. */
  async guard(): Promise<void> {
    for (const file of this.#opened) await file.guard();
  }

  check(): void {
    for (const file of this.#opened) file.check();
  }

  close(): void {
    for (const file of this.#opened.splice(0)) file.close();
  }

  async #open(location: string): Promise<DataFile> {
    const source = this.#given.get(normalize(location));
    if (source && typeof source !== 'string')
      return inMemory(source instanceof Blob ? await source.arrayBuffer() : source);
    const file = await (source === undefined ? this.#besideModel(location) : openGiven(this.#folder, source));
    if (file.descriptor !== undefined) this.#opened.push(file as OpenFile);
    return file;
  }

  /**
   * Opens a location relative to the model, and refuses a path that leaves its folder. Only the path's text is checked:
   * symbolic links are followed, because Hugging Face's cache is made of them.
   */
  #besideModel(location: string): Promise<DataFile> {
    if (/^($|[\\/]|[a-z]:)/i.test(location) || location.split(/[\\/]/).includes('..')) {
      invalid("its path must stay inside the model's folder.");
    }
    if (this.#folder !== undefined) return openBeside(this.#folder, location);
    throw new HeddleError(
      'NOT_FOUND',
      'a model given as bytes has no folder. Pass the file in the externalData option.',
    );
  }
}

/** Weights have no format to check, so the text of such a file would be taken for numbers. */
function refuseStandIn(file: DataFile): DataFile {
  const head = new Uint8Array(Math.min(file.size, 64));
  file.read(head, 0);
  refuseMatching(head, standIns);
  return file;
}

const isSource = (data: unknown): boolean =>
  typeof data === 'string'
    ? data !== ''
    : ArrayBuffer.isView(data) || isAnyArrayBuffer(data) || Array.isArray(data) || data instanceof Blob;
