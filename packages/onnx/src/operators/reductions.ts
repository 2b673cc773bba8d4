import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { flag, ints, optional } from './attributes.js';
import { form, type Operator } from './operator.js';
import { integersOf } from './shapes.js';

type Reduce = (g: Subgraph, x: Value, axes: readonly number[] | undefined, options: { keepDims: boolean }) => Value;

/** The axes are an attribute at first, and an input from the opset `axesAsInput`. None means all. */
const reduction = (axesAsInput: number, reduce: Reduce): Operator => [
  form({
    since: 1,
    inputs: 1,
    attributes: { axes: optional(ints, []), keepdims: flag(true) },
    lower: (g, [x], { axes, keepdims }) => reduce(g, x, axes.length > 0 ? axes : undefined, { keepDims: keepdims }),
  }),
  form({
    since: axesAsInput,
    inputs: [1, 2],
    shapeInputs: [1],
    attributes: { keepdims: flag(true), noop_with_empty_axes: flag(false) },
    lower(g, [x, given], { keepdims, noop_with_empty_axes }) {
      const axes = given ? integersOf(g, given) : [];
      return reduce(g, x, axes.length > 0 || noop_with_empty_axes ? axes : undefined, { keepDims: keepdims });
    },
  }),
];

export const ReduceSum = reduction(13, (g, ...rest) => g.reduceSum(...rest));
export const ReduceMean = reduction(18, (g, ...rest) => g.reduceMean(...rest));
export const ReduceProd = reduction(18, (g, ...rest) => g.reduceProduct(...rest));
export const ReduceL1 = reduction(18, (g, x, ...rest) => g.reduceSum(g.abs(x), ...rest));
export const ReduceSumSquare = reduction(18, (g, x, ...rest) => g.reduceSum(g.square(x), ...rest));
export const ReduceL2 = reduction(18, (g, x, ...rest) => g.sqrt(g.reduceSum(g.square(x), ...rest)));
export const ReduceLogSum = reduction(18, (g, ...rest) => g.log(g.reduceSum(...rest)));

/** The extremes also order booleans, false before true. */
const extreme = (fn: 'reduceMax' | 'reduceMin'): Operator =>
  reduction(18, (g, x, ...rest) => g.convert(g[fn](x.dtype === 'bool' ? g.convert(x, 'u8') : x, ...rest), x.dtype));

export const ReduceMax = extreme('reduceMax');
export const ReduceMin = extreme('reduceMin');
