// A copy whose two sides run along different axes. Squares of a vector's width are loaded by rows, turned in registers
// and stored by columns, where a map kernel would have to gather every element.
import { range } from '../graph/shape.js';
import type { Register } from '../ir/instructions.js';
import { at, type KernelBuilder } from '../ir/kernel-builder.js';
import { locateItem, seek, walkBlock } from '../ir/loops.js';
import type { TransposePlan } from './plans.js';

/** The side of an item, in elements. Its two squares then stay in the first-level cache. */
const ITEM_SIDE = 64;

export const transposeGrid = ({ outer, read, written }: TransposePlan): number[] => [
  ...outer.map(({ size }) => size),
  ...[written, read].map(({ size }) => Math.ceil(size / ITEM_SIDE)),
];

/** Each round exchanges one bit of the row's number with that bit of the lane's. */
function turn(k: KernelBuilder, rows: Register[]): void {
  for (let bit = 1; bit < rows.length; bit *= 2) {
    const isHigh = k.hold(k.lanes((lane) => (lane & bit ? -1 : 0)));
    for (const row of range(rows.length).filter((row) => (row & bit) === 0)) {
      const [low, high] = [rows[row], rows[row + bit]];
      rows[row] = k.select(isHigh, k.swap(high, bit), low);
      rows[row + bit] = k.select(isHigh, high, k.swap(low, bit));
    }
  }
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
    body: (width: number) => void,
  ): void => {
    const blocks = { total: size, width: lanes, steps: ITEM_SIDE / lanes };
    walkBlock(
      k,
      blocks,
      position[outer.length + axis],
      pointers,
      strides.map((stride) => stride * lanes),
      body,
    );
  };
  walkSquares(read, 1, starts, (columns) => {
    const [from, to] = starts.map((start) => k.set(start));
    walkSquares(written, 0, [from, to], (count) => {
      const loaded = range(count).map((row) => k.move(at(from, row * written.strides[0])));
      const square = range(lanes).map((row) => loaded[row] ?? loaded[0]);
      turn(k, square);
      for (let column = 0; column < columns; column++) {
        k.store(at(to, column * read.strides[1]), square[column], { count, bytes: 4, stride: 4 });
      }
    });
  });
}
