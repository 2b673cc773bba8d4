// Transposes attention's keys into panels, in which a vector holds the same element of many keys. Several queries can
// then be multiplied by them as a tile is.
import { ceilDiv, type Dims, times } from '../graph/dim.js';
import type { Register } from '../ir/instructions.js';
import { at, type Int, type KernelBuilder } from '../ir/kernel-builder.js';
import { advance, countDown, locateItem, seek, stripLength, sweep } from '../ir/loops.js';
import type { KeyPackPlan } from './plans.js';
import { loadSquare, transposeSquare } from './transpose-kernel.js';

/** How many vectors wide a panel of keys is. */
export const KEY_PANEL_VECTORS = 2;

export const keyPackGrid = ({ batch, keys }: KeyPackPlan, lanes: number): Dims => [
  ...batch.map(({ size }) => size),
  ceilDiv(keys, KEY_PANEL_VECTORS * lanes),
];

export function emitKeyPackKernel(k: KernelBuilder, plan: KeyPackPlan): void {
  const { batch, keys, keyStride, depth } = plan;
  const { lanes } = k.machine;
  const keyPanel = KEY_PANEL_VECTORS * lanes;
  const pointers = [k.argument(0), k.argument(1)];
  const [from, to] = pointers;
  const position = locateItem(k, keyPackGrid(plan, lanes));
  batch.forEach(({ strides }, axis) => seek(k, pointers, strides, position[axis]));
  seek(k, pointers, [times(keyStride, keyPanel), 4 * depth * keyPanel], position[batch.length]);

  const whole = { count: lanes, bytes: 4, stride: 4 };
  const pack = (count: Int): void =>
    sweep(k, { total: depth, width: lanes }, pointers, [4, 4 * keyPanel], (columns) => {
      const square = loadSquare(k, count, (row) => k.at(from, times(keyStride, row)));
      transposeSquare(k, square);
      square.slice(0, columns as number).forEach((vector, i) => k.store(at(to, 4 * keyPanel * i), vector, whole));
    });
  const left: Register = k.set(stripLength(k, position[batch.length], keyPanel, keys));
  // The last panel may have vectors past the last key, and they are multiplied too. They are cleared, because old
  // contents of the scratch could be subnormal, which is slow.
  k.when(left, 'lt', keyPanel - lanes + 1, () =>
    sweep(k, { total: depth, width: 1 }, [to], [4 * keyPanel], () => {
      for (let v = 1; v < KEY_PANEL_VECTORS; v++) k.store(at(to, 4 * lanes * v), 0, whole);
    }),
  );
  countDown(k, left, 1, lanes, () => {
    pack(left);
    advance(k, pointers, [times(keyStride, lanes), 4 * lanes]);
  });
}
