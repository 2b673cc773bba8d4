// Turns contractions and pooling into the forms that their kernels are best at.
import { bytesOf } from '@heddle/types';
import { type Dim, minus, nominalOf, plus, productOf, sumOf, times } from '../graph/dim.js';
import { isInteger } from '../graph/dtype.js';
import { is, isView, makeNode, type Node, withInputs } from '../graph/node.js';
import type { WindowAxis } from '../graph/ops.js';
import {
  broadcast,
  convert,
  dot,
  map,
  padAxis,
  positionsUpTo,
  reduce,
  reshape,
  scalar,
  sizes,
  slice,
  swapLast,
  zeros,
} from '../graph/primitives.js';
import { decide, isAtLeast, pin } from '../graph/scope.js';
import { range } from '../graph/shape.js';
import { foldConstant, isLiteral } from '../interpreter/evaluate.js';
import { identityOf } from '../interpreter/reductions.js';
import { fitsLane } from '../kernels/lanes.js';
import { rule, type Rule } from './pass.js';

/** Past this much padding, the tiles along the border, which each have code of their own, are too many or too large. */
const WIDEST_IMPLICIT_PADDING = 12;

/** A reduction down columns with at most this many results has too few items to share among threads. */
const FEW_COLUMNS = 128;
/** Such a reduction is done in parts if it reads at least this many elements. */
const LONG_REDUCTION = 2 ** 17;
/** The most parts to cut it into. Their number must divide the length of its axis. */
const MOST_PARTS = 32;

/** A minimum or maximum over several axes is done in parts from this many elements on. */
const LONG_EXTREME = 2 ** 14;

/** How far the last window reaches past the end of the input. It is negative if it stops short. */
export const overhang = ({ size, stride, dilation, before }: WindowAxis, input: Dim, output: Dim): Dim =>
  minus(plus(times(minus(output, 1), stride), (size - 1) * dilation + 1 - before), input);

const hasWidePadding = (axis: WindowAxis, input: Dim, output: Dim): boolean =>
  axis.before > WIDEST_IMPLICIT_PADDING || !isAtLeast(WIDEST_IMPLICIT_PADDING, overhang(axis, input, output));

const lastAxisMoves = (x: Node): boolean => is(x, 'transpose') && x.op.order.at(-1) !== x.dims.length - 1;

function isZeros(x: Node): boolean {
  while (isView(x)) [x] = x.inputs;
  return isLiteral(x) && foldConstant(x)[0] === 0;
}

