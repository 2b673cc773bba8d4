import { InferenceSession, Tensor } from '@heddle/onnx';
import { startProfile } from '@heddle/profiler';
import type { Prepared } from '../harness/isolated.js';
import { type Facts, prepareSession, proveNativeLibrary, type Setup } from './engine.js';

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

  using profile = startProfile();
  await work();
  const kernels = profile.stop().totals({ domain: 'xnn-fusion', op: 'kernel' });
  if (kernels.length === 0) throw new Error('Heddle reported no kernel for a run.');
  const flops = kernels.reduce((sum, { attributes }) => sum + (attributes.flops ?? 0), 0);
  return { facts: { ...facts, flops }, work };
}
