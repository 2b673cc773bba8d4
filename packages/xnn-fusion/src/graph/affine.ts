// Pattern matching for narrow weights and inputs: sees through views, conversions, zero points and scales to the 8-bit
// or 16-bit elements that a value is made from.
import { bytesOf, sameList } from '@heddle/types';
import { productOf } from './dim.js';
import { familyOf, isInteger } from './dtype.js';
import { denseStrides, type Layout, viewLayout } from './layout.js';
import { is, isMap, isView, makeNode, type Node } from './node.js';
import { broadcast, reshape, sliceAxis } from './primitives.js';
import { range } from './shape.js';

/** The node that some views read, and how they read it. */
export function behindViews(node: Node): { base: Node; layout: Layout } {
  const inner = isView(node) ? behindViews(node.inputs[0]) : undefined;
  const layout = inner && viewLayout(node, inner.layout);
  return inner && layout
    ? { base: inner.base, layout }
    : { base: node, layout: { offset: 0, strides: denseStrides(node.dims) } };
}

/** A value as `(view(source) - zero) * scale`. The zero and the scale are scalars, or have the value's shape. */
export interface Affine {
  /**
   * The narrow elements: 8-bit integers or 16-bit floats. They are read as their own type says, so codes that stand for
   * other numbers need a matcher of their own, as `asBlocks` is.
   */
  readonly source: Node;
  /** Applies the value's views to anything of the source's shape. */
  view(x: Node): Node;
  readonly zero?: Node;
  readonly scale?: Node;
}

export function asAffine(node: Node): Affine | undefined {
  const [x, y] = node.inputs;
  if (isMap(node, 'convert')) {
    const isWidened = familyOf(x.dtype) === 'half' || (isInteger(x.dtype) && bytesOf(x.dtype) === 1);
    return isWidened && (node.dtype === 'f32' || (node.dtype === 'i32' && isInteger(x.dtype)))
      ? { source: x, view: (same) => same }
      : undefined;
  }
  if (isView(node)) {
    const inner = asAffine(x);
    const view = (part: Node): Node => makeNode(node.op, [part], part.dtype, node.dims);
    const follow = (part?: Node): Node | undefined => part && (part.dims.length === 0 ? part : view(part));
    return (
      inner && {
        ...inner,
        view: (part) => view(inner.view(part)),
        zero: follow(inner.zero),
        scale: follow(inner.scale),
      }
    );
  }
  if (!(isMap(node, 'sub') || isMap(node, 'mul')) || !sameList(x.dims, node.dims)) return undefined;
  // Only the two steps of the formula are followed, so a long chain of arithmetic is not searched.
  const inner = isMap(x, 'mul') || (isMap(x, 'sub') && isMap(node, 'sub')) ? undefined : asAffine(x);
  if (!inner || inner.scale || (inner.zero && isMap(node, 'sub'))) return undefined;
  const operand = productOf(y.dims) === 1 ? reshape(y, []) : broadcast(y, node.dims);
  return isMap(node, 'sub') ? { ...inner, zero: operand } : { ...inner, scale: operand };
}

/** Whether a zero or a scale is the same all along some axes. */
export function isUniformAlong(x: Node, axes: readonly number[]): boolean {
  const { strides } = behindViews(x).layout;
  return x.dims.length === 0 || axes.every((axis) => x.dims[axis] === 1 || strides[axis] === 0);
}

/** A zero or a scale as a scalar or one for each column, if it differs along no other axis. */
export function byColumn(x: Node): Node | undefined {
  const others = range(x.dims.length - 1);
  if (!isUniformAlong(x, others)) return undefined;
  if (x.dims.length === 0) return x;
  return reshape(
    others.reduce((part, axis) => sliceAxis(part, axis, 0, 1), x),
    x.dims.slice(-1),
  );
}

/**
 * If a matrix is the transpose of a `dequantize` whose codes a kernel can read without widening them, gives that node.
 */
export function asBlocks(matrix: Node): Node<'dequantize'> | undefined {
  const { base, layout } = behindViews(matrix);
  if (!is(base, 'dequantize') || base.dims.length !== 2 || base.dims.includes(0) || layout.offset !== 0)
    return undefined;
  const [columns, depth] = base.shape;
  const isTranspose = sameList(matrix.dims, [depth, columns]) && layout.strides[0] === 1 && layout.strides[1] === depth;
  const { block, bits, levels } = base.op;
  // A word of codes must lie in one block, and a table is looked up by 4 bits.
  return isTranspose && (block % 8 === 0 || block >= depth) && (!levels || bits === 4) ? base : undefined;
}

/**
 * Whether constant weights are held in fewer bytes than their type has. It must know every such pattern that
 * `choosePacking` does. Otherwise a rewrite folds a scale into the weights, and they are packed as f32.
 */
export const isNarrow = (weights: Node): boolean =>
  weights.isConstant && Boolean(asAffine(weights) ?? asBlocks(weights));

/**
 * The length of a block of such a matrix once it is packed: no longer than the depth, and rounded up to a multiple of
 * 8.
 */
export const packedBlockOf = ({ op, shape }: Node<'dequantize'>): number =>
  8 * Math.ceil(Math.min(op.block, shape[1]) / 8);
