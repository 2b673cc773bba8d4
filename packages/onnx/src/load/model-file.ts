import { fstatSync, read } from 'node:fs';
import { promisify } from 'node:util';
import { OpenFile } from './data-file.js';

const readAt = promisify(read);

/**
 * The .onnx file itself. The weights in it are all read when the session is made, but it stays open: a weight's
 * original can then be freed once it is packed, and read again in the rare case that it must be packed in a second way.
 */
export class ModelFile {
  readonly file: OpenFile;
  readonly #ctime: number;

  static async open(path: string): Promise<ModelFile> {
    return new ModelFile(await OpenFile.open(path));
  }

  private constructor(file: OpenFile) {
    this.file = file;
    this.#ctime = this.#currentCtime();
  }

  /** Whether the file is still open, and its ctime is what it was then. */
  get isUntouched(): boolean {
    return this.file.descriptor !== undefined && this.#currentCtime() === this.#ctime;
  }

  /** Fills `target` without blocking the event loop. */
  async load(target: Uint8Array, offset: number): Promise<void> {
    for (let at = 0; at < target.length;) {
      const { bytesRead } = await readAt(this.file.descriptor as number, target, at, target.length - at, offset + at);
      if (bytesRead === 0) this.file.refuseChanged();
      at += bytesRead;
    }
  }

  #currentCtime(): number {
    return fstatSync(this.file.descriptor as number).ctimeMs;
  }
}
