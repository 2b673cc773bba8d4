// `env.versions.web` is left unset: transformers.js takes it as a reason to download onnxruntime-web's 28 MB binary.
import { env } from 'onnxruntime-common';
import type * as Node from './platform.js';

export const PROVIDERS: typeof Node.PROVIDERS = ['wasm', 'cpu'];

/** As in onnxruntime-web, a value that is no count, such as half of three cores, means the default. */
export const defaultThreads: typeof Node.defaultThreads = () => {
  const { numThreads = 0 } = env.wasm;
  return Number.isInteger(numThreads) && numThreads > 0 ? numThreads : 0;
};
