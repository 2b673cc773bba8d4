import { setImmediate } from 'node:timers/promises';
import { counter, eventLog, gauge, histogram, seriesTotals } from '@heddle/per-thread';
import { registerCollector } from '@heddle/per-thread/prometheus';
import { Registry } from 'prom-client';
import { expect, onTestFinished, test } from 'vitest';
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

test("a gauge is the sum of the live threads' values, and a slot's next owner starts at 0", async () => {
  const level = gauge('level');
  level.set(10);
  level.add();
  level.subtract(0.5);
  level.add(-2);
  const first = spawn();
  await first.run(({ gauge }) => gauge('level').set(1e20));
  expect(level.byThread().map(({ value }) => value)).toEqual([8.5, 1e20]);
  await first.kill();
  expect(level.total()).toBe(8.5);
  const second = spawn();
  await second.run(({ gauge }) => gauge('level').subtract());
  expect(level.total()).toBe(7.5);
  expect(seriesTotals().find(({ name }) => name === 'level')).toEqual({
    name: 'level',
    labels: {},
    sum: 7.5,
    isGauge: true,
  });
  await second.exit();
});

test.each([NaN, Infinity, '1', 1n, null])('a gauge refuses %s and keeps its value', (number) => {
  gauge('checked').set(1);
  for (const method of ['set', 'add', 'subtract']) {
    expect(() => gauge('checked')[method](number)).toThrow(/gauge "checked" takes finite numbers/);
  }
  expect(gauge('checked').total()).toBe(1);
});

test('every way to give the same labels finds the same series, the first time and again', () => {
  const declared = counter({ name: 'ways', labelNames: ['route', 'status'] });
  for (let round = 0; round < 2; round++) {
    declared.labels('/a', 200).add();
    declared.labels({ status: '200', route: '/a' }).add();
    declared.labels({ route: '/a' }).labels({ status: 200 }).add();
    counter('ways', { route: '/b', status: 200 }).labels({ route: '/a' }).add();
    counter('ways', Object.assign(Object.create({ inherited: 'x' }), { route: '/a', status: 200 })).add();
    declared.labels(200, '/a').add(100);
  }
  expect(counter('ways', { route: '/a', status: 200 }).total()).toBe(10);
  expect(counter('ways', { route: 200, status: '/a' }).total()).toBe(200);
  expect(counter('ways', { status: '200', route: '/a' })).toBe(counter('ways', { route: '/a', status: 200 }));
});

test('an object of labels or an array of bounds that is changed later is read afresh', () => {
  const labels = { route: '/a' };
  const first = counter('changed', labels);
  labels.route = '/b';
  counter('changed', labels).add(2);
  first.labels({}).add();
  expect(['/a', '/b'].map((route) => counter('changed', { route }).total())).toEqual([1, 2]);
  const bounds = [1, 2];
  histogram('changed', bounds);
  bounds[1] = 3;
  expect(() => histogram('changed', bounds)).toThrow(/already has the layout/);
});

test('a metric with label names lists only the series that are used, with the first help that was given', async () => {
  const thread = spawn();
  await thread.run(({ histogram }) =>
    histogram({ name: 'helped', help: 'First', bounds: [1], labelNames: ['a'] })
      .labels('x')
      .observe(2),
  );
  await thread.kill();
  const helped = histogram({ name: 'helped', help: 'Second', bounds: [1], labelNames: ['a'] });
  expect(helped.labels({ a: 'x' }).total().counts).toEqual([0, 1]);
  expect(seriesTotals().filter(({ name }) => name === 'helped')).toEqual([
    { name: 'helped', labels: { a: 'x' }, sum: 2, count: 1, help: 'First' },
  ]);
});

test('bad options and labels are refused by name, also once good ones are cached', () => {
  const declared = counter({ name: 'refusing', labelNames: ['a'] });
  declared.labels('x');
  declared.labels({});
  counter('refusing');
  for (const [call, message] of [
    [() => declared.labels('x', 'y'), /given 2 label values. Its labelNames are \[ 'a' \]/],
    [() => declared.labels({ b: 'x' }), /given the label 'b'/],
    [() => declared.labels(undefined), /labels of "refusing"/],
    [() => declared.labels([]), /labels of "refusing"/],
    [() => declared.labels(null), /labels of "refusing"/],
    [() => counter('refusing', null), /labels of "refusing"/],
    [() => counter('refusing', 5), /labels of "refusing"/],
    [() => counter('refusing').labels('x'), /declare it with labelNames/],
    [() => counter({ name: 'refusing' }, { a: 'x' }), /Give labels to labels\(\)/],
    [() => gauge({ help: 'x' }), /name must be a string/],
    [() => gauge({ name: 'g', help: 1 }), /help of the gauge "g"/],
    [() => gauge({ name: 'g', labelNames: ['a', 'a'] }), /labelNames of the gauge "g"/],
    [() => histogram({ name: 'h' }), /bounds of the histogram "h"/],
  ]) {
    expect(call).toThrow(
      expect.objectContaining({ code: 'INVALID_ARGUMENT', message: expect.stringMatching(message) }),
    );
  }
});

test('an unknown option warns once by name, for every object of options', async () => {
  const warnings = [];
  const listener = ({ message }) => warnings.push(message.split(',')[0]);
  process.on('warning', listener);
  onTestFinished(() => process.off('warning', listener));
  for (let round = 0; round < 2; round++) {
    counter({ name: 'warned', hlep: 'x' });
    gauge({ name: 'warned', labels: [] });
    histogram({ name: 'warned', bounds: [1], buckets: [1] });
    eventLog('warned', ['x'], { capacity: 8, size: 8 });
    registerCollector(new Registry(), { byThread: true, prefx: 'a' });
  }
  await setImmediate();
  expect(warnings).toEqual([
    'counter() has no option "hlep"',
    'gauge() has no option "labels"',
    'histogram() has no option "buckets"',
    'eventLog() has no option "size"',
    'registerCollector() has no option "prefx"',
  ]);
});
