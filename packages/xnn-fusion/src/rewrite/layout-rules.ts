// Rules that move transposes, reshapes and broadcasts toward the results, where they merge or cancel. The elementwise
// work that they pass is then done in the layout of its data, right after its producer, so that the two can fuse.
import { sameList } from '@heddle/types';
import { productOf } from '../graph/dim.js';
import { broadcastStrides, denseStrides, reshapeStrides } from '../graph/layout.js';
import { is, type Node, withInputs } from '../graph/node.js';
import {
  broadcast,
  concatenate,
  gather,
  map,
  reduce,
  reshape,
  scalar,
  slice,
  transpose,
  zeros,
} from '../graph/primitives.js';
import { exampleOf } from '../graph/scope.js';
import { invertOrder, padShape, permute, range } from '../graph/shape.js';
import { identityOf } from '../interpreter/reductions.js';
import { type Context, rule, type Rule } from './pass.js';

/** `x` under the inverse of a transpose by `order`, so that it can be combined with that transpose's input. */
function untranspose(x: Node, order: readonly number[], context: Context): Node {
  if (productOf(x.dims) === 1 && x.isKnown) return x;
  return transpose(context.rewrite(reshape(x, padShape(x.dims, order.length))), invertOrder(order));
}

/** Whether `x` is one number that depends only on sizes, such as the count of a mean. It is treated like a constant. */
const isKnownScalar = (x: Node): boolean => x.isKnown && x.dims.length === 0;

/** The operands that vary, and are as large as the result. */
const fullOperands = (node: Node): Node[] => node.inputs.filter((x) => !x.isConstant && sameList(x.dims, node.dims));

/** Whether `x` is a dot, with any biases and scales. */
function isProduct(x: Node): boolean {
  while (is(x, 'map')) {
    const varying: Node[] = x.inputs.filter((input) => !input.isConstant);
    if (varying.length > 1) return false;
    [x] = varying;
  }
  return is(x, 'dot');
}

