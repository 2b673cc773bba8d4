import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { env, InferenceSession, Tensor } from 'onnxruntime-web';
import type { Prepared } from '../harness/isolated.js';
import { type Facts, prepareSession, proveNativeLibrary, type Setup } from './engine.js';

function createSession(model: Setup['model']): Promise<InferenceSession> {
  const options = { executionProviders: ['wasm'], logSeverityLevel: 3 } as const;
  if (typeof model !== 'string') return InferenceSession.create(model, options);
  // It has no file system, so weights that lie beside the model are handed over.
  const folder = path.dirname(model);
  const externalData = readdirSync(folder)
    .filter((name) => name.endsWith('.bin'))
    .map((name) => ({ path: name, data: readFileSync(path.join(folder, name)) }));
  return InferenceSession.create(readFileSync(model), { ...options, externalData });
}

export async function prepare(setup: Setup): Promise<Prepared<Facts>> {
  env.wasm.numThreads = setup.threads;
  const prepared = await prepareSession(await createSession(setup.model), Tensor, setup);
  proveNativeLibrary('onnxruntime-web');
  if (env.wasm.numThreads !== setup.threads) throw new Error(`onnxruntime-web took ${env.wasm.numThreads} thread(s).`);
  return prepared;
}
