import { expect, test } from 'vitest';
import { addressOf, Heap } from '../dist/runtime/heap.js';
import { loadSystem } from '../dist/runtime/system/load.js';

const MIB = 2 ** 20;

// On Linux, a page that has been given back reads as zeros.
test.runIf(process.platform === 'linux')('a large gap is given back, and the blocks around it are not', () => {
  const heap = new Heap();
  heap.useSystem(loadSystem());
  const blocks = [MIB + 64, 9 * MIB, MIB].map((size) => heap.allocate(size, 'test'));
  const views = blocks.map((block) => heap.bytes(addressOf(block), block.size).fill(1));
  blocks[1].free();
  heap.discardUnused();
  const [before, gap, after] = views.map((bytes) => bytes.reduce((sum, byte) => sum + byte, 0));
  expect([before, after]).toEqual([MIB + 64, MIB]);
  expect(gap).toBeLessThanOrEqual(3 * MIB);
});
