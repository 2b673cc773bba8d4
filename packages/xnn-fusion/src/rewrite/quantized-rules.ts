// Rules that keep quantised and 16-bit data narrow for as long as they can. A model in ONNX's QDQ form dequantises each
// tensor to f32 at once, computes, and quantises again.
import { sameList, sizeOf } from '@heddle/types';
import { type Affine, asAffine, behindViews, byColumn, isNarrow } from '../graph/affine.js';
import { dequantize, unpack } from '../graph/block-quantization.js';
import { type Dim, productOf } from '../graph/dim.js';
import { isInteger } from '../graph/dtype.js';
import { is, isMap, makeNode, type Node } from '../graph/node.js';
import { convert, dot, gather, map, reshape, scalar, slice, swapLast } from '../graph/primitives.js';
import { isAtLeast } from '../graph/scope.js';
import { isEvery } from '../interpreter/evaluate.js';
import { overhang } from './lowering-rules.js';
import { type Context, rule, type Rule } from './pass.js';

/** A constant of fewer elements is not worth keeping narrow, and is widened when it is loaded. */
const LEAST_TABLE = 4096;
const MOST_I32 = 2 ** 31 - 1;
/** The largest bias that is added as an integer. An f32 holds every whole number up to twice this. */
const MOST_BIAS = 2 ** 23;

const isPositive = (x: Node): boolean => x.isConstant && isEvery(x, (value) => value > 0 && value < Infinity);

/**
 * A zero point in the 8-bit type of its elements, as a scalar or one for each column, if it is exactly such a value.
 */
function zeroAsInteger({ zero, source }: Affine): Node | undefined {
  if (!zero) return scalar(0, source.dtype);
  const { base, layout } = behindViews(zero);
  if (zero.dims.length === 0 && !zero.isConstant) {
    const isConverted = isMap(base, 'convert') && base.inputs[0].dtype === source.dtype && productOf(base.dims) === 1;
    return isConverted && layout.offset === 0 ? reshape(base.inputs[0], []) : undefined;
  }
  const points = zero.isConstant ? byColumn(zero) : undefined;
  const narrow = points && convert(points, source.dtype);
  if (!narrow || (isMap(base, 'convert') && base.inputs[0].dtype === source.dtype)) return narrow;
  return isEvery(map('equal', [convert(narrow, points.dtype), points]), Boolean) ? narrow : undefined;
}

/** 8-bit elements less their zero points. The zero points are a scalar, or one for each column. */
export interface Centred extends Pick<Affine, 'source' | 'view' | 'scale'> {
  readonly zero: Node;
}

export function asCentred(node: Node): Centred | undefined {
  const affine = asAffine(node);
  const zero = affine && isInteger(affine.source.dtype) ? zeroAsInteger(affine) : undefined;
  return affine && zero && { ...affine, zero };
}

export const depthOf = ({ op, inputs: [, weights] }: Node): Dim =>
  productOf(weights.dims.slice(op.kind === 'dot' ? -2 : 0, -1));

/**
 * A float product that has been replaced by `product * scale + shift`, with an integer `product`. Its rounding has
 * changed already, so later scales and shifts may be folded into it.
 */
interface Layer {
  readonly product: Node;
  readonly scale: Node;
  readonly shift?: Node;
}

const newLayers = (): Map<Node, Layer> => new Map();

function asFloats(layer: Layer, context: Context): Node {
  const scaled = map('mul', [convert(layer.product, 'f32'), layer.scale]);
  const node = layer.shift ? map('add', [scaled, layer.shift]) : scaled;
  context.ofGraph(newLayers).set(node, layer);
  return node;
}

/** A bias divided by the layer's scale, as i32, if the quotients are whole numbers. A quantiser makes them so. */
function inWholeSteps(bias: Node, scale: Node): Node | undefined {
  const steps = map('div', [bias, scale]);
  const isWhole = (x: number): boolean =>
    Math.abs(x) < MOST_BIAS && Math.abs(x - Math.round(x)) <= Math.abs(x) * 2 ** -22;
  return isEvery(steps, isWhole) ? convert(map('round', [steps]), 'i32') : undefined;
}

/**
 * Gathers rows of a constant expression, with the gather moved inward to the narrow data. Only those rows are then
 * widened.
 */
function lookUpInside(x: Node, rank: number, indices: Node): Node {
  if (x.dims.length < rank || x.dims[0] === 1) return x;
  const inner = (): Node[] => x.inputs.map((input) => lookUpInside(input, rank, indices));
  const dims = x.dims.with(0, indices.dims[0]);
  if (is(x, 'map')) return map(x.op.fn, inner(), x.dtype);
  if (is(x, 'dequantize')) return dequantize(inner(), x.op);
  if (is(x, 'unpack')) return unpack(inner()[0], x.op);
  const keepsRows = is(x, 'slice') && x.inputs[0].dims[0] === x.dims[0] && x.op.steps[0] === 1;
  return keepsRows ? slice(inner()[0], x.op.starts, x.op.steps, dims) : gather(x, indices, 0);
}

