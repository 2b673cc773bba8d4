// Puts an engine under transformers.js, and proves afterwards that it was the one that ran.
import { createRequire, Module } from 'node:module';
import type * as Onnx from '@heddle/onnx';
import type { PreTrainedModel } from '@huggingface/transformers';
import { type Engine, proveNativeLibrary } from '../../engines/engine.js';
import type { Transformers } from './job.js';

export type JobEngine = Exclude<Engine, 'onnxruntime-web' | 'openvino'>;

const PACKAGES: Record<JobEngine, string> = { heddle: '@heddle/onnx', 'onnxruntime-node': 'onnxruntime-node' };

const require = createRequire(import.meta.url);
const loadEngine = (engine: JobEngine): typeof Onnx => require(PACKAGES[engine]) as typeof Onnx;

/**
 * transformers.js calls `require('onnxruntime-node')`, so the engine is put in the module cache under the file that this
 * would load. A loader hook would start a thread and slow every import. The peer takes the same route, which also makes
 * it the version that the other suites measure instead of the one that transformers.js pins.
 */
export function importTransformers(engine: JobEngine): Promise<Transformers> {
  const file = createRequire(require.resolve('@huggingface/transformers')).resolve('onnxruntime-node');
  require.cache[file] = Object.assign(new Module(file), { filename: file, loaded: true, exports: loadEngine(engine) });
  return import('@huggingface/transformers');
}

/** Throws unless `engine` made every session of `model`, and onnxruntime's library is loaded only for onnxruntime. */
export function proveEngine(engine: JobEngine, model: Pick<PreTrainedModel, 'sessions'>): void {
  const { InferenceSession } = loadEngine(engine);
  const sessions: unknown[] = Object.values(model.sessions);
  if (sessions.length === 0 || !sessions.every((session) => session instanceof InferenceSession)) {
    throw new Error(`The model's sessions were not made by ${engine}.`);
  }
  proveNativeLibrary(engine);
}
