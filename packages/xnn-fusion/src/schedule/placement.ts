// Chooses where nodes are stored before their kernels are planned, so that a kernel writes straight into the result,
// the concatenation or the reordered tensor that would otherwise be a copy of its output.
import { denseStrides, isDense, reshapeStrides } from '../graph/layout.js';
import { is, isView, type Node } from '../graph/node.js';
import { invertOrder, permute } from '../graph/shape.js';
import { kindOf } from './groups.js';
import { reviewed, scratchView, type View } from './steps.js';

/** Where the input of a reshape or transpose must lie for the node itself to lie at `view`, if it can. */
export function inputPlace(node: Node, view: View): View | undefined {
  const shape = node.inputs[0]?.shape;
  let strides: readonly number[] | undefined;
  if (is(node, 'transpose')) strides = permute(view.strides, invertOrder(node.op.order));
  else if (is(node, 'reshape')) strides = reshapeStrides(view.shape, view.strides, shape);
  return strides && reviewed(view, shape, { offset: view.offset, strides });
}

/** Where each input of a concatenation lies in it. */
export function partsOf({ op: { axis }, inputs }: Node<'concatenate'>, whole: View): View[] {
  let start = 0;
  return inputs.map(({ shape }) => {
    const offset = whole.offset + start * whole.strides[axis];
    start += shape[axis];
    return reviewed(whole, shape, { offset, strides: whole.strides });
  });
}

function canWrite(node: Node, { shape, strides }: View): boolean {
  if (kindOf(node) === 'gather') return isDense(shape, strides);
  // Kernels can store through any strides, but only whole vectors are fast.
  const innermost = shape.findLastIndex((size) => size > 1);
  return innermost < 0 || strides[innermost] === 1;
}

function needsCopy({ shape, inputs: [x] }: Node<'reshape'>): boolean {
  return is(x, 'transpose') && !reshapeStrides(x.shape, permute(denseStrides(x.inputs[0].shape), x.op.order), shape);
}

/** The nodes that have a place chosen for them. `wanted` pairs results with where they must end up. */
export function placeNodes(nodes: readonly Node[], wanted: readonly (readonly [Node, View])[]): Map<Node, View> {
  const places = new Map<Node, View>();
  const place = (node: Node, view: View | undefined): void => {
    if (!view || node.isConstant || is(node, 'parameter') || places.has(node)) return;
    if (isView(node)) place(node.inputs[0], inputPlace(node, view));
    else if (canWrite(node, view)) places.set(node, view);
  };
  for (const [node, view] of wanted) place(node, view);
  for (const node of nodes.toReversed()) {
    if (node.isConstant) continue;
    if (is(node, 'reshape') && needsCopy(node)) place(node, scratchView(node));
    if (!is(node, 'concatenate')) continue;
    const whole = places.get(node) ?? scratchView(node);
    places.set(node, whole);
    partsOf(node, whole).forEach((part, i) => place(node.inputs[i], part));
  }
  return places;
}
