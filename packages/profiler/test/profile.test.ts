import { execFileSync } from 'node:child_process';
import { setTimeout } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { CachingAllocator, deviceStat } from '@heddle/mem-stats';
import { nowNs } from '@heddle/per-thread';
import { beginSpan, endSpan, span, startProfile } from '@heddle/profiler';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { totalsOf } from '../dist/trace/totals.js';
import { jobs, labels, refusal, startWorker, written } from './helpers.js';

const trackOf = (trace, device) => trace.memory.find((track) => track.name === 'Allocated' && track.device === device);

describe('a profile', () => {
  test('holds exactly what lies between its start and stop, and so does a second', async () => {
    const worker = startWorker('steady');
    const step = async (name) => {
      span(`main ${name}`, () => {});
      await worker.ask('span', `worker ${name}`);
    };
    await step('before');
    const first = startProfile();
    await step('first');
    const straddling = [jobs.scope('run', { async: true }), beginSpan('straddling')];
    const traces = [first.stop()];
    await step('between');
    const second = startProfile();
    straddling[0].end();
    endSpan(straddling[1]);
    await step('second');
    traces.push(second.stop());
    await step('after');

    expect(first.stop()).toBe(traces[0]);
    for (const [i, name] of ['first', 'second'].entries()) {
      expect(labels(traces[i])).toEqual([`main ${name}`, `worker ${name}`]);
      expect((await written(traces[i]))('X').map((slice) => slice.name)).toEqual(labels(traces[i]));
    }
    expect(jobs.isTraced('run')).toBe(false);
  });

  test('holds what a terminated thread did, under its name', async () => {
    using profile = startProfile();
    const worker = startWorker('doomed');
    await worker.ask('span', 'last words');
    await worker.terminate();
    expect(profile.stop().events).toMatchObject([{ label: 'last words', thread: { name: 'doomed' } }]);
  });

  test('loses nothing of more than its queues hold, while the event loop turns', async () => {
    using profile = startProfile();
    const worker = startWorker('long');
    for (let burst = 0; burst < 5; burst++) {
      await worker.ask('burst', 30_000);
      await setTimeout(20); // Timers fire in order, so the profile's shorter one has run by then.
    }
    const trace = profile.stop();
    expect(trace.dropped).toEqual({ events: 0, memoryChanges: 0 });
    expect(trace.totals()).toMatchObject([{ count: 150_000, attributes: { flops: 150_000 } }]);
    expect(trackOf(trace, 7).samples).toHaveLength(150_001);
  });

  test('counts what it lost while its thread was blocked', () => {
    const flag = new Int32Array(new SharedArrayBuffer(4));
    using profile = startProfile();
    startWorker('flood').postMessage(['burstThenSignal', 70_000, flag]);
    expect(Atomics.wait(flag, 0, 0, 50_000)).not.toBe('timed-out');
    const { events, dropped } = profile.stop();
    expect(events).toHaveLength(65_536);
    expect(dropped).toEqual({ events: 70_000 - 65_536, memoryChanges: 70_000 - 65_536 });
  });

  test('past its limit, says so in the file too, and still has the peak', async () => {
    using profile = startProfile({ limit: 2 });
    for (const bytes of [1, 2, 3, -6]) span('step', () => deviceStat('Allocated', 1).update(bytes));
    const trace = profile.stop();
    expect(trackOf(trace, 1).peak).toBe(6);
    expect((await written(trace))('i')).toMatchObject([{ name: 'Dropped 2 events and 2 memory changes' }]);
  });

  test('does not keep the process alive', () => {
    const script = fileURLToPath(new URL('./fixtures/left-open.js', import.meta.url));
    expect(execFileSync(process.execPath, [script], { encoding: 'utf8', timeout: 50_000 })).toBe('started\n');
  });

  test('is refused with bad options, and leaves nothing switched on', () => {
    expect(() => startProfile('trace.json')).toThrow(refusal(/takes options/));
    expect(() => startProfile({ level: 0 })).toThrow(refusal(/level/));
    expect(() => startProfile({ limit: NaN })).toThrow(refusal(/limit/));
    expect(jobs.isTraced('run')).toBe(false);
  });

  test('follows memory across threads, with the peak of its own time alone', async () => {
    const worker = startWorker('allocator');
    const stat = deviceStat('Allocated', 7);
    stat.update(9000);
    stat.update(-8000);
    using profile = startProfile();
    await worker.ask('allocate', 500);
    stat.update(-1500);
    const trace = profile.stop();
    expect(trackOf(trace, 7)).toMatchObject({ peak: 1500, samples: [1000, 1500, 0].map((bytes) => ({ bytes })) });
    const counter = (await written(trace))('C').filter(({ name }) => name === 'Allocated (device 7)');
    expect(counter.map(({ args }) => args.bytes)).toEqual([1000, 1500, 0, 0]);
  });
});

