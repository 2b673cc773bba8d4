import { areNumbers, type Dim } from './dim.js';
import { type Node, setOrigin, sizesIn, sortGraph, withInputs } from './node.js';
import { broadcast, reshape, sizes, slice } from './primitives.js';

/** A node on new inputs and sizes, made as the builder would have made it: a view that changes nothing is left out. */
function rebuild(node: Node, inputs: readonly Node[], replace: (size: Dim) => Dim, keepsOps: boolean): Node {
  const { op } = node;
  const dims = node.dims.map(replace);
  const own = sizesIn(op).map(replace);
  if (op.kind === 'sizes') {
    return keepsOps ? withInputs(node, [], dims, { ...op, values: own }) : sizes(own, node.shape, node.dtype);
  }
  if (op.kind === 'trip') return withInputs(node, inputs, dims, { ...op, limit: own[0] });
  if (keepsOps) return withInputs(node, inputs, dims, op.kind === 'slice' ? { ...op, starts: own } : op);
  if (op.kind === 'slice') return slice(inputs[0], own, op.steps, dims);
  if (op.kind === 'reshape') return reshape(inputs[0], dims);
  return op.kind === 'broadcast' ? broadcast(inputs[0], dims) : withInputs(node, inputs, dims);
}

/**
 * The same graph, with every size replaced.
 * @param keepsOps Leaves each op as it is, so that the new graph rounds exactly as the old one does.
 */
export function specialise(results: readonly Node[], replace: (size: Dim) => Dim, keepsOps = false): Node[] {
  const copies = new Map<Node, Node>();
  const copyOf = (node: Node): Node => copies.get(node) ?? node;
  for (const node of sortGraph(results)) {
    if (node.isConstant) continue;
    if (areNumbers(node.dims) && areNumbers(sizesIn(node.op)) && !node.inputs.some((x) => copies.has(x))) continue;
    const copy = rebuild(node, node.inputs.map(copyOf), replace, keepsOps);
    if (node.origin !== undefined) setOrigin(copy, node.origin);
    copies.set(node, copy);
  }
  return results.map(copyOf);
}
