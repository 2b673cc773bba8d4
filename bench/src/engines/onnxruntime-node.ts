import ort from 'onnxruntime-node';
import type { Prepared } from '../harness/isolated.js';
import { EXACT_8_BIT_PRODUCTS, type Facts, prepareSession, proveNativeLibrary, type Setup } from './engine.js';

export async function prepare(setup: Setup): Promise<Prepared<Facts>> {
  const options = {
    executionProviders: ['cpu'],
    intraOpNumThreads: setup.threads,
    logSeverityLevel: 3,
    extra: EXACT_8_BIT_PRODUCTS,
  } as const;
  // `create` has one overload for a path and one for bytes, and none for their union, so the model needs a cast.
  const session = await ort.InferenceSession.create(setup.model as string, options);
  const prepared = await prepareSession(session, ort.Tensor, setup);
  proveNativeLibrary('onnxruntime-node');
  return prepared;
}
