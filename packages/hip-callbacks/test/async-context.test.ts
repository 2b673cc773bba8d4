import { AsyncResource } from 'node:async_hooks';
import { setImmediate } from 'node:timers/promises';
import {
  currentCorrelationId,
  enableAsyncContext,
  enterWithCorrelationId,
  isAsyncContextEnabled,
  popExternalId,
  pushExternalId,
  recordActivity,
  runWithCorrelationId,
} from '@heddle/hip-callbacks';
import { expect, onTestFinished, test } from 'vitest';
import { deferred, freshDomain, refusal } from './helpers.js';

/** `call` runs a body as a labelled call, `mark` makes an empty one, and `parents` gives each label's parent's. */
function recorded() {
  const domain = freshDomain();
  const recording = recordActivity({ domain: domain.name });
  onTestFinished(() => void recording.stop());
  const call = domain.wrap(
    'run',
    (_label, body) => body(),
    (label) => ({ label }),
  );
  const mark = (label, info = {}) => domain.scope('other', { label, ...info }).end();
  function parents() {
    const { records } = recording.stop();
    const labels = new Map(records.map(({ correlationId, label }) => [correlationId, label]));
    return Object.fromEntries(records.map(({ label, parentId }) => [label, parentId && labels.get(parentId)]));
  }
  return { domain, recording, call, mark, parents };
}

test('ids cross await only while a handle is open', async () => {
  const { call } = recorded();
  const keepsId = () =>
    call('request', async () => {
      const id = currentCorrelationId();
      await setImmediate();
      return currentCorrelationId() === id;
    });
  const seen = async () => [isAsyncContextEnabled(), await keepsId()];
  expect(await seen()).toEqual([false, false]);
  const [first, second] = [enableAsyncContext(), enableAsyncContext()];
  first.stop();
  first.stop();
  expect(await seen()).toEqual([true, true]);
  second.stop();
  expect(await seen()).toEqual([false, false]);
});

test('overlapping requests each keep their own work, and their caller gets none', async () => {
  using _ = enableAsyncContext();
  const { call, mark, parents } = recorded();
  const request = (name, gate) =>
    call(name, async () => {
      await gate.promise;
      await call(`${name} query`, () => new Promise((resolve) => setTimeout(() => resolve(mark(`${name} timer`)))));
      mark(`${name} reply`);
    });
  const gates = [deferred(), deferred()];
  const requests = [request('a', gates[0]), request('b', gates[1])];
  mark('meanwhile');
  gates.reverse().forEach((gate) => gate.resolve());
  await Promise.all(requests);
  mark('afterwards');
  const own = (name) => ({
    [name]: 0,
    [`${name} query`]: name,
    [`${name} timer`]: `${name} query`,
    [`${name} reply`]: name,
  });
  expect(parents()).toEqual({ ...own('a'), ...own('b'), meanwhile: 0, afterwards: 0 });
});

test("a scope or an external id that one request leaves open across await takes no other request's calls", async () => {
  using _ = enableAsyncContext();
  const { domain, recording, call, mark } = recorded();
  const gate = deferred();
  const careless = call('a', async () => {
    await null;
    using _scope = domain.scope('other', { label: 'left open' });
    pushExternalId(7);
    mark('inside');
    await gate.promise;
    popExternalId();
  });
  await call('b', async () => mark('b work', await setImmediate()));
  mark('outside');
  gate.resolve();
  await careless;
  const byLabel = Object.fromEntries(recording.stop().records.map((record) => [record.label, record]));
  expect(byLabel).toMatchObject({
    inside: { parentId: byLabel['left open'].correlationId, externalId: 7 },
    'b work': { parentId: byLabel.b.correlationId, externalId: undefined },
    outside: { parentId: 0, externalId: undefined },
  });
});

test("a bound callback stays its own request's when another request calls it", () => {
  using _ = enableAsyncContext();
  const { call, mark, parents } = recorded();
  const waiter = call('a', () => AsyncResource.bind(() => mark('a work')));
  call('b', waiter);
  expect(parents()).toEqual({ a: 0, b: 0, 'a work': 'a' });
});

test("a queue's job belongs to its cause, or to the id that it is run with, and not to whoever drives the queue", async () => {
  using _ = enableAsyncContext();
  const { call, mark, parents } = recorded();
  const id = call('a', currentCorrelationId);
  await call('b', async () => {
    await null;
    mark('caused', { causeId: id });
    await runWithCorrelationId(id, async () => mark('restored', await setImmediate()));
    runWithCorrelationId(0, () => mark('detached'));
    mark('b work');
  });
  expect(parents()).toEqual({ a: 0, b: 0, caused: 0, restored: 'a', detached: 0, 'b work': 'b' });
});

test('an external id follows the calls that began under it', async () => {
  using _ = enableAsyncContext();
  const { recording, call, mark } = recorded();
  const requests = [1, 2].map((id) => {
    pushExternalId(id);
    const request = call(`${id}`, async () => mark(`${id}`, await setImmediate()));
    popExternalId();
    return request;
  });
  await Promise.all(requests);
  const marks = recording.stop().records.map(({ label, externalId }) => `${label} ${externalId}`);
  expect(marks.sort()).toEqual(['1 1', '1 1', '2 2', '2 2']);
});

test('a hook can enter a call for the code that follows it', async () => {
  using _ = enableAsyncContext();
  const { domain, mark, parents } = recorded();
  const scope = domain.scope('run', { label: 'request', async: true });
  await new Promise((resolve) =>
    setTimeout(() => {
      enterWithCorrelationId(scope.correlationId);
      setTimeout(() => resolve(mark('handler')));
    }),
  );
  mark('outside');
  scope.end();
  expect(parents()).toEqual({ request: 0, handler: 'request', outside: 0 });
});

test('without async context, an id is current only while its body runs, even if that throws', () => {
  expect(runWithCorrelationId(5, currentCorrelationId)).toBe(5);
  expect(() => runWithCorrelationId(5, () => JSON.parse('{'))).toThrow(SyntaxError);
  enterWithCorrelationId(5);
  expect(currentCorrelationId()).toBe(0);
});

test('what is no id or no function is refused', () => {
  expect(() => runWithCorrelationId('5', () => {})).toThrow(refusal(/correlation id must be a whole number/));
  expect(() => enterWithCorrelationId(-1)).toThrow(refusal(/not -1/));
  expect(() => runWithCorrelationId(5)).toThrow(refusal(/needs a function/));
});
