import { once } from 'node:events';
import { popExternalId, pushExternalId, recordActivity } from '@heddle/hip-callbacks';
import { nowNs } from '@heddle/per-thread';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { freshDomain, range, refusal, runScript, startWorker } from './helpers.js';

const labels = ({ records }) => records.map((record) => record.label);
const indices = ({ records }) => records.map((record) => record.attributes.index);

describe('a record', () => {
  test('has all that the call said when it began', () => {
    const domain = freshDomain();
    using recording = recordActivity();
    const before = nowNs();
    const info = { label: 'dot', detail: 'a, b', attributes: [2 ** 40], causeId: 9, metadata: () => ({ size: 1n }) };
    const scope = domain.scope('run', info);
    const during = nowNs();
    info.attributes[0] = 0;
    scope.end();
    const after = nowNs();
    const { records, dropped } = recording.stop();
    expect(dropped).toBe(0);
    expect(records).toEqual([
      {
        domain: domain.name,
        domainId: domain.id,
        op: 'run',
        opId: 0,
        correlationId: scope.correlationId,
        parentId: 0,
        causeId: 9,
        begin: expect.toSatisfy((time) => before <= time && time <= during),
        end: expect.toSatisfy((time) => during <= time && time <= after),
        thread: { id: 0, name: 'main' },
        label: 'dot',
        detail: 'a, b',
        attributes: { index: 2 ** 40 },
        metadata: { size: '1' },
        async: false,
        failed: false,
      },
    ]);
  });

  test('of a wrapped call is described from its arguments, and says how it ended', async () => {
    const run = freshDomain().wrap(
      'run',
      (name) => Promise.reject(name),
      (name) => ({ label: name }),
    );
    using recording = recordActivity();
    await expect(run('x')).rejects.toBe('x');
    expect(recording.stop().records).toMatchObject([{ label: 'x', async: true, failed: true }]);
  });

  test('is kept without metadata that cannot be copied, and that is reported', async () => {
    const metadata = {};
    metadata.self = metadata;
    using recording = recordActivity();
    const warned = once(process, 'warning');
    freshDomain().scope('run', { label: 'cycle', metadata }).end();
    expect(recording.stop().records).toMatchObject([{ label: 'cycle', metadata: undefined }]);
    expect((await warned)[0].message).toMatch(/Describing a call of .*circular/);
  });

  test('can be reported after the fact', () => {
    const domain = freshDomain();
    expect(domain.report('run', { begin: nowNs() })).toBe(0);
    using recording = recordActivity();
    const [begin, end] = [nowNs(), nowNs()];
    const correlationId = domain.report('run', { begin, end, label: 'copy' });
    expect(recording.stop().records).toMatchObject([{ correlationId, begin, end, label: 'copy', async: true }]);
    expect(() => domain.report('run', { begin: 2, end: 1 })).toThrow(refusal(/from 2 to 1/));
  });

  test('carries the external id that was on top', () => {
    const run = freshDomain().wrap('run', () => {});
    using recording = recordActivity();
    pushExternalId(0);
    run();
    pushExternalId(42);
    run();
    expect(popExternalId()).toBe(42);
    run();
    popExternalId();
    run();
    expect(recording.stop().records.map((record) => record.externalId)).toEqual([0, 42, 0, undefined]);
    expect(popExternalId).toThrow(refusal(/no external id/, 'FAILED_PRECONDITION'));
    expect(() => pushExternalId('a')).toThrow(refusal(/safe integer/));
  });

  test('keeps any text exactly, short or long', () => {
    const domain = freshDomain();
    const units = fc.array(fc.oneof(fc.nat(0xffff), fc.constantFrom(0, 0x7d, 0xd800, 0xffff)), { maxLength: 40 });
    const text = fc.tuple(units, fc.constantFrom(1, 200)).map(([codes, n]) => String.fromCharCode(...codes).repeat(n));
    const optional = (arbitrary) => fc.option(arbitrary, { nil: undefined });
    const info = fc.record({ label: optional(text), detail: optional(text), metadata: optional(fc.record({ text })) });
    using recording = recordActivity();
    fc.assert(
      fc.property(info, (given) => {
        domain.scope('run', given).end();
        expect(recording.take().records).toMatchObject([{ ...given }]);
      }),
      { seed: 11, numRuns: 150 },
    );
  });

  test('keeps its label when there are more labels than the process can intern', () => {
    const texts = runScript('many-labels.js', { env: { HEDDLE_MAX_STRINGS: '64' } });
    expect(texts).toEqual(range(0, 999).map((i) => [`request ${i}`, `detail ${i}`]));
  });
});

