// A copy whose two sides are dense along different axes. It loads squares of a vector's width by rows, transposes them
// in registers, and stores them by columns. A map kernel would have to gather every element.
import { ceilDiv, type Dims, times } from '../graph/dim.js';
import { range } from '../graph/shape.js';
import type { MemoryRef, Register } from '../ir/instructions.js';
import type { Int, KernelBuilder } from '../ir/kernel-builder.js';
import { locateItem, scaleAll, seek, walkStrip } from '../ir/loops.js';
import { store } from './lanes.js';
import type { TransposePlan } from './plans.js';

/** The side of an item, in elements. Its two squares then stay in the first-level cache. */
const ITEM_SIDE = 64;

export const transposeGrid = ({ outer, read, written }: TransposePlan): Dims => [
  ...outer.map(({ size }) => size),
  ...[written, read].map(({ size }) => ceilDiv(size, ITEM_SIDE)),
];

/**
 * Transposes a square of vectors in place. Each round swaps one bit of the row's number with that bit of the lane's.
 */
export function transposeSquare(k: KernelBuilder, rows: Register[]): void {
  for (let bit = 1; bit < rows.length; bit *= 2) {
    const isHigh = k.hold(k.lanes((lane) => (lane & bit ? -1 : 0)));
    for (const row of range(rows.length).filter((row) => (row & bit) === 0)) {
      const [low, high] = [rows[row], rows[row + bit]];
      rows[row] = k.select(isHigh, k.swap(high, bit), low);
      rows[row + bit] = k.select(isHigh, high, k.swap(low, bit));
    }
  }
}

/** Loads `count` rows, and fills the square up with anything. */
export function loadSquare(k: KernelBuilder, count: Int, rowAt: (row: number) => MemoryRef): Register[] {
  const first = k.move(rowAt(0));
  return range(k.machine.lanes).map((row) => {
    if (typeof count === 'number' || row === 0) return row > 0 && row < (count as number) ? k.move(rowAt(row)) : first;
    const loaded = k.move(first);
    k.when(count, 'ge', row + 1, () => k.move(rowAt(row), loaded));
    return loaded;
  });
}

export function emitTransposeKernel(k: KernelBuilder, plan: TransposePlan): void {
  const { outer, read, written } = plan;
  const { lanes } = k.machine;
  const starts = [k.argument(0), k.argument(1)];
  const position = locateItem(k, transposeGrid(plan));
  outer.forEach(({ strides }, axis) => seek(k, starts, strides, position[axis]));

  const walkSquares = (
    { size, strides }: TransposePlan['read'],
    axis: number,
    pointers: Register[],
    body: (width: Int) => void,
  ): void => {
    const strips = { total: size, width: lanes, unit: lanes, steps: ITEM_SIDE / lanes };
    walkStrip(k, strips, position[outer.length + axis], pointers, scaleAll(strides, lanes), body);
  };
  walkSquares(read, 1, starts, (columns) => {
    const [from, to] = starts.map((start) => k.set(start));
    walkSquares(written, 0, [from, to], (count) => {
      const square = loadSquare(k, count, (row) => k.at(from, times(written.strides[0], row)));
      transposeSquare(k, square);
      square.forEach((vector, column) => {
        const put = (): void => store(k, k.at(to, times(read.strides[1], column)), vector, 'i32', 4, count);
        if (typeof columns !== 'number') k.when(columns, 'ge', column + 1, put);
        else if (column < columns) put();
      });
    });
  });
}
