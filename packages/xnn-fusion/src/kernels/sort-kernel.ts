// A stable merge sort of each row, largest first. It moves entries of a key and its position between two lists in
// scratch, so that it reads and writes memory in order. Lengths and offsets are in bytes.
import { type Dim, times } from '../graph/dim.js';
import { range } from '../graph/shape.js';
import type { Register } from '../ir/instructions.js';
import { at, type KernelBuilder } from '../ir/kernel-builder.js';
import { advance, locateItem, repeat, seek } from '../ir/loops.js';
import type { SortPlan } from './search-plans.js';

const ENTRY_BYTES = 8;

/** The scratch of one row. */
export const sortRowBytes = (length: Dim): Dim => times(length, 2 * ENTRY_BYTES);

/**
 * Merges the sorted runs from `start` to `middle` and from `middle` to `end`. No predictor could foresee which run is
 * next, so it chooses without a branch. It loads the key after a run that has ended, and ignores it.
 */
function merge(k: KernelBuilder, source: Register, target: Register, [start, middle, end]: readonly Register[]): void {
  const [left, right, to] = [k.add(source, start), k.add(source, middle), k.add(target, start)];
  const [leftEnd, rightEnd, toEnd] = [k.set(right), k.add(source, end), k.add(target, end)];
  const moveOne = (): void => {
    const [rightStep, none, entry] = [k.set(0), k.set(0), k.set(ENTRY_BYTES)];
    k.choose(k.loadInt(at(left)), 'lt', k.loadInt(at(right)), entry, rightStep);
    k.choose(right, 'eq', rightEnd, none, rightStep);
    k.choose(left, 'eq', leftEnd, entry, rightStep);
    const from = k.set(left);
    k.choose(rightStep, 'ne', 0, right, from);
    for (const offset of [0, 4]) k.storeInt(at(to, offset), k.loadInt(at(from, offset)));
    k.choose(rightStep, 'eq', 0, k.add(left, ENTRY_BYTES), left);
    k.add(right, rightStep, right);
    k.add(to, ENTRY_BYTES, to);
  };
  k.doWhile(moveOne, to, 'ne', toEnd);
}

export function emitSortKernel(k: KernelBuilder, { rows, length }: SortPlan): void {
  const [keys, result, source] = range(3).map((operand) => k.argument(operand));
  const [rowBytes, listBytes] = [times(length, 4), times(length, ENTRY_BYTES)];
  seek(k, [keys, result, source], [rowBytes, rowBytes, sortRowBytes(length)], locateItem(k, [rows])[0]);
  const target = k.add(source, listBytes);

  const [entry, position] = [k.set(source), k.set(0)];
  repeat(k, length, () => {
    k.storeInt(at(entry), k.loadInt(at(keys)));
    k.storeInt(at(entry, 4), position);
    advance(k, [keys, entry, position], [4, ENTRY_BYTES, 1]);
  });

  const runBytes = k.set(ENTRY_BYTES);
  const doubleRuns = (): void => {
    const start = k.set(0);
    const mergePair = (): void => {
      const middle = k.atMost(k.add(start, runBytes), listBytes);
      const end = k.atMost(k.add(middle, runBytes), listBytes);
      merge(k, source, target, [start, middle, end]);
      k.set(end, start);
    };
    k.doWhile(mergePair, start, 'lt', listBytes);
    const merged = k.set(target);
    k.set(source, target);
    k.set(merged, source);
    k.add(runBytes, runBytes, runBytes);
  };
  k.doWhile(doubleRuns, runBytes, 'lt', listBytes);

  repeat(k, length, () => {
    k.storeInt(at(result), k.loadInt(at(source, 4)));
    advance(k, [result, source], [4, ENTRY_BYTES]);
  });
}
