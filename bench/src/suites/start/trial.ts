// One start in a new process: node trial.js ENGINE SETUP OUT. SETUP and OUT are files of serialised values.
import { readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { deserialize, serialize } from 'node:v8';
import type * as Onnx from '@heddle/onnx';
import type { TensorData } from '@heddle/types';
import { EXACT_8_BIT_PRODUCTS, prepareSession, proveNativeLibrary, type Setup } from '../../engines/engine.js';
import { peakResidentMiB, watchTimer } from '../../harness/process-meters.js';

export interface Trial {
  /** From before the import to the first result. */
  readonly ms: number;
  readonly peakMiB: number;
  /** How late a 5 ms timer was, at worst, from `create()` on. */
  readonly lateMs: number;
  readonly outputs: readonly TensorData[];
}

const [engine, setupFile, outFile] = process.argv.slice(2);
const setup = deserialize(readFileSync(setupFile)) as Setup;

const begin = performance.now();
const { InferenceSession, Tensor } = createRequire(import.meta.url)(engine) as typeof Onnx;
const stopTimer = watchTimer();
const session = await InferenceSession.create(setup.model, {
  intraOpNumThreads: setup.threads,
  extra: EXACT_8_BIT_PRODUCTS,
  logSeverityLevel: 3,
});
const { facts } = await prepareSession(session, Tensor, setup);
const trial: Trial = {
  ms: performance.now() - begin,
  lateMs: stopTimer(),
  peakMiB: peakResidentMiB(),
  outputs: facts.outputs,
};

proveNativeLibrary(engine === 'onnxruntime-node' ? engine : 'heddle');
writeFileSync(outFile, serialize(trial));
