// A service with two small models. Nothing here passes an id along.
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';
import { span } from '@heddle/profiler';
import { getThreadPool } from '@heddle/tasking';
import { constant, fuse } from '@heddle/xnn-fusion';
import { WIDTH } from './features.js';

const pool = getThreadPool();
const work = await pool.load(new URL('./features.js', import.meta.url));

/** Two layers with made-up weights, and the mean over the words. */
function makeModel(name, classes) {
  const weights = (rows, columns) =>
    constant(
      Float32Array.from({ length: rows * columns }, (_, i) => Math.sin(i * i) / 8),
      [rows, columns],
    );
  const layers = [weights(WIDTH, WIDTH), weights(WIDTH, classes)];
  const model = fuse((g, x, first, second) => g.reduceMean(g.dot(g.relu(g.dot(x, first)), second), 0), { name });
  return (x) => model.run([x, ...layers]);
}

const models = new Map([
  ['/sentiment', makeModel('sentiment', 2)],
  ['/topic', makeModel('topic', 16)],
]);

async function classify(request, response) {
  const model = models.get(request.url);
  if (!model) return response.writeHead(404).end();
  const body = await span('read the body', () => text(request));
  await span('look up the user', () => setTimeout(5)); // A real service would ask its database.
  const x = await pool.run(work.features, [body]);
  const scores = await span('classify', () => model(x));
  response.end(JSON.stringify([...scores.read()]));
  scores.dispose();
}

export const server = createServer((request, response) =>
  classify(request, response).catch((error) => {
    console.error(error);
    response.writeHead(500).end();
  }),
);
