import type { DataArray, TensorData } from '@heddle/types';
import { viewLayout } from '../graph/layout.js';
import { isView, type Node, sortNodes } from '../graph/node.js';
import { sizeOf } from '../graph/shape.js';
import { type ComputeOp, computeOp } from './ops.js';
import { asStrided, densify, type Strided } from './strided.js';

/** Constants up to this size are remembered on their node. Larger ones are weights, which are kept once packed. */
const REMEMBERED_SIZE = 4096;

function evaluateNode(node: Node, inputs: readonly Strided[], parameters: readonly TensorData[]): Strided {
  const { op, dtype, shape } = node;
  if (op.kind === 'parameter') return asStrided(parameters[op.index]);
  if (!isView(node)) return asStrided(computeOp(op as ComputeOp, inputs, node));
  const layout = viewLayout(node, inputs[0]);
  if (!layout) return asStrided({ dtype, shape, data: densify(inputs[0]) });
  return { dtype, shape, data: inputs[0].data, offset: layout.offset, strides: layout.strides };
}

/** The reference interpreter. The results may share memory with constants and parameters. */
export function evaluateGraph(results: readonly Node[], parameters: readonly TensorData[] = []): Strided[] {
  const values = new Map<Node, Strided>();
  const valueOf = (node: Node): Strided => values.get(node) as Strided;
  for (const node of sortNodes(results, ({ folded }) => folded !== undefined)) {
    const { dtype, shape, folded } = node;
    const value = folded
      ? asStrided({ dtype, shape, data: folded })
      : evaluateNode(node, node.inputs.map(valueOf), parameters);
    if (!folded && node.isConstant && sizeOf(shape) <= REMEMBERED_SIZE) node.folded = densify(value);
    values.set(node, value);
  }
  return results.map(valueOf);
}

/** The elements of a node that depends on no parameter. They must not be changed. */
export const foldConstant = (node: Node): DataArray => node.folded ?? densify(evaluateGraph([node])[0]);
