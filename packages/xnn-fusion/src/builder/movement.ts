import { optionChecker, type Shape } from '@heddle/types';
import { type Dim, type Dims, exactDiv, minus, plus, productOf, sumOf, times } from '../graph/dim.js';
import type { Value } from '../graph/node.js';
import * as primitive from '../graph/primitives.js';
import { asAxisSize, equal, equalLists, exampleOf, isAtLeast, pin, resolve } from '../graph/scope.js';
import { broadcastShapes, invalid, range, resolveAxis, showShape, showType } from '../graph/shape.js';
import { positions } from './indexing.js';
import { checkDims, checkList, checkValue, type Operand, sameType } from './operands.js';

/** A quotient that may be whole on some runs only is worked out for this one. */
const divide = (a: Dim, b: Dim): Dim => exactDiv(resolve(a), resolve(b)) ?? pin(a) / pin(b);
const isWhole = (size: Dim): boolean => Number.isInteger(exampleOf(size));

/** The same elements in another shape. One size may be -1, and is then inferred. */
export function reshape<Type = never>(x: Value<Type>, shape: Dims): Value<Type> {
  const size = productOf(checkValue(x, 'reshape').dims);
  const dims = checkDims(shape, shape?.length, -1, 'reshape: the shape');
  const target = dims.map((n) => (n === -1 ? divide(size, productOf(dims.filter((m) => m !== -1))) : n));
  if (dims.indexOf(-1) !== dims.lastIndexOf(-1) || !target.every(isWhole) || !equal(productOf(target), size)) {
    invalid(`reshape: ${showShape(x.dims)} has ${exampleOf(size)} elements, which do not fill ${showShape(dims)}.`);
  }
  return primitive.reshape(x, target.map(asAxisSize));
}

/** Reorders the axes: axis `i` of the result is axis `order[i]` of `x`. The default reverses them. */
export function transpose<Type = never>(x: Value<Type>, order?: readonly number[]): Value<Type> {
  const rank = checkValue(x, 'transpose').dims.length;
  const axes = order ? order.map((axis) => resolveAxis(axis, rank, 'transpose')) : range(rank).reverse();
  if (axes.length !== rank || axes.some((axis, i) => axes.indexOf(axis) !== i)) {
    invalid(`transpose: ${showShape(axes)} does not name each axis of ${showShape(x.shape)} once.`);
  }
  return primitive.transpose(x, axes);
}

/** Repeats `x` along its axes of size 1, and along new leading ones. */
export function broadcast<Type = never>(x: Value<Type>, shape: Dims): Value<Type> {
  const dims = checkDims(shape, shape?.length, 0, 'broadcast: the shape');
  const joint = broadcastShapes(checkValue(x, 'broadcast').dims, dims);
  if (!joint || !equalLists(joint, dims)) invalid(`broadcast: ${showShape(x.dims)} cannot become ${showShape(dims)}.`);
  return primitive.broadcast(x, dims);
}

/** Takes `sizes[i]` positions along each axis, from `starts[i]` in steps of `steps[i]`, which may be negative. */
export function slice<Type = never>(x: Value<Type>, starts: Dims, sizes: Dims, steps?: readonly number[]): Value<Type> {
  const { dims } = checkValue(x, 'slice');
  const counts = checkDims(sizes, dims.length, 0, 'slice: sizes');
  const firsts = checkDims(starts, dims.length, -Infinity, 'slice: starts');
  const by = checkList(steps ?? dims.map(() => 1), dims.length, -Infinity, 'slice: steps');
  dims.forEach((size, axis) => {
    const [count, first, step] = [counts[axis], firsts[axis], by[axis]];
    const ends = [first, plus(first, times(minus(count, 1), step))];
    if (step === 0 || (count !== 0 && ends.some((end) => !isAtLeast(end, 0) || isAtLeast(end, size)))) {
      const asked = `${exampleOf(count)} from ${exampleOf(first)} by ${step}`;
      invalid(`slice: ${asked} do not lie on axis ${axis} of ${showShape(dims)}.`);
    }
  });
  return primitive.slice(
    x,
    firsts.map((start, axis) => (counts[axis] === 0 ? 0 : start)),
    by.map((step, axis) => (counts[axis] === 0 || counts[axis] === 1 ? 1 : step)),
    counts,
  );
}

