import { arrayOf, bytesOfArray, type DataArray, sizeOf } from '@heddle/types';
import { instancesOf } from '../graph/layers.js';
import { type Layout, viewLayout } from '../graph/layout.js';
import { isView, type Node, sortNodes } from '../graph/node.js';
import { computeOp, type ComputeOp } from './ops.js';
import { asStrided, densify, type Strided } from './strided.js';

/** Constants up to this size are remembered on their node. Larger ones are weights, which are kept once packed. */
const REMEMBERED_SIZE = 4096;

/** Gives a node's elements if the caller has them already, so that they need not be computed. */
type Known = (node: Node) => DataArray | undefined;

function evaluateNode(node: Node, inputs: readonly Strided[]): Strided {
  const { op, dtype, shape } = node;
  if (op.kind === 'constant') {
    const data = new (arrayOf(dtype))(sizeOf(shape));
    op.source.read?.(bytesOfArray(data));
    return asStrided({ dtype, shape, data });
  }
  if (!isView(node)) return asStrided(computeOp(op as ComputeOp, inputs, node));
  const layout = viewLayout(node, inputs[0]) as Layout<number> | undefined;
  if (!layout) return asStrided({ dtype, shape, data: densify(inputs[0]) });
  return { dtype, shape, data: inputs[0].data, offset: layout.offset, strides: layout.strides };
}

/** The reference interpreter, for a node that depends on no parameter. */
export function evaluate(root: Node, known?: Known): Strided {
  const values = new Map<Node, Strided>();
  const valueOf = (node: Node): Strided => values.get(node) as Strided;
  for (const node of sortNodes([root], ({ folded }) => folded !== undefined)) {
    const { dtype, shape } = node;
    const data = node.folded ?? known?.(node);
    const value = data ? asStrided({ dtype, shape, data }) : evaluateNode(node, node.inputs.map(valueOf));
    // With `known`, no result is remembered: it may be a view of the caller's memory, which the caller may free.
    if (!data && !known && sizeOf(shape) <= REMEMBERED_SIZE) node.folded = densify(value);
    values.set(node, value);
  }
  return valueOf(root);
}

/** The elements of a node that depends on no parameter. They must not be changed. */
export const foldConstant = (node: Node): DataArray => node.folded ?? densify(evaluate(node));

/** Whether every element of a constant passes a test, in every layer if the graph is rolled. */
export const isEvery = (node: Node, test: (value: number) => boolean): boolean =>
  instancesOf(node).every((each) => (foldConstant(each) as Float32Array).every(test));

/** Whether `node` is one element, which is the same on every run and in every layer. */
export const isLiteral = (node: Node): boolean => node.isConstant && !node.layerTrip && sizeOf(node.shape) === 1;
