// Operators that write where indices say.
import type { Shape } from '@heddle/types';
import { dim, type Dims, type Subgraph, type Value } from '@heddle/xnn-fusion';
import { invalid, showList } from '../../errors.js';
import { choice, int, ints, optional } from '../attributes.js';
import { form } from '../operator.js';
import { coordinatesOf, layoutOf } from '../support/positions.js';
import { asRows, checkedIndices, rowsOf, writeRows } from '../support/flat-indices.js';
import { sizesOf } from '../support/shape-inputs.js';
import { axisOf, haveOneShape, padRank, sliceAxis } from '../support/shapes.js';
import { iota } from '../support/tables.js';
import { resolveWindow, type Window } from '../support/window.js';

const reduction = choice('none', 'add', 'mul', 'max', 'min');
type Reduction = ReturnType<typeof reduction.read>;

/** Scatters into `x` with its first `axes` axes flattened into one. For booleans, add means or, and mul means and. */
function scatterRows(g: Subgraph, x: Value, axes: number, rows: Value, updates: Value, how: Reduction): Value {
  if (updates.dtype !== x.dtype) invalid(`the data is ${x.dtype}, and the updates are ${updates.dtype}.`);
  const isLogic = x.dtype === 'bool' && how !== 'none';
  const combine = how === 'none' ? 'copy' : !isLogic ? how : how === 'add' || how === 'max' ? 'max' : 'min';
  const [table, values] = [asRows(g, x, axes), updates].map((y) => (isLogic ? g.convert(y, 'u8') : y));
  return g.reshape(g.convert(g.scatter(table, rows, values, { combine }), x.dtype), x.dims);
}

function scatterElements(g: Subgraph, [x, indices, updates]: readonly Value[], along: number, how: Reduction): Value {
  const rank = x.dims.length;
  const axis = axisOf(along, rank);
  const { dims } = indices;
  if (!haveOneShape(indices, updates)) {
    invalid(`the indices are ${showList(dims)}, and the updates are ${showList(updates.dims)}.`);
  }
  if (dims.length !== rank || dims.some((size, i) => i !== axis && !dim.isAtLeast(x.dims[i], size))) {
    invalid(`indices of shape ${showList(dims)} do not fit in ${showList(x.dims)}.`);
  }
  const rows = x.dims.reduce<Value>(
    (outer, length, i) => {
      const at = i === axis ? checkedIndices(g, indices, length) : padRank(g, iota(g, dims[i]), rank - i);
      return g.add(g.mul(outer, g.sizes([length], [])), at);
    },
    g.scalar(0, 'i32'),
  );
  return scatterRows(g, x, rank, rows, updates, how);
}

export const Scatter = form({
  since: 9,
  inputs: 3,
  attributes: { axis: optional(int, 0) },
  lower: (g, inputs, { axis }) => scatterElements(g, inputs, axis, 'none'),
});

export const ScatterElements = form({
  since: 11,
  inputs: 3,
  attributes: { axis: optional(int, 0), reduction },
  lower: (g, inputs, { axis, reduction }) => scatterElements(g, inputs, axis, reduction),
});

export const ScatterND = form({
  since: 11,
  inputs: 3,
  attributes: { reduction },
  lower(g, [x, indices, updates], { reduction }) {
    const depth = indices.shape.at(-1) ?? Infinity;
    if (
      depth > x.dims.length ||
      !dim.equalLists(updates.dims, [...indices.dims.slice(0, -1), ...x.dims.slice(depth)])
    ) {
      invalid(
        `indices of ${showList(indices.dims)} and updates of ${showList(updates.dims)} do not suit ${showList(x.dims)}.`,
      );
    }
    return scatterRows(g, x, depth, rowsOf(g, x, indices), updates, reduction);
  },
});

export const TensorScatter = form({
  since: 24,
  inputs: [2, 3],
  attributes: { axis: optional(int, -2), mode: choice('linear', 'circular') },
  lower(g, [cache, update, given], attributes) {
    const axis = axisOf(attributes.axis, cache.dims.length);
    const [[batch], length, count] = [cache.dims, cache.dims[axis], update.dims[axis] ?? 0];
    if (axis === 0 || !dim.isAtLeast(length, count) || !dim.equalLists(update.dims, cache.dims.with(axis, count))) {
      invalid(`an update of ${showList(update.dims)} does not suit axis ${axis} of ${showList(cache.dims)}.`);
    }
    if (given && !dim.equal(dim.product(given.dims), batch)) {
      invalid(`write_indices must have ${dim.show(batch)} entries, not ${showList(given.dims)}.`);
    }
    const starts = given ? g.reshape(g.convert(given, 'i64'), [batch]) : g.scalar(0, 'i64');
    const end = g.sizes([length], [], 'i64');
    // A negative start becomes one past the end, which is refused like any other that is out of range.
    const first = g.select(
      g.less(starts, 0),
      end,
      attributes.mode === 'linear' ? g.min(starts, end) : g.rem(starts, end),
    );
    const from = padRank(g, g.convert(first, 'i32'), 2);
    const [positions, size] = [g.add(from, iota(g, count)), g.sizes([length], [])];
    const wraps = g.and(g.less(from, size), g.greaterEqual(positions, size));
    const wrapped = attributes.mode === 'linear' ? positions : g.select(wraps, g.sub(positions, size), positions);
    return writeRows(g, cache, axis, checkedIndices(g, wrapped, length), update);
  },
});

