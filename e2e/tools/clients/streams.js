// Runs a module that sets transformers.js up, and then a model. Prints its text, and the model files that were streamed.
import fs from 'node:fs';
import path from 'node:path';
import { env, pipeline } from '@huggingface/transformers';

const [folder, setup] = process.argv.slice(2);
fs.writeFileSync('setup.js', setup);
await import('./setup.js');
env.allowRemoteModels = false;
env.localModelPath = path.dirname(folder);

const streamed = new Set();
const { createReadStream } = fs;
fs.createReadStream = (file, ...rest) => {
  if (file.includes('.onnx')) streamed.add(path.basename(file));
  return createReadStream(file, ...rest);
};

const generate = await pipeline('text-generation', path.basename(folder), { dtype: 'fp32' });
const [{ generated_text: text }] = await generate('Once upon a time', { max_new_tokens: 8, do_sample: false });
await generate.dispose();
console.log(JSON.stringify({ text, streamed: [...streamed] }));
