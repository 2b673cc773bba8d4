// Inner products on a machine that multiplies a vector by one lane of another. One load then brings a row's inputs for
// four steps, and takes no vector instruction to spread them:
//
//   x = row[0..3];  for step in 0..3:  total += columns(step) * x[step]
//
// It needs a register for each total, one for each row, and one for the columns.
import type { IrOperand, MemoryRef, Register } from '../ir/instructions.js';
import type { KernelBuilder } from '../ir/kernel-builder.js';

export interface LaneProducts {
  readonly op: 'fmaLane' | 'dotLane';
  /** By row, then by vector. */
  readonly totals: readonly (readonly Register[])[];
  readonly steps: number;
  /** Whether a row's input for a step lies 4 bytes after that for the step before. */
  readonly isContiguous: boolean;
  inputAt(row: number, step: number): MemoryRef;
  columnsAt(step: number, vector: number): IrOperand;
}

export function addLaneProducts(k: KernelBuilder, products: LaneProducts): void {
  const { op, totals, steps, isContiguous } = products;
  let inputs: Register[] = [];
  for (let step = 0; step < steps; step++) {
    const lane = isContiguous ? step % k.machine.lanes : 0;
    if (lane === 0) inputs = totals.map((_, row) => k.move(products.inputAt(row, step)));
    for (let v = 0; v < totals[0].length; v++) {
      const columns = k.hold(products.columnsAt(step, v));
      totals.forEach((sums, row) => k.addByLane(op, sums[v], columns, inputs[row], lane));
    }
  }
}
