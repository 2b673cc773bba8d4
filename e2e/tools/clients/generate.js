// Prints how transformers.js continues a prompt by greedy decoding, with the model in a folder.
import path from 'node:path';
import { env, pipeline } from '@huggingface/transformers';

const [folder, prompt, tokens] = process.argv.slice(2);
env.allowRemoteModels = false;
env.localModelPath = path.dirname(folder);

const generate = await pipeline('text-generation', path.basename(folder), { dtype: 'fp32' });
// The model was trained with a token that begins the text, which the pipeline leaves out unless it is asked.
const options = { max_new_tokens: Number(tokens), do_sample: false, add_special_tokens: true };
const [{ generated_text: text }] = await generate(prompt, options);
await generate.dispose();
console.log(JSON.stringify(text));
