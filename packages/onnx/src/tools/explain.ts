import { drain } from '@heddle/types';
import type { KernelReport } from '@heddle/xnn-fusion';
import { loadModel } from '../load/load.js';
import { planSegments } from '../plan/segments.js';
import { fuseOptionsOf, overrideDimensions, readCreateArguments } from '../session/arguments.js';
import { disposeAll } from '../session/heap-value.js';
import { HostRunner } from '../session/host-step.js';
import type { InferenceSession } from '../session/inference-session.js';
import { type Intercept, Program } from '../session/program.js';
import type { Values } from '../session/stage.js';
import { readFeeds } from '../session/tensors.js';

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

/** Adds each stage to `stages` when it is first reached, and runs it unless nothing depends on that. */
const recordInto =
  (stages: Stage[]): Intercept =>
  (stage, isLast) => {
    let isRecorded = false;
    return {
      runSync(values) {
        if (!isRecorded && stage instanceof HostRunner) stages.push({ kind: 'interpreted', node: stage.label });
        const plan = isRecorded || stage instanceof HostRunner ? undefined : stage.explain(values);
        isRecorded = true;
        if (plan) {
          const { kernels, weightBytes, scratchBytes } = plan;
          stages.push({ kind: 'compiled', kernels, weightBytes, scratchBytes });
        }
        if (!(plan && isLast)) stage.runSync(values);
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
  const { graph, weights } = await loadModel(source, checked.externalData);
  const stages: Stage[] = [];
  let program: Program | undefined;
  let values: Values | undefined;
  try {
    const inputs = graph.inputs.map((port) => overrideDimensions(port, checked));
    const flow = { ...graph, inputs };
    program = new Program(flow, drain(planSegments(flow)), fuseOptionsOf('model', checked), recordInto(stages));
    program.runSync((values = readFeeds(feeds, inputs, weights.texts)));
    return stages;
  } finally {
    if (values) disposeAll(values);
    program?.dispose();
    weights.dispose();
  }
}
