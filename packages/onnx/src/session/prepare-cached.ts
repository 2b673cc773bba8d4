// Prepares a model with the cache on disk. Beside compiled programs, the cache holds the model's *outline*: its inputs,
// its outputs and the names of what passes between its segments, but no nodes. A session starts from the outline, and
// parses the model only if it needs a program that the cache lacks.
import { inTurns } from '@heddle/types';
import { CacheFolder } from '@heddle/xnn-fusion';
import { type OpenModel, readGraph } from './open-model.js';
import { inMemory } from '../load/memory-file.js';
import { ModelFile } from '../load/model-file.js';
import type { OutputPort, Port } from '../graph/graph.js';
import type { Segment } from '../graph/partition.js';
import type { ExtendedSessionOptions } from './arguments.js';
import { prepareGraph, prepare, type Prepared } from './prepare.js';

/** The build replaces this with a digest of the package's code. */
const BUILD = 'HEDDLE_BUILD_DIGEST';
const OUTLINE = 'outline';

interface SegmentOutline extends Pick<Segment, 'inputs' | 'pinned' | 'outputs' | 'isRead' | 'rangeChecks'> {
  readonly carried: readonly string[];
  /** `null` stands for `undefined`, which JSON lacks. */
  readonly appendAxes: readonly (number | null)[];
}

interface Outline {
  readonly inputs: readonly Port[];
  readonly outputs: readonly OutputPort[];
  /** The locations of the model's external data files. */
  readonly locations: readonly string[];
  readonly preludes: readonly SegmentOutline[];
  readonly stages: readonly SegmentOutline[];
}

/** A node that runs in JavaScript needs its node, so a model that has one has no outline. */
function outlineOf(
  { flow: { inputs, outputs }, partition }: Prepared,
  locations: readonly string[],
): Outline | undefined {
  if (partition.stages.some((stage) => 'node' in stage)) return undefined;
  const outline = ({ inputs, pinned, outputs, isRead, rangeChecks, carried, appendAxes }: Segment): SegmentOutline => ({
    inputs,
    pinned,
    outputs,
    isRead,
    rangeChecks,
    carried: [...carried],
    appendAxes: appendAxes.map((axis) => axis ?? null),
  });
  const [preludes, stages] = [partition.preludes, partition.stages as Segment[]].map((list) => list.map(outline));
  return { inputs, outputs, locations, preludes, stages };
}

/**
 * Lets several callers share one time-sliced job. Whichever of them is resumed advances it, and each gets its result or
 * its error.
 */
function shared<T>(pieces: Generator<void, T>): () => Generator<void, T> {
  let outcome: (() => T) | undefined;
  return function* () {
    while (!outcome) {
      try {
        const { done, value } = pieces.next();
        if (done) outcome = () => value;
      } catch (error) {
        outcome = () => {
          throw error;
        };
      }
      yield;
    }
    return outcome();
  };
}

function fromOutline({ inputs, outputs, preludes, stages }: Outline, parse: () => Generator<void, Prepared>): Prepared {
  const restore = (list: readonly SegmentOutline[], role: 'preludes' | 'stages'): Segment[] =>
    list.map((outline, i) => ({
      ...outline,
      carried: new Set(outline.carried),
      appendAxes: outline.appendAxes.map((axis) => axis ?? undefined),
      nodes: [],
      *reload() {
        const { flow, partition } = yield* parse();
        return [partition[role][i] as Segment, flow];
      },
    }));
  return {
    flow: { inputs, outputs, initializers: new Map(), nodes: [] },
    partition: { preludes: restore(preludes, 'preludes'), stages: restore(stages, 'stages') },
  };
}

export async function prepareCached(
  model: OpenModel,
  directory: string,
  options: ExtendedSessionOptions,
): Promise<Prepared> {
  const known = CacheFolder.open(directory, 'digests of files');
  if (!known) return prepare(model, options);
  const { contents, files, weights } = model;
  const file = contents instanceof ModelFile ? contents.file : undefined;
  const digest = await (file ?? inMemory(contents as Uint8Array)).identify(known);
  const key = `${BUILD} ${digest} ${JSON.stringify(options.freeDimensionOverrides)}`;
  const ofGraph = CacheFolder.open(directory, key);

  /** Opens the folder for this model's programs. Its key covers the external data, so new weights get a new folder. */
  async function openFolder(): Promise<{ folder?: CacheFolder; name: string }> {
    const others = await files.identify(known as CacheFolder);
    const folder = others.length > 0 ? CacheFolder.open(directory, `${key} ${others.join()}`) : ofGraph;
    return { folder, name: [digest, ...others].join() };
  }

  const outline = file && (ofGraph?.read(OUTLINE) as Outline | undefined);
  for (const location of outline?.locations ?? []) await files.open(location);
  if (outline && files.areFiles) {
    const { folder, name } = await openFolder();
    function* parse(): Generator<void, Prepared> {
      file?.check();
      const { graph, skeleton } = yield* readGraph(model);
      file?.check();
      weights.identify(name);
      yield* weights.defer(skeleton);
      return yield* prepareGraph(graph, options);
    }
    return { ...fromOutline(outline, shared(parse())), folder };
  }

  const { graph, skeleton } = await inTurns(readGraph(model));
  await weights.open();
  const [{ folder, name }, { locations }] = [await openFolder(), files];
  weights.identify(name);
  // A folder that has entries probably has the packed weights, so the model's own are left unread until needed.
  if (file && files.areFiles && folder?.list().length) await inTurns(weights.defer(skeleton));
  else await weights.load(skeleton);
  // Throws if the file has changed since its digest was taken. The cache would otherwise hold one model under another's
  // key.
  file?.check();
  const prepared = await inTurns(prepareGraph(graph, options));
  // An outline does not hold the model's string table, so a model with strings gets none and is always parsed.
  const made = weights.texts.size === 0 && outlineOf(prepared, locations);
  if (made && file && !outline) ofGraph?.write(OUTLINE, made, { isOptional: true });
  return { ...prepared, folder };
}
