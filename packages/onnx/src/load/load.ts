import { readFile } from 'node:fs/promises';
import path from 'node:path';
import { setTimeout } from 'node:timers/promises';
import type { ExternalDataFileType } from 'onnxruntime-common';
import { within } from '../errors.js';
import { type Graph, resolveGraph } from '../plan/graph.js';
import { ExternalData } from './external-data.js';
import { fileError } from './file-error.js';
import { parseModel } from './parse.js';
import { Weights } from './weights.js';

/** After parsing a file of more than this, loading lets timers run. */
const SLOW_TO_PARSE_BYTES = 64 * 1024;

/** A checked graph and its weights, which the receiver must dispose. It holds nothing of the file's bytes. */
export interface LoadedModel {
  readonly graph: Graph;
  readonly weights: Weights;
}

export const readModel = async (source: string | Uint8Array): Promise<Uint8Array> =>
  typeof source === 'string' ? readFile(source).catch((error) => Promise.reject(fileError(error))) : source;

export const loadError = (source: string | Uint8Array, cause: unknown): Error =>
  within(typeof source === 'string' ? `Cannot load the model ${source}` : 'Cannot load the model', cause);

/** Reads a model from a path or from bytes. Every error names the model. */
export async function loadModel(
  source: string | Uint8Array,
  externalData: readonly ExternalDataFileType[] | undefined,
): Promise<LoadedModel> {
  const isPath = typeof source === 'string';
  const files = new ExternalData(isPath ? path.dirname(path.resolve(source)) : undefined, externalData);
  const weights = new Weights();
  try {
    const bytes = await readModel(source);
    const graph = resolveGraph(parseModel(bytes), weights);
    await weights.load(files);
    // The first run usually follows at once, and begins with as long a stretch of work as parsing was.
    if (bytes.length > SLOW_TO_PARSE_BYTES) await setTimeout(0);
    return { graph, weights };
  } catch (error) {
    weights.dispose();
    throw loadError(source, error);
  }
}
