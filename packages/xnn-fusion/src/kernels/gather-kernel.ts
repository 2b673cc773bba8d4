// Gather and scatter. Each index picks a *run* of bytes in a table, which is copied out of the table or into it.
import { bytesOf } from '@heddle/types';
import { ceilDiv, type Dims, exactDiv, plus, times } from '../graph/dim.js';
import { at, type KernelBuilder } from '../ir/kernel-builder.js';
import { locateItem, seek, sweep, walk, walkStrip } from '../ir/loops.js';
import { emitMap } from './elementwise.js';
import { load, store } from './lanes.js';
import type { GatherPlan } from './plans.js';

/** A scatter has only one item, because two of its indices may be equal and their updates must be applied in order. */
export const gatherGrid = ({ kind, outer, count, strip }: GatherPlan): Dims =>
  kind === 'scatter' ? [1, 1] : [outer, ceilDiv(count, strip)];

export function emitGatherKernel(k: KernelBuilder, plan: GatherPlan): void {
  const { size, count, runBytes, indexBytes, strip, combine } = plan;
  const { lanes } = k.machine;
  const [table, indices, runs, fault] = [0, 1, 2, 3].map((operand) => k.argument(operand));
  const dtype = combine?.dtype ?? (exactDiv(runBytes, 4) === undefined ? 'u8' : 'i32');
  const bytes = bytesOf(dtype);
  const [outer, stripNumber] = locateItem(k, gatherGrid(plan));
  seek(k, [table, runs], [times(size, runBytes), times(count, runBytes)], outer);

  const moveRun = (): void => {
    const index = k.loadInt(at(indices));
    const sign = k.set(0);
    k.when(index, 'lt', 0, () => {
      k.add(index, size, index);
      k.set(-1, sign);
    });
    const high = indexBytes === 8 ? k.loadInt(at(indices, 4)) : sign;
    // An i64 is in range only if its upper half is its lower half's sign.
    if (high !== sign) k.when(high, 'ne', sign, () => k.set(-1, index));

    const copy = (): void => {
      const picked = k.add(table, k.scale(index, runBytes));
      const [from, to] = plan.kind === 'scatter' ? [runs, picked] : [picked, runs];
      const run = { total: exactDiv(runBytes, bytes) ?? 0, width: lanes, unit: lanes };
      sweep(k, run, [from, to], [bytes, bytes], (width) => {
        const read = (pointer: typeof from) => load(k, at(pointer), dtype, bytes, width);
        const x = combine ? emitMap(k, combine.fn, dtype, dtype, [read(from), read(to)]) : read(from);
        store(k, at(to), x, dtype, bytes, width);
      });
    };
    // Reports a bad index in the run's fault record: the index as an i64, and then the axis's size plus one.
    const refuse = (): void =>
      [k.loadInt(at(indices)), high, k.set(plus(size, 1))].forEach((word, i) => k.storeInt(at(fault, 4 * i), word));
    k.when(index, 'below', size, copy, refuse);
  };
  const strides = [indexBytes, runBytes];
  if (plan.kind === 'scatter') walk(k, count, [indices, runs], strides, moveRun);
  else walkStrip(k, { total: count, width: 1, steps: strip }, stripNumber, [indices, runs], strides, moveRun);
}
