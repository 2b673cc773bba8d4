import { bytesOf, optionChecker, sizeOf } from '@heddle/types';
import { type Dim, times } from '../graph/dim.js';
import { isInteger } from '../graph/dtype.js';
import { makeNode, type Node, type Value } from '../graph/node.js';
import * as primitive from '../graph/primitives.js';
import { equal, exampleOf } from '../graph/scope.js';
import { invalid, range, showShape, showType } from '../graph/shape.js';
import type { ProductType } from './element-types.js';
import { checkList, checkNumeric, checkValue, sameType, widened } from './operands.js';
import {
  checkFits,
  pinAxis,
  resolveWindow,
  spanOf,
  type SpatialAxis,
  spatialShape,
  unitAxis,
  WINDOW_OPTIONS,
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
  /** Allows `a` to be rounded to 8 bits in blocks, if `b` comes from `dequantize`. That is faster on native targets. */
  quantizeA?: boolean;
}

const checkDotOptions = optionChecker<DotOptions>('dot', { transposeA: true, transposeB: true, quantizeA: true });

/**
 * The matrix product of [...batch, m, k] and [...batch, k, n], as NumPy's `matmul`: batch axes broadcast, and a vector
 * counts as one row on the left or one column on the right. 8-bit and 16-bit integers give i32.
 */
export function dot<Type = never>(a: Value<Type>, b: Value<Type>, options: DotOptions = {}): Value<ProductType<Type>> {
  checkDotOptions(options);
  const { transposeA = false, transposeB = false, quantizeA = false } = options;
  return contract(a, b, 'dot', (a, b) => {
    if (a.dims.length === 0 || b.dims.length === 0) invalid('dot: does not take scalars. Use mul().');
    const left = a.dims.length === 1 ? reshape(a, [1, a.dims[0]]) : transposeA ? swapLast(a) : a;
    const right = b.dims.length === 1 ? reshape(b, [b.dims[0], 1]) : transposeB ? swapLast(b) : b;
    const [columns, rows] = [left.dims.at(-1), right.dims.at(-2)] as Dim[];
    if (!equal(columns, rows)) {
      const [shown, other] = [left, right].map(({ dims }) => showShape(dims));
      invalid(`dot: ${shown} has ${exampleOf(columns)} columns, and ${other} has ${exampleOf(rows)} rows.`);
    }
    const product = primitive.dot(left, right, quantizeA ? { kind: 'dot', mayQuantize: true } : undefined);
    const rank = product.dims.length;
    const added = [a.dims.length === 1 && rank - 2, b.dims.length === 1 && rank - 1];
    return reshape(
      product,
      product.dims.filter((_, axis) => !added.includes(axis)),
    );
  });
}

/** Options of `convolution`. */
export interface ConvolutionOptions extends WindowOptions {
  /** Splits the input and output channels into this many independent sets. One for each channel is depthwise. */
  groups?: number;
}

