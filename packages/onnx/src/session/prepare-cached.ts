// Prepares a model with the cache on disk. That holds the model's *outline*: its inputs, its outputs and what passes
// between its segments. A session runs from the outline, and parses the model only if it needs a program that the cache
// lacks.
import { inTurns } from '@heddle/types';
import { CacheFolder } from '@heddle/xnn-fusion';
import { type OpenModel, readGraph } from '../load/load.js';
import { inMemory } from '../load/memory-file.js';
import { ModelFile } from '../load/model-file.js';
import type { OutputPort, Port } from '../plan/graph.js';
import type { Segment } from '../plan/segments.js';
import type { ExtendedSessionOptions } from './arguments.js';
import { planGraph, prepare, type Prepared } from './prepare.js';

/** The build replaces this with a digest of the package's code. */
const BUILD = 'HEDDLE_BUILD_DIGEST';
const OUTLINE = 'outline';

interface SegmentOutline extends Pick<Segment, 'inputs' | 'pinned' | 'outputs' | 'isRead'> {
  readonly carried: readonly string[];
  /** JSON has no `undefined`. */
  readonly appendAxes: readonly (number | null)[];
}

interface Outline {
  readonly inputs: readonly Port[];
  readonly outputs: readonly OutputPort[];
  /** Those of its external data. */
  readonly locations: readonly string[];
  readonly preludes: readonly SegmentOutline[];
  readonly stages: readonly SegmentOutline[];
}

/** A step that runs in JavaScript needs its node, so a model that has one has no outline. */
function outlineOf({ flow: { inputs, outputs }, plan }: Prepared, locations: readonly string[]): Outline | undefined {
  if (plan.stages.some((stage) => 'step' in stage)) return undefined;
  const outline = ({ inputs, pinned, outputs, isRead, carried, appendAxes }: Segment): SegmentOutline => ({
    inputs,
    pinned,
    outputs,
    isRead,
    carried: [...carried],
    appendAxes: appendAxes.map((axis) => axis ?? null),
  });
  const [preludes, stages] = [plan.preludes, plan.stages as Segment[]].map((list) => list.map(outline));
  return { inputs, outputs, locations, preludes, stages };
}

/** Lets several callers work on one job, piece by piece, and gives each its result or its error. */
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
      steps: [],
      *reload() {
        const { flow, plan } = yield* parse();
        return [plan[role][i] as Segment, flow];
      },
    }));
  return {
    flow: { inputs, outputs, initializers: new Map(), steps: [] },
    plan: { preludes: restore(preludes, 'preludes'), stages: restore(stages, 'stages') },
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

  /** Other weights for the same graph get a folder of their own. */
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
      return yield* planGraph(graph, options);
    }
    return { ...fromOutline(outline, shared(parse())), folder };
  }

  const { graph, skeleton } = await inTurns(readGraph(model));
  await weights.open();
  const [{ folder, name }, { locations }] = [await openFolder(), files];
  weights.identify(name);
  if (file && files.areFiles && folder?.list().length) await inTurns(weights.defer(skeleton));
  else await weights.load(skeleton);
  // What was read must be what the digest is of.
  file?.check();
  const prepared = await inTurns(planGraph(graph, options));
  // An outline has no table of strings.
  const made = weights.texts.size === 0 && outlineOf(prepared, locations);
  if (made && file && !outline) ofGraph?.write(OUTLINE, made, { isOptional: true });
  return { ...prepared, folder };
}
