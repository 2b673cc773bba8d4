import { CachingAllocator, declareStat, deviceStat, listenToChanges } from '@heddle/mem-stats';
import { nowNs } from '@heddle/per-thread';
import { expect, test } from 'vitest';
import { spawn } from './fixtures/threads.js';

const totals = ({ changes }) => changes.map(({ current }) => current);

test('a listener hears every thread in order of time, also a killed one and the release of its memory', async () => {
  const stat = declareStat('Heard', { releaseOnExit: true });
  stat.update(1);
  const start = nowNs();
  const listener = listenToChanges();
  const thread = spawn();
  await thread.run(({ hostStat }) => hostStat('Heard').update(10));
  deviceStat('Reserved', 2).update(500);
  await thread.run(({ hostStat }) => hostStat('Heard').update(-3));
  await thread.kill();
  const { changes, dropped } = listener.stop();
  expect(listener.initial).toMatchObject([{ name: 'Heard', device: undefined, current: 1 }]);
  expect(changes).toMatchObject([
    { name: 'Heard', device: undefined, delta: 10, current: 11, thread: { id: thread.id, alive: false } },
    { name: 'Reserved', device: 2, delta: 500, current: 500, thread: { id: 0 } },
    { name: 'Heard', delta: -3, current: 8 },
    { name: 'Heard', delta: -7, current: 1 },
  ]);
  expect([dropped, start < changes[0].time, changes[3].time < nowNs()]).toEqual([0, true, true]);
});

test('overlapping listeners each hear what happened while they were open', () => {
  const stat = declareStat('Overlap');
  stat.update(1);
  const first = listenToChanges();
  stat.update(1);
  const second = listenToChanges();
  stat.update(1);
  expect(totals(first.stop())).toEqual([2, 3]);
  stat.update(1);
  expect(totals(second.drain())).toEqual([3, 4]);
  stat.update(1);
  expect([totals(second.stop()), totals(first.stop())]).toEqual([[5], []]);
});

test('a full log counts its drops, and the stat stays right', () => {
  const stat = declareStat('Flood');
  using listener = listenToChanges();
  for (let i = 0; i < 70_000; i++) stat.update(1);
  const { changes, dropped } = listener.drain();
  expect([changes.length, dropped, stat.current]).toEqual([65_536, 4464, 70_000]);
});

test('a listener learns the labels of what was held already, and of each change', () => {
  const stats = { allocated: deviceStat('Allocated', 9), reserved: deviceStat('Reserved', 9) };
  using allocator = new CachingAllocator({ source: { allocate: () => ({}) }, stats });
  const [first] = ['weights', 'weights', undefined].map((label) => allocator.allocate(100, label));
  using listener = listenToChanges();
  first.free();
  stats.allocated.update(5, 'by hand');
  expect(listener.holdings).toEqual([
    { name: 'Allocated', device: 9, label: 'weights', blocks: 2, bytes: 256 },
    { name: 'Allocated', device: 9, label: undefined, blocks: 1, bytes: 128 },
  ]);
  expect(listener.drain().changes.map(({ delta, label }) => [delta, label])).toEqual([
    [-128, 'weights'],
    [5, 'by hand'],
  ]);

  for (let i = 0; i < 2000; i++) stats.allocated.update(1, `request ${i}`);
  const labels = listener.drain().changes.map(({ label }) => label);
  expect([labels.length, labels[0], labels.at(-1)]).toEqual([2000, 'request 0', undefined]);
});

test('a change says whether it dies with its thread, and a release says whose it was', async () => {
  const stat = declareStat('Mortal');
  const listener = listenToChanges();
  const thread = spawn();
  stat.update(1);
  await thread.run(({ hostStat }) => hostStat('Mortal').updateLocal(10));
  await thread.kill();
  expect(listener.stop().changes).toMatchObject([
    { delta: 1, local: false, releasedFor: undefined },
    { delta: 10, local: true, releasedFor: undefined },
    { delta: -10, local: true, releasedFor: thread.id },
  ]);
});

test('a holding has the label that its blocks will be freed under', async () => {
  const thread = spawn();
  const [held, freed] = await thread.run(({ CachingAllocator, listenToChanges }) => {
    const allocator = new CachingAllocator({ source: { allocate: () => 0 } });
    for (let i = 0; i < 1100; i++) allocator.allocate(64, i === 0 ? '' : `block ${i}`);
    const listener = listenToChanges();
    allocator.dispose();
    const changes = listener.stop().changes.filter(({ name }) => name === 'Allocated');
    return [listener.holdings, changes].map((list) => new Set(list.map(({ label }) => label)));
  });
  await thread.exit();
  expect([held, held.size]).toEqual([freed, 1025]);
});