function convolve(x: Node, filter: Node, axes: readonly SpatialAxis[], groups: number): Node {
  const [batch] = x.dims;
  const shape = [batch, ...axes.map((axis) => axis.output), filter.dims[filter.dims.length - 1]];
  if (axes.length === 2) {
    const window = [windowAxis(axes[0]), windowAxis(axes[1])] as const;
    return makeNode({ kind: 'convolution', window, groups }, [x, filter], x.dtype, shape);
  }
  if (axes.length === 1) {
    const flat = convolve(
      reshape(x, x.dims.toSpliced(1, 0, 1)),
      reshape(filter, [1, ...filter.dims]),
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
    const taps = reshape(sliceAxis(filter, 0, tap, 1), filter.dims.slice(1));
    return convolve(reshape(planes, [times(batch, depth.output), ...x.dims.slice(2)]), taps, plane, groups);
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
  if (filter.dims.length !== x.dims.length || depth * groups !== x.shape.at(-1) || outputs % groups !== 0) {
    invalid(
      `${what}: the filter for ${showType(x)} in ${groups} group(s) must be [...window, channels / groups, outputs], ` +
        `with outputs a multiple of the groups. It is ${showShape(filter.dims)}.`,
    );
  }
  return resolveWindow(input, filter.shape.slice(0, -2), options, what);
}

const checkConvolutionOptions = optionChecker<ConvolutionOptions>('convolution', { ...WINDOW_OPTIONS, groups: true });

/**
 * Slides a filter of shape [...window, channels / groups, outputs] over [batch, ...spatial, channels], with 1 to 3
 * spatial axes. 8-bit and 16-bit integers give i32.
 */
export function convolution<Type = never>(
  x: Value<Type>,
  filter: Value<Type>,
  options: ConvolutionOptions = {},
): Value<ProductType<Type>> {
  checkConvolutionOptions(options);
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

/**
 * Neighbouring phases of an output axis that are alike. Output `i * stride + phase` is a plain convolution of the input
 * with those taps that land on it, reversed.
 */
interface Phases {
  count: number;
  /** The first phase's first tap. Each later phase starts one tap further. */
  readonly firstTap: number;
  readonly tapStep: number;
  /** The window of that convolution. Its size is 0 if no tap lands on these phases. */
  readonly window: SpatialAxis<number>;
}

/** Filling the filter with zeros would make all phases alike, but zero times an infinite input is NaN. */
function phasesOf({ size, stride, dilation, input }: SpatialAxis<number>): Phases[] {
  const output = input + Math.ceil(spanOf({ size, dilation }) / stride) - 1;
  const tapsByPhase = new Map<number, number[]>();
  for (let tap = 0; tap < size; tap++) {
    const phase = (tap * dilation) % stride;
    if (!tapsByPhase.get(phase)?.push(tap)) tapsByPhase.set(phase, [tap]);
  }
  const runs: Phases[] = [];
  const append = (taps: readonly number[], count: number): void => {
    const last = runs.at(-1);
    if (dilation === 1 && last?.window.size === taps.length) return void (last.count += count);
    const [firstTap = 0, second = firstTap + stride] = taps;
    const tapStep = second - firstTap;
    const before = Math.floor(((taps.at(-1) ?? 0) * dilation) / stride);
    const window = { size: taps.length, stride: 1, dilation: (tapStep * dilation) / stride, before, input, output };
    runs.push({ count, firstTap, tapStep, window: { ...window, after: output - input } });
  };
  let next = 0;
  for (const [phase, taps] of [...tapsByPhase].sort(([a], [b]) => a - b)) {
    if (phase > next) append([], phase - next);
    append(taps, 1);
    next = phase + 1;
  }
  if (next < stride) append([], stride - next);
  return runs;
}

/** One convolution for some phases of each axis, as [batch, ...spatial, groups, ...phases, outputs / groups]. */
function convolvePhases(x: Node, filter: Node, phases: readonly Phases[], groups: number): Node {
  const n = phases.length;
  const [depth, outputs] = filter.shape.slice(-2);
  const [windows, counts] = [phases.map(({ window }) => window), phases.map(({ count }) => count)];
  const shape = [x.shape[0], ...windows.map(({ output }) => output), groups, ...counts, outputs / groups];
  if (windows.some(({ size }) => size === 0)) return primitive.zeros({ dtype: x.dtype, dims: shape });

  // Each axis of the filter becomes two: its taps in reverse, and the phases.
  const split = phases.reduceRight((w, { count, firstTap, tapStep, window: { size } }, axis) => {
    const length = Math.max(firstTap + size * tapStep - w.shape[axis], 0);
    const rows = sliceAxis(padAxis(w, axis, 0, length), axis, firstTap, size * tapStep);
    const grid = reshape(rows, w.shape.toSpliced(axis, 1, size, tapStep));
    return sliceAxis(sliceAxis(grid, axis + 1, 0, count), axis, size - 1, size, size > 1 ? -1 : 1);
  }, filter);
  const grouped = reshape(split, [...split.shape.slice(0, -1), groups, outputs / groups]);
  const order = [...range(n).map((i) => 2 * i), 2 * n, 2 * n + 1, ...range(n).map((i) => 2 * i + 1), 2 * n + 2];
  const taps = reshape(transpose(grouped, order), [
    ...windows.map(({ size }) => size),
    depth,
    outputs * sizeOf(counts),
  ]);
  return reshape(convolve(x, taps, windows, groups), shape);
}

const checkTransposedConvolutionOptions = optionChecker<TransposedConvolutionOptions>('transposedConvolution', {
  ...WINDOW_OPTIONS,
  groups: true,
  outputPadding: true,
});

/**
 * Adds each input position, times the filter, into the result at that position times the stride. The operands are laid
 * out as for `convolution`.
 */
export function transposedConvolution<Type = never>(
  x: Value<Type>,
  filter: Value<Type>,
  options: TransposedConvolutionOptions = {},
): Value<ProductType<Type>> {
  checkTransposedConvolutionOptions(options);
  const what = 'transposedConvolution';
  return contract(x, filter, what, (x, filter) => {
    if (typeof options.padding === 'string') invalid(`${what}: padding must be [before, after] for each spatial axis.`);
    const axes = resolveFilter(x, filter, options, what).map(pinAxis);
    const { groups = 1, outputPadding = axes.map(() => 0) } = options;
    checkList(outputPadding, axes.length, 0, `${what}: outputPadding`);

    const n = axes.length;
    const outputs = filter.shape[n + 1];
    const strides = axes.map((axis) => axis.stride);
    const phases = axes.map(phasesOf);
    const join = (chosen: readonly Phases[]): Node =>
      chosen.length === n
        ? convolvePhases(x, filter, chosen, groups)
        : primitive.concatenate(
            phases[chosen.length].map((next) => join([...chosen, next])),
            n + 2 + chosen.length,
          );
    let y = join([]);
    const sizes = y.shape.slice(1, 1 + n);
    y = transpose(y, [0, ...range(n).flatMap((i) => [1 + i, n + 2 + i]), n + 1, 2 * n + 2]);
    y = reshape(y, [x.shape[0], ...sizes.map((size, i) => size * strides[i]), outputs]);

    return axes.reduce((y, axis, i) => {
      const end = (axis.input - 1) * axis.stride + spanOf(axis) + outputPadding[i] - axis.after;
      if (end < axis.before) invalid(`${what}: the padding cuts more from spatial axis ${i} than there is.`);
      return sliceAxis(padAxis(y, i + 1, 0, Math.max(end - y.shape[i + 1], 0)), i + 1, axis.before, end - axis.before);
    }, y);
  });
}
