// A program on disk names its weights and its kernels by their numbers. Relocating it puts their addresses in.
import type { Linked } from '../compile/link.js';
import { type Dim, isSize, plus } from '../graph/dim.js';
import type { ProgramStep, Quantity } from '../runtime/program.js';

/** In a stored program, the slot of weight `i` is this plus `i`. It is far above every real slot. */
export const FIRST_WEIGHT_SLOT = 2 ** 28;

/**
 * @param weights The slot and the offset of each weight.
 * @param codes The address of each kernel.
 */
export function relocate(
  stored: Linked,
  weights: readonly (readonly [slot: number, offset: number])[],
  codes: readonly number[],
): Linked {
  const sizes = [...stored.sizes];
  const moved = (x: Quantity, by: number): Quantity => {
    const sum: Dim = plus(x < 0 ? sizes[~x] : x, by);
    return isSize(sum) ? ~(sizes.push(sum) - 1) : sum;
  };
  function locate(given: readonly Quantity[]): Quantity[] {
    const operands = given.slice();
    for (let i = 0; i < operands.length; i += 2) {
      if (operands[i] < FIRST_WEIGHT_SLOT) continue;
      const place = weights[operands[i] - FIRST_WEIGHT_SLOT];
      operands[i] = place[0];
      operands[i + 1] = moved(operands[i + 1], place[1]);
    }
    return operands;
  }
  const steps = stored.program.steps.map((step): ProgramStep => {
    const operands = locate(step.operands);
    if (step.kind === 'kernel') return { ...step, operands, code: codes[step.code] };
    if (step.kind !== 'chain') return { ...step, operands };
    const kernels = step.kernels.map((kernel) => ({
      ...kernel,
      operands: locate(kernel.operands),
      code: codes[kernel.code],
    }));
    return { ...step, operands, slide: codes[step.slide], kernels };
  });
  return { program: { ...stored.program, steps, tableLength: sizes.length }, sizes };
}
