import { execFileSync } from 'node:child_process';
import { channel } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import http from 'node:http';
import { createRequire } from 'node:module';
import net from 'node:net';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { isAsyncContextEnabled } from '@heddle/hip-callbacks';
import { span, startProfile } from '@heddle/profiler';
import { expect, onTestFinished, test, vi } from 'vitest';
import { refusal, scratchFolder, written } from './helpers.js';

test('the register entry records the requests, collections, stalls and memory of an unchanged http program', () => {
  const register = createRequire(import.meta.url).resolve('@heddle/profiler/register');
  const app = fileURLToPath(new URL('./fixtures/http-app.js', import.meta.url));
  const cwd = scratchFolder();
  const options = { cwd, encoding: 'utf8', stdio: 'pipe', timeout: 50_000 } as const;
  expect(execFileSync(process.execPath, ['--expose-gc', '--import', register, app], options)).toBe('abcde\n');
  const json = readFileSync(path.join(cwd, readdirSync(cwd)[1]), 'utf8');
  expect(json).not.toContain('secret');
  const { traceEvents } = JSON.parse(json);
  const events = traceEvents.filter(({ ph, dur }) => ph === 'b' || dur > 0);
  const of = (op) => events.filter(({ cat }) => cat === `node.${op}`);
  const outcomes = (op) =>
    of(op)
      .map(
        ({ name, args }) =>
          `${name.replace(/http:\/\/127\.0\.0\.1:\d+/, '~')} ${args.metadata.status ?? '-'}${args.failed ? ' failed' : ''}`,
      )
      .sort();

  const gets = ['/a 200', '/broken 500 failed', '/d 200', '/e 200', '/reset - failed'];
  const posts = ['/b 200', '/c 200', '/reset - failed'];
  expect(outcomes('http.server')).toEqual([...gets.map((end) => `GET ${end}`), ...posts.map((end) => `POST ${end}`)]);
  expect(outcomes('http.client')).toEqual(gets.map((end) => `GET ~${end}`));
  expect(outcomes('fetch')).toEqual(posts.map((end) => `POST ~${end}`));

  const byId = new Map(events.map((event) => [event.args.correlationId, event]));
  const chain = (event) => (event ? [...chain(byId.get(event.args.causeId ?? event.args.parentId)), event.name] : []);
  for (const name of 'abcde') {
    const request = `${'bc'.includes(name) ? 'POST' : 'GET'} /${name}`;
    const inner = events.find((event) => event.name === `${name} inner`);
    expect(chain(inner)).toEqual([request, 'steps', 'steps', `${name} outer`, `${name} inner`]);
  }
  expect(events.filter(({ cat, args }) => cat.startsWith('node.') && args.parentId)).toEqual([]);

  expect(of('gc').map(({ name }) => name)).toContain('major GC');
  expect(of('worker')).toMatchObject([{ args: expect.not.objectContaining({ failed: true }) }]);
  expect(of('child-process')).toMatchObject([{ args: { metadata: { file: process.execPath, exitCode: 0 } } }]);
  const most = (counter, unit) =>
    Math.max(...traceEvents.filter(({ name }) => name === counter).map(({ args }) => args[unit]));
  expect(most('Event-loop delay', 'ms')).toBeGreaterThan(80);
  expect(most('Resident memory', 'bytes')).toBeGreaterThan(64 << 20);
  expect(most('External memory', 'bytes')).toBeGreaterThan(64 << 20);
  expect(most('JavaScript heap', 'bytes')).toBeGreaterThan(1 << 20);
});

async function listen(handler) {
  const server = http.createServer(handler);
  onTestFinished(() => void server.close().closeAllConnections());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
  const url = `http://127.0.0.1:${server.address().port}`;
  return async (name) => text((await once(http.get(`${url}/${name}`, { agent }), 'response'))[0]);
}

test('client requests that queue for one connection each belong to the span that made them', async () => {
  const get = await listen((_, response) => response.end());
  using profile = startProfile({ runtime: true, asyncContext: true });
  await Promise.all(['a', 'b', 'c'].map((name) => span(name, () => get(name))));
  const trace = profile.stop();
  const labelOf = (id) => trace.events.find(({ correlationId }) => correlationId === id).label;
  const clients = trace.events.filter(({ op }) => op === 'http.client');
  expect(clients.map(({ label, parentId }) => label.at(-1) + labelOf(parentId))).toEqual(['aa', 'bb', 'cc']);
  await written(trace);
});