/** Joins values along an axis. */
export function concatenate<Type = never>(parts: readonly Value<Type>[], axis = 0): Value<Type> {
  if (!Array.isArray(parts) || parts.length === 0) invalid('concatenate: pass an array of at least one value.');
  const nodes = sameType(parts, 'concatenate');
  const at = resolveAxis(axis, nodes[0].dims.length, 'concatenate');
  if (nodes.some(({ dims }) => at >= dims.length || !equalLists(dims.with(at, 0), nodes[0].dims.with(at, 0)))) {
    invalid(`concatenate: ${nodes.map(showType).join(' and ')} differ on another axis than ${at}.`);
  }
  return primitive.concatenate(nodes, at);
}

/** Joins values of one shape along a new axis. */
export function stack<Type = never>(parts: readonly Value<Type>[], axis = 0): Value<Type> {
  if (!Array.isArray(parts) || parts.length === 0) invalid('stack: pass an array of at least one value.');
  const nodes = sameType(parts, 'stack');
  const at = resolveAxis(axis, nodes[0].dims.length + 1, 'stack');
  const other = nodes.find(({ dims }) => !equalLists(dims, nodes[0].dims));
  if (other) invalid(`stack: the shapes ${showShape(nodes[0].dims)} and ${showShape(other.dims)} differ.`);
  const slices = nodes.map((x) => primitive.reshape(x, x.dims.toSpliced(at, 0, 1)));
  return primitive.concatenate(slices, at);
}

/** Cuts `x` along an axis, into a number of equal parts or into parts of the given sizes. */
export function split<Type = never>(x: Value<Type>, parts: number | Dims, axis = 0): Value<Type>[] {
  const at = resolveAxis(axis, checkValue(x, 'split').dims.length, 'split');
  const length = x.dims[at];
  const sizes =
    typeof parts === 'number' ? range(Math.min(parts, exampleOf(length) + 1)).map(() => divide(length, parts)) : parts;
  if (sizes.some((size) => !isWhole(size) || !isAtLeast(size, 0)) || !equal(sumOf(sizes), length)) {
    invalid(`split: axis ${at} of ${showShape(x.dims)} does not divide into ${JSON.stringify(parts)}.`);
  }
  let end: Dim = 0;
  return sizes.map((size) => primitive.sliceAxis(x, at, minus((end = plus(end, size)), size), asAxisSize(size)));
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

const checkPadOptions = optionChecker<PadOptions>('pad', { mode: true, value: true });

/** Adds `[before, after]` positions to each axis. */
export function pad<Type = never>(
  x: Value<Type>,
  padding: readonly (readonly [Dim, Dim])[],
  options: PadOptions = {},
): Value<Type> {
  checkPadOptions(options);
  const { mode = 'constant', value = 0 } = options;
  const [, fill] = sameType([checkValue(x, 'pad'), value], 'pad');
  if (productOf(fill.dims) !== 1) invalid(`pad: the value must be a scalar, not ${showType(fill)}.`);
  if (mode !== 'constant' && !Object.hasOwn(borderSources, mode)) invalid(`pad: there is no mode ${mode}.`);
  if (padding?.length !== x.shape.length) invalid(`pad: give [before, after] for each axis of ${showShape(x.shape)}.`);
  return padding.reduce((padded, amounts, axis) => {
    const [before, after] = checkDims(amounts, 2, 0, `pad: the padding of axis ${axis}`);
    const filled = primitive.padAxis(padded, axis, before, after, primitive.reshape(fill, []));
    if (mode === 'constant' || filled === padded) return filled;
    const size = x.shape[axis];
    if (size === 0) invalid(`pad: axis ${axis} is empty, so mode ${mode} has nothing to repeat.`);
    const sources = range(filled.shape[axis]).map((i) => borderSources[mode](i - pin(before), size));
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
export function depthToSpace<Type = never>(x: Value<Type>, block: number): Value<Type> {
  const [n, h, w, depth] = checkImage(x, block, 'depthToSpace');
  const c = depth / block ** 2;
  if (!Number.isInteger(c)) invalid(`depthToSpace: ${depth} channels do not fill blocks of ${block} by ${block}.`);
  return reshape(transpose(reshape(x, [n, h, w, block, block, c]), [0, 1, 3, 2, 4, 5]), [n, h * block, w * block, c]);
}

/** The inverse of `depthToSpace`. */
export function spaceToDepth<Type = never>(x: Value<Type>, block: number): Value<Type> {
  const [n, height, width, c] = checkImage(x, block, 'spaceToDepth');
  if (height % block || width % block) invalid(`spaceToDepth: ${height} by ${width} does not divide by ${block}.`);
  const [h, w] = [height / block, width / block];
  return reshape(transpose(reshape(x, [n, h, block, w, block, c]), [0, 1, 3, 2, 4, 5]), [n, h, w, block * block * c]);
}
