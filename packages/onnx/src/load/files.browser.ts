// How models and their weights are found by name. Here a name is a URL, which may be relative to the page.
import { HeddleError } from '@heddle/types';
import type * as Node from './files.js';
import { inMemory } from './memory-file.js';

export const normalize: typeof Node.normalize = (name) => name.replace(/^(\.\/)+/, '');

export const basename: typeof Node.basename = (name) => name.replace(/[?#].*/, '').replace(/.*\//, '');

export const readWhole: typeof Node.readWhole = async (url) => {
  try {
    const response = await fetch(url);
    if (response.ok) return new Uint8Array(await response.arrayBuffer());
    const code = response.status === 404 ? 'NOT_FOUND' : 'UNAVAILABLE';
    throw new HeddleError(code, `the server answered with status ${response.status}. Check the URL.`);
  } catch (cause) {
    if (cause instanceof HeddleError) throw cause;
    const advice = 'Check the URL, the connection, and that the server allows this origin.';
    throw new HeddleError('UNAVAILABLE', `it cannot be fetched (${(cause as Error).message}). ${advice}`, { cause });
  }
};

export const openModelFile: typeof Node.openModelFile = (url) => readWhole(url);

export const folderOf: typeof Node.folderOf = (model) => model.replace(/[?#].*/, '').replace(/[^/]*$/, '');

/** As in onnxruntime-web, a URL in the `externalData` option is relative to the page, and not to the model. */
export const openGiven: typeof Node.openGiven = async (_folder, url) => inMemory(await readWhole(url));

/** The location is escaped, so that a model cannot make it a URL outside its folder. */
export const openBeside: typeof Node.openBeside = (folder, location) =>
  openGiven(folder, folder + location.split('/').map(encodeURIComponent).join('/'));
