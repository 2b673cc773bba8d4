import { once } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { runInNewContext } from 'node:vm';
import { currentCorrelationId, defineDomain, Phase } from '@heddle/hip-callbacks';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { deferred, freshDomain, range, refusal, runScript } from './helpers.js';

/** Installs a callback, and returns copies of the call as it was at each phase. */
function listen(domain, op = 'run') {
  const calls = [];
  domain.setCallback(op, (call) => calls.push({ ...call }));
  return calls;
}

const hasSettled = (promise) => Promise.race([promise.then(() => true), setImmediate(false)]);

describe('a definition', () => {
  test('takes ids of its own, and ops answer to them', () => {
    const domain = defineDomain('device', ['malloc', 'free'], { id: 3, opIds: { malloc: 78, free: 65 } });
    const calls = listen(domain, 65);
    domain.scope('malloc').end();
    domain.scope('free').end();
    expect(calls).toMatchObject(
      [0, 1].map((phase) => ({ domain: 'device', domainId: 3, op: 'free', opId: 65, phase })),
    );
  });

  test('can be repeated but not changed', () => {
    expect(defineDomain('twice', ['a'])).toBe(defineDomain('twice', ['a']));
    expect(() => defineDomain('twice', ['b'])).toThrow(refusal(/"twice" is already defined/));
  });

  test.each([
    [['', ['a']], /A domain must be a name/],
    [['bad', []], /has no ops/],
    [['bad', 'a'], /must be an array/],
    [['bad', ['a', 'a']], /'a' twice/],
    [['bad', ['a'], { id: 1.5 }], /id of the domain "bad".*1\.5/],
    [['bad', ['a', 'b'], { opIds: [1] }], /id of bad\.b/],
    [['bad', ['a', 'b'], { opIds: [1, 1] }], /1 twice/],
    [['bad', ['a'], { attributes: ['x'] }], /go under an op/],
    [['bad', ['a'], { attributes: { b: ['x'] } }], /no op 'b'/],
    [['bad', ['a'], { attributes: { a: [...'vwxyz'] } }], /5 attributes/],
  ])('is refused for %j', (args, message) => {
    expect(() => defineDomain(...args)).toThrow(refusal(message));
  });
});

describe('slots', () => {
  test.each(['setCallback', 'setActivity'])('%s replaces, removes twice, and touches one op', (set) => {
    const domain = freshDomain();
    const heard = [];
    const listener = (call, arg) => heard.push(`${arg} ${call.op} ${call.phase}`);
    domain[set]('run', listener, 'old');
    expect(domain[set]('run', listener, 'new')).toBe(true);
    domain.scope('run').end();
    domain.scope('other').end();
    domain[set]('run', null);
    domain[set]('run', null);
    domain.scope('run').end();
    expect(heard).toEqual(['new run 0', 'new run 1']);
    expect(domain.isTraced('run')).toBe(false);
  });

  test('an unknown op, or a listener that is no function, is an error', async () => {
    const domain = freshDomain();
    const unknown = refusal(/no op 'nope'. Its ops are run, other/);
    for (const method of ['setCallback', 'setActivity', 'wrap', 'scope', 'isTraced', 'report']) {
      expect(() => domain[method]('nope', () => {})).toThrow(unknown);
    }
    expect(() => domain.setCallback(2, () => {})).toThrow(refusal(/no op 2/));
    await expect(domain.drain('nope')).rejects.toEqual(unknown);
    expect(() => domain.setCallback('run', undefined)).toThrow(refusal(/must be a function/));
    expect(() => domain.wrap('run', undefined)).toThrow(refusal(/must be a function/));
  });

  test('installing a callback enables the domain, and removing one does not', () => {
    const domain = freshDomain();
    domain.setCallback('run', () => {});
    domain.setEnabled(false);
    domain.setCallback('other', null);
    domain.setActivity('other', null);
    expect(domain.isTraced('run')).toBe(false);
    domain.setCallback('other', () => {});
    expect(domain.isTraced('run')).toBe(true);
  });
});

