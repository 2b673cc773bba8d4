import { bytesOf, isInteger } from '../graph/dtype.js';
import { makeNode, type Node, type Value } from '../graph/node.js';
import * as primitive from '../graph/primitives.js';
import { invalid, range, showShape, showType } from '../graph/shape.js';
import { checkList, checkNumeric, checkValue, sameType, widened } from './operands.js';
import {
  checkFits,
  resolveWindow,
  spanOf,
  type SpatialAxis,
  spatialShape,
  unitAxis,
  windowAxis,
  type WindowOptions,
} from './window.js';

const { padAxis, reshape, sliceAxis, swapLast, transpose } = primitive;

/** Runs `compute` on operands of one type: narrow integers widen to i32, and 16-bit floats are computed in f32. */
function contract(a: Value, b: Value, what: string, compute: (a: Node, b: Node) => Node): Value {
  const operands = [a, b].map((x) => {
    checkNumeric(checkValue(x, what).dtype, what);
    return isInteger(x.dtype) && bytesOf(x.dtype) < 4 ? primitive.convert(x, 'i32') : x;
  });
  return widened(sameType(operands, what), compute);
}

/** Options of `dot`. */
export interface DotOptions {
  /** Swaps the last two axes of `a` first. */
  transposeA?: boolean;
  /** Swaps the last two axes of `b` first. */
  transposeB?: boolean;
}

/**
 * The matrix product of [...batch, m, k] and [...batch, k, n], as NumPy's `matmul`: batch axes broadcast, and a vector
 * counts as one row on the left or one column on the right. 8-bit and 16-bit integers give i32.
 */
export function dot(a: Value, b: Value, { transposeA = false, transposeB = false }: DotOptions = {}): Value {
  return contract(a, b, 'dot', (a, b) => {
    if (a.shape.length === 0 || b.shape.length === 0) invalid('dot: does not take scalars. Use mul().');
    const left = a.shape.length === 1 ? reshape(a, [1, a.shape[0]]) : transposeA ? swapLast(a) : a;
    const right = b.shape.length === 1 ? reshape(b, [b.shape[0], 1]) : transposeB ? swapLast(b) : b;
    const [columns, rows] = [left.shape.at(-1), right.shape.at(-2)];
    if (columns !== rows) {
      invalid(`dot: ${showShape(left.shape)} has ${columns} columns, and ${showShape(right.shape)} has ${rows} rows.`);
    }
    const product = primitive.dot(left, right);
    const rank = product.shape.length;
    const added = [a.shape.length === 1 && rank - 2, b.shape.length === 1 && rank - 1];
    return reshape(
      product,
      product.shape.filter((_, axis) => !added.includes(axis)),
    );
  });
}

/** Options of `convolution`. */
export interface ConvolutionOptions extends WindowOptions {
  /** Splits the input and output channels into this many independent sets. One for each channel is depthwise. */
  groups?: number;
}

function convolve(x: Node, filter: Node, axes: readonly SpatialAxis[], groups: number): Node {
  const [batch] = x.shape;
  const shape = [batch, ...axes.map((axis) => axis.output), filter.shape[filter.shape.length - 1]];
  if (axes.length === 2) {
    const window = [windowAxis(axes[0]), windowAxis(axes[1])] as const;
    return makeNode({ kind: 'convolution', window, groups }, [x, filter], x.dtype, shape);
  }
  if (axes.length === 1) {
    const flat = convolve(
      reshape(x, x.shape.toSpliced(1, 0, 1)),
      reshape(filter, [1, ...filter.shape]),
      [unitAxis, ...axes],
      groups,
    );
    return reshape(flat, shape);
  }
  // Three axes: a sum, over the filter's depth, of 2-D convolutions that take the input's depth as more batch.
  const [depth, ...plane] = axes;
  const padded = padAxis(x, 1, depth.before, depth.after);
  const terms = range(depth.size).map((tap) => {
    const planes = sliceAxis(padded, 1, tap * depth.dilation, depth.output, depth.stride);
    const taps = reshape(sliceAxis(filter, 0, tap, 1), filter.shape.slice(1));
    return convolve(reshape(planes, [batch * depth.output, ...x.shape.slice(2)]), taps, plane, groups);
  });
  return reshape(
    terms.reduce((sum, term) => primitive.map('add', [sum, term])),
    shape,
  );
}