describe('recordings', () => {
  test('select an op, a domain or everything, and overlap', () => {
    const [a, b] = [freshDomain(), freshDomain()];
    const round = (n) => {
      a.scope('run', { label: `a.run ${n}` }).end();
      a.scope('other', { label: `a.other ${n}` }).end();
      b.scope('run', { label: `b.run ${n}` }).end();
    };
    using op = recordActivity({ domain: a.name, ops: ['run'] });
    expect([a.isTraced('run'), a.isTraced('other'), b.isTraced('run')]).toEqual([true, false, false]);
    round(1);
    using domain = recordActivity({ domain: a.name });
    using all = recordActivity();
    round(2);
    expect(labels(all.stop())).toEqual(['a.run 2', 'a.other 2', 'b.run 2']);
    expect(labels(op.stop())).toEqual(['a.run 1', 'a.run 2']);
    round(3);
    expect(labels(domain.stop())).toEqual(['a.run 2', 'a.other 2', 'a.run 3', 'a.other 3']);
    expect(domain.stop()).toEqual({ records: [], dropped: 0 });
    expect(a.isTraced('run')).toBe(false);
  });

  test('leave out a call that began before them', () => {
    const domain = freshDomain();
    const first = recordActivity();
    const straddling = domain.scope('run');
    expect(first.stop().records).toEqual([]);
    using second = recordActivity();
    straddling.end();
    expect(second.stop().records).toEqual([]);
  });

  test('leave out a domain that this thread has disabled', () => {
    const domain = freshDomain();
    using recording = recordActivity();
    domain.setEnabled(false);
    domain.scope('run', { label: 'off' }).end();
    domain.setEnabled(true);
    domain.scope('run', { label: 'on' }).end();
    expect(labels(recording.stop())).toEqual(['on']);
  });

  test('refuse bad options, and a sixteenth', () => {
    expect(() => recordActivity('storage')).toThrow(refusal(/takes options/));
    expect(() => recordActivity({ ops: ['run'] })).toThrow(refusal(/domain to record/));
    expect(() => recordActivity({ domain: freshDomain().name, ops: ['nope'] })).toThrow(refusal(/no op 'nope'/));
    expect(() => recordActivity({ limit: 0 })).toThrow(refusal(/limit/));
    const open = range(1, 15).map(() => recordActivity());
    expect(recordActivity).toThrow(refusal(/15/, 'RESOURCE_EXHAUSTED'));
    for (const recording of open) recording.stop();
    recordActivity().stop();
  });

  test('lose nothing that their own thread writes without yielding', () => {
    const domain = freshDomain();
    using recording = recordActivity();
    for (let i = 0; i < 150_000; i++) domain.scope('run', { attributes: [i] }).end();
    const batch = recording.stop();
    expect([batch.records.length, batch.dropped]).toEqual([150_000, 0]);
    expect(indices(batch).every((index, i) => index === i)).toBe(true);
  });

  test('count what passes their limit', () => {
    const domain = freshDomain();
    using recording = recordActivity({ limit: 3 });
    for (let i = 0; i < 10; i++) domain.scope('run', { attributes: [i] }).end();
    const batch = recording.stop();
    expect([indices(batch), batch.dropped]).toEqual([[0, 1, 2], 7]);
  });
});