describe('a call', () => {
  test('runs its steps in order, with one call object', () => {
    const domain = freshDomain();
    const steps = [];
    const objects = new Set();
    const note = (call, who) => {
      objects.add(call);
      steps.push(`${who} ${call.phase} ${call.args}`);
    };
    domain.setActivity('run', note, 'activity');
    domain.setCallback('run', note, 'callback');
    domain.wrap('run', () => steps.push('body'))(7);
    expect(steps).toEqual(['activity 0 undefined', 'callback 0 7', 'body', 'callback 1 7', 'activity 1 7']);
    expect(objects.size).toBe(1);
    const [{ begin, end }] = objects;
    expect(end).toBeGreaterThanOrEqual(begin);
  });

  test('reaches a callback that has no activity hook, with the result or the error', async () => {
    const domain = freshDomain();
    const calls = listen(domain);
    const run = domain.wrap('run', (body) => body());
    const error = new Error('no');
    expect(run(() => 1)).toBe(1);
    expect(() =>
      run(() => {
        throw error;
      }),
    ).toThrow(error);
    await expect(run(async () => 2)).resolves.toBe(2);
    await expect(run(() => Promise.reject(undefined))).rejects.toBeUndefined();
    expect(calls.filter(({ phase }) => phase === Phase.EXIT)).toMatchObject([
      { result: 1, failed: false },
      { error, failed: true },
      { result: 2, failed: false },
      { error: undefined, failed: true },
    ]);
  });

  test.each([
    ['plain', (promise) => promise],
    ['decorated', (promise) => Object.assign(promise, { child: 1 })],
    ['subclassed', (promise) => class extends Promise {}.resolve(promise)],
    ['foreign', (promise) => runInNewContext('Promise.resolve(promise)', { promise })],
  ])('exits when a %s promise settles, and hands on one like it', async (_, make) => {
    const domain = freshDomain();
    const calls = listen(domain);
    const { promise, resolve } = deferred();
    const original = make(promise);
    const returned = domain.wrap('run', () => original)();
    expect([returned.constructor, returned.child]).toEqual([original.constructor, original.child]);
    await setImmediate();
    expect(calls).toHaveLength(1);
    resolve('late');
    expect(await returned).toBe('late');
    expect(calls[1].result).toBe('late');
  });

  test('reaches an activity hook that has no callback, with its times and no arguments', () => {
    const domain = freshDomain();
    const calls = [];
    const args = vi.fn();
    domain.setActivity('run', (call, arg) => calls.push({ ...call, arg }), 'mine');
    domain.scope('run', { args }).fail('broken');
    expect(calls).toMatchObject([
      { phase: Phase.ENTER, arg: 'mine', threadId: 0, end: NaN },
      { phase: Phase.EXIT, arg: 'mine', args: undefined, error: 'broken' },
    ]);
    expect(calls[1].end).toBeGreaterThanOrEqual(calls[1].begin);
    expect(args).not.toHaveBeenCalled();
  });

  test('keeps its own error when both listeners and its description throw', () => {
    const domain = freshDomain();
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    const broken = () => JSON.parse('{');
    domain.setCallback('run', broken);
    domain.setActivity('run', broken);
    const run = domain.wrap('run', () => new Array(-1), broken);
    expect(run).toThrow(RangeError);
    expect(run).toThrow(RangeError);
    expect([warn.mock.calls.length, currentCorrelationId()]).toEqual([3, 0]);
  });

  test('does not start a lazy thenable', () => {
    const domain = freshDomain();
    listen(domain);
    const query = { then: vi.fn() };
    expect(domain.wrap('run', () => query)()).toBe(query);
    expect(query.then).not.toHaveBeenCalled();
  });

  test('leaves a rejection unhandled exactly when the caller does', () => {
    expect(runScript('unhandled.js')).toEqual(['ignored']);
  });

  test('keeps this, name and length, traced or not', () => {
    const domain = freshDomain();
    const object = {
      base: 1,
      add: domain.wrap('run', function add(a, b) {
        return this.base + a + b;
      }),
    };
    expect([object.add.name, object.add.length, object.add(2, 3)]).toEqual(['add', 2, 6]);
    listen(domain);
    expect(object.add(2, 3)).toBe(6);
  });

  test('as a scope, exits once, at the end of its block or when it is closed', () => {
    const domain = freshDomain();
    const calls = listen(domain);
    {
      using scope = domain.scope('run', { args: () => ['a'] });
      expect(calls).toMatchObject([{ args: ['a'], correlationId: scope.correlationId }]);
    }
    {
      using scope = domain.scope('run');
      scope.fail('broken');
      scope.end('ignored');
    }
    expect(calls).toMatchObject([{}, { failed: false }, {}, { failed: true, error: 'broken', result: undefined }]);
  });

  test('goes on when a listener throws, and that is reported', async () => {
    const domain = freshDomain();
    const error = new Error('broken listener');
    const phases = [];
    domain.setCallback('run', ({ phase }) => {
      phases.push(phase);
      throw error;
    });
    const warned = once(process, 'warning');
    expect(domain.wrap('run', () => 5)()).toBe(5);
    expect(phases).toEqual([0, 1]);
    expect(await warned).toMatchObject([{ code: 'HEDDLE_CALLBACK_THREW', cause: error }]);
  });
});

