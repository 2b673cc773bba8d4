import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { invalid } from '../errors.js';
import { int, ints, optional } from './attributes.js';
import { form } from './operator.js';
import { axesOf, clamp, integersOf, range } from './shapes.js';

export const Gather = form({
  since: 1,
  inputs: 2,
  attributes: { axis: optional(int, 0) },
  lower: (g, [x, indices], { axis }) => g.gather(x, indices, axis),
});

export const GatherElements = form({
  since: 11,
  inputs: 2,
  attributes: { axis: optional(int, 0) },
  lower: (g, [x, indices], { axis }) => g.gatherElements(x, indices, axis),
});

function slice(g: Subgraph, x: Value, starts: number[], ends: number[], axes?: number[], steps?: number[]): Value {
  if ([ends, axes, steps].some((list) => list && list.length !== starts.length)) {
    invalid('starts, ends, axes and steps must have the same length.');
  }
  const firsts = x.shape.map(() => 0);
  const strides = x.shape.map(() => 1);
  const sizes = [...x.shape];
  axesOf(axes ?? range(starts.length), x.shape.length).forEach((axis, i) => {
    const length = x.shape[axis];
    const step = steps?.[i] ?? 1;
    if (step === 0) invalid('a step cannot be 0.');
    const [start, end] = [starts[i], ends[i]].map((at) => (at < 0 ? at + length : at));
    const last = step > 0 ? length : length - 1;
    firsts[axis] = clamp(start, 0, last);
    strides[axis] = step;
    sizes[axis] = Math.max(Math.ceil((clamp(end, step > 0 ? 0 : -1, last) - firsts[axis]) / step), 0);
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
    lower(g, [x, ...bounds]) {
      const [starts, ends, axes, steps] = bounds.map((list) => list && integersOf(g, list));
      return slice(g, x, starts, ends, axes, steps);
    },
  }),
];
