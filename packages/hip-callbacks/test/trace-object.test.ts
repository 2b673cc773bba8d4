import { spawnSync } from 'node:child_process';
import { EventEmitter } from 'node:events';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { inspect } from 'node:util';
import { runInNewContext } from 'node:vm';
import { domainOf, Phase, recordActivity, traceObject } from '@heddle/hip-callbacks';
import { expect, test, vi } from 'vitest';
import { deferred, refusal } from './helpers.js';

const require = createRequire(import.meta.url);
let made = 0;

/** The view of `api`, and its calls as they were at EXIT. */
function watch(api) {
  const traced = traceObject(api, `object-${++made}`);
  const domain = domainOf(traced);
  const exits = [];
  for (const op of domain.ops) domain.setCallback(op, (call) => call.phase === Phase.EXIT && exits.push({ ...call }));
  return { traced, domain, exits, ops: () => exits.map(({ op }) => op) };
}

class Account {
  #balance = 0;
  get balance() {
    return this.#balance;
  }
  set balance(value) {
    this.#balance = value;
  }
  deposit(amount) {
    if (amount < 0) throw new RangeError('negative');
    this.#balance += amount;
    return this;
  }
  *[Symbol.iterator]() {
    yield this.#balance;
  }
}

class Savings extends Account {
  async settle(promise) {
    return this.deposit(await promise).balance;
  }
}

test('private fields work through inherited methods, accessors, symbols and chains', () => {
  const account = new Savings();
  const { traced, exits } = watch(account);
  traced.balance = 10;
  expect(traced.deposit(1).deposit(2)).toBe(traced);
  expect([traced.balance, account.balance, ...traced]).toEqual([13, 13, 13]);
  expect(() => traced.deposit(-1)).toThrow(RangeError);
  expect(exits).toMatchObject([{ op: 'deposit', args: [1] }, { args: [2] }, { args: [-1], failed: true }]);
  expect([traced instanceof Savings, traced.constructor === Savings]).toEqual([true, true]);
  expect([traced.deposit.name, traced.deposit.length, traced.deposit === traced.deposit]).toEqual(['deposit', 1, true]);
});

test('a method that returns a promise ends when that settles', async () => {
  const { traced, exits } = watch(new Savings());
  const { promise, resolve } = deferred();
  const settled = traced.settle(promise);
  await expect(traced.settle(Promise.reject('no'))).rejects.toBe('no');
  resolve(4);
  expect(await settled).toBe(4);
  expect(exits).toMatchObject([{ error: 'no' }, { result: 4 }]);
});

test('a getter runs only when it is read, and a function that it gives is traced', () => {
  const lazy = vi.fn(() => Math.abs);
  const broken = () => expect.unreachable();
  const { traced, exits } = watch(Object.defineProperties({}, { abs: { get: lazy }, broken: { get: broken } }));
  expect(lazy).not.toHaveBeenCalled();
  expect(traced.abs(-2)).toBe(2);
  expect(lazy).toHaveBeenCalledOnce();
  expect(exits).toMatchObject([{ op: 'abs', result: 2 }]);
});

test('a frozen object is traced, listed, printed and still read-only', () => {
  const api = Object.freeze({ version: 2, double: (x) => 2 * x });
  const { traced, ops } = watch(api);
  const { double } = { ...traced };
  expect([double(2), Object.keys(traced), 'version' in traced]).toEqual([4, ['version', 'double'], true]);
  expect([inspect(traced), JSON.stringify(traced)]).toEqual([inspect(api), '{"version":2}']);
  expect(() => (traced.version = 3)).toThrow(TypeError);
  expect(() => delete traced.version).toThrow(TypeError);
  expect(ops()).toEqual(['double']);
});

test('a module namespace keeps its live bindings and its classes', () => {
  const namespace = require('./fixtures/namespace.js');
  expect(inspect(namespace)).toMatch(/^\[Module/);
  const { traced, domain, ops } = watch(namespace);
  traced.bump();
  expect([traced.count, domain.ops, ops()]).toEqual([1, ['bump'], ['bump']]);
  expect(traced.Thing).toBe(namespace.Thing);
});

test("Node's own modules and built-in objects work", async () => {
  const file = fileURLToPath(import.meta.url);
  const fs = watch(require('node:fs'));
  expect(fs.traced.statSync(file)).toBeInstanceOf(fs.traced.Stats);
  expect(fs.traced.realpathSync.native(file)).toBe(fs.traced.realpathSync(file));
  expect(fs.ops()).toEqual(['statSync', 'realpathSync']);
  const map = watch(new Map());
  expect([map.traced.set('a', 1).get('a'), map.traced.size, [...map.traced]]).toEqual([1, 1, [['a', 1]]]);
  expect(map.ops()).toEqual(['set', 'get']);
  expect(watch(runInNewContext('({ run() {} })')).domain.ops).toEqual(['run']);
  expect(new (watch({ EventEmitter }).traced.EventEmitter)().constructor).toBe(EventEmitter);
});

test('an API that is a function is traced when it is called', () => {
  const { traced, ops } = watch(Object.assign((x) => x + 1, { get: () => 'got' }));
  expect([traced(1), traced.call(null, 2), traced.get()]).toEqual([2, 3, 'got']);
  expect(ops()).toEqual(['()', '()', 'get']);
});

test('a replaced method is traced once, and a new one works untraced', () => {
  const api = { run: () => 1 };
  const { run: original } = api;
  const { traced, ops } = watch(api);
  const saved = traced.run;
  traced.run = () => 2;
  traced.added = () => 3;
  expect([traced.run(), traced.added()]).toEqual([2, 3]);
  traced.run = saved;
  expect([traced.run(), api.run, ops()]).toEqual([1, original, ['run', 'run']]);
});

test('objects with the same methods share a domain, and are recorded', () => {
  const [first, second] = [new Account(), new Account()].map((account) => traceObject(account, 'account'));
  using recording = recordActivity({ domain: 'account' });
  expect([first.deposit(1).balance, second.deposit(2).balance]).toEqual([1, 2]);
  expect(recording.stop().records).toMatchObject([{ op: 'deposit' }, { op: 'deposit' }]);
  expect(() => traceObject(new Map(), 'account')).toThrow(refusal(/already defined/));
});

test('what cannot be traced is refused', () => {
  expect(() => traceObject(null, 'bad')).toThrow(refusal(/object or a function, not null/));
  expect(() => traceObject({ size: 1 }, 'bad')).toThrow(refusal(/no methods/));
  expect(() => traceObject(new Map())).toThrow(refusal(/must be a name/));
  expect(() => domainOf(new Map())).toThrow(refusal(/what traceObject\(\) returned/));
});

test('wrapping and tracing keep types', () => {
  const file = fileURLToPath(new URL('./fixtures/types.ts', import.meta.url));
  const flags = '--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --target esnext --types node'.split(
    ' ',
  );
  const tsc = spawnSync(process.execPath, [require.resolve('typescript/bin/tsc'), ...flags, file], {
    encoding: 'utf8',
  });
  expect([tsc.stdout, tsc.status]).toEqual(['', 0]);
});
