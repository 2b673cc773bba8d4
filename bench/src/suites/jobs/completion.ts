import { generateForced, seededTokens } from './forced-tokens.js';
import type { Workload } from './job.js';

/** The prompts differ in length, so the second runs on some new shapes and on some that the first has compiled for. */
const PROMPTS = ['Once upon a time', 'One day, a little dog named Max found a big red ball in the park and'];

/** Continues each prompt by `count` tokens with a causal language model. */
export const completion = (count: number): Workload => ({
  description: `${PROMPTS.length} prompts, ${count} tokens each`,
  prepare() {
    const forced = PROMPTS.map((_, i) => seededTokens(count, i + 1));
    return async ({ transformers, model: name, options }) => {
      const tokenizer = await transformers.AutoTokenizer.from_pretrained(name);
      const model = await transformers.AutoModelForCausalLM.from_pretrained(name, options);
      const rows: Float32Array[] = [];
      for (const [i, prompt] of PROMPTS.entries()) {
        rows.push(...(await generateForced(transformers, model, tokenizer(prompt), forced[i])));
      }
      return { model, rows };
    };
  },
});
