import { tracingChannel } from 'node:diagnostics_channel';
import fs from 'node:fs';
import { promisify } from 'node:util';
import {
  currentCorrelationId,
  domainOf,
  enableAsyncContext,
  Phase,
  recordActivity,
  traceObject,
} from '@heddle/hip-callbacks';
import { publishToChannels } from '@heddle/hip-callbacks/diagnostics-channel';
import { expect, test, vi } from 'vitest';
import { freshDomain, refusal } from './helpers.js';

function exitsOf(domain, op = 'run') {
  const exits = [];
  domain.subscribe(op, (call) => call.phase === Phase.EXIT && exits.push(call));
  return exits;
}

test('a call lasts until its first call back, which gets its receiver and every argument', () => {
  const domain = freshDomain();
  const exits = exitsOf(domain);
  const recording = recordActivity({ domain: domain.name });
  let callBack;
  const get = domain.wrapCallbackStyle(
    'run',
    (_key, done) => ((callBack = done), 'handle'),
    (key) => ({ label: key, metadataAtEnd: () => ({ calledBack: callBack !== undefined }) }),
  );
  const callback = vi.fn(() => exits.length);
  expect([get('user', callback), exits, currentCorrelationId()]).toEqual(['handle', [], 0]);
  expect([callBack.call('self', null, 1, 2), callBack(null, 3)]).toEqual([1, 1]);
  expect([callback.mock.contexts[0], ...callback.mock.calls]).toEqual(['self', [null, 1, 2], [null, 3]]);
  expect(exits).toMatchObject([{ args: ['user', callback], result: 1, failed: false }]);
  expect(recording.stop().records).toMatchObject([{ label: 'user', async: true, metadata: { calledBack: true } }]);
});

test("an error that is called back or thrown fails the call, and the callback's own throw does not", () => {
  const domain = freshDomain();
  const exits = exitsOf(domain);
  const run = domain.wrapCallbackStyle('run', (body, done) => body(done));
  const broken = () => JSON.parse('{');
  run((done) => done('refused'), vi.fn());
  expect(() => run(broken, vi.fn())).toThrow(SyntaxError);
  expect(() => run((done) => done(), broken)).toThrow(SyntaxError);
  expect(exits).toMatchObject([{ failed: true, error: 'refused' }, { failed: true }, { failed: false }]);
});

test('untraced, the body gets the callback itself, and without a callback a promise is waited for', async () => {
  const domain = freshDomain();
  const run = domain.wrapCallbackStyle('run', (last) => last);
  expect(run(test)).toBe(test);
  const exits = exitsOf(domain);
  await run(Promise.resolve(4));
  expect(exits).toMatchObject([{ result: 4 }]);
});

test("the callback runs in its caller's context, whoever calls it", () => {
  using _ = enableAsyncContext();
  const domain = freshDomain();
  for (const op of domain.ops) exitsOf(domain, op);
  const queue = [];
  const enqueue = domain.wrapCallbackStyle('run', (done) => queue.push(done));
  const request = domain.wrap('other', (body) => (body(), currentCorrelationId()));
  let seen;
  const first = request(() => enqueue(() => (seen = currentCorrelationId())));
  request(() => queue.pop()());
  expect(seen).toBe(first);
});

test('channels get each event once, whether it calls back at once or later', () => {
  const domain = freshDomain();
  using _ = publishToChannels(domain);
  const log = [];
  const events = ['start', 'end', 'asyncStart', 'asyncEnd', 'error'];
  tracingChannel(`${domain.name}.run`).subscribe(
    Object.fromEntries(events.map((name) => [name, () => log.push(name)])),
  );
  domain.wrapCallbackStyle('run', (done) => done())(vi.fn());
  domain.wrapCallbackStyle('run', (done) => done)(vi.fn())();
  expect(log).toEqual(['start', 'end', 'start', 'end', 'asyncStart', 'asyncEnd']);
});

test('node:fs is traced until it calls back, and still works with promisify', async () => {
  const files = traceObject(fs, 'callback-fs', { callbackStyle: ['stat'] });
  const exits = exitsOf(domainOf(files), 'stat');
  const { size } = await promisify(files.stat)(import.meta.filename);
  await expect(promisify(files.stat)(`${import.meta.filename}.absent`)).rejects.toThrow('ENOENT');
  expect(exits).toMatchObject([{ result: { size } }, { error: { code: 'ENOENT' } }]);

  const read = promisify(freshDomain().wrapCallbackStyle('run', fs.read));
  const file = fs.openSync(import.meta.filename);
  expect(await read(file, Buffer.alloc(6), 0, 6, 0)).toEqual({ bytesRead: 6, buffer: Buffer.from('import') });
  fs.closeSync(file);
});

test('callbackStyle must name methods of the object', () => {
  expect(() => traceObject(fs, 'bad-fs', { callbackStyle: ['stats'] })).toThrow(refusal(/no method 'stats'/));
  expect(() => traceObject(fs, 'bad-fs', { callbackStyle: true })).toThrow(refusal(/array of method names/));
});
