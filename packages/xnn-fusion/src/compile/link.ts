// Turns steps into a program, once their code and weights have addresses.
import type { Node } from '../graph/node.js';
import { countItems } from '../kernels/emit.js';
import type { Plan } from '../kernels/plans.js';
import { type Program, type ProgramStep, Slot } from '../runtime/program.js';
import { byteOffsetOf, type Chain, type Step, type View } from '../schedule/steps.js';
import { type Compiled, cyclesOf } from './compile.js';
import type { Explanation } from './explain.js';

/** A kernel shorter than this is not worth a fork and a join, nor moving its data to another core's cache. */
const PARALLEL_CYCLES = 24_000;
/** The least work that one thread takes from another. */
const GRAIN_CYCLES = 3_000;

const slide: Plan = { kind: 'slide' };

/** The kernels that a step calls. */
export function plansOf({ work }: Step): Plan[] {
  if (work.kind === 'chain') return [slide, ...work.links.flatMap(plansOf)];
  return work.kind === 'interpret' ? [] : [work];
}

export function link(
  compiled: Compiled,
  { kernels }: Explanation,
  weights: ReadonlyMap<Node, number>,
  codeOf: (plan: Plan) => number,
): Program {
  const { name, target, steps, arena } = compiled;

  const locate = (views: readonly View[], windows: Chain['windows'] = []): number[] => {
    const pairs = [];
    for (const view of views) {
      const { buffer } = view;
      const window = windows.findIndex((each) => each.buffer === buffer);
      if (window >= 0) pairs.push(~window, byteOffsetOf(view));
      else if (buffer.kind === 'external') pairs.push(Slot.firstExternal + buffer.index, byteOffsetOf(view));
      else if (buffer.kind === 'scratch')
        pairs.push(Slot.scratch, (arena.offsets.get(buffer) as number) + byteOffsetOf(view));
      else pairs.push(Slot.absolute, (weights.get(buffer.node) as number) + byteOffsetOf(view));
    }
    return pairs;
  };
  const share = (items: number, cycles: number) => ({
    items,
    grain: cycles < PARALLEL_CYCLES ? items : Math.ceil((items * GRAIN_CYCLES) / cycles),
  });

  const linkStep = ({ work, operands, cycles }: Step, index: number): ProgramStep => {
    const { name, origins, flops, bytes } = kernels[index];
    const common = { name, origins, flops, bytes };
    switch (work.kind) {
      case 'interpret': {
        const types = operands.map(({ dtype, shape, strides }) => ({ dtype, shape, strides }));
        return { kind: 'interpreted', ...common, operands: locate(operands), op: work.op, types };
      }
      case 'chain':
        return {
          kind: 'chain',
          ...common,
          ...share(work.bands, cycles),
          operands: locate(operands.slice(0, 1)),
          threads: work.threads,
          threadBytes: work.threadBytes,
          slide: codeOf(slide),
          windows: work.windows.map(({ offset, bytes }) => ({ offset, bytes })),
          links: work.links.map((each, i) => ({
            code: codeOf(each.work as Plan),
            operands: locate(each.operands, work.windows),
            items: work.items[i],
          })),
        };
      default:
        return {
          kind: 'kernel',
          ...common,
          ...share(countItems(work, target.machine), cycles),
          operands: locate(operands),
          code: codeOf(work),
          canFault: work.kind === 'gather',
        };
    }
  };

  const linked = steps.map(linkStep);
  return {
    name,
    engine: target.engine,
    steps: linked,
    slots: Slot.firstExternal + compiled.parameters + compiled.results,
    mostOperands: linked.reduce((most, step) => Math.max(most, step.operands.length / 2), 0),
    scratchBytes: arena.bytes,
    cycles: cyclesOf(compiled),
    isParallel: linked.some((step) => step.kind !== 'interpreted' && step.items > step.grain),
  };
}