test('requests whose paths differ only in an id share a label, and keep the path as metadata', async () => {
  const get = await listen((_, response) => response.end());
  const withIds = ['7', '123e4567-e89b-12d3-a456-426614174000', '507f1f77bcf86cd799439011'].map(
    (id) => `v2/${id}/feed`,
  );
  using profile = startProfile({ runtime: true });
  for (const name of [...withIds, 'v2/7up/feed']) await get(`${name}?key=secret`);
  const trace = profile.stop();
  const requests = trace.events.filter(({ op }) => op === 'http.server');
  expect(requests.map(({ label, metadata }) => [label, metadata.path])).toEqual([
    ...withIds.map((name) => ['GET /v2/:id/feed', `/${name}`]),
    ['GET /v2/7up/feed', undefined],
  ]);
  expect(trace.totals({ op: 'http.client' }).find(({ count }) => count === 3).label).toMatch(/:\d+\/v2\/:id\/feed$/);
});

test('on one connection, a late body, a pipelined request and an upgrade each keep to their own request', async () => {
  const mark = (name) => span(name, () => {});
  const server = http.createServer((request, response) => {
    response.on('finish', () => mark(`${request.url} sent`));
    request.resume().on('end', () => response.end(mark(`${request.url} read`)));
  });
  server.on('upgrade', (_, socket) => socket.end(mark('upgrade')));
  onTestFinished(() => void server.close());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  using profile = startProfile({ runtime: true, asyncContext: true });
  const client = net.connect(server.address().port, '127.0.0.1').setEncoding('utf8');
  client.write('POST /a HTTP/1.1\r\nHost: test\r\nContent-Length: 4\r\n\r\n');
  await once(server, 'request');
  let received = '';
  client.on('data', (data) => (received += data)).write('bodyGET /b HTTP/1.1\r\nHost: test\r\n\r\n');
  while (received.split('200 OK').length < 3) await once(client, 'data');
  client.write('GET /c HTTP/1.1\r\nHost: test\r\nConnection: upgrade\r\nUpgrade: test\r\n\r\n');
  await once(client, 'close');
  const { events } = profile.stop();
  const labelOf = (id) => events.find(({ correlationId }) => correlationId === id)?.label;
  const marks = events
    .filter(({ domain }) => domain === 'span')
    .map(({ label, parentId }) => [label, labelOf(parentId)]);
  expect(Object.fromEntries(marks)).toStrictEqual({
    '/a read': 'POST /a',
    '/a sent': 'POST /a',
    '/b read': 'GET /b',
    '/b sent': 'GET /b',
    upgrade: undefined,
  });
});

test('overlapping profiles record a request once each, and the last leaves nothing switched on', async () => {
  const get = await listen((_, response) => response.end());
  const profiles = [1, 2].map(() => startProfile({ runtime: true, asyncContext: true }));
  const served = [];
  for (const profile of profiles) {
    await get('a');
    served.push(profile.stop().totals({ op: 'http.server' })[0].count);
  }
  expect(served).toEqual([1, 2]);
  expect([channel('http.server.request.start').hasSubscribers, isAsyncContextEnabled()]).toEqual([false, false]);

  using plain = startProfile();
  await get('a');
  expect([plain.stop().events, plain.stop().counters]).toEqual([[], undefined]);
  expect(() => startProfile({ runtime: 'yes' })).toThrow(refusal(/runtime must be true or false/));
});

test('a long profile thins its counters, and keeps the worst delay', () => {
  using intervals = vi.spyOn(globalThis, 'setInterval');
  using profile = startProfile({ runtime: true });
  const [tick] = intervals.mock.calls.at(-1);
  tick();
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 30);
  for (let i = 0; i < 40_000; i++) tick();
  const { samples } = profile.stop().counters.find(({ name }) => name === 'Event-loop delay');
  expect(samples).toHaveLength(Math.ceil(40_002 / 4));
  expect(samples[0].value).toBeGreaterThan(15e6);
});
