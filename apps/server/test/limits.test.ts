import { once } from 'node:events';
import { connect } from 'node:net';
import { gzipSync } from 'node:zlib';
import { expect, test, vi } from 'vitest';
import { arithmetic, identity, input, start } from './support.js';

const models = { m: identity('float32') };
const ROUTE = '/v2/models/m/infer';
const good = { inputs: [input('x', [1])] };

test('a body past the limit gets 413 before it has been sent, however its size is told', async () => {
  const { begin, post, infer } = await start(models, { maxBodyBytes: 1000 });
  const refused = { status: 413, error: 'The body is past the limit of 1000 bytes.' };
  expect(await begin(ROUTE, { 'content-length': 1001 }).answer).toMatchObject(refused);
  const chunked = begin(ROUTE);
  chunked.write(Buffer.alloc(1001));
  expect(await chunked.answer).toMatchObject(refused);
  expect(await post(ROUTE, gzipSync(Buffer.alloc(500_000)), { headers: { 'content-encoding': 'gzip' } })).toEqual(
    refused,
  );
  expect((await infer('m', good)).status).toBe(200);
});

test('a shape past the limit gets 413, also if it is empty', async () => {
  const { infer } = await start(models, { maxElements: 6 });
  const statusOf = async (shape, length) =>
    (await infer('m', { inputs: [input('x', Array(length).fill(1), 'FP32', shape)] })).status;
  expect([await statusOf([2, 3], 6), await statusOf([0, 6], 0)]).toEqual([200, 200]);
  expect([await statusOf([1, 7], 7), await statusOf([0, 7], 0), await statusOf([1e300, 1e300], 1)]).toEqual([
    413, 413, 413,
  ]);
});

test('a client that asks before it sends its body is told to go on only if it is admitted', async () => {
  const { begin } = await start(models, { maxBodyBytes: 1000 });
  const body = JSON.stringify(good);
  const [large, small] = [1001, body.length].map((n) => begin(ROUTE, { expect: '100-continue', 'content-length': n }));
  const goOn = vi.fn();
  large.on('continue', goOn);
  small.on('continue', () => small.end(body));
  expect([(await large.answer).status, (await small.answer).status]).toEqual([413, 200]);
  expect(goOn).not.toHaveBeenCalled();
});

test('a small request cannot ask for millions of objects or strings', async () => {
  const { post, infer } = await start({ ...models, text: identity('string') });
  const zipped = gzipSync(`{"inputs":[${'{},'.repeat(2 ** 20)}{}]}`);
  expect(await post(ROUTE, zipped, { headers: { 'content-encoding': 'gzip' } })).toEqual({
    status: 413,
    error: expect.stringMatching(/over 1048576 arrays, objects and fields/),
  });
  expect((await infer('text', { inputs: [input('x', [], 'BYTES', [1, 2 ** 20 + 1])] })).status).toBe(413);
  const brackets = `\\"${'['.repeat(2 ** 20)}`;
  expect((await infer('text', { inputs: [input('x', [brackets], 'BYTES')] })).outputs[0].data[0]).toBe(brackets);
});

test('a small request cannot ask for an answer of any size in JSON', async () => {
  const { infer } = await start({ m: arithmetic });
  const inputs = [input('a', Array(4096).fill(1)), input('b', Array(4097).fill(1), 'FP32', [4097, 1])];
  expect(await infer('m', { inputs, outputs: [{ name: 'sum' }] })).toEqual({
    status: 413,
    error: 'The outputs have 16781312 elements, past the limit of 16777216 for JSON. Ask for them as binary data.',
  });
});

test.for([
  ['requests', { maxRequests: 2 }],
  ['bytes', { maxBodyBytes: 100, maxQueueBytes: 250 }],
])('past the limit on open %s it answers 503, until a client goes away', async ([, limits]) => {
  const { begin, infer, openRequests, metrics } = await start(models, limits);
  const held = async () => (await metrics())['heddle_memory_bytes{device="host",stat="RequestBodies"}'];
  const stalled = [1, 2].map(() => begin(ROUTE, { 'content-length': 100 }));
  await expect.poll(openRequests).toBe(2);
  expect(await held()).toBe(200);
  expect(await begin(ROUTE, { 'content-length': 60 }).answer).toMatchObject({
    status: 503,
    headers: { 'retry-after': '1' },
  });
  for (const each of stalled) each.destroy();
  await expect.poll(openRequests).toBe(0);
  expect((await infer('m', good)).status).toBe(200);
  await expect.poll(held).toBe(0);
});

test('a request whose client has gone keeps its place until its work stops', async () => {
  const calls = [];
  const work = (_, signal) => new Promise((finish) => calls.push({ signal, finish }));
  const { begin, post, openRequests } = await start({}, { maxRequests: 1, endpoints: { '/work': work } });
  const impatient = begin('/work', { 'content-length': 0 });
  await expect.poll(() => calls.length).toBe(1);
  impatient.destroy();
  await expect.poll(() => calls[0].signal.aborted).toBe(true);
  expect(await openRequests()).toBe(1);
  expect((await post('/work', '')).status).toBe(503);
  calls[0].finish();
  await expect.poll(openRequests).toBe(0);
});

test('a broken connection aborts and frees every request that was pipelined on it', async () => {
  const signals = [];
  const wait = (_, signal) => (signals.push(signal), once(signal, 'abort'));
  const { url, openRequests, metrics } = await start({}, { endpoints: { '/wait': wait } });
  const socket = connect(Number(new URL(url).port), '127.0.0.1');
  socket.write('POST /wait HTTP/1.1\r\nhost: x\r\ncontent-length: 1\r\n\r\n!'.repeat(3));
  await expect.poll(() => signals.length).toBe(3);
  socket.destroy();
  await expect.poll(openRequests).toBe(0);
  expect(signals.map(({ aborted }) => aborted)).toEqual([true, true, true]);
  expect((await metrics())['heddle_server_requests_total{model="/wait",status="499"}']).toBe(3);
});

test('an unforeseen error is logged, and the client learns nothing of it', async () => {
  const log = vi.spyOn(console, 'error').mockImplementation(() => {});
  const { post } = await start({}, { endpoints: { '/fault': () => Promise.reject(new Error('/secret/path')) } });
  expect(await post('/fault', '')).toEqual({ status: 500, error: expect.not.stringContaining('secret') });
  expect(log.mock.calls).toEqual([['POST /fault failed:', new Error('/secret/path')]]);
  log.mockRestore();
});
