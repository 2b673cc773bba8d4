import type { Shape } from '@heddle/types';
import type { Value } from '../graph/node.js';
import * as primitive from '../graph/primitives.js';
import { broadcastShapes, invalid, range, resolveAxis, sameList, showShape, showType, sizeOf } from '../graph/shape.js';
import { positions } from './indexing.js';
import { checkList, checkValue, type Operand, sameType } from './operands.js';

/** The same elements in another shape. One size may be -1, and is then inferred. */
export function reshape(x: Value, shape: Shape): Value {
  const size = sizeOf(checkValue(x, 'reshape').shape);
  checkList(shape, shape?.length, -1, 'reshape: the shape');
  const target = shape.map((n) => (n === -1 ? size / -sizeOf(shape) : n));
  if (shape.indexOf(-1) !== shape.lastIndexOf(-1) || !target.every(Number.isInteger) || sizeOf(target) !== size) {
    invalid(`reshape: ${showShape(x.shape)} has ${size} elements, which do not fill ${showShape(shape)}.`);
  }
  return primitive.reshape(x, target);
}

/** Reorders the axes: axis `i` of the result is axis `order[i]` of `x`. The default reverses them. */
export function transpose(x: Value, order?: readonly number[]): Value {
  const rank = checkValue(x, 'transpose').shape.length;
  const axes = order ? order.map((axis) => resolveAxis(axis, rank, 'transpose')) : range(rank).reverse();
  if (axes.length !== rank || axes.some((axis, i) => axes.indexOf(axis) !== i)) {
    invalid(`transpose: ${showShape(axes)} does not name each axis of ${showShape(x.shape)} once.`);
  }
  return primitive.transpose(x, axes);
}

/** Repeats `x` along its axes of size 1, and along new leading ones. */
export function broadcast(x: Value, shape: Shape): Value {
  checkList(shape, shape?.length, 0, 'broadcast: the shape');
  const joint = broadcastShapes(checkValue(x, 'broadcast').shape, shape);
  if (!joint || !sameList(joint, shape)) invalid(`broadcast: ${showShape(x.shape)} cannot become ${showShape(shape)}.`);
  return primitive.broadcast(x, [...shape]);
}

/** Takes `sizes[i]` positions along each axis, from `starts[i]` in steps of `steps[i]`, which may be negative. */
export function slice(x: Value, starts: readonly number[], sizes: Shape, steps?: readonly number[]): Value {
  const { shape } = checkValue(x, 'slice');
  checkList(sizes, shape.length, 0, 'slice: sizes');
  checkList(starts, shape.length, -Infinity, 'slice: starts');
  const by = checkList(steps ?? shape.map(() => 1), shape.length, -Infinity, 'slice: steps');
  shape.forEach((size, axis) => {
    const ends = [starts[axis], starts[axis] + (sizes[axis] - 1) * by[axis]];
    if (by[axis] === 0 || (sizes[axis] > 0 && ends.some((end) => end < 0 || end >= size))) {
      invalid(
        `slice: ${sizes[axis]} from ${starts[axis]} by ${by[axis]} do not lie on axis ${axis} of ${showShape(shape)}.`,
      );
    }
  });
  return primitive.slice(
    x,
    starts.map((start, axis) => (sizes[axis] > 0 ? start : 0)),
    by.map((step, axis) => (sizes[axis] > 1 ? step : 1)),
    [...sizes],
  );
}

/** Joins values along an axis. */
export function concatenate(parts: readonly Value[], axis = 0): Value {
  if (!Array.isArray(parts) || parts.length === 0) invalid('concatenate: pass an array of at least one value.');
  const nodes = sameType(parts, 'concatenate');
  const at = resolveAxis(axis, nodes[0].shape.length, 'concatenate');
  if (
    nodes.some(({ shape }) => !sameList(shape.toSpliced(at, 1, 0), nodes[0].shape.with(at, 0)) || at >= shape.length)
  ) {
    invalid(`concatenate: ${nodes.map(showType).join(' and ')} differ on another axis than ${at}.`);
  }
  return primitive.concatenate(nodes, at);
}

