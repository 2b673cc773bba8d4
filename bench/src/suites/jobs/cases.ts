import { completion } from './completion.js';
import { embedding } from './embedding.js';
import type { Job } from './job.js';
import { transcription } from './transcription.js';
import { translation } from './translation.js';

// Tolerances, as a share of the largest value. A q8 model rounds its activations to 8 bits at run time, so a last-bit
// difference moves some of them by a whole step, and that grows with depth. onnxruntime differs from itself by 0.05 on
// the deepest of them, with its optimisations on and off. Each is two to three times the difference that was seen.
// The fused q4 model rounds its activations too.
const FLOAT = 1e-3;
export const Q8_ENCODER = 0.01;
const Q8_TRANSCRIBER = 0.05;
export const Q8_DECODER = 0.15;

const job = (
  model: string,
  dtype: Job['dtype'],
  workload: Job['workload'],
  tolerance: number,
  { extra = false } = {},
): Job => ({ name: `${model} ${dtype}: ${workload.description}`, model, dtype, workload, tolerance, extra });

/** Every job, in the order of the table. */
export const jobCases: readonly Job[] = [
  job('minilm-l6', 'fp32', embedding(500, 1), FLOAT),
  job('minilm-l6', 'q8', embedding(500, 1), Q8_ENCODER),
  job('minilm-l6', 'q8', embedding(512, 32), Q8_ENCODER),
  job('stories-260k', 'fp32', completion(200), FLOAT),
  job('smollm-135m', 'q8', completion(64), Q8_DECODER),
  job('smollm-135m', 'q4', completion(64), FLOAT),
  job('smollm-135m-fused', 'q4', completion(64), Q8_DECODER),
  job('whisper-tiny', 'fp32', transcription([60, 40]), FLOAT),
  job('whisper-tiny', 'q8', transcription([60, 40]), Q8_TRANSCRIBER),
  job('smollm-135m', 'fp32', completion(64), FLOAT, { extra: true }),
  // `bench/decoders` makes these models.
  job('gpt2', 'fp32', completion(64), FLOAT, { extra: true }),
  job('gpt2', 'q8', completion(64), Q8_DECODER, { extra: true }),
  job('qwen2', 'fp32', completion(64), FLOAT, { extra: true }),
  job('qwen2', 'q8', completion(64), Q8_DECODER, { extra: true }),
  job('t5-small', 'fp32', translation(32), FLOAT, { extra: true }),
  job('t5-small', 'q8', translation(32), Q8_DECODER, { extra: true }),
];
