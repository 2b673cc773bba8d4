// The data of a *rolled* graph. A transformer is one layer many times over, with other weights. Rolling makes those
// layers the trips of a loop, whose body is rewritten and planned once. The planned steps are then written out for each
// layer.
import { type Node, withInputs } from './node.js';
import type { ConstantSource } from './ops.js';

/** What differs between the layers that a loop stands for. Its body is the last of them. */
export interface Layers {
  readonly trip: Node;
  readonly count: number;
  /** For each parameter and result of the body, by its external index, that of each layer. */
  readonly externals: ReadonlyMap<number, readonly number[]>;
  /** For each name in the body, that in each layer. */
  readonly origins: ReadonlyMap<string, readonly (string | undefined)[]>;
}

/** Thrown when the elements of a `LayeredConstant` are read. The graph is then compiled without being rolled. */
export class DiffersByLayer extends Error {}

let lastId = 0;

/** A constant of the body that stands for one in each layer. It has no elements of its own. */
export class LayeredConstant implements ConstantSource {
  key = `layers ${++lastId}`;
  readonly trip: Node;
  readonly members: readonly Node[];

  constructor(trip: Node, members: readonly Node[]) {
    this.trip = trip;
    this.members = members;
  }

  read(): never {
    throw new DiffersByLayer();
  }
}

const instances = new WeakMap<Node, readonly Node[]>();

/** What a constant expression is in each layer. One that is the same in all is listed once. */
export function instancesOf(node: Node): readonly Node[] {
  const { op, inputs, layerTrip } = node;
  if (!layerTrip) return [node];
  if (op.kind === 'constant') return (op.source as LayeredConstant).members;
  let found = instances.get(node);
  if (!found) {
    const parts = inputs.map(instancesOf);
    found = (parts.find(({ length }) => length > 1) as Node[]).map((_, layer) =>
      withInputs(
        node,
        parts.map((part) => part[layer] ?? part[0]),
      ),
    );
    instances.set(node, found);
  }
  return found;
}
