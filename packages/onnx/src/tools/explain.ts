import type { KernelReport } from '@heddle/xnn-fusion';
import { fuseOptionsOf, readCreateArguments } from '../session/arguments.js';
import { readFeeds } from '../session/feeds.js';
import { GraphRunner, type Intercept } from '../session/graph-runner.js';
import { disposeAll } from '../session/heap-value.js';
import { HostRunner } from '../session/host-runner.js';
import type { InferenceSession } from '../session/inference-session.js';
import { openModel, withModel } from '../session/open-model.js';
import { prepare } from '../session/prepare.js';
import type { Values } from '../session/runner.js';

/** A part of a run: a set of fused kernels that compile as one, or a node that runs in JavaScript between two. */
export type Stage =
  | {
      /** Marks a set of fused kernels. */
      readonly kind: 'compiled';
      /** The kernels, in the order in which they run. */
      readonly kernels: readonly KernelReport[];
      /** Packed weights, which are held from the first run on. */
      readonly weightBytes: number;
      /** Intermediate tensors, which are held while the stage runs. */
      readonly scratchBytes: number;
    }
  | {
      /** Marks a node that runs in JavaScript. */
      readonly kind: 'interpreted';
      /** Its operator and name. */
      readonly node: string;
    };

/** Adds each stage to `stages` when it is first reached. Every stage is run, except a last one that is compiled. */
const recordInto =
  (stages: Stage[]): Intercept =>
  (stage, isLast) => {
    let isRecorded = false;
    return {
      runSync(values) {
        if (!isRecorded && stage instanceof HostRunner) stages.push({ kind: 'interpreted', node: stage.label });
        const explanation = isRecorded || stage instanceof HostRunner ? undefined : stage.explain(values);
        isRecorded = true;
        if (explanation) {
          const { kernels, weightBytes, scratchBytes } = explanation;
          stages.push({ kind: 'compiled', kernels, weightBytes, scratchBytes });
        }
        if (!(explanation && isLast)) stage.runSync(values);
      },
      run: (values, signal) => stage.run(values, signal),
      dispose: () => stage.dispose(),
    };
  };

/**
 * Compiles a model for these feeds, and tells its stages in the order in which they begin. A model of one compiled
 * stage is not run. Otherwise the earlier stages are, since their results decide what the later ones compile to.
 */
export async function explainModel(
  model: string | Uint8Array,
  feeds: InferenceSession.FeedsType,
  options?: InferenceSession.SessionOptions,
): Promise<Stage[]> {
  const [source, checked] = readCreateArguments(model, [options]);
  const { flow, partition, weights } = await withModel(
    source,
    openModel(source, checked.externalData),
    async (opened) => ({
      ...(await prepare(opened, checked)),
      weights: opened.weights,
    }),
  );
  const stages: Stage[] = [];
  let runner: GraphRunner | undefined;
  let values: Values | undefined;
  try {
    runner = new GraphRunner(flow, partition, fuseOptionsOf('model', checked), recordInto(stages));
    runner.runSync((values = readFeeds(feeds, flow.inputs, weights.texts)));
    return stages;
  } finally {
    if (values) disposeAll(values);
    runner?.dispose();
    weights.dispose();
  }
}
