// An embedding service on loopback: node server.js MODEL.onnx VOCAB.txt [--port 8080] [--cache-kib 16384]
// @heddle/server brings the limits, /health, /metrics and draining. This adds a route that takes text.
import path from 'node:path';
import { parseArgs } from 'node:util';
import { serve } from '@heddle/server';
import { HeddleError } from '@heddle/types';
import { createEmbedder } from './embedder.js';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { port: { type: 'string', default: '8080' }, 'cache-kib': { type: 'string', default: '16384' } },
});
if (positionals.length !== 2 || !Object.values(values).every((value) => /^\d+$/.test(value))) {
  console.error('Usage: node server.js MODEL.onnx VOCAB.txt [--port 8080] [--cache-kib 16384]');
  process.exit(2);
}
const [model, vocabulary] = positionals.map((file) => path.resolve(file));

try {
  const embed = await createEmbedder({ model, vocabulary, cacheBytes: values['cache-kib'] * 1024 });
  const server = await serve({
    port: Number(values.port),
    // With these two limits and the cache's, no load can make the memory grow.
    maxRequests: 64,
    maxBodyBytes: 64 * 1024,
    meteredDomains: ['embedder', 'xnn-fusion'],
    endpoints: {
      // The signal aborts when the client has gone, which takes its work out of the queue.
      async '/embed'(body, signal) {
        const text = new TextDecoder().decode(body);
        if (text.trim() === '') throw new HeddleError('INVALID_ARGUMENT', 'Send the text as the body.');
        return { embedding: [...(await embed(text, signal))] };
      },
    },
  });
  console.log(`Listening on ${server.url}`);
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => server.close());
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
