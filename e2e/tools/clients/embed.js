// Prints what the feature-extraction pipeline of transformers.js makes of some sentences, with the model in a folder.
import path from 'node:path';

const [client, folder, ...sentences] = process.argv.slice(2);
const { env, pipeline } = await import(client);
env.allowRemoteModels = false;
env.localModelPath = path.dirname(folder);

// Version 2 reads `quantized`, and later versions read `dtype`.
const extract = await pipeline('feature-extraction', path.basename(folder), { dtype: 'fp32', quantized: false });
const pooled = await extract(sentences, { pooling: 'mean', normalize: true });
const tokens = await extract(sentences[0]);
await extract.dispose();
console.log(JSON.stringify({ pooled: pooled.tolist(), tokens: tokens.tolist()[0] }));