function resolveFilter(x: Value, filter: Value, options: ConvolutionOptions, what: string): SpatialAxis[] {
  const input = spatialShape(x, what);
  const { groups = 1 } = options;
  checkList([groups], 1, 1, `${what}: groups`);
  const [depth, outputs] = filter.shape.slice(-2);
  if (filter.shape.length !== x.shape.length || depth * groups !== x.shape.at(-1) || outputs % groups !== 0) {
    invalid(
      `${what}: the filter for ${showType(x)} in ${groups} group(s) must be [...window, channels / groups, outputs], ` +
        `with outputs a multiple of the groups. It is ${showShape(filter.shape)}.`,
    );
  }
  return resolveWindow(input, filter.shape.slice(0, -2), options, what);
}

/**
 * Slides a filter of shape [...window, channels / groups, outputs] over [batch, ...spatial, channels], with 1 to 3
 * spatial axes. 8-bit and 16-bit integers give i32.
 */
export function convolution(x: Value, filter: Value, options: ConvolutionOptions = {}): Value {
  return contract(x, filter, 'convolution', (x, filter) => {
    const axes = resolveFilter(x, filter, options, 'convolution');
    checkFits(axes, 'convolution');
    return convolve(x, filter, axes, options.groups ?? 1);
  });
}

/** Options of `transposedConvolution`. */
export interface TransposedConvolutionOptions extends ConvolutionOptions {
  /** `[before, after]` positions to cut from each spatial axis of the result. */
  padding?: readonly (readonly [number, number])[];
  /** Positions to add at the end of each spatial axis of the result. */
  outputPadding?: readonly number[];
}

/** Puts zeros between a filter's taps along one axis, and after them up to `length`. */
function spreadTaps(filter: Node, axis: number, { size, dilation }: SpatialAxis, length: number): Node {
  const gapped = padAxis(reshape(filter, filter.shape.toSpliced(axis + 1, 0, 1)), axis + 1, 0, dilation - 1);
  const span = spanOf({ size, dilation });
  return padAxis(
    sliceAxis(reshape(gapped, filter.shape.with(axis, size * dilation)), axis, 0, span),
    axis,
    0,
    length - span,
  );
}

/**
 * Adds each input position, times the filter, into the result at that position times the stride. The operands are laid
 * out as for `convolution`.
 */
export function transposedConvolution(x: Value, filter: Value, options: TransposedConvolutionOptions = {}): Value {
  const what = 'transposedConvolution';
  return contract(x, filter, what, (x, filter) => {
    if (typeof options.padding === 'string') invalid(`${what}: padding must be [before, after] for each spatial axis.`);
    const axes = resolveFilter(x, filter, options, what);
    const { groups = 1, outputPadding = axes.map(() => 0) } = options;
    checkList(outputPadding, axes.length, 0, `${what}: outputPadding`);

    // Each of the `stride` phases of an output axis is a plain convolution with every stride-th tap, reversed. One
    // convolution computes all phases as extra channels, which are then interleaved.
    const n = axes.length;
    const [depth, outputs] = filter.shape.slice(-2);
    const strides = axes.map((axis) => axis.stride);
    const taps = axes.map((axis) => Math.ceil(spanOf(axis) / axis.stride));
    let phased = axes.reduce((w, axis, i) => spreadTaps(w, i, axis, taps[i] * strides[i]), filter);
    phased = reshape(phased, [...taps.flatMap((count, i) => [count, strides[i]]), depth, groups, outputs / groups]);
    phased = taps.reduce((w, count, i) => sliceAxis(w, 2 * i, count - 1, count, count > 1 ? -1 : 1), phased);
    phased = transpose(phased, [
      ...range(n).map((i) => 2 * i),
      2 * n,
      2 * n + 1,
      ...range(n).map((i) => 2 * i + 1),
      2 * n + 2,
    ]);
    phased = reshape(phased, [...taps, depth, strides.reduce((a, b) => a * b, outputs)]);

    const full = axes.map(({ input }, i) => ({
      ...unitAxis,
      size: taps[i],
      before: taps[i] - 1,
      after: taps[i] - 1,
      input,
      output: input + taps[i] - 1,
    }));
    const sizes = full.map((axis) => axis.output);
    let y = reshape(convolve(x, phased, full, groups), [x.shape[0], ...sizes, groups, ...strides, outputs / groups]);
    y = transpose(y, [0, ...range(n).flatMap((i) => [1 + i, n + 2 + i]), n + 1, 2 * n + 2]);
    y = reshape(y, [x.shape[0], ...sizes.map((size, i) => size * strides[i]), outputs]);

    return axes.reduce((y, axis, i) => {
      const end = (axis.input - 1) * axis.stride + spanOf(axis) + outputPadding[i] - axis.after;
      if (end < axis.before) invalid(`${what}: the padding cuts more from spatial axis ${i} than there is.`);
      return sliceAxis(padAxis(y, i + 1, 0, Math.max(end - y.shape[i + 1], 0)), i + 1, axis.before, end - axis.before);
    }, y);
  });
}