describe('an untraced call', () => {
  test('describes nothing and has no id', () => {
    const domain = freshDomain();
    const never = vi.fn();
    expect(domain.wrap('run', currentCorrelationId, never)()).toBe(0);
    expect(domain.scope('run', { args: never, metadata: never }).correlationId).toBe(0);
    expect(never).not.toHaveBeenCalled();
  });

  test('allocates nothing', () => {
    const flags = ['--expose-gc', '--min-semi-space-size=64', '--no-concurrent-recompilation'];
    const { untraced, traced } = runScript('allocation.js', { flags });
    expect(Math.abs(untraced)).toBeLessThan(1);
    expect(traced).toBeGreaterThan(16);
  });
});

describe('correlation ids', () => {
  test('start at 1, and are used only by traced calls', () => {
    expect(runScript('rounds.js')).toEqual({
      callbacks: [...range(1, 10), ...range(16, 30)].flatMap((id) => [id, id]),
      hooked: [...range(6, 15), ...range(21, 25)],
      recorded: [...range(6, 15), ...range(21, 25)],
      next: 31,
    });
  });

  test('are restored after a nested call, also one that throws or is left pending', async () => {
    const domain = freshDomain();
    const calls = listen(domain);
    const run = domain.wrap('run', (body) => body());
    const { promise, resolve } = deferred();
    let pending;
    run(() => {
      const outer = currentCorrelationId();
      expect(run(currentCorrelationId)).toBe(outer + 1);
      expect(() => run(() => JSON.parse('{'))).toThrow();
      pending = run(() => promise);
      domain.scope('run', { async: true });
      expect(currentCorrelationId()).toBe(outer);
      expect(calls.slice(1).map(({ parentId }) => parentId)).toEqual(Array(6).fill(outer));
    });
    resolve();
    await pending;
    expect(currentCorrelationId()).toBe(0);
  });

  test('are not left current by scopes that close out of order', () => {
    const domain = freshDomain();
    listen(domain);
    const [first, second] = [domain.scope('run'), domain.scope('run')];
    first.end();
    const [third, fourth] = [domain.scope('run'), domain.scope('run')];
    second.end();
    expect(currentCorrelationId()).toBe(fourth.correlationId);
    fourth.end();
    third.end();
    expect(currentCorrelationId()).toBe(0);
  });
});

