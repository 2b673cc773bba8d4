// States a dot, a convolution or a pooling in the one form that the tile kernel has: an output of [...outer, lines,
// rows, columns], in which each element combines a window of the input over some depth. A dot has one line and a 1x1
// window. For a convolution, the rows are the pixels of one line of the image, and the columns are the output channels.
import { bytesOf } from '@heddle/types';
import { asBlocks } from '../graph/affine.js';
import { ceilDiv, type Dim, exactDiv, isSize, nominalOf, productOf, times } from '../graph/dim.js';
import { type Axis, isDense, mergeAxes } from '../graph/layout.js';
import type { Node } from '../graph/node.js';
import type { Window } from '../graph/ops.js';
import { reshape, transpose } from '../graph/primitives.js';
import { exampleOf, isAtLeast, pin } from '../graph/scope.js';
import { permute } from '../graph/shape.js';
import type { Machine } from '../ir/instructions.js';
import { scaleAll } from '../ir/loops.js';
import { formats } from '../kernels/formats.js';
import { byteStrides, type PlanContext, readIf } from './expression.js';
import { packMatrix, type Panels, unpackedPanels } from './pack.js';
import { hasWholeRows, type View, withLayout } from './steps.js';
import type { Untiled } from './tile-shape.js';

/**
 * All that differs between a dot, a convolution and a pooling. `loops` takes the output's axes, with the strides of the
 * operands from 2 on, and gives the kernel's loops.
 */
export interface Form extends Pick<Untiled, 'core' | 'window' | 'depth'> {
  readonly input: View;
  readonly weights: Panels;
  /** The operands after those two: an 8-bit input's zero point, or a block-quantised input's scales and offsets. */
  readonly extras: readonly View[];
  loops(axes: readonly Axis[]): Pick<Untiled, 'outer' | 'lines' | 'rows' | 'columns' | 'input'>;
}

/** An image's axes are swapped only if it is at most about half this wide, and its window is at most this high. */
const NARROW = 7;

/**
 * An input with fewer channels is read in place even if they are whole planes apart. More planes would thrash the
 * cache.
 */
const SHALLOW = 16;

const point = { size: 1, stride: 1, dilation: 1, before: 0 };

const noWindow: Window = [point, point];

/** An axis with the strides of operands 0 and 1, the input and the weights, put in front of the others'. */
const moving = ({ size, strides }: Axis, input: Dim, weights: Dim): Axis => ({
  size,
  strides: [input, weights, ...strides],
});

const runsForward = ({ strides }: View): boolean => strides.every((stride) => exampleOf(stride) >= 0);

/**
 * The depth as the kernel counts it, and the input's stride along that. Some integer formats take 4 bytes of it at a
 * time.
 */
function inSteps({ layout }: Panels, depth: Dim, stride: Dim): [Dim, Dim] {
  const { stepDepth, multiplyAdd } = formats[layout.packing.format];
  return multiplyAdd && stepDepth > 1 ? [ceilDiv(depth, stepDepth), 4] : [depth, stride];
}

/** Whether the kernel loads several neighbouring elements of its input at once, so that the depth must be dense. */
const needsWholeRows = (input: Node, weights: Node): boolean =>
  bytesOf(input.dtype) < 4 || (weights.isConstant && asBlocks(weights) !== undefined);

/** The views of `extras`, with their last axis cut to 1: the kernel moves along that axis itself, block by block. */
const readExtras = (node: Node, context: PlanContext): View[] =>
  node.inputs.slice(2).map((x) => {
    const view = readIf(x, context, hasWholeRows);
    return x.dims.length === 0 ? view : withLayout(view, x.dims.with(-1, 1), view);
  });

