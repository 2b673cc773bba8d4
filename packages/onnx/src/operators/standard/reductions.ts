import { dim, type Subgraph, type Value } from '@heddle/xnn-fusion';
import { flag, int, ints, optional } from '../attributes.js';
import { form, type Operator } from '../operator.js';
import { inFloats } from '../support/floats.js';
import { integersOf } from '../support/shape-inputs.js';
import { axisOf, distinctAxes, reverse } from '../support/shapes.js';

type Reduce = (g: Subgraph, x: Value, axes: readonly number[] | undefined, options: { keepDims: boolean }) => Value;

/** The axes are an attribute at first, and an input from the opset `axesAsInput`. None means all. */
const reduction = (axesAsInput: number, reduce: Reduce): Operator => [
  form({
    since: 1,
    inputs: 1,
    attributes: { axes: optional(ints, []), keepdims: flag(true) },
    lower: (g, [x], { axes, keepdims }) =>
      reduce(g, x, axes.length > 0 ? distinctAxes(axes, x.shape.length) : undefined, { keepDims: keepdims }),
  }),
  form({
    since: axesAsInput,
    inputs: [1, 2],
    shapeInputs: [1],
    attributes: { keepdims: flag(true), noop_with_empty_axes: flag(false) },
    lower(g, [x, given], { keepdims, noop_with_empty_axes }) {
      const axes = given ? distinctAxes(integersOf(g, given), x.shape.length) : [];
      return reduce(g, x, axes.length > 0 || noop_with_empty_axes ? axes : undefined, { keepDims: keepdims });
    },
  }),
];

const floatReduction = (reduce: Reduce): Operator =>
  reduction(18, (g, x, ...rest) => inFloats(g, x, (x) => reduce(g, x, ...rest)));

export const ReduceSum = reduction(13, (g, ...rest) => g.reduceSum(...rest));
export const ReduceMean = reduction(18, (g, ...rest) => g.reduceMean(...rest));
export const ReduceProd = reduction(18, (g, ...rest) => g.reduceProduct(...rest));
export const ReduceL1 = reduction(18, (g, x, ...rest) => g.reduceSum(g.abs(x), ...rest));
export const ReduceSumSquare = reduction(18, (g, x, ...rest) => g.reduceSum(g.square(x), ...rest));
export const ReduceL2 = floatReduction((g, x, ...rest) => g.sqrt(g.reduceSum(g.square(x), ...rest)));
export const ReduceLogSum = floatReduction((g, ...rest) => g.log(g.reduceSum(...rest)));

/** The extremes also order booleans, false before true. */
const extreme = (fn: 'reduceMax' | 'reduceMin'): Operator =>
  reduction(18, (g, x, ...rest) => g.convert(g[fn](x.dtype === 'bool' ? g.convert(x, 'u8') : x, ...rest), x.dtype));

export const ReduceMax = extreme('reduceMax');
export const ReduceMin = extreme('reduceMin');

export const ReduceLogSumExp = floatReduction((g, ...rest) => g.reduceLogSumExp(...rest));

const position = (fn: 'argMax' | 'argMin'): Operator =>
  form({
    since: 1,
    inputs: 1,
    attributes: { axis: optional(int, 0), keepdims: flag(true), select_last_index: flag(false) },
    lower(g, [x], { axis, keepdims: keepDims, select_last_index }) {
      const at = axisOf(axis, x.shape.length);
      if (!select_last_index) return g.convert(g[fn](x, at, { keepDims }), 'i64');
      const last = g.sizes([dim.sub(x.dims[at], 1)], []);
      return g.convert(g.sub(last, g[fn](reverse(g, x, at), at, { keepDims })), 'i64');
    },
  });

export const ArgMax = position('argMax');
export const ArgMin = position('argMin');
