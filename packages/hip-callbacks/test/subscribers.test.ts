import { setImmediate } from 'node:timers/promises';
import { Phase, recordActivity, subscribeToAll } from '@heddle/hip-callbacks';
import { expect, test, vi } from 'vitest';
import { deferred, freshDomain, refusal } from './helpers.js';

function logged() {
  const domain = freshDomain();
  const log = [];
  const listener = (call, name) => log.push(`${name} ${call.phase === Phase.ENTER ? 'enter' : 'exit'}`);
  return { domain, log, listener, run: domain.wrap('run', (value) => value) };
}

test('each slot can be read, so that a second tool can call on to the first and put it back', () => {
  const { domain, log, listener, run } = logged();
  expect([domain.getCallback('run'), domain.getActivity('run')]).toEqual([undefined, undefined]);
  domain.setActivity('other', listener, 'hook');
  domain.setCallback('run', listener, 'first');
  expect(domain.getActivity('other')).toEqual({ hook: listener, arg: 'hook' });
  const { callback, arg } = domain.getCallback('run');
  domain.setCallback('run', (call) => (listener(call, 'second'), callback(call, arg)));
  run();
  domain.setCallback('run', callback, arg);
  run();
  expect(log).toEqual(['second enter', 'first enter', 'second exit', 'first exit', 'first enter', 'first exit']);
  domain.setCallback('run', null);
  expect(domain.getCallback('run')).toBeUndefined();
});

test('isEnabled follows setEnabled and the setters, and subscribing does not change it', () => {
  const { domain, log, listener, run } = logged();
  expect(domain.isEnabled()).toBe(true);
  domain.setEnabled(false);
  domain.subscribe('run', listener, 'a');
  run();
  expect([domain.isEnabled(), log]).toEqual([false, []]);
  domain.setCallback('other', listener);
  run();
  expect([domain.isEnabled(), log]).toEqual([true, ['a enter', 'a exit']]);
});

test('subscribers coexist with each other, both slots and a recording, and nest in order', () => {
  const { domain, log, listener, run } = logged();
  const [a, b] = ['a', 'b'].map((name) => domain.subscribe('run', listener, name));
  domain.setCallback('run', listener, 'callback');
  domain.setActivity('run', listener, 'hook');
  const recording = recordActivity({ domain: domain.name });
  run();
  expect(log.splice(0).join()).toBe('hook enter,callback enter,a enter,b enter,b exit,a exit,callback exit,hook exit');
  expect(recording.stop().records).toHaveLength(1);
  domain.setActivity('run', null);
  a.stop();
  a.stop();
  run();
  expect(log.join()).toBe('callback enter,b enter,b exit,callback exit');
  domain.setCallback('run', null);
  b[Symbol.dispose]();
  expect(domain.isTraced('run')).toBe(false);
});

test('a subscriber gets the arguments, the result and the times', () => {
  const { domain, run } = logged();
  let last;
  domain.subscribe('run', (call) => (last = call));
  run(3);
  expect(last).toMatchObject({ args: [3], result: 3, end: expect.toSatisfy((end) => end >= last.begin) });
});

test('ENTER and EXIT pair when subscribers come and go in mid-call, and drain waits for that', async () => {
  const { domain, log, listener, run } = logged();
  const early = domain.subscribe('run', listener, 'early');
  const gate = deferred();
  run(gate.promise);
  early.stop();
  domain.subscribe('run', listener, 'late');
  await setImmediate();
  const drained = domain.drain('run').then(() => log.push('drained'));
  await setImmediate();
  gate.resolve();
  await drained;
  expect(log).toEqual(['early enter', 'early exit', 'drained']);
});

test('a subscriber that throws disturbs neither the call nor the others', () => {
  using warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  const { domain, log, listener, run } = logged();
  domain.subscribe('run', () => JSON.parse('{'));
  domain.subscribe('run', listener, 'b');
  expect([run(1), log]).toEqual([1, ['b enter', 'b exit']]);
  expect(warn.mock.calls).toMatchObject([[{ code: 'HEDDLE_CALLBACK_THREW' }]]);
});

test('a subscriber to all hears domains that are defined before it and after, until it stops', () => {
  const before = freshDomain();
  const heard = [];
  const all = subscribeToAll(({ domain, phase }) => phase === Phase.EXIT && heard.push(domain));
  const after = freshDomain();
  for (const domain of [before, after]) domain.scope('other').end();
  all.stop();
  expect(heard).toEqual([before.name, after.name]);
  expect([before, after, freshDomain()].map((domain) => domain.isTraced('other'))).toEqual([false, false, false]);
});

test('an unknown op, and a subscriber that is no function, are refused', () => {
  const domain = freshDomain();
  expect(() => domain.getCallback('walk')).toThrow(refusal(/no op 'walk'/));
  expect(() => domain.subscribe('run', null)).toThrow(refusal(/subscriber for .* must be a function/));
  expect(() => subscribeToAll({})).toThrow(refusal(/takes a function/));
});
