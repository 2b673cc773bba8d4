import { bytesOf } from '../graph/dtype.js';
import { isDense } from '../graph/layout.js';
import type { Node } from '../graph/node.js';
import { sizeOf } from '../graph/shape.js';
import type { GatherPlan } from '../kernels/plans.js';
import type { Memory } from './expression.js';
import { readIf } from './plan-tile.js';
import type { Step } from './steps.js';

const ITEM_CYCLES = 1024;

export function planGather(node: Node<'gather'>, memory: Memory): Step {
  const [table, indices] = node.inputs.map((x) => readIf(x, memory, ({ shape, strides }) => isDense(shape, strides)));
  const { axis } = node.op;
  const runBytes = sizeOf(table.shape.slice(axis + 1)) * bytesOf(node.dtype);
  const runCycles = 4 + runBytes / 16;
  const plan: GatherPlan = {
    kind: 'gather',
    outer: sizeOf(table.shape.slice(0, axis)),
    size: table.shape[axis],
    count: sizeOf(indices.shape),
    runBytes,
    indexBytes: bytesOf(indices.dtype),
    block: Math.ceil(ITEM_CYCLES / runCycles),
  };
  return {
    work: plan,
    operands: [table, indices, memory.write(node)],
    nodes: [node],
    flops: 0,
    cycles: plan.outer * plan.count * runCycles,
  };
}
