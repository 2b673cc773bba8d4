// Chooses where nodes are stored before their kernels are planned, to save copies. A kernel then writes straight into
// the result, the concatenation or the transposed tensor that its output is part of.
import { type Dim, type Dims, plus, times } from '../graph/dim.js';
import { denseStrides, isDense, reshapeStrides } from '../graph/layout.js';
import { partsOfLoop, type Regions } from '../graph/loops.js';
import { is, isGenerated, isView, type Node } from '../graph/node.js';
import { invertOrder, permute } from '../graph/shape.js';
import { kindOf } from './groups.js';
import { scratchView, type View, withLayout } from './steps.js';

/** The view that the input of a reshape or transpose must have for the node itself to be at `view`, if there is one. */
export function inputPlace(node: Node, view: View): View | undefined {
  const shape = node.inputs[0]?.dims;
  let strides: Dims | undefined;
  if (is(node, 'transpose')) strides = permute(view.strides, invertOrder(node.op.order));
  else if (is(node, 'reshape')) strides = reshapeStrides(view.dims, view.strides, shape);
  return strides && withLayout(view, shape, { offset: view.offset, strides });
}

/** The view of each input of a concatenation, inside the view of the whole. */
export function partsOf({ op: { axis }, inputs }: Node<'concatenate'>, whole: View): View[] {
  let start: Dim = 0;
  return inputs.map(({ dims: shape }) => {
    const offset = plus(whole.offset, times(start, whole.strides[axis]));
    start = plus(start, shape[axis]);
    return withLayout(whole, shape, { offset, strides: whole.strides });
  });
}

/** Whether the kernel that computes `node` can write to a view with these strides, and at full speed. */
function canWrite(node: Node, { dims: shape, strides }: View): boolean {
  const kind = kindOf(node);
  if (kind === 'gather' || kind === 'scatter' || kind === 'search') return isDense(shape, strides);
  if (kind === 'state' || kind === 'trip' || kind === 'loop' || kind === 'outcome') return false;
  // Kernels can store through any strides, but only whole vectors are fast.
  const innermost = shape.findLastIndex((size) => size !== 1);
  return innermost < 0 || strides[innermost] === 1;
}

function needsCopy({ dims: shape, inputs: [x] }: Node<'reshape'>): boolean {
  return is(x, 'transpose') && !reshapeStrides(x.dims, permute(denseStrides(x.inputs[0].dims), x.op.order), shape);
}

/** How many times each node is read. A `loop` node lists its states as inputs, but reads only their next values. */
function countReads(nodes: readonly Node[], results: readonly Node[]): Map<Node, number> {
  const reads = new Map<Node, number>();
  const inputs = nodes.flatMap((node) =>
    node.isConstant ? [] : is(node, 'loop') ? partsOfLoop(node).nexts : node.inputs,
  );
  for (const node of [...results, ...inputs]) reads.set(node, (reads.get(node) ?? 0) + 1);
  return reads;
}

/**
 * The views of the nodes that are written to a chosen place. Each entry of `wanted` is a result, the view where it must
 * end up, and the trip of the loop that computes it, if any.
 */
export function placeNodes(
  nodes: readonly Node[],
  wanted: readonly (readonly [Node, View, region?: Node])[],
  regions: Regions,
): Map<Node, View> {
  const places = new Map<Node, View>();
  const place = (node: Node, view: View | undefined, region: Node | undefined): void => {
    if (
      !view ||
      node.isConstant ||
      is(node, 'parameter') ||
      isGenerated(node) ||
      places.has(node) ||
      regions.get(node) !== region
    )
      return;
    if (isView(node)) place(node.inputs[0], inputPlace(node, view), region);
    else if (canWrite(node, view)) places.set(node, view);
  };
  const placeOf = (node: Node): View => {
    if (!places.has(node)) places.set(node, scratchView(node));
    return places.get(node) as View;
  };

  let reads: Map<Node, number> | undefined;
  /** The node behind any reshapes of `x`, if each of them has only one reader. That reader may then overwrite it. */
  const soleSource = (x: Node): Node | undefined => {
    reads ??= countReads(
      nodes,
      wanted.map(([node]) => node),
    );
    return reads.get(x) !== 1 ? undefined : is(x, 'reshape') ? soleSource(x.inputs[0]) : x;
  };

  for (const [node, view, region] of wanted) place(node, view, region);
  for (const node of nodes.toReversed()) {
    if (node.isConstant) continue;
    const region = regions.get(node);
    if (is(node, 'reshape') && needsCopy(node)) place(node, scratchView(node), region);
    if (is(node, 'concatenate')) partsOf(node, placeOf(node)).forEach((part, i) => place(node.inputs[i], part, region));
    if (kindOf(node) === 'scatter') {
      // A scatter updates its input in place if nothing else reads that. A concatenation is not safe to update: its
      // parts are stored inside it, and may have other readers.
      const source = soleSource(node.inputs[0]);
      if (source && !isView(source) && !is(source, 'concatenate')) place(node.inputs[0], placeOf(node), region);
    }
    if (!is(node, 'loop')) continue;
    // A loop's state is updated in place if all that a trip does to it is a scatter.
    const { trip, states, nexts } = partsOfLoop(node);
    states.forEach((state, i) => {
      const next = soleSource(nexts[i]);
      if (next && kindOf(next) === 'scatter' && soleSource(next.inputs[0]) === state)
        place(nexts[i], placeOf(state), trip);
    });
  }
  return places;
}
