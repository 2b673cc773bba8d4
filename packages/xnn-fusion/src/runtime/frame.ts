import { addressOf, getHeap, type HeapBlock } from './heap.js';
import type { SizedProgram } from './loaded-program.js';
import { BELOW_HEAP, frameScratch, frameTable, Slot, slotOffset } from './program.js';

/**
 * Allocates a run's *frame*, the memory that only this run uses, and fills in its sizes and base addresses.
 * `program.ts` has the layout. `externals` are the addresses of the parameters and then the results.
 * @internal
 */
export function openFrame({ program, table, scratchBytes }: SizedProgram, externals: readonly number[]): HeapBlock {
  const heap = getHeap();
  const scratch = frameScratch(program);
  const block = heap.allocate(scratch + scratchBytes, 'scratch');
  heap.doubles.set(table, (addressOf(block) + frameTable(program)) / 8);
  const slots = (addressOf(block) + slotOffset(0)) / 8;
  heap.doubles[slots + Slot.absolute] = 0;
  heap.doubles[slots + Slot.below] = BELOW_HEAP;
  heap.doubles[slots + Slot.scratch] = addressOf(block) + scratch;
  for (let i = 0; i < externals.length; i++) heap.doubles[slots + Slot.firstExternal + i] = externals[i];
  return block;
}