/** Cuts `x` along an axis, into a number of equal parts or into parts of the given sizes. */
export function split(x: Value, parts: number | readonly number[], axis = 0): Value[] {
  const at = resolveAxis(axis, checkValue(x, 'split').shape.length, 'split');
  const length = x.shape[at];
  const sizes = typeof parts === 'number' ? range(Math.min(parts, length + 1)).map(() => length / parts) : parts;
  if (sizes.some((size) => !Number.isInteger(size) || size < 0) || sizes.reduce((a, b) => a + b, 0) !== length) {
    invalid(`split: axis ${at} of ${showShape(x.shape)} does not divide into ${JSON.stringify(parts)}.`);
  }
  let end = 0;
  return sizes.map((size) => primitive.sliceAxis(x, at, (end += size) - size, size));
}

/** Options of `pad`. */
export interface PadOptions {
  /** `constant` (the default) adds `value`; the others repeat the `edge`, `reflect` about it, or `wrap` around. */
  mode?: 'constant' | 'edge' | 'reflect' | 'wrap';
  /** A scalar. The default is 0. */
  value?: Operand;
}

const modulo = (i: number, n: number): number => ((i % n) + n) % n;
const borderSources = {
  edge: (i: number, size: number) => Math.min(Math.max(i, 0), size - 1),
  wrap: modulo,
  reflect: (i: number, size: number) => (size === 1 ? 0 : size - 1 - Math.abs(modulo(i, 2 * size - 2) - (size - 1))),
};

/** Adds `[before, after]` positions to each axis. */
export function pad(x: Value, padding: readonly (readonly [number, number])[], options: PadOptions = {}): Value {
  const { mode = 'constant', value = 0 } = options;
  const [, fill] = sameType([checkValue(x, 'pad'), value], 'pad');
  if (sizeOf(fill.shape) !== 1) invalid(`pad: the value must be a scalar, not ${showType(fill)}.`);
  if (mode !== 'constant' && !Object.hasOwn(borderSources, mode)) invalid(`pad: there is no mode ${mode}.`);
  if (padding?.length !== x.shape.length) invalid(`pad: give [before, after] for each axis of ${showShape(x.shape)}.`);
  return padding.reduce((padded, amounts, axis) => {
    const [before, after] = checkList(amounts, 2, 0, `pad: the padding of axis ${axis}`);
    const filled = primitive.padAxis(padded, axis, before, after, primitive.reshape(fill, []));
    if (mode === 'constant' || filled === padded) return filled;
    const size = x.shape[axis];
    if (size === 0) invalid(`pad: axis ${axis} is empty, so mode ${mode} has nothing to repeat.`);
    const sources = range(filled.shape[axis]).map((i) => borderSources[mode](i - before, size));
    return primitive.gather(padded, positions(sources), axis);
  }, x);
}

function checkImage(x: Value, block: number, what: string): Shape {
  if (checkValue(x, what).shape.length !== 4)
    invalid(`${what}: takes [batch, height, width, channels], not ${showType(x)}.`);
  checkList([block], 1, 1, `${what}: the block size`);
  return x.shape;
}

/** Spreads the channels of [batch, height, width, block * block * channels] over squares of pixels. */
export function depthToSpace(x: Value, block: number): Value {
  const [n, h, w, depth] = checkImage(x, block, 'depthToSpace');
  const c = depth / block ** 2;
  if (!Number.isInteger(c)) invalid(`depthToSpace: ${depth} channels do not fill blocks of ${block} by ${block}.`);
  return reshape(transpose(reshape(x, [n, h, w, block, block, c]), [0, 1, 3, 2, 4, 5]), [n, h * block, w * block, c]);
}

/** The inverse of `depthToSpace`. */
export function spaceToDepth(x: Value, block: number): Value {
  const [n, height, width, c] = checkImage(x, block, 'spaceToDepth');
  if (height % block || width % block) invalid(`spaceToDepth: ${height} by ${width} does not divide by ${block}.`);
  const [h, w] = [height / block, width / block];
  return reshape(transpose(reshape(x, [n, h, block, w, block, c]), [0, 1, 3, 2, 4, 5]), [n, h, w, block * block * c]);
}
