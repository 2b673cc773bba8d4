import { times } from '../graph/dim.js';
import { is, type Node } from '../graph/node.js';
import type { Machine } from '../ir/instructions.js';
import { sizeTerm } from './expression.js';
import { planMap } from './plan-map.js';
import type { Step, View } from './steps.js';

/** The step that writes an `iota` or a `sizes` node to memory, or `undefined` if only the interpreter can. */
export function planGenerated(node: Node, view: View, machine: Machine): Step | undefined {
  if (is(node, 'iota')) {
    const [length] = node.dims;
    return {
      work: { kind: 'iota', length },
      operands: [view],
      nodes: [node],
      flops: 0,
      cycles: times(length, 1 / machine.lanes),
    };
  }
  const term = sizeTerm(node);
  return (
    term && planMap({ views: [view], terms: [term], stores: [{ term: 0, operand: 0 }] }, node.dims, [], [node], machine)
  );
}
