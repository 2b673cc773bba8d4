// Plans a copy between two views: as a transpose kernel where that is faster, and otherwise as a map kernel.
import { bytesOf } from '@heddle/types';
import { nominalOf, productOf, times } from '../graph/dim.js';
import { axesOf, mergeAxes } from '../graph/layout.js';
import type { Node } from '../graph/node.js';
import type { Machine } from '../ir/instructions.js';
import type { TransposePlan } from '../kernels/plans.js';
import { byteStrides } from './expression.js';
import { planMap } from './plan-map.js';
import type { Step, View } from './steps.js';

/** A copy of fewer elements is too short to repay compiling a transpose kernel, whose code is long. */
const LEAST_TRANSPOSED = 1024;

/** A 64-bit tensor as pairs of 32-bit words. */
function asWords(view: View): View {
  const { buffer, dims, offset, strides } = view;
  if (bytesOf(view.dtype) <= 4) return view;
  return {
    buffer,
    dtype: 'i32',
    dims: [...dims, 2],
    offset: times(offset, 2),
    strides: [...strides.map((stride) => times(stride, 2)), 1],
  };
}

/** The plan for a copy whose sides are dense along two different axes, each long enough to fill half a vector. */
function asTransposition(views: readonly View[], { lanes }: Machine): TransposePlan | undefined {
  const { dims: shape, dtype } = views[1];
  if (bytesOf(dtype) !== 4 || productOf(shape.map(nominalOf)) < LEAST_TRANSPOSED) return undefined;
  const axes = mergeAxes(
    axesOf(
      shape,
      views.map((view) => byteStrides(view, shape.length)),
    ),
  );
  const [read, written] = [0, 1].map((side) =>
    axes.find(({ size, strides }) => strides[side] === 4 && 2 * nominalOf(size) >= lanes),
  );
  if (!read || !written || read === written || written.strides[0] === 0) return undefined;
  return { kind: 'transpose', outer: axes.filter((axis) => axis !== read && axis !== written), read, written };
}

export function planCopy(from: View, to: View, node: Node, machine: Machine): Step {
  const views = [asWords(from), asWords(to)];
  const { dims: shape } = views[1];
  const work = asTransposition(views, machine);
  if (work) return { work, operands: views, nodes: [node], flops: 0, cycles: productOf(shape) };
  return planMap(
    { views, terms: [{ kind: 'load', operand: 0 }], stores: [{ term: 0, operand: 1 }] },
    shape,
    [],
    [node],
    machine,
  );
}
