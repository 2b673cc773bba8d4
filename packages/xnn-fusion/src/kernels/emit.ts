// The table of kernel kinds, through which a plan becomes IR.
import { type Dim, type Dims, productOf } from '../graph/dim.js';
import type { Machine } from '../ir/instructions.js';
import { KernelBuilder } from '../ir/kernel-builder.js';
import { attentionGrid, emitAttentionKernel } from './attention-kernel.js';
import { emitChecksumKernel } from './checksum-kernel.js';
import { emitGatherKernel, gatherGrid } from './gather-kernel.js';
import { emitIotaKernel } from './iota-kernel.js';
import { emitKeyPackKernel, keyPackGrid } from './key-pack-kernel.js';
import { emitMapKernel, mapGrid } from './map-kernel.js';
import { emitPackKernel, packGrid } from './pack-kernel.js';
import type { Plan } from './plans.js';
import { emitAlignRegionsKernel } from './regions-kernel.js';
import { emitNonZeroKernel, emitTopIndicesKernel } from './selection-kernels.js';
import { emitSlideKernel } from './slide-kernel.js';
import { emitSortKernel } from './sort-kernel.js';
import { emitSuppressKernel } from './suppress-kernel.js';
import { emitTileKernel, tileGrid } from './tile-kernel.js';
import { emitTransposeKernel, transposeGrid } from './transpose-kernel.js';
import { emitTreesKernel, treesGrid } from './trees-kernel.js';
import { emitWinogradKernel, winogradGrid } from './winograd-kernel.js';

interface Family<P extends Plan> {
  /** The number of items along each axis. An item's number is its position in this grid, in row-major order. */
  grid(plan: P, lanes: number): Dims;
  emit(k: KernelBuilder, plan: P): void;
}

const families: { [Kind in Plan['kind']]: Family<Plan & { kind: Kind }> } = {
  map: { grid: mapGrid, emit: emitMapKernel },
  tile: { grid: tileGrid, emit: emitTileKernel },
  winograd: { grid: winogradGrid, emit: emitWinogradKernel },
  transpose: { grid: transposeGrid, emit: emitTransposeKernel },
  gather: { grid: gatherGrid, emit: emitGatherKernel },
  scatter: { grid: gatherGrid, emit: emitGatherKernel },
  attention: { grid: attentionGrid, emit: emitAttentionKernel },
  'pack-keys': { grid: keyPackGrid, emit: emitKeyPackKernel },
  pack: { grid: packGrid, emit: emitPackKernel },
  trees: { grid: treesGrid, emit: emitTreesKernel },
  topIndices: { grid: ({ rows }) => [rows], emit: emitTopIndicesKernel },
  sort: { grid: ({ rows }) => [rows], emit: emitSortKernel },
  nonZero: { grid: () => [], emit: emitNonZeroKernel },
  suppress: { grid: ({ images, classes }) => [images, classes], emit: emitSuppressKernel },
  alignRegions: { grid: ({ result }) => result.slice(0, 2), emit: emitAlignRegionsKernel },
  checksum: { grid: () => [], emit: emitChecksumKernel },
  iota: { grid: () => [], emit: emitIotaKernel },
  slide: { grid: () => [], emit: emitSlideKernel },
};

const familyOf = (plan: Plan): Family<Plan> => families[plan.kind];

/** How many work items a kernel has. They write apart from each other, so they may run in any order, on any thread. */
export const countItems = (plan: Plan, { lanes }: Machine): Dim => productOf(familyOf(plan).grid(plan, lanes));

/**
 * How many addresses a kernel takes, for the plans that have no list of `operands`. One that is not listed here takes
 * two.
 */
const addressCounts: Partial<Record<Plan['kind'], number>> = {
  gather: 4,
  scatter: 4,
  pack: 4,
  iota: 1,
  trees: 5,
  sort: 3,
  suppress: 5,
  alignRegions: 4,
};

const countAddresses = (plan: Plan): number =>
  'operands' in plan ? plan.operands.length : (addressCounts[plan.kind] ?? 2);

export function emitKernel(plan: Plan, machine: Machine): KernelBuilder {
  const k = new KernelBuilder(machine, countAddresses(plan));
  familyOf(plan).emit(k, plan);
  return k;
}
