// What `chains.ts` needs to know about one kernel: whether it can be chained, and what it reads and writes.
import type { Machine } from '../ir/instructions.js';
import { countItems } from '../kernels/emit.js';
import { streamOf } from '../kernels/footprint.js';
import { formats } from '../kernels/formats.js';
import { type FusedPlan, isScalar } from '../kernels/plans.js';
import type { Stream } from './bands.js';
import { type Buffer, byteOffsetOf, type Step } from './steps.js';

/** A step that can be part of a chain. All its sizes are numbers. */
export type ChainKernel = Step & { readonly work: FusedPlan<number>; readonly cycles: number; readonly flops: number };

/**
 * A kernel can be chained only if `kernels/footprint.ts` can tell which bytes each of its items touches. That rules out
 * a look-up, whose addresses are data, and the operands that staged weights and block-quantised weights add.
 */
export const canBeChained = (step: Step): step is ChainKernel =>
  'stores' in step.work &&
  !isScalar(step.work) &&
  !step.work.terms.some(({ kind }) => kind === 'lookUp') &&
  !(step.work.kind === 'tile' && (step.work.staging || step.work.weights.packing.blocks));

/** The sum of `of` over a list. */
export const total = <T>(list: readonly T[], of: (item: T) => number): number =>
  list.reduce((sum, item) => sum + of(item), 0);

export const itemsOf = ({ work }: ChainKernel, machine: Machine): number => countItems(work, machine) as number;

/** Whether a kernel stores to the operand at this position. */
export function writes({ work }: ChainKernel, operand: number): boolean {
  const stores = work.kind === 'map' ? [...work.stores, ...work.phases.flatMap((phase) => phase.stores)] : work.stores;
  return stores.some((store) => store.operand === operand);
}

export const outputsOf = (kernel: ChainKernel): Buffer[] =>
  kernel.operands.filter((_, i) => writes(kernel, i)).map(({ buffer }) => buffer);

/** The outputs in which a kernel may keep unfinished values while an item runs. */
export function spillTargetsOf(kernel: ChainKernel): Buffer[] {
  const { work, operands } = kernel;
  if (work.kind === 'tile') return work.spillTo === undefined ? [] : [operands[work.spillTo].buffer];
  return work.kind === 'map' && work.maySpill ? outputsOf(kernel) : [];
}

/** An upper bound on a kernel's arguments: `compile/literals.ts` may turn any of its literals into one. */
export const countArguments = ({ operands, work }: ChainKernel): number =>
  operands.length + work.terms.filter(({ kind }) => kind === 'literal').length;

/** The bytes of weights that every band reads again. It is 0 if the weights differ along an outer axis. */
export function weightBytesOf({ work }: ChainKernel): number {
  if (work.kind !== 'tile' || work.outer.some(({ strides }) => strides[1] !== 0)) return 0;
  return (
    work.window[0].size *
    work.window[1].size *
    work.depth *
    work.columns.size *
    formats[work.weights.packing.format].stepBytes
  );
}

/** The footprints of a kernel's operands that lie in `passed`. One that moves backward from item to item is `undefined`. */
export function streamsOf(kernel: ChainKernel, passed: ReadonlySet<Buffer>, lanes: number): (Stream | undefined)[] {
  return kernel.operands.flatMap((view, i) => {
    if (!passed.has(view.buffer)) return [];
    const found = streamOf(kernel.work, i, lanes);
    const at = byteOffsetOf(view) as number;
    return (
      found && { ...found, low: found.low + at, high: found.high + at, buffer: view.buffer, writes: writes(kernel, i) }
    );
  });
}