/** Whether each of some positions in a tensor of this shape lies under the window of its own element of `x`. */
function areUnderWindows(
  g: Subgraph,
  positions: Value,
  shape: Dims,
  x: Value,
  sizes: Shape,
  { strides, padding }: Window,
): Value {
  const spatial = (of: Value, dims: Dims): Value =>
    sliceAxis(g, coordinatesOf(g, of, layoutOf(g, dims)), 0, 2, sizes.length);
  const column = (list: readonly number[]): Value => g.constant(list, [list.length, 1], 'i32');
  const starts = g.sub(
    g.mul(spatial(iota(g, positions.dims[0]), x.dims), column(strides)),
    column(padding.map(([before]) => before)),
  );
  const taps = g.sub(spatial(positions, shape), starts);
  const isInside = g.and(
    g.and(g.greaterEqual(taps, 0), g.less(taps, column(sizes))),
    g.less(positions, g.sizes([dim.product(shape)], [])),
  );
  return g.convert(g.reduceMin(g.convert(isInside, 'i32')), 'bool');
}

export const MaxUnpool = form({
  since: 9,
  inputs: [2, 3],
  shapeInputs: [2],
  attributes: { kernel_shape: ints, pads: optional(ints), strides: optional(ints) },
  lower(g, [x, indices, outputShape], attributes) {
    const sizes = attributes.kernel_shape;
    const window = resolveWindow(x.dims, sizes, { ...attributes, auto_pad: 'NOTSET', dilations: [] });
    const lengths = window.padding.map(([before, after], i) =>
      dim.add(dim.mul(dim.sub(x.dims[2 + i], 1), window.strides[i]), sizes[i] - before - after),
    );
    const inferred = [...x.dims.slice(0, 2), ...lengths];
    const shape = outputShape ? sizesOf(g, outputShape) : inferred;
    if (shape.length !== inferred.length || shape.some((size, i) => !dim.isAtLeast(size, inferred[i]))) {
      invalid(`output_shape is ${showList(shape)}, which cannot hold ${showList(inferred)}.`);
    }
    if (!haveOneShape(indices, x))
      invalid(`the input is ${showList(x.dims)}, and the indices are ${showList(indices.dims)}.`);
    const [values, given] = [x, indices].map((each) => g.reshape(each, [dim.product(x.dims)]));
    let places = given;
    // MaxPool counts its indices within its input, whose shape is output_shape. ONNX's own example counts them within
    // the inferred shape. That reading is taken only where it alone puts every element under its window.
    if (!dim.equalLists(shape, inferred)) {
      const positions = g.convert(given, 'i32');
      const [fitsShape, fitsInferred] = [shape, inferred].map((dims) =>
        areUnderWindows(g, positions, dims, x, sizes, window),
      );
      const strides = g.transpose(sliceAxis(g, layoutOf(g, shape), 0, 0, 1));
      const moved = g.reduceSum(g.mul(coordinatesOf(g, positions, layoutOf(g, inferred)), strides), 0);
      places = g.select(g.and(g.not(fitsShape), fitsInferred), g.convert(moved, given.dtype), given);
    }
    return g.reshape(g.scatter(g.broadcast(g.scalar(0, x.dtype), [dim.product(shape)]), places, values), shape);
  },
});

export const ReverseSequence = form({
  since: 10,
  inputs: 2,
  attributes: { batch_axis: optional(int, 1), time_axis: optional(int, 0) },
  lower(g, [x, lengths], { batch_axis: batchAxis, time_axis: timeAxis }) {
    if (x.dims.length < 2 || String([batchAxis, timeAxis].sort()) !== '0,1') {
      invalid(`batch_axis and time_axis must be the first two axes of ${showList(x.dims)}.`);
    }
    const [batch, steps] = [x.dims[batchAxis], x.dims[timeAxis]];
    if (!dim.equalLists(lengths.dims, [batch]))
      invalid(`sequence_lens must be ${showList([batch])}, not ${showList(lengths.dims)}.`);
    const along = (axis: number, list: Value): Value => padRank(g, list, 2 - axis);
    // The range check would wrap a negative length, so that is replaced by one that is too long, and is refused.
    const past = dim.add(steps, 1);
    const ends = checkedIndices(g, g.select(g.less(lengths, 0), g.sizes([past], [], lengths.dtype), lengths), past);
    const [end, time, item] = [
      along(batchAxis, ends),
      along(timeAxis, iota(g, steps)),
      along(batchAxis, iota(g, batch)),
    ];
    const source = g.select(g.less(time, end), g.sub(g.sub(end, 1), time), time);
    const [outer, inner] = batchAxis === 0 ? [item, source] : [source, item];
    return g.gather(asRows(g, x, 2), g.add(g.mul(outer, g.sizes([x.dims[1]], [])), inner));
  },
});
