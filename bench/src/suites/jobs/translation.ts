import { generateForced, seededTokens } from './forced-tokens.js';
import type { Workload } from './job.js';

/** The lengths of the source texts, in tokens. */
const SOURCES = [24, 57, 11, 90];

/** Turns each source into `count` tokens with an encoder and a decoder. Sources are token ids, so it needs no tokenizer. */
export const translation = (count: number): Workload => ({
  description: `${SOURCES.length} texts, ${count} tokens each`,
  prepare() {
    const texts = SOURCES.map((length, i) => [seededTokens(length, -i - 1), seededTokens(count, i + 1)]);
    return async ({ transformers, model: name, options }) => {
      const model = await transformers.AutoModelForSeq2SeqLM.from_pretrained(name, options);
      const rows: Float32Array[] = [];
      for (const [source, tokens] of texts) {
        const ids = new transformers.Tensor('int64', source.map(BigInt), [1, source.length]);
        const inputs = { input_ids: ids, attention_mask: transformers.ones_like(ids) };
        rows.push(...(await generateForced(transformers, model, inputs, tokens)));
      }
      return { model, rows };
    };
  },
});
