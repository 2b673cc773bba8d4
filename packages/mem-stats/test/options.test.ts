import { setImmediate } from 'node:timers/promises';
import { CachingAllocator, declareStat, memorySummary, track } from '@heddle/mem-stats';
import { expect, onTestFinished, test } from 'vitest';

test('an unknown option warns once by name, for every object of options', async () => {
  const warnings = [];
  const listener = ({ message }) => warnings.push(message.split(',')[0]);
  process.on('warning', listener);
  onTestFinished(() => process.off('warning', listener));
  for (let round = 0; round < 2; round++) {
    new CachingAllocator({ source: { allocate: () => null }, limit: 64, chunksize: 64 });
    declareStat('Warned', { releaseOnexit: true });
    memorySummary({ byThread: true, devices: 0 });
    track(new ArrayBuffer(8), { name: 'a' });
  }
  await setImmediate();
  expect(warnings).toEqual([
    'CachingAllocator has no option "chunksize"',
    'declareStat() has no option "releaseOnexit"',
    'memorySummary() has no option "devices"',
    'track() has no option "name"',
  ]);
});
