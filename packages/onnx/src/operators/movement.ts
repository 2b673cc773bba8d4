import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { sizeOf } from '../element-types.js';
import { invalid, showList } from '../errors.js';
import { flag, int, ints, optional } from './attributes.js';
import { form, unary } from './operator.js';
import { axesOf, axisOf, integersOf, range } from './shapes.js';

export const Identity = unary(1, (_, x) => x);

export const Reshape = form({
  since: 5,
  inputs: 2,
  shapeInputs: [1],
  attributes: { allowzero: flag(false) },
  lower(g, [x, shape], { allowzero }) {
    const copied = (axis: number): number => x.shape[axisOf(axis, x.shape.length)];
    const sizes = integersOf(g, shape).map((size, axis) => (size === 0 && !allowzero ? copied(axis) : size));
    return g.reshape(x, sizes);
  },
});

export const Flatten = form({
  since: 1,
  inputs: 1,
  attributes: { axis: optional(int, 1) },
  lower(g, [x], { axis }) {
    const at = axis === x.shape.length ? axis : axisOf(axis, x.shape.length);
    return g.reshape(x, [sizeOf(x.shape.slice(0, at)), sizeOf(x.shape.slice(at))]);
  },
});

function squeeze(g: Subgraph, x: Value, axes: readonly number[] | undefined): Value {
  const rank = x.shape.length;
  const dropped = axes?.length ? axesOf(axes, rank) : range(rank).filter((axis) => x.shape[axis] === 1);
  if (dropped.some((axis) => x.shape[axis] !== 1)) {
    invalid(`the axes ${showList(dropped)} of ${showList(x.shape)} do not all have size 1.`);
  }
  const kept = x.shape.filter((_, axis) => !dropped.includes(axis));
  return g.reshape(x, kept);
}

export const Squeeze = [
  form({ since: 1, inputs: 1, attributes: { axes: optional(ints) }, lower: (g, [x], { axes }) => squeeze(g, x, axes) }),
  form({
    since: 13,
    inputs: [1, 2],
    shapeInputs: [1],
    lower: (g, [x, axes]) => squeeze(g, x, axes && integersOf(g, axes)),
  }),
];

function unsqueeze(g: Subgraph, x: Value, axes: readonly number[]): Value {
  const shape = [...x.shape];
  for (const axis of axesOf(axes, shape.length + axes.length).sort((a, b) => a - b)) shape.splice(axis, 0, 1);
  return g.reshape(x, shape);
}

export const Unsqueeze = [
  form({ since: 1, inputs: 1, attributes: { axes: ints }, lower: (g, [x], { axes }) => unsqueeze(g, x, axes) }),
  form({ since: 13, inputs: 2, shapeInputs: [1], lower: (g, [x, axes]) => unsqueeze(g, x, integersOf(g, axes)) }),
];

export const Transpose = form({
  since: 1,
  inputs: 1,
  attributes: { perm: optional(ints) },
  lower: (g, [x], { perm }) => g.transpose(x, perm),
});

export const Concat = form({
  since: 4,
  inputs: [1, Infinity],
  attributes: { axis: int },
  lower: (g, parts, { axis }) => g.concatenate(parts, axis),
});

/** Broadcasts both ways: a size of 1 in `shape` keeps the input's size. */
export const Expand = form({
  since: 8,
  inputs: 2,
  shapeInputs: [1],
  lower(g, [x, shape]) {
    const sizes = integersOf(g, shape);
    const rank = Math.max(sizes.length, x.shape.length);
    const joint = range(rank).map((axis) => {
      const size = sizes.at(axis - rank) ?? 1;
      return size === 1 ? (x.shape.at(axis - rank) ?? 1) : size;
    });
    return g.broadcast(x, joint);
  },
});
