// Kernels that pick positions out of a list.
import { floorDiv, times } from '../graph/dim.js';
import type { Register } from '../ir/instructions.js';
import { at, bits, type KernelBuilder } from '../ir/kernel-builder.js';
import { advance, locateItem, repeat, seek, sweep } from '../ir/loops.js';
import { type BinaryHeap, buildHeap, forKeysAbove, keyAt, popHeap, siftDown } from './binary-heap.js';
import { store } from './lanes.js';
import type { NonZeroPlan, TopIndicesPlan } from './search-plans.js';

/**
 * For fewer results, `floorOf`'s extra pass over the keys costs more than the work on the binary heap that it saves.
 */
const LEAST_FOR_FLOOR = 32;

/**
 * A threshold that at least `count` keys are above, so that lower keys can be skipped. The keys are cut into `count`
 * groups or more, and it is just under the least of those groups' maxima.
 */
function floorOf(k: KernelBuilder, keys: Register, { length, count }: TopIndicesPlan): Register {
  const { lanes } = k.machine;
  const [lowest, groups] = [-(2 ** 31), Math.ceil(count / lanes)];
  const floor = k.set(lowest);
  if (count < LEAST_FOR_FLOOR) return floor;
  const vectors = k.set(floorDiv(length, groups * lanes));
  k.when(vectors, 'ge', 2, () => {
    const [from, least] = [k.set(keys), k.move(bits(2 ** 31 - 1))];
    repeat(k, groups, () => {
      const most = k.move(bits(lowest + 1));
      repeat(k, vectors, () => {
        k.binary('imax', most, at(from), most);
        k.add(from, 4 * lanes, from);
      });
      k.binary('imin', least, most, least);
    });
    for (let distance = lanes / 2; distance >= 1; distance /= 2)
      k.binary('imin', least, k.swap(least, distance), least);
    k.add(k.firstLane(least), -1, floor);
  });
  return floor;
}

/**
 * Top-k. The result's row is a binary heap of the best positions so far, with the worst on top. It is then sorted in
 * place.
 */
export function emitTopIndicesKernel(k: KernelBuilder, plan: TopIndicesPlan): void {
  const { rows, length, count } = plan;
  const heap: BinaryHeap = { keys: k.argument(0), entries: k.argument(1), top: 'worst' };
  const { entries } = heap;
  seek(k, [heap.keys, entries], [times(length, 4), 4 * count], locateItem(k, [rows])[0]);
  const size = k.set(0);
  repeat(k, count, () => {
    k.storeInt(at(k.add(entries, size)), size);
    k.add(size, 4, size);
  });
  buildHeap(k, heap, size);
  const threshold = floorOf(k, heap.keys, plan);
  const raiseThreshold = (): void => {
    const worst = keyAt(k, heap, k.loadInt(at(entries)));
    k.choose(threshold, 'lt', worst, worst, threshold);
  };
  raiseThreshold();
  forKeysAbove(k, heap, [4 * count, times(length, 4)], threshold, (position) => {
    siftDown(k, heap, k.set(0), position, size);
    raiseThreshold();
  });
  repeat(k, count, () => {
    const worst = popHeap(k, heap, size);
    k.storeInt(at(k.add(entries, size)), k.divide(worst, 4));
  });
}

export function emitNonZeroKernel(k: KernelBuilder, { length }: NonZeroPlan): void {
  const { lanes } = k.machine;
  const [flags, result] = [k.argument(0), k.argument(1)];
  const along = { total: length, width: lanes, unit: lanes };
  const next = k.add(result, 4);
  sweep(k, along, [next], [4], (width) => store(k, at(next), bits(0), 'i32', 4, width));
  const [count, first] = [k.set(0), k.set(0)];
  sweep(k, along, [flags, first], [4, 1], (width) =>
    k.when(k.any(k.binary('igt', at(flags), bits(0))), 'ne', 0, () => {
      const [from, position] = [k.set(flags), k.set(first)];
      // This has no branch: every position is written at the end of the list, as 0 unless its flag is set. Only a set
      // flag moves that end on.
      repeat(k, width, () => {
        const [flag, written] = [k.loadInt(at(from)), k.set(0)];
        k.choose(flag, 'ne', 0, position, written);
        k.storeInt(at(k.add(next, k.scale(count, 4))), written);
        k.add(count, flag, count);
        advance(k, [from, position], [4, 1]);
      });
    }),
  );
  k.storeInt(at(result), count);
}
