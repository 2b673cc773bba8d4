// The map kernel: elementwise work, with any reductions over one set of axes. Its loops are, from the outside in: the
// axes that are kept, the phases (`schedule/phases.ts`), and the reduced axes. One axis of either kind runs along the
// lanes.
import { ceilDiv, type Dims, isSize, nominalOf, times } from '../graph/dim.js';
import type { IrOperand, Register } from '../ir/instructions.js';
import type { Int, KernelBuilder } from '../ir/kernel-builder.js';
import { locateItem, scaleAll, seek, sweep, walk, walkStrip } from '../ir/loops.js';
import { arithmeticOf } from './arithmetic.js';
import { identityLanes } from './elementwise.js';
import { ExpressionEmitter, type Site } from './expression.js';
import { lanesFrom, vectorsAcross } from './lanes.js';
import type { MapPlan, Phase, Term } from './plans.js';

type Reduction = Extract<Term, { kind: 'reduce' }>;

/** The items along each axis that they divide. */
export function mapGrid({ kept, vector, unroll, split, strip, isScalar }: MapPlan, lanes: number): Dims {
  const steps = split < kept.length ? kept[split].size : ceilDiv(vector.size, (isScalar ? 1 : lanes) * unroll);
  return [...kept.slice(0, split).map((axis) => axis.size), ceilDiv(steps, strip)];
}

/** Whether one trip covers all that is reduced, so that values stay in registers from phase to phase. */
export function staysInRegisters(
  plan: Pick<MapPlan, 'reduced' | 'reducesVector' | 'vector' | 'unroll'>,
  lanes: number,
): boolean {
  const { size } = plan.vector;
  return plan.reduced.length === 0 && (!plan.reducesVector || (!isSize(size) && size <= lanes * plan.unroll));
}

export function emitMapKernel(k: KernelBuilder, plan: MapPlan): void {
  const { kept, reduced, vector, reducesVector, split, strip } = plan;
  const { lanes } = k.machine;
  const { start, accumulate, finish } = arithmeticOf(k);
  const tripWidth = lanes * plan.unroll;
  const pointers = plan.operands.map((_, operand) => k.argument(operand));
  const expression = new ExpressionEmitter(k, plan, vector.strides);

  // In a sum along the vector axis, each vector goes to the total for its place in a trip, also in the remainder of a
  // length that changes. So a fixed length and a changing one round alike.
  const along = { total: vector.size, width: tripWidth, unit: lanes, usesSlots: reducesVector };
  const firstWidth = Math.min(nominalOf(vector.size), tripWidth);

  const sitesAcross = (width: Int, valuesOf: (i: number) => Site['values']): Site[] =>
    vectorsAcross(width, lanes).map((count, i) => ({
      address: (operand) => k.at(pointers[operand], times(vector.strides[operand], i * lanes)),
      count,
      values: valuesOf(i),
    }));

  /** Combines the totals of all vectors and lanes, and leaves the result in every lane in use. */
  const collapse = ({ fn, dtype }: Reduction, [total, ...others]: readonly Register[]): Register => {
    for (const other of others) accumulate(k, fn, dtype, total, other);
    for (let distance = 1; distance < Math.min(lanes, firstWidth); distance *= 2) {
      accumulate(k, fn, dtype, total, k.swap(total, distance));
    }
    return total;
  };

  const walkReduced = (axis: number, width: Int, body: (width: Int, slot: number) => void): void => {
    if (axis < reduced.length)
      walk(k, reduced[axis].size, pointers, reduced[axis].strides, () => walkReduced(axis + 1, width, body));
    else if (reducesVector) sweep(k, along, pointers, vector.strides, body);
    else body(width, 0);
  };

  /**
   * Writes one phase. `results` hold the values that are constant along the reduced axes: one site if the vector axis
   * is reduced, and otherwise one for each vector. `carried` keeps the other values between phases, if they stay in
   * registers.
   */
  const runPhase = (phase: Phase, width: Int, results: readonly Site[], carried: Site['values'][]): void => {
    for (const site of results)
      for (const term of phase.hoisted) site.values[term] = k.hold(expression.value(site, term));
    const reductions = phase.reductions.map((index) => plan.terms[index] as Reduction);
    const vectors = vectorsAcross(width, lanes);
    const totals = reductions.map(({ fn, dtype }) => vectors.map(() => start(k, fn, dtype)));

    const valuesOf = (i: number): Site['values'] => {
      const values = staysInRegisters(plan, lanes) ? (carried[i] ??= []) : [];
      results[reducesVector ? 0 : i].values.forEach((value, term) => (values[term] = value));
      return values;
    };
    walkReduced(0, width, (span, slot) => {
      sitesAcross(span, valuesOf).forEach((site, i) => {
        reductions.forEach(({ fn, dtype, args }, r) => {
          let x: IrOperand = expression.value(site, args[0]);
          if (reducesVector && site.count !== lanes)
            x = k.select(lanesFrom(k, site.count), identityLanes(fn, dtype), x);
          accumulate(k, fn, dtype, totals[r][slot + i], x);
        });
        expression.store(site, phase.stores);
      });
    });

    reductions.forEach((reduction, r) => {
      results.forEach((site, i) => {
        site.values[phase.reductions[r]] = finish(
          k,
          reducesVector ? collapse(reduction, totals[r]) : totals[r][i],
          reduction.dtype,
        );
      });
    });
  };

  const runPhases = (width: Int): void => {
    const results = sitesAcross(reducesVector ? 1 : width, () => []);
    const carried: Site['values'][] = [];
    for (const phase of plan.phases) runPhase(phase, width, results, carried);
    for (const site of results) expression.store(site, plan.stores);
  };

  const walkKept = (axis: number): void => {
    if (axis < kept.length) walk(k, kept[axis].size, pointers, kept[axis].strides, () => walkKept(axis + 1));
    else if (reducesVector) runPhases(firstWidth);
    else sweep(k, along, pointers, vector.strides, runPhases);
  };

  const position = locateItem(k, mapGrid(plan, lanes));
  for (let axis = 0; axis < split; axis++) seek(k, pointers, kept[axis].strides, position[axis]);
  if (split < kept.length) {
    const { size, strides } = kept[split];
    walkStrip(k, { total: size, width: 1, steps: strip }, position[split], pointers, strides, () =>
      walkKept(split + 1),
    );
  } else {
    walkStrip(k, { ...along, steps: strip }, position[split], pointers, scaleAll(vector.strides, tripWidth), runPhases);
  }
}
