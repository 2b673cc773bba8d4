// Teacher forcing. One rounding tie makes a quantised model choose another token, after which two engines' texts have
// nothing in common. So both are made to generate the same tokens, and are compared by their logits.
import type { PreTrainedModel, Tensor } from '@huggingface/transformers';
import { seeded } from '../../harness/random.js';
import type { Transformers } from './job.js';

/** How many logits of each step are kept, evenly spread over the vocabulary. */
const SAMPLED_LOGITS = 256;

/** Tokens are drawn from a range that every model has and that holds no end-of-text token, so none stops early. */
const FIRST_TOKEN = 3;
const TOKEN_CHOICES = 500;

/** `count` tokens, the same for the same seed. */
export function seededTokens(count: number, seed: number): number[] {
  const next = seeded(seed);
  return Array.from({ length: count }, () => FIRST_TOKEN + Math.floor(next() * TOKEN_CHOICES));
}

/** Makes `model.generate(inputs)` produce exactly `tokens`, and gives a sample of each step's logits. */
export async function generateForced(
  { LogitsProcessor, LogitsProcessorList }: Transformers,
  model: PreTrainedModel,
  inputs: Parameters<PreTrainedModel['generate']>[0],
  tokens: readonly number[],
): Promise<Float32Array[]> {
  const rows: Float32Array[] = [];
  class RecordAndForce extends LogitsProcessor {
    override _call(_ids: bigint[][], logits: Tensor): Tensor {
      const data = logits.data as Float32Array;
      const stride = Math.floor(data.length / SAMPLED_LOGITS);
      const token = tokens[rows.length];
      rows.push(new Float32Array(SAMPLED_LOGITS).map((_, i) => data[i * stride]));
      data[token] = Infinity;
      return logits;
    }
  }
  const processors = new LogitsProcessorList();
  processors.push(new RecordAndForce());

  const sequence = (await model.generate({
    ...inputs,
    logits_processor: processors,
    max_new_tokens: tokens.length,
    do_sample: false,
    // Suppressing a token would overwrite its logit with an infinity, which cannot be compared.
    begin_suppress_tokens: [],
  })) as Tensor;
  if (rows.length !== tokens.length || sequence.data.slice(-tokens.length).join() !== tokens.join()) {
    throw new Error(`The model did not generate the ${tokens.length} tokens that were forced on it.`);
  }
  return rows;
}
