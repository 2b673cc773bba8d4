import { sizeOf } from '../graph/shape.js';
import type { Kernel, Machine } from '../ir/instructions.js';
import { KernelBuilder } from '../ir/kernel-builder.js';
import { blockGrid, emitBlockKernel } from './block-kernel.js';
import { emitGatherKernel, gatherGrid } from './gather-kernel.js';
import { emitMapKernel, mapGrid } from './map-kernel.js';
import type { Plan } from './plans.js';
import { emitSlideKernel } from './slide-kernel.js';
import { emitTileKernel, tileGrid } from './tile-kernel.js';
import { emitTransposeKernel, transposeGrid } from './transpose-kernel.js';

interface Family<P extends Plan> {
  grid(plan: P, lanes: number): number[];
  emit(k: KernelBuilder, plan: P): void;
}

const families: { [Kind in Plan['kind']]: Family<Extract<Plan, { kind: Kind }>> } = {
  map: { grid: mapGrid, emit: emitMapKernel },
  tile: { grid: tileGrid, emit: emitTileKernel },
  blocks: { grid: blockGrid, emit: emitBlockKernel },
  transpose: { grid: transposeGrid, emit: emitTransposeKernel },
  gather: { grid: gatherGrid, emit: emitGatherKernel },
  slide: { grid: () => [], emit: emitSlideKernel },
};

const familyOf = (plan: Plan): Family<Plan> => families[plan.kind];

/** How many work items a kernel has. They write apart from each other, so they may run in any order, on any thread. */
export const countItems = (plan: Plan, { lanes }: Machine): number => sizeOf(familyOf(plan).grid(plan, lanes));

export function emitKernel(plan: Plan, machine: Machine): Kernel {
  const k = new KernelBuilder(machine);
  familyOf(plan).emit(k, plan);
  return k;
}
