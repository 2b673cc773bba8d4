// Prints what the feature-extraction pipeline of transformers.js makes of some sentences, with the model in a folder.
import path from 'node:path';
import { env, pipeline } from '@huggingface/transformers';

const [folder, ...sentences] = process.argv.slice(2);
env.allowRemoteModels = false;
env.localModelPath = path.dirname(folder);

const extract = await pipeline('feature-extraction', path.basename(folder), { dtype: 'fp32' });
const pooled = await extract(sentences, { pooling: 'mean', normalize: true });
const tokens = await extract(sentences[0]);
await extract.dispose();
console.log(JSON.stringify({ pooled: pooled.tolist(), tokens: tokens.tolist()[0] }));
