// Finds a decoder's key-value cache among a segment's inputs: an input whose elements are read only as the first
// operand of Concat. The runtime can grow such a tensor in place, where it would otherwise copy it for each token.
import type { ResolvedNode } from './nodes.js';

/** For each of `names`, the axis that nodes append to, if that is all that they do with its elements. */
export function findAppendAxes(nodes: readonly ResolvedNode[], names: readonly string[]): (number | undefined)[] {
  /** The axes along which each name is appended to. NaN records any other use of its elements. */
  const uses = new Map(names.map((name) => [name, new Set<number>()]));
  const visit = ({ opType, form, attributes, inputs, bodies }: ResolvedNode): void => {
    inputs.forEach((name, i) => {
      if (!form.readsNoElements)
        uses.get(name)?.add(opType === 'Concat' && i === 0 ? (attributes.axis as number) : NaN);
    });
    for (const body of bodies) {
      body.nodes.forEach(visit);
      for (const { name } of body.outputs) uses.get(name)?.add(NaN);
    }
  };
  nodes.forEach(visit);
  return [...uses.values()].map(([axis, other]) => (other === undefined && !Number.isNaN(axis) ? axis : undefined));
}
