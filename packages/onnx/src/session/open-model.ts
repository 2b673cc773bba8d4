// Opens a model's files, and reads its graph and its weights from them.
import { inTurns } from '@heddle/types';
import type { ExternalDataFileType } from 'onnxruntime-common';
import { within } from '../errors.js';
import { type Graph, resolveGraph } from '../graph/graph.js';
import { ExternalData } from '../load/external-data.js';
import { folderOf, openModelFile, readWhole } from '../load/files.js';
import type { ModelFile } from '../load/model-file.js';
import { parseModel } from '../load/parse.js';
import { Skeleton } from '../load/skeleton.js';
import { Weights } from '../load/weights.js';

/** A model whose bytes can be read, and of which nothing has been parsed. Disposing of `weights` closes its files. */
export interface OpenModel {
  readonly size: number;
  readonly contents: ModelFile | Uint8Array;
  readonly files: ExternalData;
  readonly weights: Weights;
}

export const readModel = async (source: string | Uint8Array): Promise<Uint8Array> =>
  typeof source === 'string' ? readWhole(source) : source;

export const loadError = (source: string | Uint8Array, cause: unknown): Error =>
  within(
    typeof source === 'string'
      ? `Cannot load the model ${source.replace(/^(data:[^,]*,).+/s, '$1...')}`
      : 'Cannot load the model',
    cause,
  );

/**
 * Opens a model without parsing it.
 * @param keepsOpen Whether even a small file is left open and unread, since the cache on disk may make reading it
 * needless.
 */
export async function openModel(
  source: string | Uint8Array,
  externalData: readonly ExternalDataFileType[] | undefined,
  keepsOpen = false,
): Promise<OpenModel> {
  const isPath = typeof source === 'string';
  const files = new ExternalData(isPath ? folderOf(source) : undefined, externalData);
  const contents = isPath ? await openModelFile(source, keepsOpen) : source;
  return ArrayBuffer.isView(contents)
    ? { size: contents.length, contents, files, weights: new Weights(files, undefined) }
    : { size: contents.file.size, contents, files, weights: new Weights(files, contents) };
}

/**
 * Reads a file without its large weights. A malformed file is read whole instead, so that the parser can say what it
 * is.
 */
function* skim({ file }: ModelFile): Generator<void, Skeleton | Uint8Array> {
  try {
    return yield* new Skeleton(file.descriptor as number, file.size).read();
  } catch {
    const bytes = new Uint8Array(file.size);
    file.read(bytes, 0);
    return bytes;
  }
}

/** Parses and checks a model, and declares its weights. Pass the returned skeleton to `Weights.load`. */
export function* readGraph({ contents, weights }: OpenModel): Generator<void, { graph: Graph; skeleton?: Skeleton }> {
  const read = ArrayBuffer.isView(contents) ? contents : yield* skim(contents);
  const skeleton = read instanceof Skeleton ? read : undefined;
  const parsed = yield* parseModel(skeleton?.bytes ?? (read as Uint8Array));
  return { graph: yield* resolveGraph(parsed, weights), skeleton };
}

export async function loadGraph(model: OpenModel): Promise<Graph> {
  const { graph, skeleton } = await inTurns(readGraph(model));
  await model.weights.open();
  await model.weights.load(skeleton);
  return graph;
}

/** Opens a model and hands it to `use`. If that fails, the model is closed and the error names it. */
export async function withModel<T>(
  source: string | Uint8Array,
  open: Promise<OpenModel>,
  use: (model: OpenModel) => Promise<T>,
): Promise<T> {
  let model: OpenModel | undefined;
  try {
    return await use((model = await open));
  } catch (error) {
    model?.weights.dispose();
    throw loadError(source, error);
  }
}
