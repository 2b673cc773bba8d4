import ort from 'onnxruntime-node';
import type { Prepared } from '../harness/isolated.js';
import { type Facts, prepareSession, proveNativeLibrary, type Setup } from './engine.js';

// On x86 without VNNI, its default 8-bit products saturate at 16 bits, and a quantised model's results are then wrong.
const extra = { session: { x64quantprecision: '1' } };

export async function prepare(setup: Setup): Promise<Prepared<Facts>> {
  const options = {
    executionProviders: ['cpu'],
    intraOpNumThreads: setup.threads,
    logSeverityLevel: 3,
    extra,
  } as const;
  // It has an overload for each kind of model, and none for either.
  const session = await ort.InferenceSession.create(setup.model as string, options);
  const prepared = await prepareSession(session, ort.Tensor, setup);
  proveNativeLibrary('onnxruntime-node');
  return prepared;
}
