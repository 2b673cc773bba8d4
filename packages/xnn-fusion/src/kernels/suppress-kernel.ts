// Non-maximum suppression. An item is one class of one image. Its thread's workspace has a binary heap of the
// candidates, and then five lists about the boxes that are kept: their four coordinates, and their areas.
import { type Dim, plus, roundUp, times } from '../graph/dim.js';
import { range } from '../graph/shape.js';
import type { Register } from '../ir/instructions.js';
import { at, bits, type KernelBuilder, splatAt } from '../ir/kernel-builder.js';
import { countDown, locateItem, scaleAll, seek, sweep } from '../ir/loops.js';
import { type BinaryHeap, buildHeap, forKeysAbove, popHeap } from './binary-heap.js';
import { lanesFrom, store } from './lanes.js';
import type { SuppressPlan } from './search-plans.js';

const listBytes = (length: Dim): Dim => roundUp(times(length, 4), 64);

export const suppressWorkspaceBytes = ({ boxes, limit }: SuppressPlan): Dim =>
  plus(listBytes(boxes), times(listBytes(limit), 5));

/** Not 0 if `box` overlaps one of the `count` that are kept by more than `most`. */
function findOverlap(
  k: KernelBuilder,
  kept: Register,
  stride: Dim,
  count: Register,
  box: Register[],
  most: Register,
): Register {
  const { lanes } = k.machine;
  const [found, from, left] = [k.set(0), k.set(kept), k.set(count)];
  countDown(k, left, 1, lanes, () => {
    const others = range(5).map((list) => k.at(from, times(stride, list)));
    const [height, width] = [0, 1].map((axis) => {
      const [low, high] = [
        k.binary('fmax', box[axis], others[axis]),
        k.binary('fmin', box[axis + 2], others[axis + 2]),
      ];
      return k.binary('fmax', k.binary('fsub', high, low), 0);
    });
    const shared = k.binary('fmul', height, width);
    const ratio = k.binary('fdiv', shared, k.binary('fsub', k.binary('fadd', box[4], others[4]), shared));
    k.set(k.any(k.select(lanesFrom(k, left), bits(0), k.binary('flt', most, ratio))), found);
    k.when(found, 'ne', 0, () => k.set(0, left));
    k.add(from, 4 * lanes, from);
  });
  return found;
}

export function emitSuppressKernel(k: KernelBuilder, plan: SuppressPlan): void {
  const { classes, limit } = plan;
  const { lanes } = k.machine;
  const [boxes, keys, overlap, result, entries] = range(5).map((operand) => k.argument(operand));
  const [thread, image, category] = locateItem(k, [plan.threads, plan.images, classes]);
  const rowBytes = [times(plan.boxes, 4), times(limit, 4)];
  seek(k, [entries], [suppressWorkspaceBytes(plan)], thread);
  seek(k, [boxes, keys, result], [times(plan.boxes, 16), ...scaleAll(rowBytes, classes)], image);
  seek(k, [keys, result], rowBytes, category);
  sweep(k, { total: limit, width: lanes, unit: lanes }, [result], [4], (width) =>
    store(k, at(result), bits(-1), 'i32', 4, width),
  );

  const heap: BinaryHeap = { entries, keys, top: 'best' };
  const size = k.set(0);
  forKeysAbove(k, heap, [0, rowBytes[0]], k.set(-(2 ** 31)), (position) => {
    k.storeInt(at(k.add(entries, size)), position);
    k.add(size, 4, size);
  });
  buildHeap(k, heap, size);

  const [kept, count, most] = [k.add(entries, listBytes(plan.boxes)), k.set(0), k.move(splatAt(overlap))];
  const consider = (): void => {
    const position = popHeap(k, heap, size);
    const corners = k.add(boxes, k.scale(position, 4));
    const box = range(4).map((i) => k.move(splatAt(corners, 4 * i)));
    box.push(k.binary('fmul', k.binary('fsub', box[2], box[0]), k.binary('fsub', box[3], box[1])));
    k.when(findOverlap(k, kept, listBytes(limit), count, box, most), 'eq', 0, () => {
      const end = k.scale(count, 4);
      k.storeInt(at(k.add(result, end)), k.divide(position, 4));
      box.forEach((value, list) => store(k, k.at(k.add(kept, end), times(listBytes(limit), list)), value, 'f32', 4, 1));
      k.add(count, 1, count);
      k.when(count, 'ge', limit, () => k.set(0, size));
    });
  };
  k.when(size, 'ne', 0, () => k.doWhile(consider, size, 'ne', 0));
}
