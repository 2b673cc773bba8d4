import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { request } from 'node:http';
import path from 'node:path';
import { InferenceSession, Tensor } from '@heddle/onnx';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { model, node, stored } from '../../packages/onnx/test/support/writer.js';
import { example, run, scratch } from './support.js';

const letters = [...'abcdefghijklmnopqrstuvwxyz0123456789'].flatMap((letter) => [letter, `##${letter}`]);
const pieces = ['[PAD]', '[UNK]', '[CLS]', '[SEP]', 'cafe', 'thread', 'word', ...letters];
const vocabulary = path.join(scratch, 'vocab.txt');
writeFileSync(vocabulary, pieces.join('\r\n'));

/** An encoder with one layer, for a clone without the test data. */
function writeSmallModel() {
  const table = (name, rows) =>
    stored(
      name,
      new Tensor(
        'float32',
        Float32Array.from({ length: rows * 384 }, (_, i) => Math.sin(i * i) / 8),
        [rows, 384],
      ),
    );
  const file = path.join(scratch, 'small.onnx');
  const nodes = [node('Gather', ['table', 'input_ids'], ['rows']), node('MatMul', ['rows', 'layer'], ['states'])];
  const [inputs, outputs] = [{ input_ids: { type: 'int64' } }, { states: { type: 'float32' } }];
  writeFileSync(
    file,
    model({ inputs, outputs, nodes, initializers: [table('table', pieces.length), table('layer', 384)] }),
  );
  return file;
}

const data = process.env.HEDDLE_TEST_DATA;
const modelFile = data ? path.join(data, 'models/minilm-l6/model.onnx') : writeSmallModel();

/** The embedding of these pieces, without padding and in plain JavaScript after the model. */
async function reference(words) {
  await using session = await InferenceSession.create(modelFile);
  const columns = { input_ids: (word) => pieces.indexOf(word), attention_mask: () => 1, token_type_ids: () => 0 };
  const feeds = session.inputNames.map((name) => [
    name,
    new Tensor('int64', words.map(columns[name]), [1, words.length]),
  ]);
  const states = (await session.run(Object.fromEntries(feeds)))[session.outputNames[0]].data;
  const sums = Array(384).fill(0);
  states.forEach((value, i) => (sums[i % 384] += value));
  return sums.map((sum) => sum / Math.hypot(...sums));
}

describe('the embedding service', () => {
  let server, url;
  beforeAll(async () => {
    const args = [example('embedding-service/server.js'), modelFile, vocabulary, '--port', '0', '--cache-kib', '30'];
    server = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'inherit'] });
    url = /http:\S+/.exec(await once(server.stdout, 'data'))[0];
  });
  afterAll(() => void server.kill('SIGKILL'));

  const post = (body, signal) => fetch(`${url}/embed`, { method: 'POST', body, signal });
  const embed = async (text) => (await (await post(text)).json()).embedding;
  const openRequests = async () => (await (await fetch(`${url}/health`)).json()).openRequests;
  async function metrics() {
    const lines = (await (await fetch(`${url}/metrics`)).text()).split('\n').filter((line) => /^\w/.test(line));
    return Object.fromEntries(lines.map((line) => [line.replace(/ \S+$/, ''), Number(line.split(' ').at(-1))]));
  }
  const held = async (stat) => (await metrics())[`heddle_memory_bytes{device="host",stat="${stat}"}`];

  test("gives the model's mean state as a unit vector, and the same again from its cache", async () => {
    const embedding = await embed('Café THREADS, word');
    const expected = await reference(['[CLS]', 'cafe', 'thread', '##s', '[UNK]', 'word', '[SEP]']);
    expect(embedding).toEqual(expected.map((value) => expect.closeTo(value, 5)));
    expect(await embed('Café THREADS, word')).toEqual(embedding);
  });

  test('has figures from all five packages in /metrics', async () => {
    const figures = await metrics();
    expect(figures).toMatchObject({
      'embedding_cache_total{result="hit"}': 1,
      'heddle_memory_bytes{device="host",stat="Cache"}': 4 * 384,
      'heddle_call_attribute_total{attribute="tokens",domain="embedder",op="encode"}': 7,
      'heddle_pool_failed_total{pool="heddle"}': 0,
    });
    expect(Object.keys(figures)).toContainEqual(
      expect.stringMatching(/^heddle_calls_total\{domain="xnn-fusion",.*op="kernel"/),
    );
  });

  test('gives each of many requests at once its own result, and answers others meanwhile', async () => {
    const texts = Array.from({ length: 48 }, (_, i) => `${i} ${'word '.repeat(3 * i)}`);
    let isDone = false;
    const all = Promise.all(texts.map(embed)).finally(() => (isDone = true));
    const seen = [];
    while (!isDone) seen.push(await openRequests());
    // The small model's requests may be over before the first question.
    if (data) expect(Math.max(...seen)).toBeGreaterThan(0);
    const embeddings = await all;
    // A space more is another text for the cache, with the same tokens.
    for (const i of [0, 7, 20, 47]) expect(await embed(` ${texts[i]}`)).toEqual(embeddings[i]);
  });

  test('holds as much after each round of load as before it, also when clients give up', async () => {
    const before = await held('Allocated');
    expect(await run('embedding-service/load.js', url, '2', '80')).toMatch(/requests\/s.*resident/);
    const impatient = Array.from({ length: 30 }, (_, i) =>
      post(`${i} ${'a '.repeat(99)}`, AbortSignal.timeout(20 + i)),
    );
    await Promise.allSettled(impatient);
    await expect.poll(openRequests).toBe(0);
    // A length that comes often gets a program of its own. A leak of one small tensor for each request would be more.
    // It is polled because a request that its client gave up may reach the server late.
    await expect.poll(async () => (await held('Allocated')) - before).toBeLessThan(2 ** 20);
    expect(await held('Cache')).toBe(30 * 1024);
  });

  test('refuses what is empty, too long, unknown or too much, and goes on', async () => {
    const answers = await Promise.all([post(' '), post('a'.repeat(70_000)), fetch(`${url}/embed`)]);
    expect(answers.map(({ status }) => status)).toEqual([400, 413, 404]);

    const unfinished = Array.from({ length: 64 }, () =>
      request(`${url}/embed`, { method: 'POST' }).on('error', () => {}),
    );
    for (const each of unfinished) each.write('word');
    await expect.poll(openRequests).toBe(64);
    expect((await post('word')).status).toBe(503);
    for (const each of unfinished) each.destroy();
    await expect.poll(async () => (await post('word')).status).toBe(200);
  });

  test('ends by itself on SIGTERM', async () => {
    server.kill('SIGTERM');
    expect(await once(server, 'exit')).toEqual([0, null]);
  });
});

test('the service names a vocabulary that is none', async () => {
  await expect(run('embedding-service/server.js', modelFile, example('package.json'))).rejects.toThrow(
    /has no line \[CLS\]/,
  );
});