export const loweringRules: readonly Rule[] = [
  // convolution(pad(x) with zeros) -> convolution(x) with more padding of its own
  rule('padding into the window', ['convolution'], ({ op, inputs: [x, filter], dtype, dims: shape }) => {
    if (!is(x, 'concatenate') || (x.op.axis !== 1 && x.op.axis !== 2)) return undefined;
    const { axis } = x.op;
    const [inner, ...others] = x.inputs.filter((part) => !isZeros(part));
    if (!inner || others.length > 0) return undefined;
    const added = sumOf(x.inputs.slice(0, x.inputs.indexOf(inner)).map((part) => part.dims[axis]));
    if (typeof added !== 'number') return undefined;
    const widened = { ...op.window[axis - 1], before: op.window[axis - 1].before + added };
    if (hasWidePadding(widened, inner.dims[axis], shape[axis])) return undefined;
    const window = axis === 1 ? ([widened, op.window[1]] as const) : ([op.window[0], widened] as const);
    return makeNode({ ...op, window }, [inner, filter], dtype, shape);
  }),

  // convolution with a 1x1 filter -> dot
  rule('pointwise convolution', ['convolution'], ({ op: { window, groups }, inputs: [x, filter], dims: shape }) => {
    const isPlain = (axis: WindowAxis, i: number): boolean =>
      axis.size === 1 && axis.before === 0 && isAtLeast(0, overhang(axis, x.dims[i + 1], shape[i + 1]));
    if (groups !== 1 || !window.every(isPlain)) return undefined;
    const pixels = slice(x, [0, 0, 0, 0], [1, window[0].stride, window[1].stride, 1], shape.with(3, x.dims[3]));
    return dot(pixels, reshape(filter, filter.dims.slice(2)));
  }),

  // depthwise convolution with several outputs for each channel -> one over repeated channels
  rule('repeat channels', ['convolution'], ({ op, inputs: [x, filter], dtype, dims: shape }) => {
    if (op.groups === 1 || filter.dims[2] !== 1 || op.groups === shape[3]) return undefined;
    const groups = pin(shape[3]);
    const repeated = broadcast(reshape(x, [...x.dims, 1]), [...x.dims, groups / op.groups]);
    return makeNode({ ...op, groups }, [reshape(repeated, x.dims.with(3, shape[3])), filter], dtype, shape);
  }),

  // window(x, wide padding) -> window(pad(x))
  rule('explicit padding', ['convolution', 'pool'], ({ op, inputs, dtype, dims: shape }) => {
    const [x] = inputs;
    const [down, across] = op.window;
    if (!hasWidePadding(across, x.dims[2], shape[2])) return undefined;
    const after = Math.max(decide(overhang(across, x.dims[2], shape[2])), 0);
    const fill = scalar(identityOf(op.kind === 'pool' ? op.fn : 'sum', dtype), dtype);
    const window = [down, { ...across, before: 0 }] as const;
    return makeNode({ ...op, window }, inputs.with(0, padAxis(x, 2, across.before, after, fill)), dtype, shape);
  }),

  // pool(narrow integers) -> convert(pool that gives i32); a window that is all padding gives the type's least value
  rule('widen pooling', ['pool'], ({ op, inputs: [x], dtype, dims: shape }, context) => {
    if (!isInteger(dtype) || bytesOf(dtype) >= 4) return undefined;
    const pooled = context.rewrite(makeNode(op, [x], 'i32', shape));
    return convert(op.fn === 'max' ? map('max', [pooled, scalar(identityOf('max', dtype), 'i32')]) : pooled, dtype);
  }),

  // reduce(x) -> reduce(reduce(parts of x)), where there are too few results to share among threads
  rule('reduce in parts', ['reduce'], ({ op: { fn, axes }, inputs: [x], dims: shape }) => {
    // A reduction along the last axis has an item for each result. Any other takes a few vectors of results in each
    // item.
    const isRow = axes[axes.length - 1] === shape.findLastIndex((_, axis) => x.dims[axis] !== 1);
    const hasFewResults = isRow ? productOf(shape) === 1 : isAtLeast(FEW_COLUMNS, productOf(shape));
    const [first, ...others] = axes;
    // Elementwise work before a reduction fuses with it, which the reshape below would prevent. So that case is left
    // alone.
    if (!hasFewResults || !fitsLane(x.dtype) || (others.length === 0 && is(x, 'map'))) return undefined;
    // A minimum or maximum is the same in any order, so it can go by the nominal size and add no guard. That holds only
    // over several axes, where the reduction of each row may then join the kernel that makes the row.
    const isExtreme = fn === 'max' || fn === 'min';
    const size = productOf(x.dims);
    if (!(isExtreme && others.length > 0 ? nominalOf(size) >= LONG_EXTREME : isAtLeast(size, LONG_REDUCTION)))
      return undefined;
    if (others.length > 0) return reduce(fn, reduce(fn, x, others), [first]);
    if (typeof x.dims[first] !== 'number' && isExtreme) return undefined;
    const length = pin(x.dims[first]);
    const parts = range(MOST_PARTS + 1).findLast((count) => length % count === 0) as number;
    if (parts === 1) return undefined;
    const cut = reshape(x, x.dims.toSpliced(first, 1, parts, length / parts));
    return reshape(reduce(fn, reduce(fn, cut, [first + 1]), [first]), shape);
  }),

  // topIndices(x, 1) -> min(position, where x is its maximum or NaN)
  rule('position of the maximum', ['topIndices'], ({ inputs: [x], dims: shape }) => {
    const axis = shape.length - 1;
    if (shape[axis] !== 1 || !fitsLane(x.dtype) || x.dtype === 'bool') return undefined;
    const length = x.dims[axis];
    const isBest = map('or', [map('equal', [x, reduce('max', x, [axis])]), map('not', [map('equal', [x, x])])]);
    return reduce('min', map('select', [isBest, positionsUpTo(length), sizes([length], [], 'i32')]), [axis]);
  }),

  // topIndices(x) -> topIndices(i32 that are in the same order)
  rule('top of keys', ['topIndices'], (node) => {
    const [x] = node.inputs;
    if (x.dtype === 'i32' || !fitsLane(x.dtype)) return undefined;
    return withInputs(node, [map(x.dtype === 'f32' ? 'orderKey' : 'convert', [x], 'i32')]);
  }),

  // dot(a, b) -> sum(a * b), for the types that no vector has
  rule('product of scalars', ['dot'], ({ inputs: [a, b], dtype, dims: shape }) => {
    if (fitsLane(dtype)) return undefined;
    if (a.dims.at(-1) === 0) return zeros({ dtype, dims: shape });
    const columns = swapLast(b);
    const products = map('mul', [
      reshape(a, a.dims.toSpliced(-1, 0, 1)),
      reshape(columns, columns.dims.toSpliced(-2, 0, 1)),
    ]);
    return reshape(reduce('sum', products, [products.dims.length - 1]), shape);
  }),

  // dot(rows, one column) -> sum(rows * column), which runs along the rows as they lie
  rule('matrix by vector', ['dot'], ({ inputs: [a, b], dims: shape }) => {
    const [m, n] = shape.slice(-2);
    const isRows = n === 1 || (m === 1 && !b.isConstant && lastAxisMoves(b));
    if (!isRows || a.dims.at(-1) === 0) return undefined;
    const products = map('mul', [a, swapLast(b)]);
    return reshape(reduce('sum', products, [products.dims.length - 1]), shape);
  }),
];
