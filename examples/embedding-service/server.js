// An embedding service on loopback: node server.js MODEL.onnx VOCAB.txt [--port 8080] [--cache-kib 16384]
import { createServer } from 'node:http';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { counter, histogram } from '@heddle/per-thread';
import { registerCollector } from '@heddle/per-thread/prometheus';
import { addMetrics } from '@heddle/profiler/prometheus';
import { getThreadPool } from '@heddle/tasking';
import { collectDefaultMetrics, register } from 'prom-client';
import { createEmbedder } from './embedder.js';

/** With these two limits and the cache's, no load can make the memory grow. */
const MOST_OPEN_REQUESTS = 64;
const MOST_TEXT_BYTES = 64 * 1024;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { port: { type: 'string', default: '8080' }, 'cache-kib': { type: 'string', default: '16384' } },
});
if (positionals.length !== 2 || !Object.values(values).every((value) => /^\d+$/.test(value))) {
  console.error('Usage: node server.js MODEL.onnx VOCAB.txt [--port 8080] [--cache-kib 16384]');
  process.exit(2);
}
const [model, vocabulary] = positionals.map((file) => path.resolve(file));
const embed = await createEmbedder({ model, vocabulary, cacheBytes: values['cache-kib'] * 1024 }).catch((error) => {
  console.error(error.message);
  process.exit(1);
});

collectDefaultMetrics();
addMetrics(registerCollector(register), { pools: { heddle: getThreadPool() }, domains: ['embedder', 'xnn-fusion'] });
const latency = histogram('embedding_seconds', [0.001, 0.01, 0.03, 0.1, 0.3, 1, 3]);

const json = (status, value) => ({ status, type: 'application/json', body: JSON.stringify(value) });
const refusal = (status, error) => json(status, { error });

/** The body, or `undefined` if it is too long. The rest of a long one is read too, so that the answer can be sent. */
async function readText(request) {
  const chunks = [];
  let bytes = 0;
  for await (const chunk of request) if ((bytes += chunk.length) <= MOST_TEXT_BYTES) chunks.push(chunk);
  return bytes <= MOST_TEXT_BYTES ? Buffer.concat(chunks).toString() : undefined;
}

let openRequests = 0;

async function answerWithEmbedding(request, signal) {
  if (openRequests === MOST_OPEN_REQUESTS) return refusal(503, 'Too many requests are open. Try again soon.');
  openRequests++;
  const start = performance.now();
  try {
    const text = await readText(request);
    if (text === undefined) return refusal(413, `The text is over ${MOST_TEXT_BYTES} bytes.`);
    if (text.trim() === '') return refusal(400, 'Send the text as the body.');
    const embedding = [...(await embed(text, signal))];
    latency.observe((performance.now() - start) / 1000);
    return json(200, { embedding });
  } finally {
    openRequests--;
  }
}

const routes = new Map([
  ['POST /embed', answerWithEmbedding],
  ['GET /health', () => json(200, { openRequests })],
  ['GET /metrics', async () => ({ status: 200, type: register.contentType, body: await register.metrics() })],
]);
const notFound = () => refusal(404, `Use ${[...routes.keys()].join(', ')}.`);

const server = createServer(async (request, response) => {
  // A client that has gone takes its work out of the queue.
  const gone = new AbortController();
  response.once('close', () => gone.abort());
  let answer;
  try {
    answer = await (routes.get(`${request.method} ${request.url}`) ?? notFound)(request, gone.signal);
  } catch (error) {
    if (gone.signal.aborted) return;
    console.error(error);
    answer = refusal(500, 'The request failed.');
  }
  counter('responses_total', { status: answer.status }).add();
  response.writeHead(answer.status, { 'content-type': answer.type }).end(answer.body);
});

server.listen(Number(values.port), '127.0.0.1', () =>
  console.log(`Listening on http://127.0.0.1:${server.address().port}`),
);
// Open requests are answered first. An idle pool keeps no process alive.
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => server.close());
