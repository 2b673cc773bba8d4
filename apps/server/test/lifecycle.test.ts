import { once } from 'node:events';
import { Agent, request } from 'node:http';
import { connect } from 'node:net';
import { getPriority } from 'node:os';
import { InferenceSession, Tensor } from '@heddle/onnx';
import { serve } from '@heddle/server';
import { getThreadPool, task } from '@heddle/tasking';
import { afterEach, expect, test, vi } from 'vitest';
import { graph, model, node, stored } from '../../../packages/onnx/test/support/writer.js';
import { clientOf, identity, input, start } from './support.js';

const models = { m: identity('float32') };
const body = JSON.stringify({ inputs: [input('x', [1])] });

afterEach(() => void vi.restoreAllMocks());

function untilRefused(url) {
  const attempt = () => {
    const socket = connect(Number(new URL(url).port), '127.0.0.1');
    return once(socket, 'connect').then(
      () => void socket.destroy(),
      ({ code }) => code,
    );
  };
  return expect.poll(attempt).toBe('ECONNREFUSED');
}

/** Takes the sine of a large tensor as many times as it is asked to. */
const endless = model({
  inputs: { trips: { type: 'int64', dims: [] } },
  outputs: { y: { type: 'float32' } },
  initializers: [stored('start', new Tensor('float32', new Float32Array(2 ** 16).fill(1), [2 ** 16]))],
  nodes: [
    node('Loop', ['trips', '', 'start'], ['y'], {
      body: graph({
        inputs: { i: { type: 'int64', dims: [] }, go: { type: 'bool', dims: [] }, x: { type: 'float32' } },
        outputs: { again: { type: 'bool', dims: [] }, next: { type: 'float32' } },
        nodes: [node('Identity', ['go'], ['again']), node('Sin', ['x'], ['next'])],
      }),
    }),
  ],
});

test('a client that goes away aborts its run', async () => {
  const run = vi.spyOn(InferenceSession.prototype, 'run');
  const { infer } = await start({ m: endless });
  const ask = (trips, options) => infer('m', { inputs: [input('trips', [trips], 'INT64', [])] }, options);
  const leaving = new AbortController();
  const gone = ask(1e9, { signal: leaving.signal }).catch(() => {});
  await expect.poll(() => run.mock.calls.length).toBe(1);
  leaving.abort();
  await gone;
  await expect(run.mock.results[0].value).rejects.toMatchObject({ code: 'ABORTED' });
  expect((await ask(1)).outputs[0].data[0]).toBeCloseTo(Math.sin(1), 5);
});

test('while its models load it is live, but not ready', async () => {
  const { url, close } = await start(models);
  await close();
  const { create } = InferenceSession;
  let proceed;
  const gate = new Promise((resolve) => (proceed = resolve));
  const loading = vi
    .spyOn(InferenceSession, 'create')
    .mockImplementationOnce(create)
    .mockImplementation((...args) => gate.then(() => create(...args)));
  const starting = start({ ...models, last: models.m }, { port: Number(new URL(url).port) });
  await expect.poll(() => loading.mock.calls.length).toBe(2);
  const { call, post } = clientOf(url);
  const statuses = async () =>
    [
      ...(await Promise.all(['health/live', 'health/ready', 'models/m/ready'].map((route) => call(`/v2/${route}`)))),
      await post('/v2/models/m/infer', body),
    ].map(({ status }) => status);
  expect(await statuses()).toEqual([200, 400, 400, 503]);
  proceed();
  await starting;
  expect(await statuses()).toEqual([200, 200, 200, 200]);
});

test('closing answers the open requests, and refuses new connections', async () => {
  const { begin, close, call, openRequests } = await start(models, { drainTimeoutMs: 60_000 });
  const open = begin('/v2/models/m/infer');
  await expect.poll(openRequests).toBe(1);
  const closed = close();
  await expect.poll(() => call('/health').catch(({ cause }) => cause.code)).toBe('ECONNREFUSED');
  open.end(body);
  expect(await open.answer).toMatchObject({ status: 200, headers: { connection: 'close' }, outputs: [{ data: [1] }] });
  await closed;
});

test('closing lets a large response reach a slow reader whole', async () => {
  const { url, close } = await start({ m: identity('uint8') }, { drainTimeoutMs: 60_000 });
  const data = Buffer.alloc(2 ** 24, 'abc');
  const x = { name: 'x', datatype: 'UINT8', shape: [1, data.length], parameters: { binary_data_size: data.length } };
  const json = JSON.stringify({ inputs: [x], parameters: { binary_data_output: true } });
  const headers = { 'inference-header-content-length': json.length };
  const sent = request(`${url}/v2/models/m/infer`, { method: 'POST', headers });
  const [response] = await once(sent.end(Buffer.concat([Buffer.from(json), data])), 'response');
  const closed = close();
  await untilRefused(url);
  const received = Buffer.concat(await response.toArray());
  expect(received.subarray(Number(response.headers['inference-header-content-length'])).equals(data)).toBe(true);
  await closed;
});

