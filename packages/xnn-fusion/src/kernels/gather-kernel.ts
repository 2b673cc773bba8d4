import { at, type KernelBuilder } from '../ir/kernel-builder.js';
import { locateItem, seek, sweep, walkBlock } from '../ir/loops.js';
import { load, store } from './lanes.js';
import type { GatherPlan } from './plans.js';

export const gatherGrid = ({ outer, count, block }: GatherPlan): number[] => [outer, Math.ceil(count / block)];

export function emitGatherKernel(k: KernelBuilder, plan: GatherPlan): void {
  const { size, count, runBytes, indexBytes, block } = plan;
  const [table, indices, output, fault] = [0, 1, 2, 3].map((operand) => k.argument(operand));
  const [dtype, bytes] = runBytes % 4 === 0 ? (['i32', 4] as const) : (['u8', 1] as const);
  const [outer, blockNumber] = locateItem(k, gatherGrid(plan));
  seek(k, [table, output], [size * runBytes, count * runBytes], outer);

  walkBlock(k, { total: count, width: 1, steps: block }, blockNumber, [indices, output], [indexBytes, runBytes], () => {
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
      const source = k.add(table, k.scale(index, runBytes));
      sweep(k, runBytes / bytes, k.machine.lanes, [source, output], [bytes, bytes], (width) => {
        store(k, at(output), load(k, at(source), dtype, bytes, width), dtype, bytes, width);
      });
    };
    // The fault record is the index as an i64, then the size plus one.
    const refuse = (): void =>
      [k.loadInt(at(indices)), high, k.set(size + 1)].forEach((word, i) => k.storeInt(at(fault, 4 * i), word));
    k.when(index, 'below', size, copy, refuse);
  });
}
