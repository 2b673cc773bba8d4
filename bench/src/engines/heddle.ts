import { InferenceSession, Tensor } from '@heddle/onnx';
import { explainModel } from '@heddle/onnx/tools';
import type { Prepared } from '../harness/isolated.js';
import { type Facts, feedsOf, prepareSession, proveNativeLibrary, type Setup } from './engine.js';

export async function prepare(setup: Setup): Promise<Prepared<Facts>> {
  const { model, threads, target } = setup;
  const session = await InferenceSession.create(model, { intraOpNumThreads: threads, target });
  if (session.target.name !== target || session.threads !== threads) {
    throw new Error(
      `Heddle took ${session.target.name} with ${session.threads} thread(s), not ${target} with ${threads}.`,
    );
  }
  const { facts, work } = await prepareSession(session, Tensor, setup);
  proveNativeLibrary('heddle');

  const stages = await explainModel(model, feedsOf(session, Tensor, setup), { target });
  const flops = stages
    .flatMap((stage) => ('kernels' in stage ? stage.kernels : []))
    .reduce((sum, kernel) => sum + kernel.flops, 0);
  return { facts: { ...facts, flops }, work };
}