describe('changes in mid-call', () => {
  test('never part an ENTER from its EXIT, nor a listener from its argument', () => {
    const step = fc.tuple(fc.constantFrom('begin', 'end', 'set', 'remove', 'enable'), fc.nat(9));
    fc.assert(
      fc.property(fc.array(step, { minLength: 20, maxLength: 60 }), (steps) => {
        const domain = freshDomain();
        const open = [];
        const installed = { setCallback: undefined, setActivity: undefined };
        const [expected, heard] = [[], []];
        let enabled = true;
        const end = ({ scope, listeners }) => {
          expected.push(...listeners.toReversed().map((own) => [own, own, scope.correlationId, Phase.EXIT]));
          scope.end();
        };
        steps.forEach(([action, n], own) => {
          const set = n % 2 ? 'setCallback' : 'setActivity';
          if (action === 'set') {
            domain[set]('run', (call, arg) => heard.push([own, arg, call.correlationId, call.phase]), own);
            [installed[set], enabled] = [own, true];
          } else if (action === 'remove') {
            domain[set]('run', null);
            installed[set] = undefined;
          } else if (action === 'enable') {
            domain.setEnabled((enabled = n % 2 === 0));
          } else if (action === 'begin') {
            const listeners = [installed.setActivity, installed.setCallback].filter(
              (at) => enabled && at !== undefined,
            );
            const scope = domain.scope('run');
            expected.push(...listeners.map((at) => [at, at, scope.correlationId, Phase.ENTER]));
            open.push({ scope, listeners });
          } else if (open.length > 0) end(open.splice(n % open.length, 1)[0]);
        });
        open.forEach(end);
        expect(heard).toEqual(expected);
      }),
      { seed: 7, numRuns: 100 },
    );
  });

  test.each(['alone', 'beside a hook'])(
    'a callback %s hears a wrapped call out, and drain waits for it',
    async (how) => {
      const domain = freshDomain();
      const calls = listen(domain);
      if (how !== 'alone') domain.setActivity('run', () => {});
      const { promise, reject } = deferred();
      const pending = domain.wrap(
        'run',
        () => promise,
        () => ({ label: 'slow' }),
      )(1);
      domain.setCallback('run', null);
      const drained = domain.drain('run');
      expect([await hasSettled(drained), currentCorrelationId()]).toEqual([false, 0]);
      reject('no');
      await expect(pending).rejects.toBe('no');
      await drained;
      expect(calls).toMatchObject([
        { phase: Phase.ENTER, label: 'slow', args: [1], failed: false },
        { phase: Phase.EXIT, error: 'no', failed: true },
      ]);
    },
  );

  test('a callback may remove itself, and drain', async () => {
    const domain = freshDomain();
    const phases = [];
    let drained;
    domain.setCallback('run', ({ phase }) => {
      phases.push(phase);
      domain.setCallback('run', null);
      drained ??= domain.drain('run');
    });
    const scope = domain.scope('run');
    domain.scope('run').end();
    expect(await hasSettled(drained)).toBe(false);
    scope.end();
    await drained;
    expect(phases).toEqual([0, 1]);
  });

  test.each([
    ['removed', (domain) => domain.setCallback('run', null)],
    ['replaced', (domain) => domain.setCallback('run', () => {})],
    ['disabled', (domain) => domain.setEnabled(false)],
  ])('drain waits for each call of a callback that was %s, and for no other', async (_, retire) => {
    const domain = freshDomain();
    listen(domain);
    const old = [domain.scope('run', { async: true }), domain.scope('run', { async: true })];
    retire(domain);
    listen(domain);
    domain.scope('run', { async: true });
    const drains = [domain.drain('run'), domain.drain()];
    expect(await hasSettled(domain.drain('other'))).toBe(true);
    old[0].end();
    expect(await Promise.all(drains.map(hasSettled))).toEqual([false, false]);
    old[1].end();
    expect(await Promise.all(drains.map(hasSettled))).toEqual([true, true]);
  });
});
