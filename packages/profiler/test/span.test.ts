import { setImmediate } from 'node:timers/promises';
import { nowNs } from '@heddle/per-thread';
import { beginSpan, endSpan, span, startProfile } from '@heddle/profiler';
import { expect, test, vi } from 'vitest';
import { labels, refusal, startWorker } from './helpers.js';

test('with no profile open, a span only runs its body', () => {
  const metadata = vi.fn();
  const promise = Promise.resolve();
  expect(span('idle', () => promise, { metadata })).toBe(promise);
  endSpan(beginSpan('idle', { metadata }));
  expect(metadata).not.toHaveBeenCalled();
});

test('a profile takes the spans up to its level, on every thread, and only those make metadata', async () => {
  const worker = startWorker('levels');
  const metadata = vi.fn(() => ({ rows: 3 }));
  const round = async () => {
    for (const level of [1, 2, 3]) span(`main ${level}`, () => {}, { level, metadata });
    endSpan(beginSpan('open 2', { level: 2 }));
    await worker.ask('span', 'worker 2', 2);
  };
  using coarse = startProfile();
  using fine = startProfile({ level: 2 });
  await round();
  expect(metadata).toHaveBeenCalledTimes(2);
  expect(labels(fine.stop())).toEqual(['main 1', 'main 2', 'open 2', 'worker 2']);
  await round();
  expect(metadata).toHaveBeenCalledTimes(3);
  expect(coarse.stop().events).toMatchObject(Array(2).fill({ label: 'main 1', metadata: { rows: 3 } }));
});

test('spans nest, and last across await', async () => {
  using profile = startProfile();
  const result = await span('outer', async () => {
    span('before', () => {});
    await setImmediate();
    return span('after', () => 42);
  });
  const [outer, before, after] = profile.stop().events;
  expect(result).toBe(42);
  expect([outer, before, after]).toMatchObject([
    { label: 'outer', async: true },
    { label: 'before', async: false, parentId: outer.correlationId },
    { label: 'after', async: false },
  ]);
  expect(outer.end).toBeGreaterThanOrEqual(after.end);
});

test('a span that throws or rejects is kept, and the error goes on', async () => {
  using profile = startProfile();
  expect(() => span('throws', () => JSON.parse('{'))).toThrow(SyntaxError);
  await expect(span('rejects', () => Promise.reject('no'))).rejects.toBe('no');
  expect(profile.stop().events).toMatchObject([{ failed: true }, { failed: true }]);
});

test('a span may end on another thread, and ends once', async () => {
  const worker = startWorker('finisher');
  using profile = startProfile();
  const open = beginSpan('request', { metadata: () => ({ path: '/a' }) });
  beginSpan('never ended');
  const sent = nowNs();
  await worker.ask('end', open);
  const answered = nowNs();
  endSpan(open);
  expect(profile.stop().events).toMatchObject([
    {
      label: 'request',
      thread: { name: 'main' },
      begin: expect.toSatisfy((time) => time <= sent),
      end: expect.toSatisfy((time) => sent < time && time < answered),
      metadata: { path: '/a', endedOn: 'finisher' },
    },
  ]);
});

test('mistakes are refused whether or not a profile is open', () => {
  expect(() => span(() => {})).toThrow(refusal(/name must be a string/));
  expect(() => span('load', Promise.resolve())).toThrow(refusal(/"load" needs a function/));
  expect(() => span('load', () => {}, { level: 4 })).toThrow(refusal(/1, 2 or 3, not 4/));
  expect(() => endSpan('load')).toThrow(refusal(/result of beginSpan/));
});