/** Whether every window of a pooling holds an element of its input. */
const hasNoEmptyWindow = ({ op, inputs: [x], dims }: Node<'pool'>): boolean =>
  op.window.every(
    (axis, i) =>
      axis.dilation === 1 &&
      axis.before < axis.size &&
      isAtLeast(axis.size - 1, overhang(axis, x.dims[i + 1], dims[i + 1])),
  );

export const quantizedRules: readonly Rule[] = [
  // gather(widen(table)) -> widen(gather(table))
  rule('look up before widening', ['gather'], ({ op, inputs: [table, indices], dims }) => {
    if (
      op.axis !== 0 ||
      !table.isConstant ||
      sizeOf(table.shape) < LEAST_TABLE ||
      table.dims[0] === 1 ||
      table.dims.length < 2
    )
      return undefined;
    const isWidened = is(table, 'dequantize') || (is(table, 'map') && asAffine(table) !== undefined);
    return isWidened
      ? reshape(lookUpInside(table, table.dims.length, reshape(indices, [productOf(indices.dims)])), dims)
      : undefined;
  }),

  // dot(narrow weights, x) -> transpose(dot(transpose(x), transpose(weights)))
  rule('weights to the right', ['dot'], ({ op, inputs: [a, b] }, context) =>
    a.dims.length === 2 && sizeOf(a.isConstant ? a.shape : []) >= LEAST_TABLE && isNarrow(swapLast(a))
      ? swapLast(context.rewrite(dot(swapLast(b), swapLast(a), { ...op, mayQuantize: false })))
      : undefined,
  ),

  // dot((x - a) * s, (w - b) * t) -> dot(x - a, w - b) * (s * t) in integers, and the same for a convolution
  rule('product of dequantised values', ['dot', 'convolution'], (node, context) => {
    if (node.dtype !== 'f32' || !node.inputs[1].isConstant) return undefined;
    const weights = asCentred(node.inputs[1]);
    const x = weights && asCentred(node.inputs[0]);
    const weightScale = weights?.scale && byColumn(weights.scale);
    if (!x?.scale || !weights || !weightScale || x.scale.dims.length + x.zero.dims.length > 0) return undefined;
    if ((depthOf(node) as number) * 255 * 255 > MOST_I32 - MOST_BIAS) return undefined;
    const centre = ({ source, view, zero }: Centred): Node =>
      map('sub', [convert(view(source), 'i32'), convert(zero, 'i32')]);
    const left = x.view(map('sub', [convert(x.source, 'i32'), convert(x.zero, 'i32')]));
    const product = makeNode(node.op, [left, centre(weights)], 'i32', node.dims);
    return asFloats({ product, scale: map('mul', [x.scale, weightScale]) }, context);
  }),

  // (product * s + bias) / t -> (product + bias / s) * (s / t), for an integer product from the rule above
  rule('requantise', ['map'], (node, context) => {
    const [x, c] = node.inputs;
    const layers = context.ofGraph(newLayers);
    if (layers.size === 0 || layers.has(node) || !c?.isConstant || context.isShared(x) || !sameList(x.dims, node.dims))
      return undefined;
    if (sizeOf(c.shape) !== (c.shape.at(-1) ?? 1)) return undefined;
    const isRectified =
      isMap(x, 'max') && layers.has(x.inputs[0]) && x.inputs[1].isConstant && !context.isShared(x.inputs[0]);
    if (node.op.fn === 'div' && isRectified && isPositive(c))
      return map(
        'max',
        x.inputs.map((part) => context.rewrite(map('div', [part, c]))),
      );
    const layer = layers.get(x);
    if (!layer?.scale.isConstant) return undefined;
    const { product, scale, shift } = layer;
    if (node.op.fn === 'div' && isPositive(c)) {
      return asFloats({ product, scale: map('div', [scale, c]), shift: shift && map('div', [shift, c]) }, context);
    }
    if (node.op.fn !== 'add' || shift) return undefined;
    const bias = isMap(product, 'add') ? undefined : inWholeSteps(c, scale);
    return asFloats(bias ? { product: map('add', [product, bias]), scale } : { product, scale, shift: c }, context);
  }),

  // convert(product) * s -> s * convert(product), so that s is scheduled first, and this can be the product's epilogue
  rule('scale before product', ['map'], (node) => {
    const [x, scale] = node.inputs;
    const isOfProduct = (part: Node): boolean =>
      isMap(part, 'convert') && part.inputs[0].dtype === 'i32' && !is(part.inputs[0], 'parameter');
    return node.op.fn === 'mul' && isOfProduct(x) && isMap(scale, 'mul') && !scale.isConstant
      ? map('mul', [scale, x])
      : undefined;
  }),

  // maxPool((x - a) * s) -> (maxPool(x) - a) * s
  rule('pool before widening', ['pool'], (node) => {
    const x = node.op.fn === 'max' && node.dtype === 'f32' ? asCentred(node.inputs[0]) : undefined;
    if (!x?.scale || x.scale.dims.length + x.zero.dims.length > 0 || !isPositive(x.scale) || !hasNoEmptyWindow(node))
      return undefined;
    const pooled = makeNode(node.op, [x.view(x.source)], x.source.dtype, node.dims);
    return map('mul', [map('sub', [convert(pooled, 'f32'), convert(x.zero, 'f32')]), x.scale]);
  }),
];