describe('across threads', () => {
  test('a recording hears domains that later Workers define, with unique ids and their cause', async () => {
    using recording = recordActivity();
    const submission = freshDomain().scope('run');
    submission.end();
    const options = { count: 3000, causeId: submission.correlationId };
    const workers = ['one', 'two'].map((name) => startWorker('calls', name, options));
    const threads = workers.map((worker, i) => ({ id: worker.threadId, name: `${['one', 'two'][i]} worker` }));
    await Promise.all(workers.map((worker) => once(worker, 'exit')));
    const { records } = recording.stop();
    expect(new Set(records.map((record) => record.correlationId)).size).toBe(6001);
    ['one', 'two'].forEach((name, i) => {
      const own = records.filter((record) => record.domain === name);
      expect(indices({ records: own })).toEqual(range(0, 2999));
      expect(own[0]).toMatchObject({ thread: threads[i], causeId: submission.correlationId, label: 'job' });
    });
  });

  test('a recording reaches a Worker that never yields', async () => {
    const worker = startWorker('spinUntilTraced', 'busy');
    await once(worker, 'message');
    using recording = recordActivity({ domain: 'busy', ops: ['run'] });
    await once(worker, 'exit');
    expect(recording.stop().records).toMatchObject([{ domain: 'busy', op: 'run' }]);
  });

  test('what a terminated Worker recorded is kept', async () => {
    using recording = recordActivity();
    const worker = startWorker('callsThenBlock', 'killed', { count: 5 });
    await once(worker, 'message');
    await worker.terminate();
    expect(indices(recording.stop())).toEqual(range(0, 4));
  });

  test('a thread can stay out of recordings and keep its callbacks', async () => {
    using recording = recordActivity();
    const [reply] = await once(startWorker('leftOut', 'background'), 'message');
    expect(reply).toEqual({ traced: false, callbacks: 2 });
    expect(recording.stop().records).toMatchObject([{ op: 'other' }]);
  });

  test('a Worker can record the main thread', async () => {
    const domain = freshDomain();
    const worker = startWorker('record', domain.name);
    await once(worker, 'message');
    domain.scope('run', { label: 'from main' }).end();
    worker.postMessage('stop');
    expect((await once(worker, 'message'))[0]).toMatchObject([{ label: 'from main', thread: { id: 0 } }]);
  });

  test('a Worker that is killed while recording does not leave tracing on', async () => {
    const domain = freshDomain();
    const worker = startWorker('record', domain.name);
    await once(worker, 'message');
    expect(domain.isTraced('run')).toBe(true);
    await worker.terminate();
    domain.scope('run').end();
    expect(domain.isTraced('run')).toBe(false);
  });

  test('what overflows while the recording thread is blocked is counted', () => {
    const flags = new Int32Array(new SharedArrayBuffer(4));
    using recording = recordActivity();
    startWorker('flood', 'flood', { count: 70_000, flags });
    expect(Atomics.wait(flags, 0, 0, 50_000)).not.toBe('timed-out');
    const { records, dropped } = recording.stop();
    expect([records.length, dropped]).toEqual([65_536, 70_000 - 65_536]);
  });

  test('a Worker that is older than the import is heard once it attaches', () => {
    const [early, late] = runScript('late-import.js');
    expect([early, late]).toMatchObject([{ domain: 'early' }, { domain: 'late', label: 'job' }]);
    expect(late.correlationId).not.toBe(early.correlationId);
    expect(late.begin).toBeGreaterThan(early.end);
  });
});

test("a thread's records stay in order as a second recording comes and goes", () => {
  const domain = freshDomain();
  const step = domain.wrap(
    'run',
    (_label) => {},
    (label) => ({ label }),
  );
  using whole = recordActivity({ domain: domain.name });
  step('alone');
  const part = recordActivity({ domain: domain.name });
  step('shared');
  expect(labels(part.stop())).toEqual(['shared']);
  step('alone again');
  expect(labels(whole.stop())).toEqual(['alone', 'shared', 'alone again']);
});

test('a description that cannot be converted does not fail the call', () => {
  const odd = Object.create(null);
  const run = freshDomain().wrap(
    'run',
    () => 7,
    () => ({ label: odd, detail: odd, causeId: odd, attributes: [Symbol()] }),
  );
  using recording = recordActivity();
  expect(run()).toBe(7);
  const text = '[Object: null prototype] {}';
  expect(recording.stop().records).toMatchObject([{ label: text, detail: text, causeId: 0, attributes: {} }]);
});
