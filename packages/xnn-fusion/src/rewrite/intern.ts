// Common subexpression elimination: makes equal computations one node, so that each runs once. Exporters repeat much,
// such as a mask in every layer.
import { sizeOf } from '@heddle/types';
import { keyOf, SMALL_CONSTANT } from '../graph/constant-keys.js';
import { type Node, sortGraph, withInputs } from '../graph/node.js';

const NODES_PER_YIELD = 256;

export function* internNodes(results: readonly Node[]): Generator<void, Node[]> {
  const byKey = new Map<string, number>();
  const numbers = new Map<Node, number>();
  const distinct: Node[] = [];
  const numberOf = (node: Node): number => numbers.get(node) as number;
  const intern = (node: Node): Node => distinct[numberOf(node)];

  function keyFor(node: Node): string | undefined {
    if (node.isConstant) return sizeOf(node.shape) <= SMALL_CONSTANT ? keyOf(node) : undefined;
    const { op, dtype, dims, inputs } = node;
    return `${op.kind === 'map' ? op.fn : JSON.stringify(op)} ${dtype} ${dims.join()} ${inputs.map(numberOf).join()}`;
  }

  for (const node of sortGraph(results)) {
    const key = keyFor(node);
    let number = key === undefined ? undefined : byKey.get(key);
    if (number === undefined) {
      const isChanged = !node.isConstant && node.inputs.some((x) => intern(x) !== x);
      number = distinct.push(isChanged ? withInputs(node, node.inputs.map(intern)) : node) - 1;
      if (key !== undefined) byKey.set(key, number);
    }
    if (numbers.set(node, number).size % NODES_PER_YIELD === 0) yield;
  }
  return results.map(intern);
}
