import { counter, histogram, seriesTotals } from '@heddle/per-thread';
import { expect, test } from 'vitest';
import { spawn } from './fixtures/threads.js';

test('labels tell series apart, whatever their order', async () => {
  counter('hits', { route: '/a', status: 200 }).add(2);
  counter('hits', { route: '/b', status: 200 }).add();
  const thread = spawn();
  await thread.run(({ counter }) => counter('hits', { status: '200', route: '/a' }).add(0.5));
  const hits = counter('hits', { route: '/a', status: 200 });
  expect(hits.byThread().map((entry) => [entry.thread.id, entry.value])).toEqual([
    [0, 2],
    [thread.id, 0.5],
  ]);
  expect([hits.total(), counter('hits').total()]).toEqual([2.5, 0]);
  await thread.exit();
});

test.each([-1, NaN, Infinity, '1', 1n, null])('adding %s is refused and changes nothing', (amount) => {
  expect(() => counter('strict').add(amount)).toThrow(/counter "strict"/);
  expect(counter('strict').total()).toBe(0);
});

test('a bad name or label is refused', () => {
  expect(() => counter('')).toThrow(/not empty/);
  expect(() => counter('labelled', { route: undefined })).toThrow(/labels of "labelled"/);
});

test('a bucket includes its upper bound, and the last takes the rest', () => {
  const sizes = histogram('sizes', [1, 10, 100]);
  for (const value of [-5, 1, 1.5, 10, 100, 101, 1000]) sizes.observe(value);
  expect(() => sizes.observe(NaN)).toThrow(/finite/);
  expect(sizes.total()).toEqual({ count: 7, sum: 1208.5, counts: [2, 2, 1, 2] });
  expect(sizes.byThread()[0].value).toEqual(sizes.total());
});

test('bounds must rise, and be the same everywhere', () => {
  for (const bounds of [[], [2, 1], [1, 1], [NaN], undefined]) expect(() => histogram('bad', bounds)).toThrow(/rising/);
  histogram('fixed', [1, 2]);
  expect(() => histogram('fixed', [1, 3])).toThrow(/\[1, 2\].*\[1, 3\]/);
});

test('an exporter reads series that only another thread has named', async () => {
  const thread = spawn();
  await thread.run(({ counter, histogram }) => {
    counter('exported hits', { route: '/a' }).add(3);
    for (const value of [1, 20]) histogram('exported sizes', [10]).observe(value);
  });
  await thread.kill();
  expect(seriesTotals().filter(({ name }) => name.startsWith('exported'))).toEqual([
    { name: 'exported hits', labels: { route: '/a' }, sum: 3, count: undefined },
    { name: 'exported sizes', labels: {}, sum: 21, count: 2 },
  ]);
});
