import { type Shape, sizeOf } from '@heddle/types';
import { dim, type Subgraph, type Value } from '@heddle/xnn-fusion';
import { invalid, unimplemented } from '../../errors.js';
import { flag, int, ints, optional } from '../attributes.js';
import { form, type Parsed, unary } from '../operator.js';
import { inWideFloats } from '../support/floats.js';
import { clamp, padRank, range, spatialAxes } from '../support/shapes.js';
import { channelsLast, resolveWindow, type Window, windowAttributes } from '../support/window.js';

/**
 * The largest window for which MaxPool gives indices. Finding them adds a few builder nodes for each tap of the window.
 */
const MAX_INDEXED_TAPS = 4096;

// Later opsets only added attributes, whose defaults are what the earlier ones did.
const poolAttributes = { ...windowAttributes, kernel_shape: ints, ceil_mode: flag(false) };

type PoolOptions = Window & { ceil: boolean };

/**
 * Lowers a pooling with `pool`. onnxruntime counts windows by a division that rounds toward zero, so a window that is
 * larger than the input by less than a stride still gives one element, and by less than two an empty result.
 */
function withWindow(
  g: Subgraph,
  x: Value,
  attributes: Parsed<typeof poolAttributes>,
  pool: (options: PoolOptions) => Value[],
): Value[] {
  const window = resolveWindow(x.dims, attributes.kernel_shape, attributes);
  const lacks = window.padding.map(([before, after], i) => {
    const needed = (attributes.kernel_shape[i] - 1) * window.dilations[i] + 1 - before - after;
    const lack = dim.isAtLeast(x.dims[2 + i], needed) ? 0 : needed - x.shape[2 + i];
    return lack < 2 * window.strides[i] && x.dims[2 + i] !== 0 ? lack : 0;
  });
  const padding = window.padding.map(([before, after], i) => [before, after + lacks[i]] as const);
  const results = pool({ ...window, padding, ceil: attributes.ceil_mode });
  const shape = results[0].dims.map((size, axis) => (lacks[axis - 2] >= window.strides[axis - 2] ? 0 : size));
  return !shape.includes(0) ? results : results.map(({ dtype }) => g.broadcast(g.scalar(0, dtype), shape));
}

export const AveragePool = form({
  since: 7,
  inputs: 1,
  attributes: { ...poolAttributes, count_include_pad: flag(false) },
  lower: (g, [x], attributes) =>
    withWindow(g, x, attributes, (window) => {
      const options = { ...window, countPadding: attributes.count_include_pad };
      return [channelsLast(g, x, (x) => g.averagePool(x, attributes.kernel_shape, options))];
    }),
});

export const MaxPool = form({
  since: 1,
  inputs: 1,
  outputs: 2,
  attributes: { ...poolAttributes, storage_order: flag(false) },
  lower: (g, [x], attributes, outputs) =>
    withWindow(g, x, attributes, (options) => {
      const y = channelsLast(g, x, (x) => g.maxPool(x, attributes.kernel_shape, options));
      return outputs === 1 ? [y] : [y, maxIndices(g, x, y, attributes.kernel_shape, options, attributes.storage_order)];
    }),
});

/** The flat position in `x` of the first element under each window that equals its maximum, `y`. */
function maxIndices(g: Subgraph, x: Value, y: Value, sizes: Shape, window: Window, columnMajor: boolean): Value {
  if (sizeOf(sizes) > MAX_INDEXED_TAPS)
    unimplemented(`Indices needs a window of at most ${MAX_INDEXED_TAPS} elements.`);
  const rank = x.shape.length;
  const lengths = x.shape.slice(2);
  const planes = range(x.shape[0] * x.shape[1]).map((plane) => plane * sizeOf(lengths));
  const origin = padRank(g, g.constant(planes, x.shape.slice(0, 2), 'i32'), rank);
  let taps = [{ element: x, position: origin, inside: g.scalar(true, 'bool') }];
  lengths.forEach((length, i) => {
    const step = sizeOf(columnMajor ? lengths.slice(0, i) : lengths.slice(i + 1));
    const alongAxis = (list: Value): Value => padRank(g, list, lengths.length - i);
    const choices = range(sizes[i]).map((tap) => {
      const first = tap * window.dilations[i] - window.padding[i][0];
      const wanted = range(y.shape[2 + i]).map((o) => first + o * window.strides[i]);
      const held = wanted.map((at) => clamp(at, 0, length - 1));
      const real = wanted.map((at, o) => at === held[o]);
      return { source: g.constant(held, undefined, 'i32'), real: g.constant(real, undefined, 'bool') };
    });
    taps = taps.flatMap(({ element, position, inside }) =>
      choices.map(({ source, real }) => ({
        element: g.gather(element, source, 2 + i),
        position: g.add(position, alongAxis(g.mul(source, step))),
        inside: g.and(inside, alongAxis(real)),
      })),
    );
  });
  const found = taps.reduceRight(
    (later, { element, position, inside }) =>
      g.select(g.and(inside, g.or(g.equal(element, y), g.isNaN(element))), position, later),
    origin,
  );
  return g.convert(found, 'i64');
}

export const GlobalAveragePool = unary(1, (g, x) => g.reduceMean(x, spatialAxes(x.shape), { keepDims: true }));
export const GlobalMaxPool = unary(1, (g, x) => g.reduceMax(x, spatialAxes(x.shape), { keepDims: true }));

/** The p-norm of whatever `sum` adds up. */
function norm(g: Subgraph, x: Value, p: number, sum: (powers: Value) => Value): Value {
  if (p < 1) invalid(`p must be at least 1, not ${p}.`);
  return inWideFloats(g, [x], (x) => g.pow(sum(g.pow(g.abs(x), p)), 1 / p));
}

export const LpPool = form({
  since: 2,
  inputs: 1,
  attributes: { ...poolAttributes, p: optional(int, 2) },
  lower: (g, [x], attributes) =>
    withWindow(g, x, attributes, ({ ceil, strides, dilations, padding }) => {
      const sizes = attributes.kernel_shape;
      // A last window that hangs over the end gets padding, so that every mean is over the same count.
      const extended = padding.map(([before, after], i): [number, number] => {
        const slack = before + x.shape[2 + i] + after - (sizes[i] - 1) * dilations[i] - 1;
        const last = Math.ceil(slack / strides[i]) * strides[i];
        return [before, ceil && last < before + x.shape[2 + i] ? after + last - slack : after];
      });
      const options = { strides, dilations, padding: extended, countPadding: true };
      const sum = (powers: Value): Value => g.mul(g.averagePool(powers, sizes, options), sizeOf(sizes));
      return [channelsLast(g, x, (x) => norm(g, x, attributes.p, sum))];
    }),
});

export const GlobalLpPool = form({
  since: 2,
  inputs: 1,
  attributes: { p: optional(int, 2) },
  lower: (g, [x], { p }) => norm(g, x, p, (powers) => g.reduceSum(powers, spatialAxes(x.shape), { keepDims: true })),
});
