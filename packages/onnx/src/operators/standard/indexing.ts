import { type Dim, dim, type Dims, type Subgraph, type Value } from '@heddle/xnn-fusion';
import { invalid, showList } from '../../errors.js';
import { flag, int, ints, optional } from '../attributes.js';
import { form } from '../operator.js';
import { asRows, rowsOf } from '../support/flat-indices.js';
import { integersOf, numberOf, sizesOf } from '../support/shape-inputs.js';
import { axesOf, axisOf, clampSize, padRank, range } from '../support/shapes.js';
import { checkTableLength, iota } from '../support/tables.js';

export const Gather = form({
  since: 1,
  inputs: 2,
  attributes: { axis: optional(int, 0) },
  picksElements: true,
  lower: (g, [x, indices], { axis }) => g.gather(x, indices, axis),
});

export const GatherElements = form({
  since: 11,
  inputs: 2,
  attributes: { axis: optional(int, 0) },
  lower: (g, [x, indices], { axis }) => g.gatherElements(x, indices, axis),
});

function slice(g: Subgraph, x: Value, starts: Dims, ends: Dims, axes?: number[], steps?: number[]): Value {
  if ([ends, axes, steps].some((list) => list && list.length !== starts.length)) {
    invalid('starts, ends, axes and steps must have the same length.');
  }
  const firsts = x.dims.map((): Dim => 0);
  const strides = x.dims.map(() => 1);
  const sizes = [...x.dims];
  axesOf(axes ?? range(starts.length), x.shape.length).forEach((axis, i) => {
    const length = x.dims[axis];
    const step = steps?.[i] ?? 1;
    if (step === 0) invalid('a step cannot be 0.');
    const [start, end] = [starts[i], ends[i]].map((at) => (dim.isAtLeast(at, 0) ? at : dim.add(at, length)));
    const last = step > 0 ? length : dim.sub(length, 1);
    firsts[axis] = clampSize(start, 0, last);
    strides[axis] = step;
    const distance = dim.sub(clampSize(end, step > 0 ? 0 : -1, last), firsts[axis]);
    sizes[axis] = dim.max(dim.ceilDiv(dim.mul(distance, Math.sign(step)), Math.abs(step)), 0);
  });
  return g.slice(x, firsts, sizes, strides);
}

export const Slice = [
  form({
    since: 1,
    inputs: 1,
    attributes: { starts: ints, ends: ints, axes: optional(ints) },
    lower: (g, [x], { starts, ends, axes }) => slice(g, x, starts, ends, axes),
  }),
  form({
    since: 10,
    inputs: [3, 5],
    shapeInputs: [1, 2, 3, 4],
    lower: (g, [x, starts, ends, axes, steps]) =>
      slice(g, x, sizesOf(g, starts), sizesOf(g, ends), axes && integersOf(g, axes), steps && integersOf(g, steps)),
  }),
];

export const GatherND = form({
  since: 11,
  inputs: 2,
  attributes: { batch_dims: optional(int, 0) },
  lower(g, [x, indices], { batch_dims: batched }) {
    const batch = x.dims.slice(0, batched);
    const named = batched + (indices.shape.at(-1) ?? Infinity);
    if (batched < 0 || named > x.dims.length || !dim.equalLists(batch, indices.dims.slice(0, -1).slice(0, batched))) {
      invalid(`indices of ${showList(indices.shape)} do not suit ${showList(x.shape)} with batch_dims ${batched}.`);
    }
    return g.gather(asRows(g, x, named), rowsOf(g, x, indices, batched));
  },
});

function topK(g: Subgraph, x: Value, k: number, options: { axis: number; largest?: boolean }): Value[] {
  const { values, indices } = g.topK(x, k, options);
  return [values, g.convert(indices, 'i64')];
}

export const TopK = [
  form({
    since: 1,
    inputs: 1,
    outputs: 2,
    attributes: { axis: optional(int, -1), k: int },
    lower: (g, [x], { axis, k }) => topK(g, x, k, { axis }),
  }),
  form({
    since: 10,
    inputs: 2,
    outputs: 2,
    shapeInputs: [1],
    // Without `sorted` any order will do, the sorted one included.
    attributes: { axis: optional(int, -1), largest: flag(true), sorted: flag(true) },
    lower: (g, [x, k], { axis, largest }) => topK(g, x, numberOf(g, k, 'K'), { axis, largest }),
  }),
];

const oneHot = (since: number, wrapsNegatives: boolean) =>
  form({
    since,
    inputs: 3,
    shapeInputs: [1],
    attributes: { axis: optional(int, -1) },
    lower(g, [indices, depthInput, values], attributes) {
      const axis = axisOf(attributes.axis, indices.dims.length + 1);
      const depth = numberOf(g, g.convert(depthInput, 'i64'), 'depth');
      if (depth < 1) invalid(`depth must be at least 1, not ${depth}.`);
      if (String(values.shape) !== '2')
        invalid(`values must be [off, on], and its shape is ${showList(values.shape)}.`);
      checkTableLength(depth);
      const narrow = g.convert(g.clamp(g.convert(indices, 'i64'), -depth - 1, depth), 'i32');
      const wrapped = wrapsNegatives ? g.select(g.less(narrow, 0), g.add(narrow, depth), narrow) : narrow;
      const [off, on] = g.split(values, 2);
      return g.select(g.oneHot(wrapped, depth, { axis, dtype: 'bool' }), on, off);
    },
  });

export const OneHot = [oneHot(9, false), oneHot(11, true)];

export const Trilu = form({
  since: 14,
  inputs: [1, 2],
  attributes: { upper: flag(true) },
  lower(g, [x, k], { upper }) {
    if (x.shape.length < 2) invalid(`the input must have at least two axes, and it is ${showList(x.shape)}.`);
    const [rows, columns] = x.dims.slice(-2);
    const [low, high] = [dim.mul(rows, -1), columns].map((bound) => g.sizes([bound], [], k?.dtype));
    const shift = k ? g.convert(g.clamp(g.reshape(k, []), low, high), 'i32') : 0;
    const diagonal = g.add(padRank(g, iota(g, rows), 2), shift);
    const kept = (upper ? g.greaterEqual : g.lessEqual)(iota(g, columns), diagonal);
    return g.select(kept, x, g.scalar(0, x.dtype));
  },
});
