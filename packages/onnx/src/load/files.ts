// How models and their weights are found by name. Here a name is a path.
import { readFile, stat } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { type DataFile, OpenFile } from './data-file.js';
import { fileError } from './file-error.js';
import { ModelFile } from './model-file.js';

export { basename, normalize } from 'node:path';

/** From this size on, a model's weights are read straight into the tensor heap. A smaller file is read whole. */
const LARGE_FILE_BYTES = 2 ** 22;

const throwFileError = (error: unknown): Promise<never> => Promise.reject(fileError(error));

export const readWhole = (name: string): Promise<Uint8Array> => readFile(name).catch(throwFileError);

/** Opens a large model file, or reads a small one. With `keepsOpen`, a small one is opened too. */
export async function openModelFile(name: string, keepsOpen: boolean): Promise<ModelFile | Uint8Array> {
  const { size } = await stat(name).catch(throwFileError);
  // A pipe reports a size of 0 and cannot be read twice, so it is read whole even with `keepsOpen`.
  return size >= (keepsOpen ? 1 : LARGE_FILE_BYTES) ? ModelFile.open(name).catch(throwFileError) : readWhole(name);
}

export const folderOf = (model: string): string => dirname(resolve(model));

/** Opens a file that the model names. */
export const openBeside = (folder: string, location: string): Promise<DataFile> =>
  OpenFile.open(resolve(folder, location));

/** Opens a file that the `externalData` option names. */
export const openGiven = (folder: string | undefined, name: string): Promise<DataFile> =>
  openBeside(folder ?? '', name);