export const layoutRules: readonly Rule[] = [
  // anything without elements -> zeros, which need no kernel
  rule(
    'empty',
    [
      'parameter',
      'map',
      'reduce',
      'dot',
      'convolution',
      'pool',
      'reshape',
      'broadcast',
      'transpose',
      'slice',
      'concatenate',
      'gather',
      'topIndices',
      'suppress',
      'alignRegions',
      'trees',
      'attention',
      'iota',
      'outcome',
    ],
    (node) =>
      node.dims.includes(0) && !(is(node, 'broadcast') && node.inputs[0].isConstant) ? zeros(node) : undefined,
  ),

  // a reduction of no terms -> its identity; attention to no keys -> zeros; attention of no depth -> a depth of one zero.
  // The kernels of these are planned for one term or more.
  rule('no terms', ['reduce', 'attention'], (node) => {
    const { dtype, dims, inputs } = node;
    if (is(node, 'reduce'))
      return inputs[0].dims.includes(0) ? broadcast(scalar(identityOf(node.op.fn, dtype), dtype), dims) : undefined;
    const [keys, depth] = inputs[1].dims.slice(-2);
    if (keys === 0) return zeros(node);
    if (depth !== 0) return undefined;
    const deepened = inputs.slice(0, 2).map((x) => zeros({ dtype: x.dtype, dims: x.dims.with(-1, 1) }));
    return withInputs(node, [...deepened, ...inputs.slice(2)]);
  }),

  // transpose(transpose(x)) -> transpose(x)
  rule('merge transposes', ['transpose'], ({ op, inputs: [x] }) =>
    is(x, 'transpose') ? transpose(x, op.order) : undefined,
  ),

  // reshape(reshape(x)) -> reshape(x)
  rule('merge reshapes', ['reshape'], ({ dims: shape, inputs: [x] }) =>
    is(x, 'reshape') ? reshape(x, shape) : undefined,
  ),

  // f(broadcast(x), y) -> broadcast(f(x, y))
  rule('map before broadcast', ['map'], ({ op, inputs, dtype, dims: shape }, context) => {
    if (!inputs.some((x) => is(x, 'broadcast'))) return undefined;
    const operands = inputs.map((x) => (is(x, 'broadcast') ? x.inputs[0] : x));
    return broadcast(context.rewrite(map(op.fn, operands, dtype)), shape);
  }),

  // f(transpose(x), y) -> transpose(f(x, untranspose(y)))
  rule('map before transpose', ['map'], (node, context) => {
    if (!node.inputs.some((x) => is(x, 'transpose'))) return undefined;
    const full = fullOperands(node);
    const transposed = full.filter((x) => is(x, 'transpose'));
    if (transposed.length === 0 || transposed.length * 2 < full.length) return undefined;
    // If half of the operands are transposed and one is a product, the product keeps its layout. This node is then its
    // epilogue, and so are the later sums along a residual path.
    if (transposed.length * 2 === full.length && full.some(isProduct)) return undefined;
    const { order } = transposed[0].op;
    const operands = node.inputs.map((x) => untranspose(x, order, context));
    // The new node is rewritten further only if none of its operands is a transpose. Otherwise this rule could move
    // transposes back and forth for ever.
    const gains = operands.every((x) => x.isConstant || !is(x, 'transpose'));
    const inner = map(node.op.fn, operands, node.dtype);
    return transpose(gains ? context.rewrite(inner) : inner, order);
  }),

  // f(reshape(x), constant) -> reshape(f(x, reshape(constant)))
  rule('map before reshape', ['map'], (node, context) => {
    const first = node.inputs.find((x) => !x.isConstant && !isKnownScalar(x));
    if (!first || !is(first, 'reshape') || !sameList(first.dims, node.dims)) return undefined;
    const shape = first.inputs[0].dims;
    const operands: Node[] = [];
    for (const x of node.inputs) {
      if (!x.isConstant && isKnownScalar(x)) {
        operands.push(x);
      } else if (x.isConstant) {
        const spread = broadcastStrides(x.dims, denseStrides(x.dims), node.dims.length);
        const strides = reshapeStrides(node.dims, spread, shape);
        if (!strides) return undefined;
        operands.push(
          reshape(
            x,
            shape.map((size, axis) => (strides[axis] === 0 ? 1 : size)),
          ),
        );
      } else if (is(x, 'reshape') && sameList(x.dims, node.dims) && sameList(x.inputs[0].dims, shape)) {
        operands.push(x.inputs[0]);
      } else {
        return undefined;
      }
    }
    return reshape(context.rewrite(map(node.op.fn, operands, node.dtype)), node.dims);
  }),

  // reduce(transpose(x)) -> transpose(reduce(x))
  rule('reduce before transpose', ['reduce'], ({ op, inputs: [x] }) =>
    is(x, 'transpose') ? transpose(reduce(op.fn, x.inputs[0], permute(x.op.order, op.axes)), x.op.order) : undefined,
  ),

  // slice(transpose(x)) -> transpose(slice(x))
  rule('slice before transpose', ['slice'], ({ op, dims: shape, inputs: [x] }) => {
    if (!is(x, 'transpose')) return undefined;
    const back = invertOrder(x.op.order);
    return transpose(
      slice(x.inputs[0], permute(op.starts, back), permute(op.steps, back), permute(shape, back)),
      x.op.order,
    );
  }),

  // gather(transpose(x), list) -> transpose(gather(x, list))
  rule('gather before transpose', ['gather'], ({ op, inputs: [x, indices] }) =>
    is(x, 'transpose') && !x.isConstant && indices.dims.length === 1
      ? transpose(gather(x.inputs[0], indices, x.op.order[op.axis]), x.op.order)
      : undefined,
  ),

  // concatenate(transpose(x), y) -> transpose(concatenate(x, untranspose(y)))
  rule('concatenate before transpose', ['concatenate'], ({ op, inputs }) => {
    const first = inputs.find((x) => !x.isConstant) as Node;
    if (!is(first, 'transpose')) return undefined;
    const { order } = first.op;
    return transpose(
      concatenate(
        inputs.map((x) => transpose(x, invertOrder(order))),
        order[op.axis],
      ),
      order,
    );
  }),

  // reshape(transpose(x)) -> transpose(reshape(x)), if it joins only axes that are neighbours in x
  rule('reshape before transpose', ['reshape'], ({ dims: shape, inputs: [x] }) => {
    if (!is(x, 'transpose')) return undefined;
    const [source] = x.inputs;
    const strides = reshapeStrides(x.dims, permute(denseStrides(source.dims), x.op.order), shape);
    if (!strides) return undefined;
    const real = range(shape.length).filter((axis) => shape[axis] !== 1);
    const sorted = real.toSorted((a, b) => exampleOf(strides[b]) - exampleOf(strides[a]));
    const stored = range(shape.length).map((axis) => sorted[real.indexOf(axis)] ?? axis);
    return transpose(reshape(source, permute(shape, stored)), invertOrder(stored));
  }),

  // broadcast(transpose(x)) -> transpose(broadcast(x))
  rule('broadcast before transpose', ['broadcast'], (node) => {
    const [x] = node.inputs;
    if (!is(x, 'transpose') || x.dims.length !== node.dims.length) return undefined;
    return transpose(withInputs(node, x.inputs, permute(node.dims, invertOrder(x.op.order))), x.op.order);
  }),
];