export function dotForm(node: Node, context: PlanContext, machine: Machine): Form {
  const [a, b] = node.inputs;
  const rank = node.dims.length;
  const input = readIf(a, context, (view) => runsForward(view) && (hasWholeRows(view) || !needsWholeRows(a, b)));
  const weights = packMatrix(
    b,
    b.dims.length - 2,
    { rows: exactDiv(productOf(node.dims.slice(0, -1)), productOf(b.dims.slice(0, -2))) ?? 1, input: a.dtype },
    context,
    machine,
  );
  const inputStrides = byteStrides(input, rank);
  const batch = b.dims.slice(0, -2);
  const batchView = withLayout(weights.view, batch, {
    offset: 0,
    strides: weights.view.strides.slice(0, batch.length),
  });
  const weightStrides = [...byteStrides(batchView, rank - 2), 0];
  const [depth, depthStride] = inSteps(weights, b.dims[b.dims.length - 2], inputStrides[rank - 1]);
  return {
    core: 'contract',
    window: noWindow,
    depth,
    input,
    weights,
    extras: readExtras(node, context),
    loops(axes) {
      // If the innermost of the other axes shares its weights, it is the rows. Batch axes that also share them merge
      // into it.
      const outer = mergeAxes(axes.slice(0, -1).map((axis, i) => moving(axis, inputStrides[i], weightStrides[i])));
      const columns = moving(axes[rank - 1], 0, 0);
      const single = { size: 1, strides: columns.strides.map(() => 0) };
      const rows = outer.at(-1)?.strides[1] === 0 ? (outer.pop() as Axis) : single;
      const extent = {
        lines: 1,
        rows: rows.size,
        lineStride: 0,
        rowStride: rows.strides[0],
        depthStride,
      };
      return { outer, lines: single, rows, columns, input: extent };
    },
  };
}

/**
 * The form of a convolution or a pooling. A pooling has no weights, and gets its input in their place (`hasWeights`).
 */
export function windowForm(node: Node<'convolution' | 'pool'>, context: PlanContext, machine: Machine): Form {
  const { op } = node;
  // A tile's rows run along the image's width. If that is too narrow to fill them, as for a column of samples, height
  // and width are swapped.
  const swapsAxes =
    op.window[0].size <= NARROW &&
    op.window[0].before <= NARROW &&
    !isAtLeast(times(node.dims[2], 2), node.dims[1]) &&
    !isAtLeast(times(node.dims[2], 2), NARROW);
  const order = swapsAxes ? [0, 2, 1, 3] : [0, 1, 2, 3];
  const shape = permute(node.dims, order);
  const x = transpose(node.inputs[0], order);
  const filter = node.inputs[1] && transpose(node.inputs[1], swapsAxes ? [1, 0, 2, 3] : order);
  const window: Window = swapsAxes ? [op.window[1], op.window[0]] : op.window;
  const isContraction =
    op.kind === 'convolution' && (op.groups === 1 || filter.dims[2] !== 1 || op.groups !== shape[3]);
  const groups = isContraction ? op.groups : 1;
  const depth = isContraction ? filter.dims[2] : 1;
  const input = readIf(
    x,
    context,
    (view) =>
      runsForward(view) &&
      !isSize(view.strides[2]) &&
      (hasWholeRows(view) || (isContraction && nominalOf(depth) < SHALLOW && bytesOf(x.dtype) === 4)),
  );

  let weights: Panels;
  if (isContraction) {
    const grouped =
      groups === 1
        ? filter
        : transpose(reshape(filter, filter.dims.toSpliced(3, 1, groups, pin(shape[3]) / groups)), [3, 0, 1, 2, 4]);
    weights = packMatrix(
      grouped,
      groups === 1 ? 0 : 1,
      { rows: productOf(shape.slice(0, 3)), input: x.dtype },
      context,
      machine,
    );
  } else if (filter?.isConstant) {
    weights = packMatrix(filter, 0, { rows: 1, input: x.dtype }, context, machine);
  } else {
    const view = filter ? readIf(filter, context, ({ dims, strides }) => isDense(dims, strides)) : input;
    weights = unpackedPanels(view, machine.lanes, times(shape[3], 4));
  }

  const [batchStride, lineStride, rowStride, channelStride] = byteStrides(input, 4);
  const [steps, depthStride] = inSteps(weights, depth, channelStride);
  return {
    core: op.kind === 'pool' ? op.fn : isContraction ? 'contract' : 'depthwise',
    window,
    depth: steps,
    input,
    weights,
    extras: readExtras(node, context),
    loops(axes) {
      const [batch, lines, rows, channels] = permute(axes, order);
      const size = exactDiv(channels.size, groups) as Dim;
      const group = { size: groups, strides: scaleAll(channels.strides, size) };
      return {
        outer: mergeAxes([
          moving(batch, batchStride, 0),
          moving(group, times(depth, channelStride), times(weights.view.strides[0], bytesOf(weights.view.dtype))),
        ]),
        lines: moving(lines, lines.size === 1 ? 0 : times(lineStride, window[0].stride), 0),
        rows: moving(rows, rows.size === 1 ? 0 : times(rowStride, window[1].stride), 0),
        columns: moving({ size, strides: channels.strides }, isContraction ? 0 : bytesOf(x.dtype), 0),
        input: { lines: x.dims[1], rows: x.dims[2], lineStride, rowStride, depthStride },
      };
    },
  };
}