test('what was alive at the peak has its labels, also what was allocated before the profile', () => {
  const stats = { allocated: deviceStat('Allocated', 3), reserved: deviceStat('Reserved', 3) };
  using allocator = new CachingAllocator({ source: { allocate: () => ({}) }, stats });
  const weights = allocator.allocate(1024, 'weights');
  stats.allocated.update(7);
  using profile = startProfile();
  allocator.allocate(128, 'early').free();
  const scratch = [256, 256].map((bytes) => allocator.allocate(bytes, 'scratch'));
  const peaked = nowNs();
  for (const block of [weights, ...scratch]) block.free();
  allocator.allocate(512, 'late');
  const { peak, peakTime, atPeak } = trackOf(profile.stop(), 3);
  expect([peak, peakTime < peaked]).toEqual([1543, true]);
  expect(atPeak).toEqual([
    { label: 'weights', bytes: 1024, blocks: 1 },
    { label: 'scratch', bytes: 512, blocks: 2 },
    { label: undefined, bytes: 7, blocks: 0 },
  ]);
});

describe('totals', () => {
  test('group by domain, op and label, longest first', async () => {
    const worker = startWorker('half');
    using profile = startProfile();
    const begin = nowNs();
    jobs.scope('run', { label: 'short' }).end();
    jobs.scope('submit', { label: 'dot' }).end();
    const info = { label: 'dot', detail: 'MatMul_1', attributes: [100] };
    await worker.ask('run', info);
    const end = nowNs();
    jobs.report('run', { ...info, begin, end });
    const trace = profile.stop();
    const [dot, ...rest] = trace.totals({ domain: 'jobs', op: 'run' });
    expect(dot).toMatchObject({
      label: 'dot',
      details: ['MatMul_1'],
      count: 2,
      threads: 2,
      attributes: { flops: 200 },
    });
    expect(dot.wallNs).toBe(end - begin);
    expect(dot.threadNs).toBeGreaterThan(dot.wallNs);
    expect(rest).toMatchObject([{ label: 'short' }]);
    expect([trace.totals().length, trace.totals({ domain: 'span' }).length]).toEqual([3, 0]);
  });

  test('count as wall time each instant that any part covers, once', () => {
    const part = fc.record({ begin: fc.nat(60), length: fc.nat(15), id: fc.nat(3) });
    fc.assert(
      fc.property(fc.array(part, { minLength: 1 }), (parts) => {
        const events = parts.map(({ begin, length, id }) => ({ begin, end: begin + length, thread: { id } }));
        const instants = parts.flatMap(({ begin, length }) => Array.from({ length }, (_, i) => begin + i));
        const sorted = events.map((event) => ({ ...event, attributes: {} })).sort((a, b) => a.begin - b.begin);
        expect(totalsOf(sorted, {})).toMatchObject([{ wallNs: new Set(instants).size, threadNs: instants.length }]);
      }),
      { seed: 3 },
    );
  });
});

test('what died with its thread is not alive at a later peak', async () => {
  const stat = deviceStat('Allocated', 7);
  const before = stat.current;
  const profile = startProfile();
  const worker = startWorker('mortal');
  await worker.ask('hold', 100, 'scratch');
  await worker.ask('hold', 200, 'weights');
  await worker.ask('leave', 50, 'result');
  await worker.terminate();
  stat.update(1000, 'weights');
  const { peak, atPeak } = trackOf(profile.stop(), 7);
  stat.update(-1050);
  expect(peak).toBe(before + 1050);
  expect(atPeak.filter(({ label }) => label)).toEqual([
    { label: 'weights', bytes: 1000, blocks: 1 },
    { label: 'result', bytes: 50, blocks: 1 },
  ]);
});