test("closing lets an endpoint's large response reach a slow reader whole", async () => {
  const endpoints = { '/long': () => 'x'.repeat(2 ** 24) };
  const { url, close } = await start({}, { endpoints, drainTimeoutMs: 60_000 });
  const [response] = await once(request(`${url}/long`, { method: 'POST' }).end(), 'response');
  const closed = close();
  await untilRefused(url);
  expect(Buffer.concat(await response.toArray()).length).toBe(2 ** 24 + 2);
  await closed;
});

test('closing answers a client that is between two requests on one connection', async () => {
  // However busy this machine is, the connection was used just now.
  vi.spyOn(performance, 'now').mockReturnValue(performance.now());
  const { url, close } = await start(models, { drainTimeoutMs: 60_000 });
  const agent = new Agent({ keepAlive: true });
  async function ask() {
    const [response] = await once(request(`${url}/v2/models/m/infer`, { method: 'POST', agent }).end(body), 'response');
    await response.toArray();
    return [response.statusCode, response.headers.connection];
  }
  expect(await ask()).toEqual([200, 'keep-alive']);
  const closed = close();
  await untilRefused(url);
  expect(await ask()).toEqual([200, 'close']);
  vi.restoreAllMocks();
  await closed;
});

test('closing answers the connections that wait to be accepted', async () => {
  const { url, close } = await start(models, { drainTimeoutMs: 60_000 });
  const answers = Array.from({ length: 40 }, () => once(request(`${url}/v2`, { agent: false }).end(), 'response'));
  const [responses] = await Promise.all([Promise.all(answers), close()]);
  expect(responses.map(([response]) => response.resume().statusCode)).toEqual(Array(40).fill(200));
});

test('closing runs a batch that waits for more requests', async () => {
  const batching = { maxBatchSize: 2, maxDelayMs: 3_600_000 };
  const { post, close, openRequests } = await start(models, { batching, drainTimeoutMs: 60_000 });
  const answer = post('/v2/models/m/infer', body);
  await expect.poll(openRequests).toBe(1);
  await close();
  expect((await answer).outputs[0].data).toEqual([1]);
});

test('a connection that never sends a request does not hold up a drain', async () => {
  const { url, call, close } = await start(models, { drainTimeoutMs: 3_600_000 });
  const spare = connect(Number(new URL(url).port), '127.0.0.1').resume();
  await once(spare, 'connect');
  // Connections are accepted in order, so the server has the spare one once it has answered this.
  await call('/health');
  const [hadError] = (await Promise.all([once(spare, 'close'), close()]))[0];
  expect(hadError).toBe(false);
});

test('a request that outlasts the timeout of a drain is dropped', async () => {
  const { begin, close, openRequests } = await start(models, { drainTimeoutMs: 10 });
  const stalled = begin('/v2/models/m/infer');
  await expect.poll(openRequests).toBe(1);
  await close();
  expect(await stalled.answer).toMatchObject({ code: 'ECONNRESET' });
});

test('a profile of the live process has its requests and runs', async () => {
  const { url, call, post } = await start(models, { profiling: true });
  let text;
  const taking = (async () => {
    // On a busy machine, a short profile may hold no whole request.
    do text = await (await fetch(`${url}/debug/profile?seconds=0.2&format=json`)).text();
    while (!text.includes('server.run'));
    return true;
  })();
  while (!(await Promise.race([taking, false]))) await post('/v2/models/m/infer', body);
  const categories = JSON.parse(text).traceEvents.map(({ cat, name }) => `${cat} ${name}`);
  expect(categories).toEqual(expect.arrayContaining(['server.request m', 'server.run m']));

  const page = await fetch(`${url}/debug/profile?seconds=0.01`);
  expect([page.headers.get('content-type'), await page.text()]).toEqual([
    'text/html; charset=utf-8',
    expect.stringMatching(/^<!doctype/i),
  ]);
  for (const query of ['seconds=61', 'seconds=x', 'format=pdf'])
    expect((await call(`/debug/profile?${query}`)).status).toBe(400);
});

test('a start that fails says why', async () => {
  const { url } = await start(models);
  const port = Number(new URL(url).port);
  await expect(start(models, { port })).rejects.toThrow(/Cannot listen on 127.0.0.1, port \d+: .*EADDRINUSE/);
  await expect(start({ page: '<!doctype html>' })).rejects.toThrow(/Cannot serve "page": .*HTML/);
  for (const [options, reason] of [
    [{}, /nothing to serve/],
    [{ models: [{ name: '../m', path: 'm.onnx' }] }, /cannot name a model/],
    [{ models: Array(2).fill({ name: 'm', path: 'm.onnx' }) }, /given twice/],
    [{ endpoints: { '/a/*': Date } }, /has a wildcard/],
    [{ endpoints: { '/a': Date }, host: '' }, /host must be/],
    [{ endpoints: { '/a': Date }, port: 70000 }, /port must be/],
  ]) {
    await expect(serve(options)).rejects.toThrow(reason);
  }
});

test.runIf(process.platform === 'linux')("the pool's workers have a lower priority than the event loop", async () => {
  const before = getPriority();
  await start(models);
  const priorities = await getThreadPool().runOnAll(
    task('data:text/javascript,export{getPriority}from"node:os"', 'getPriority'),
    [],
  );
  expect([getPriority(), ...new Set(priorities)]).toEqual([before, Math.min(before + 10, 19)]);
});
