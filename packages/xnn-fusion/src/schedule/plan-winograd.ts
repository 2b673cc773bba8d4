import { sizeOf } from '@heddle/types';
import type { Node } from '../graph/node.js';
import { pin } from '../graph/scope.js';
import { pointsOf, sidesOf, stridesOfSide } from '../graph/winograd.js';
import type { Machine } from '../ir/instructions.js';
import type { WinogradLoop, WinogradPlan } from '../kernels/plans.js';
import { bindExpression, byteStrides, costOfTerms, type PlanContext, readIf } from './expression.js';
import type { Group } from './groups.js';
import type { Step } from './steps.js';

/** The floating-point operations for one element at one point of a transform: about six multiply-adds. */
const POINT_FLOPS = 12;
/** The cycles for one vector at one point: those multiply-adds, a load, a store, and a spill to the stack. */
const POINT_CYCLES = 5;

/** Plans a Winograd transform, and the elementwise work after it. */
export function planWinograd(group: Group, context: PlanContext, { lanes }: Machine): Step {
  const node = group.members[0] as Node<'winograd'>;
  const { op, shape } = node;
  // A filter is transformed only once, so the kernel gathers it through any strides. An image must have dense channels.
  const input = readIf(node.inputs[0], context, ({ strides }) => op.stage === 'filter' || strides.at(-1) === 1);
  const { views, terms, stores } = bindExpression(group, context, [input], node);
  const strides = views.map((view, operand) => byteStrides(view, (operand === 0 ? input.dims : shape).length).map(pin));

  const loopAlong = (spatial: number): WinogradLoop => {
    const { blocks, source, target } = sidesOf(op.stage, op.axes[spatial], spatial, node.inputs[0].shape, shape);
    const steps = strides.map((each, operand) => stridesOfSide(operand === 0 ? source : target, each));
    return {
      size: blocks,
      strides: steps.map(([block]) => block),
      positions: steps.map(([, position]) => position),
      axis: op.axes[spatial],
      source,
      target,
    };
  };
  const plan: WinogradPlan = {
    kind: 'winograd',
    stage: op.stage,
    operands: views.map((view) => view.dtype),
    terms,
    stores,
    batch: { size: shape[0], strides: strides.map(([stride]) => stride) },
    loops: [loopAlong(0), loopAlong(1)],
    channels: { size: shape[shape.length - 1], strides: strides.map((each) => each[each.length - 1]) },
  };
  const points = shape[0] * sizeOf(plan.loops.map(({ size, axis }) => size * pointsOf(axis))) * plan.channels.size;
  const cycles = (points * POINT_CYCLES + (sizeOf(shape) * costOfTerms(terms)) / 2) / lanes;
  return { work: plan, operands: views, nodes: group.members, flops: points * POINT_FLOPS, cycles };
}
