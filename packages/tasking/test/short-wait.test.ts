import { expect, test } from 'vitest';
import { Doorbell, ring } from '../dist/shared/doorbell.js';
import { ShortWait, WORKER_BLOCKS } from '../dist/shared/short-wait.js';
import { feature, ints, start } from './support.js';

/** Gives a function that waits 10,000 times, on a bell that rings only during the ways of waiting that it is given. */
function waiter(cpus, limits = WORKER_BLOCKS) {
  let ringsDuring, tries;
  const attempt = (way) => () => (tries[way]++, ringsDuring.includes(way));
  const wait = new ShortWait({ count: 0, spin: attempt('spin'), block: attempt('block') }, cpus, limits);
  return (...ways) => {
    [ringsDuring, tries] = [ways, { spin: 0, block: 0, sleep: 0 }];
    for (let i = 0; i < 10_000; i++) if (!wait.wait(0)) tries.sleep++;
    return tries;
  };
}

test('a thread that shares a CPU with the other blocks, seldom spins, and spins again once that works', () => {
  const waitOften = waiter(2);
  expect(waitOften('spin', 'block')).toEqual({ spin: 10_000, block: 0, sleep: 0 });
  expect(waitOften('block')).toEqual({ spin: 46, block: 10_000, sleep: 0 });
  expect(waitOften('spin', 'block').spin).toBeGreaterThanOrEqual(10_000 - 256);
});

test('a thread whose waits are long seldom tries either, and one with a single CPU never spins', () => {
  const { spin, block, sleep } = waiter(2)();
  expect([spin < 50, block < 200, sleep]).toEqual([true, true, 10_000]);
  expect(waiter(1)('spin', 'block')).toEqual({ spin: 0, block: 10_000, sleep: 0 });
});

test('blocks that end too late to be useful become rare, though the bell rings', () => {
  expect(waiter(1, { timeoutMs: 1, usefulMs: -1 })('block').block).toBeLessThan(200);
});

test('a blocked thread is woken by a ring, misses none that came first, and otherwise times out', async () => {
  const words = ints();
  const bell = new Doorbell(words, 0);
  expect(bell.block(0, 1)).toBe(false);
  ring(words, 0);
  expect(bell.block(0, 30_000)).toBe(true);
  const { pool } = await start(1);
  const rung = pool.run(feature('ringWhenAsleep'), [words]);
  expect(bell.block(1, 30_000)).toBe(true);
  await rung;
});
