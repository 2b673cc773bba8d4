// Works out which of a model's values are int4 or uint4. Between nodes those are held as int8 and uint8, so their types
// do not show it.
import { type Body, makeNode, type ResolvedNode } from './nodes.js';

/**
 * Returns the nodes with the attribute `fourBitInputs` filled in.
 * @param known The names of the 4-bit inputs and weights. The 4-bit values that the nodes compute are added to it.
 */
export function markFourBits(nodes: readonly ResolvedNode[], known: Set<string>): ResolvedNode[] {
  const markBody = (body: Body): Body => {
    for (const { name, hasFourBits } of body.inputs) if (hasFourBits) known.add(name);
    return { ...body, nodes: markFourBits(body.nodes, known) };
  };
  return nodes.map((node) => {
    const { form } = node;
    const hasSome = known.size > 0 && node.inputs.some((name) => known.has(name));
    if (!hasSome && !form.givesFourBits?.(node.attributes) && node.bodies.length === 0) return node;
    const fourBitInputs = node.inputs.map((name) => known.has(name));
    const [attributes, bodies] = [{ ...node.attributes, fourBitInputs }, node.bodies.map(markBody)];
    // A control-flow node's outputs have the types of its body's last outputs. Other operators keep their first input's
    // type, unless their form says otherwise.
    const given = bodies[0]?.outputs.slice(-node.outputs.length).map(({ name }) => known.has(name));
    const gives = form.givesFourBits?.(attributes) ?? (fourBitInputs[0] && !form.readsNoElements);
    for (const [i, name] of node.outputs.entries()) if (given ? given[i] : gives) known.add(name);
    return makeNode({ ...node, attributes, bodies });
  });
}
