// Exporters write `unbind`, `chunk` and `stack` as a sequence that is made and at once taken apart. Sequences exist
// only in JavaScript, so each would cut the graph. These rewrites use compiled nodes instead:
//
// SequenceAt(SplitToSequence(x), i) becomes a slice of x.
//
// ConcatFromSequence(SequenceConstruct(a, b)) becomes a concatenation of a and b.
//
// A sequence that nothing reads any more is never made.
import { compiledItem, compiledJoin } from '../operators/support/sequence-parts.js';
import { makeNode, type ResolvedNode } from './nodes.js';

export function shortenSequences(nodes: readonly ResolvedNode[]): ResolvedNode[] {
  const splits = new Map<string, ResolvedNode>();
  /** The sequences whose items are known by name. */
  const lists = new Map<string, readonly string[]>();
  return nodes.map((node) => {
    const { opType, inputs, outputs } = node;
    const [split, list] = [splits.get(inputs[0]), lists.get(inputs[0])];
    if (opType === 'SplitToSequence') splits.set(outputs[0], node);
    else if (opType === 'SequenceConstruct' || opType === 'SequenceEmpty') lists.set(outputs[0], inputs);
    else if (opType === 'SequenceInsert' && list && inputs.length === 2) lists.set(outputs[0], [...list, inputs[1]]);
    else if (opType === 'ConcatFromSequence' && list?.length)
      return makeNode({ ...node, form: compiledJoin, inputs: list });
    else if (opType === 'SequenceAt' && split) {
      return makeNode({
        ...node,
        form: compiledItem,
        attributes: split.attributes,
        inputs: [inputs[1], ...split.inputs],
      });
    }
    const bodies = node.bodies.map((body) => ({ ...body, nodes: shortenSequences(body.nodes) }));
    return bodies.length > 0 ? { ...node, bodies } : node;
  });
}
