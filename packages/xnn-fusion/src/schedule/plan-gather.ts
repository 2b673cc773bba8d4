// Plans gathers and scatters. Each index picks a *run*: the bytes of the table's axes after the indexed one.
import { bytesOf } from '@heddle/types';
import { type Dim, nominalOf, plus, productOf, times } from '../graph/dim.js';
import type { Node } from '../graph/node.js';
import type { GatherPlan } from '../kernels/plans.js';
import { type PlanContext, readDense } from './expression.js';
import type { Step, View } from './steps.js';

/** About how many cycles one item should take. */
const ITEM_CYCLES = 1024;

/** The operands are the table, the indices and the runs. */
function planRuns(
  node: Node,
  operands: readonly View[],
  axis: number,
  form: Pick<GatherPlan, 'kind' | 'combine'>,
): Step {
  const [table, indices] = operands;
  const runBytes = times(productOf(table.dims.slice(axis + 1)), bytesOf(node.dtype));
  const runCycles: Dim = plus(times(runBytes, 1 / 16), 4);
  const plan: GatherPlan = {
    ...form,
    outer: productOf(table.dims.slice(0, axis)),
    size: table.dims[axis],
    count: productOf(indices.dims),
    runBytes,
    indexBytes: bytesOf(indices.dtype),
    strip: Math.ceil(ITEM_CYCLES / nominalOf(runCycles)),
  };
  return { work: plan, operands, nodes: [node], flops: 0, cycles: productOf([plan.outer, plan.count, runCycles]) };
}

export function planGather(node: Node<'gather'>, context: PlanContext): Step {
  const operands = [...node.inputs.map((x) => readDense(x, context)), context.write(node)];
  return planRuns(node, operands, node.op.axis, { kind: 'gather' });
}

export function planScatter(node: Node<'scatter'>, context: PlanContext): Step {
  const { op, inputs, dtype } = node;
  const table = context.write(node);
  context.copy(context.read(inputs[0]), table, node);
  const operands = [table, ...inputs.slice(1).map((x) => readDense(x, context))];
  return planRuns(node, operands, 0, { kind: 'scatter', combine: op.fn === 'copy' ? undefined : { fn: op.fn, dtype } });
}
