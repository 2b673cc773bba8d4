// Writes the code of a binary heap whose entries are positions in a list of i32 keys. A larger key is better, and of
// equal keys the earlier one. All counts and positions are in bytes, which is 4 times their number.
import type { Dim } from '../graph/dim.js';
import type { Register } from '../ir/instructions.js';
import { at, type KernelBuilder } from '../ir/kernel-builder.js';
import { countDown } from '../ir/loops.js';

export interface BinaryHeap {
  readonly entries: Register;
  readonly keys: Register;
  /** What is on top. */
  readonly top: 'best' | 'worst';
}

type Keyed = readonly [position: Register, key: Register];

const entryAt = (k: KernelBuilder, { entries }: BinaryHeap, place: Register): Register =>
  k.loadInt(at(k.add(entries, place)));

export const keyAt = (k: KernelBuilder, { keys }: BinaryHeap, position: Register): Register =>
  k.loadInt(at(k.add(keys, position)));

/** 1 if `first` belongs above `second`, and otherwise 0. */
function isAbove(k: KernelBuilder, { top }: BinaryHeap, first: Keyed, second: Keyed): Register {
  const [[a, aKey], [b, bKey]] = top === 'best' ? [first, second] : [second, first];
  const [flag, zero, one] = [k.set(0), k.set(0), k.set(1)];
  k.choose(a, 'lt', b, one, flag);
  k.choose(aKey, 'ne', bKey, zero, flag);
  k.choose(bKey, 'lt', aKey, one, flag);
  return flag;
}

/** Puts a position in the place `start`, or as far below it as it belongs. */
export function siftDown(
  k: KernelBuilder,
  heap: BinaryHeap,
  start: Register,
  position: Register,
  size: Register,
): void {
  const item: Keyed = [position, keyAt(k, heap, position)];
  const hole = k.set(start);
  const child = k.add(k.scale(hole, 2), 4);
  const descend = (): void => {
    const sibling = k.add(child, 4);
    k.choose(sibling, 'ge', size, child, sibling);
    const [left, right] = [child, sibling].map((place): Keyed => {
      const entry = entryAt(k, heap, place);
      return [entry, keyAt(k, heap, entry)];
    });
    const takesRight = isAbove(k, heap, right, left);
    [sibling, ...right].forEach((value, i) => k.choose(takesRight, 'ne', 0, value, [child, ...left][i]));
    const moveUp = (): void => {
      k.storeInt(at(k.add(heap.entries, hole)), left[0]);
      k.set(child, hole);
      k.add(k.scale(hole, 2), 4, child);
    };
    k.when(isAbove(k, heap, left, item), 'ne', 0, moveUp, () => k.set(size, child));
  };
  k.when(child, 'lt', size, () => k.doWhile(descend, child, 'lt', size));
  k.storeInt(at(k.add(heap.entries, hole)), position);
}

/** Orders entries that are in any order. */
export function buildHeap(k: KernelBuilder, heap: BinaryHeap, size: Register): void {
  const place = k.add(k.scale(k.divide(size, 8), 4), -4);
  countDown(k, place, 0, 4, () => siftDown(k, heap, place, entryAt(k, heap, place), size));
}

/** Takes the top entry off, and gives it. */
export function popHeap(k: KernelBuilder, heap: BinaryHeap, size: Register): Register {
  const top = k.loadInt(at(heap.entries));
  k.add(size, -4, size);
  siftDown(k, heap, k.set(0), entryAt(k, heap, size), size);
  return top;
}

/**
 * Calls `visit` with each position from `start` on whose key is above `threshold`, which `visit` may raise. Few keys
 * usually are, so a whole vector of them is tested at once.
 */
export function forKeysAbove(
  k: KernelBuilder,
  heap: BinaryHeap,
  [start, end]: readonly [number, Dim],
  threshold: Register,
  visit: (position: Register) => void,
): void {
  const [position, thresholds] = [k.set(start), k.move(k.splat(threshold))];
  const scanVector = (): void => {
    const next = k.add(position, 4 * k.machine.lanes);
    k.when(k.any(k.binary('igt', at(k.add(heap.keys, position)), thresholds)), 'ne', 0, () => {
      const stop = k.atMost(k.set(next), end);
      const scanKey = (): void => {
        k.when(threshold, 'lt', keyAt(k, heap, position), () => visit(position));
        k.add(position, 4, position);
      };
      k.doWhile(scanKey, position, 'lt', stop);
      k.move(k.splat(threshold), thresholds);
    });
    k.set(next, position);
  };
  k.when(position, 'lt', end, () => k.doWhile(scanVector, position, 'lt', end));
}
