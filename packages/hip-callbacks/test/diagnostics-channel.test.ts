import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe, tracingChannel, unsubscribe } from 'node:diagnostics_channel';
import { setImmediate } from 'node:timers/promises';
import { currentCorrelationId, domainOf, traceObject } from '@heddle/hip-callbacks';
import { publishToChannels } from '@heddle/hip-callbacks/diagnostics-channel';
import { expect, test, vi } from 'vitest';
import { freshDomain, refusal, runScript } from './helpers.js';

const EVENTS = ['start', 'end', 'asyncStart', 'asyncEnd', 'error'];

function hear(name) {
  const heard = [];
  const note = (event) => (message) => heard.push({ event, message, then: { ...message } });
  tracingChannel(name).subscribe(Object.fromEntries(EVENTS.map((event) => [event, note(event)])));
  return heard;
}

function published() {
  const domain = freshDomain();
  const publication = publishToChannels(domain);
  return { domain, publication, name: `${domain.name}.run`, run: domain.wrap('run', (body) => body()) };
}

const events = (heard) => heard.map(({ event }) => event);
const outcomes = (heard) => heard.map(({ event, then }) => [event, then.result, 'error' in then, then.error]);

test.each([
  ['returns', 'traceSync', () => 1],
  ['throws', 'traceSync', () => JSON.parse('{')],
  ['resolves', 'tracePromise', async () => 1],
  ['rejects', 'tracePromise', () => Promise.reject('no')],
])('a call that %s gives the events of %s', async (title, method, body) => {
  const { name, run } = published();
  const [ours, theirs] = [hear(name), hear(title)];
  const settle = async (call) => call();
  const [got, wanted] = await Promise.allSettled([
    settle(() => run(body)),
    settle(() => tracingChannel(title)[method](body, {})),
  ]);
  expect(got).toEqual(wanted);
  expect(outcomes(ours)).toEqual(outcomes(theirs));
  expect(new Set(ours.map(({ message }) => message)).size).toBe(1);
  expect(ours[0].then).toMatchObject({ op: 'run', args: [body] });
});

test('a bound store reaches the body, across await', async () => {
  const { name, run } = published();
  const store = new AsyncLocalStorage();
  tracingChannel(name).start.bindStore(store, ({ correlationId }) => correlationId);
  const [id, stored] = await run(async () => [
    currentCorrelationId(),
    await setImmediate().then(() => store.getStore()),
  ]);
  expect(id).toBeGreaterThan(0);
  expect([stored, store.getStore()]).toEqual([id, undefined]);
});

test('scopes and traced objects are published', () => {
  const { domain, name } = published();
  const heard = hear(name);
  domain.scope('run', { label: 'one', args: () => [1] }).end(2);
  domain.scope('run', { async: true }).fail('no');
  expect(events(heard)).toEqual(['start', 'end', 'start', 'end', 'error', 'asyncStart', 'asyncEnd']);
  expect(heard[1].then).toMatchObject({ label: 'one', args: [1], result: 2 });

  const cache = traceObject(new Map(), 'cache');
  publishToChannels(domainOf(cache));
  const lookUps = hear('cache.has');
  cache.has('key');
  expect(lookUps[1].then).toMatchObject({ domain: 'cache', args: ['key'], result: false });
});

test.each(EVENTS)('an op is traced only while its %s channel has a subscriber', (event) => {
  const { domain, name, run } = published();
  const subscriber = () => {};
  expect(run(currentCorrelationId)).toBe(0);
  subscribe(`tracing:${name}:${event}`, subscriber);
  expect([domain.isTraced('run'), domain.isTraced('other')]).toEqual([true, false]);
  unsubscribe(`tracing:${name}:${event}`, subscriber);
  expect(run(currentCorrelationId)).toBe(0);
});

test('a published call allocates nothing while nobody subscribes', () => {
  const flags = ['--expose-gc', '--min-semi-space-size=64', '--no-concurrent-recompilation'];
  expect(Math.abs(runScript('allocation.js', { flags, env: { PUBLISH: '1' } }).untraced)).toBeLessThan(1);
});

test('the slots stay free, and arguments are captured once', () => {
  const { domain, name } = published();
  const heard = hear(name);
  const [callback, args] = [vi.fn(), vi.fn(() => [1])];
  domain.setCallback('run', callback);
  domain.scope('run', { args }).end();
  expect([events(heard), callback.mock.calls.length, args.mock.calls.length]).toEqual([['start', 'end'], 2, 1]);
});

test('publishing lasts until the last stop, pauses while disabled, and finishes open calls', () => {
  const { domain, name, publication, run } = published();
  const heard = hear(name);
  const second = publishToChannels(domain);
  second.stop();
  second.stop();
  domain.setEnabled(false);
  run(() => {});
  domain.setEnabled(true);
  run(() => publication.stop());
  run(() => {});
  expect(events(heard)).toEqual(['start', 'end']);
});

test('what is no domain is refused', () => {
  expect(() => publishToChannels('storage')).toThrow(refusal(/takes a domain/));
});
