// Hoists loop invariants. Some exporters pass weights through a loop as carried values that never change. Such a value
// is removed from what the loop carries, and the body reads it from outside. The compiler then sees that it is a
// constant, and packs it once.
import { unary } from '../operators/operator.js';
import { makeNode, type ResolvedNode } from './nodes.js';

export const aliasForm = unary(1, (_, x) => x);

/** A node that gives a value a second name. */
export const aliasNode = (
  { name, opType }: Pick<ResolvedNode, 'name' | 'opType'>,
  from: string,
  to: string,
): ResolvedNode =>
  makeNode({ name, opType, form: aliasForm, attributes: {}, inputs: [from], outputs: [to], bodies: [] });

/** Returns the nodes that replace `node`: the loop without its invariants, and an alias for each one's output. */
export function hoistInvariants(node: ResolvedNode): ResolvedNode[] {
  const carried = node.form.control?.carried?.(node);
  if (!carried) return [node];
  const [body] = node.bodies;
  const { count, input, bodyInput, bodyOutput } = carried;
  const sources = new Map(
    body.nodes.flatMap(({ opType, inputs, outputs }) => (opType === 'Identity' ? [[outputs[0], inputs[0]]] : [])),
  );
  const sourceOf = (name: string): string => (sources.has(name) ? sourceOf(sources.get(name) as string) : name);
  const unchanged = Array.from({ length: Math.max(count, 0) }, (_, i) => i).filter(
    (i) => sourceOf(body.outputs[bodyOutput + i].name) === body.inputs[bodyInput + i].name,
  );
  if (unchanged.length === 0) return [node];

  const without = <T>(list: readonly T[], first: number): T[] => list.filter((_, i) => !unchanged.includes(i - first));
  const hoisted = {
    inputs: without(body.inputs, bodyInput),
    outputs: without(body.outputs, bodyOutput),
    nodes: [
      ...unchanged.map((i) => aliasNode(node, node.inputs[input + i], body.inputs[bodyInput + i].name)),
      ...body.nodes,
    ],
    captures: [...new Set([...body.captures, ...unchanged.map((i) => node.inputs[input + i])])],
  };
  return [
    makeNode({ ...node, inputs: without(node.inputs, input), outputs: without(node.outputs, 0), bodies: [hoisted] }),
    ...unchanged.filter((i) => node.outputs[i]).map((i) => aliasNode(node, node.inputs[input + i], node.outputs[i])),
  ];
}
