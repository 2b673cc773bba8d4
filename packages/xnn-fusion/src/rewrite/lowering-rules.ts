// Turns contractions and pooling into the forms that their kernels are best at.
import { bytesOf, isInteger } from '../graph/dtype.js';
import { is, isView, makeNode, type Node, type WindowAxis } from '../graph/node.js';
import {
  broadcast,
  convert,
  dot,
  literal,
  map,
  padAxis,
  reduce,
  reshape,
  scalar,
  slice,
  swapLast,
} from '../graph/primitives.js';
import { range, sizeOf } from '../graph/shape.js';
import { foldConstant } from '../interpreter/evaluate.js';
import { identityOf } from '../interpreter/ops.js';
import { fitsLane } from '../kernels/lanes.js';
import { type Rule, rule } from './pass.js';

/** Past this much padding, the tiles along the border, which each have code of their own, are too many or too large. */
const WIDEST_IMPLICIT_PADDING = 12;

const [FEW_COLUMNS, LONG_REDUCTION, MOST_PARTS] = [128, 2 ** 17, 32];

/** How far the last window reaches past the end of the input. */
const overhang = ({ size, stride, dilation, before }: WindowAxis, input: number, output: number): number =>
  Math.max((output - 1) * stride + (size - 1) * dilation + 1 - before - input, 0);

const lastAxisMoves = (x: Node): boolean => is(x, 'transpose') && x.op.order.at(-1) !== x.shape.length - 1;

function isZeros(x: Node): boolean {
  while (isView(x)) [x] = x.inputs;
  return x.isConstant && sizeOf(x.shape) === 1 && foldConstant(x)[0] === 0;
}

export const loweringRules: readonly Rule[] = [
  // convolution(pad(x) with zeros) -> convolution(x) with more padding of its own
  rule('padding into the window', ['convolution'], ({ op, inputs: [x, filter], dtype, shape }) => {
    if (!is(x, 'concatenate') || (x.op.axis !== 1 && x.op.axis !== 2)) return undefined;
    const { axis } = x.op;
    const [inner, ...others] = x.inputs.filter((part) => !isZeros(part));
    if (!inner || others.length > 0) return undefined;
    const added = x.inputs.slice(0, x.inputs.indexOf(inner)).reduce((sum, part) => sum + part.shape[axis], 0);
    const widened = { ...op.window[axis - 1], before: op.window[axis - 1].before + added };
    if (Math.max(widened.before, overhang(widened, inner.shape[axis], shape[axis])) > WIDEST_IMPLICIT_PADDING)
      return undefined;
    const window = axis === 1 ? ([widened, op.window[1]] as const) : ([op.window[0], widened] as const);
    return makeNode({ ...op, window }, [inner, filter], dtype, shape);
  }),

  // convolution with a 1x1 filter -> dot
  rule('pointwise convolution', ['convolution'], ({ op: { window, groups }, inputs: [x, filter], shape }) => {
    const isPlain = (axis: WindowAxis, i: number): boolean =>
      axis.size === 1 && axis.before === 0 && overhang(axis, x.shape[i + 1], shape[i + 1]) === 0;
    if (groups !== 1 || !window.every(isPlain)) return undefined;
    const pixels = slice(x, [0, 0, 0, 0], [1, window[0].stride, window[1].stride, 1], shape.with(3, x.shape[3]));
    return dot(pixels, reshape(filter, filter.shape.slice(2)));
  }),

  // depthwise convolution with several outputs for each channel -> one over repeated channels
  rule('repeat channels', ['convolution'], ({ op, inputs: [x, filter], dtype, shape }) => {
    if (op.groups === 1 || filter.shape[2] !== 1 || op.groups === shape[3]) return undefined;
    const repeated = broadcast(reshape(x, [...x.shape, 1]), [...x.shape, shape[3] / op.groups]);
    return makeNode({ ...op, groups: shape[3] }, [reshape(repeated, x.shape.with(3, shape[3])), filter], dtype, shape);
  }),

  // window(x, wide padding) -> window(pad(x))
  rule('explicit padding', ['convolution', 'pool'], ({ op, inputs, dtype, shape }) => {
    const [x] = inputs;
    const [lines, rows] = op.window;
    const after = overhang(rows, x.shape[2], shape[2]);
    if (Math.max(rows.before, after) <= WIDEST_IMPLICIT_PADDING) return undefined;
    const fill = scalar(identityOf(op.kind === 'pool' ? op.fn : 'sum', dtype), dtype);
    const window = [lines, { ...rows, before: 0 }] as const;
    return makeNode({ ...op, window }, inputs.with(0, padAxis(x, 2, rows.before, after, fill)), dtype, shape);
  }),

  // pool(narrow integers) -> convert(pool(i32)); a window that is all padding gives the type's least value
  rule('widen pooling', ['pool'], ({ op, inputs: [x], dtype, shape }, context) => {
    if (!isInteger(dtype) || bytesOf(dtype) >= 4) return undefined;
    const pooled = context.rewrite(makeNode(op, [convert(x, 'i32')], 'i32', shape));
    return convert(op.fn === 'max' ? map('max', [pooled, scalar(identityOf('max', dtype), 'i32')]) : pooled, dtype);
  }),

  // reduce(x) -> reduce(reduce(parts of x)), where there are too few results to share among threads
  rule('reduce in parts', ['reduce'], ({ op: { fn, axes }, inputs: [x], shape }) => {
    // Results that lie side by side are taken a few vectors at a time, as one item.
    const isRow = axes[axes.length - 1] === shape.findLastIndex((_, axis) => x.shape[axis] > 1);
    if (sizeOf(shape) > (isRow ? 1 : FEW_COLUMNS) || sizeOf(x.shape) < LONG_REDUCTION || !fitsLane(x.dtype))
      return undefined;
    const [first, ...others] = axes;
    if (others.length > 0) return reduce(fn, reduce(fn, x, others), [first]);
    // The reshape would part the reduction from the elementwise work that it can otherwise absorb.
    const parts = range(MOST_PARTS + 1).findLast((count) => x.shape[first] % count === 0) as number;
    if (parts === 1 || is(x, 'map')) return undefined;
    const cut = reshape(x, x.shape.toSpliced(first, 1, parts, x.shape[first] / parts));
    return reshape(reduce(fn, reduce(fn, cut, [first + 1]), [first]), shape);
  }),

  // topIndices(x, 1) -> min(position, where x is its maximum or NaN)
  rule('position of the maximum', ['topIndices'], ({ inputs: [x], shape }) => {
    const axis = shape.length - 1;
    if (shape[axis] !== 1 || !fitsLane(x.dtype) || x.dtype === 'bool') return undefined;
    const length = x.shape[axis];
    const isBest = map('or', [map('equal', [x, reduce('max', x, [axis])]), map('not', [map('equal', [x, x])])]);
    const positions = literal({ dtype: 'i32', shape: [length], data: Int32Array.from(range(length)) });
    return reduce('min', map('select', [isBest, positions, scalar(length, 'i32')]), [axis]);
  }),

  // dot(rows, one column) -> sum(rows * column), which runs along the rows as they lie
  rule('matrix by vector', ['dot'], ({ inputs: [a, b], shape }) => {
    const [m, n] = shape.slice(-2);
    const isRows = n === 1 || (m === 1 && !b.isConstant && lastAxisMoves(b));
    if (!isRows || a.shape.at(-1) === 0) return undefined;
    const products = map('mul', [a, swapLast(b)]);
    return reshape(reduce('sum', products, [products.shape.length - 1]), shape);
  }),
];
