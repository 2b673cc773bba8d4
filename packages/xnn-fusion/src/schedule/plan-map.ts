import type { Shape } from '@heddle/types';
import { bytesOf } from '../graph/dtype.js';
import { type Axis, axesOf, mergeAxes } from '../graph/layout.js';
import type { Node } from '../graph/node.js';
import { sizeOf } from '../graph/shape.js';
import type { Machine } from '../ir/instructions.js';
import { staysInRegisters } from '../kernels/map-kernel.js';
import type { MapPlan } from '../kernels/plans.js';
import { type BoundExpression, byteStrides, costOfTerms } from './expression.js';
import { planPhases } from './phases.js';
import type { Step } from './steps.js';

/** Vector instructions in one item: enough to hide its set-up, and few enough to share out evenly. */
const ITEM_WORK = 1024;

/** About how many instructions one element takes if `axis` lies along the lanes. */
function costAlong(axis: Axis, { views, terms, stores }: BoundExpression, lanes: number): number {
  const count = axis.size / Math.ceil(axis.size / lanes);
  let cost = costOfTerms(terms) + 2;
  axis.strides.forEach((stride, operand) => {
    if (stride === 0 || stride === bytesOf(views[operand].dtype)) return;
    cost += stores.some((store) => store.operand === operand) ? 4 * count : 3 * lanes;
  });
  return cost / count;
}

/** Divides the kept axes into items, from the innermost outward. `work` is that of one step of the innermost. */
function chooseItems(sizes: readonly number[], work: number): Pick<MapPlan, 'split' | 'block'> {
  let split = sizes.length - 1;
  while (split > 0 && work * sizes[split] <= ITEM_WORK) work *= sizes[split--];
  const blocks = Math.ceil(sizes[split] / Math.ceil(ITEM_WORK / work));
  return { split, block: Math.ceil(sizes[split] / blocks) };
}

/** Plans elementwise work over `shape`, with reductions over `reducedAxes`. */
export function planMap(
  expression: BoundExpression,
  shape: Shape,
  reducedAxes: readonly number[],
  nodes: readonly Node[],
  { lanes }: Machine,
): Step {
  const { views } = expression;
  const all = axesOf(
    shape,
    views.map((view) => byteStrides(view, shape.length)),
  );
  const kept = mergeAxes(all.filter((_, axis) => !reducedAxes.includes(axis)));
  const reduced = mergeAxes(all.filter((_, axis) => reducedAxes.includes(axis)));
  const unitAxis = { size: 1, strides: views.map(() => 0) };
  const moving = views.map(
    (_, operand) => reducedAxes.length === 0 || reduced.some(({ strides }) => strides[operand] !== 0),
  );

  const costs = new Map([...kept, ...reduced].map((axis) => [axis, costAlong(axis, expression, lanes)]));
  const vector = [...costs].reduce((best, next) => (next[1] <= best[1] ? next : best), [unitAxis, Infinity])[0];
  const reducesVector = reduced.includes(vector);
  const others = (axes: readonly Axis[]): Axis[] => axes.filter((axis) => axis !== vector);
  const cost = costOfTerms(expression.terms);
  // Reductions need several totals to hide the adder's latency; cheap loops need several vectors to hide their own cost.
  const unroll = reduced.length > 0 || cost <= 8 ? 4 : 1;
  const loops = {
    kept: reducesVector && kept.length === 0 ? [unitAxis] : others(kept),
    reduced: others(reduced),
    vector,
    reducesVector,
    unroll,
  };

  const operands = views.map((view) => view.dtype);
  const elementCost = costs.get(vector) ?? cost;
  const sizes = loops.kept.map((axis) => axis.size);
  if (!reducesVector) sizes.push(Math.ceil(vector.size / (lanes * unroll)));
  const work = sizeOf(shape) * elementCost;
  const plan: MapPlan = {
    kind: 'map',
    operands,
    ...loops,
    ...chooseItems(sizes, work / sizeOf(sizes)),
    ...(reducedAxes.length > 0
      ? planPhases(expression.terms, expression.stores, {
          operands,
          moves: (operand) => moving[operand],
          keepsValues: staysInRegisters(loops, lanes),
        })
      : { terms: expression.terms, phases: [{ hoisted: [], reductions: [], stores: expression.stores }], stores: [] }),
  };
  const arithmetic = expression.terms.filter((term) => 'args' in term).length;
  return { work: plan, operands: views, nodes, flops: sizeOf(shape) * arithmetic, cycles: work * plan.phases.length };
}
