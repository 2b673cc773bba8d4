import { CachingAllocator, declareStat, deviceStat, memorySummary } from '@heddle/mem-stats';
import { expect, test } from 'vitest';
import { formatBytes } from '../dist/text-table.js';
import { spawn } from './fixtures/threads.js';

/** The cells of a table by their row's title, once its lines are seen to be of one width. */
function cells(text) {
  const lines = text.split('\n');
  expect(new Set(lines.map((line) => line.length)).size).toBe(1);
  const rows = lines.filter((line) => line[0] === '|').map((line) => line.split('|').map((cell) => cell.trim()));
  return Object.fromEntries(rows.slice(1).map(([, title, ...rest]) => [title, rest.filter(Boolean)]));
}

const make = (options) =>
  new CachingAllocator({ source: { allocate: () => ({}) }, alignment: 256, chunkSize: 1024, ...options });

test("an allocator's summary gives its own usage, peaks, totals, free space and refusals", () => {
  make().allocate(5000);
  const allocator = make({ limit: 2048 });
  allocator.allocate(100, 'weights');
  const blocks = [allocator.allocate(600), allocator.allocate(1)];
  expect(() => allocator.allocate(1024)).toThrow(/limit/);
  for (const block of blocks) block.free();
  expect(cells(allocator.summary())).toEqual({
    Allocated: ['256 B', '1280 B', '1280 B', '1024 B'],
    Requested: ['100 B', '701 B', '701 B', '601 B'],
    Reserved: ['2048 B', '2048 B', '2048 B', '0 B'],
    Blocks: ['1', '3', '3', '2'],
    Chunks: ['2', '2', '2', '0'],
    'Free, releasable': ['1024 B'],
    'Free, fragmented': ['768 B'],
    'Largest free block': ['1024 B'],
    Limit: ['2048 B'],
    Retries: ['1'],
    'Out of memory': ['1'],
    'In use: weights': ['256 B'],
  });
  allocator.dispose();
  expect(cells(allocator.summary())).toMatchObject({
    Requested: ['0 B', '701 B', '701 B', '701 B'],
    Reserved: ['0 B', '2048 B', '2048 B', '2048 B'],
    Chunks: ['0', '2', '2', '2'],
  });
});

test('a retry that succeeds is no failure', () => {
  const allocator = make({ limit: 2048 });
  allocator.allocate(1).free();
  allocator.allocate(2048);
  expect(cells(allocator.summary())).toMatchObject({ Retries: ['1'], 'Out of memory': ['0'] });
});

test('the ten largest labels are listed, the rest are summed, and none can break the table', () => {
  const allocator = make();
  for (let i = 1; i <= 12; i++) allocator.allocate(256 * i, `n\n${i}`);
  const used = Object.entries(cells(allocator.summary())).filter(([title]) => title.startsWith('In use'));
  expect(used).toHaveLength(11);
  expect(used[0]).toEqual(['In use: n\\u000a12', ['3072 B']]);
  expect(used[10]).toEqual(['In use: (2 more)', ['768 B']]);
});

test("the process's summary shows what only a Worker counted, by place and by thread", async () => {
  declareStat('Pinned').update(7);
  deviceStat('Reserved', 4).update(-5);
  const worker = spawn();
  await worker.run(({ deviceStat }) => [3, -1].forEach((n) => deviceStat('Allocated', 3).update(n * 2 ** 30)));
  const device = { 'Device 3: Allocated': ['2.0 GiB', '3.0 GiB'] };
  expect(cells(memorySummary({ device: 3, byThread: true }))).toEqual({
    ...device,
    [`worker-${worker.id} (thread ${worker.id})`]: ['2.0 GiB', '3.0 GiB'],
  });
  await worker.kill();
  const all = { ...device, 'Host: Pinned': ['7 B', '7 B'], 'Device 4: Reserved': ['-5 B', '0 B'] };
  expect(cells(memorySummary())).toMatchObject(all);
  expect(memorySummary({ device: 'host' })).not.toContain('Device');
  expect(cells(memorySummary({ device: 9 }))).toEqual({});
  expect(() => memorySummary({ device: 16 })).toThrow(/0 to 15/);
  expect(() => memorySummary(0)).toThrow(/\{ device: 0 \}/);
});

test('sizes take the unit that suits them', () => {
  const sizes = [10_239, 10_240, 2 ** 20 - 1, -1.5 * 2 ** 30, 2 ** 63];
  expect(sizes.map(formatBytes)).toEqual(['10239 B', '10.0 KiB', '1.0 MiB', '-1.5 GiB', '8.0 EiB']);
});
