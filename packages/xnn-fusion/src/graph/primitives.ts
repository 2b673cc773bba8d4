// Node constructors that infer shapes and skip what would change nothing. They trust their arguments: the builder has
// checked the user's, and the rewrites make their own.
import type { DataType, Shape, TensorData, TensorType } from '@heddle/types';
import { createHash } from 'node:crypto';
import { arrayOf } from './dtype.js';
import { bytesOfArray, toDataArray } from './host-data.js';
import { type MapFn, mapFns } from './map-fns.js';
import { is, makeNode, type Node, type OpOf, type ReduceFn } from './node.js';
import { broadcastShapes, invalid, permute, range, sameList, showShape, sizeOf } from './shape.js';

export const parameter = (index: number, { dtype, shape }: TensorType): Node =>
  makeNode({ kind: 'parameter', index }, [], dtype, shape);

/** Takes `data` over. It is known by its contents, so graphs that are built alike share what is made from it. */
export function literal({ dtype, shape, data }: TensorData): Node {
  let key: string | undefined;
  const source = {
    data,
    get key(): string {
      const bytes = bytesOfArray(data);
      return (key ??= bytes.length <= 16 ? bytes.join() : createHash('sha256').update(bytes).digest('base64'));
    },
  };
  return makeNode({ kind: 'constant', source }, [], dtype, shape);
}

export const scalar = (value: number | bigint | boolean, dtype: DataType, what = 'scalar'): Node =>
  literal({ dtype, shape: [], data: toDataArray([value], dtype, what) });

export const zeros = ({ dtype, shape }: TensorType): Node =>
  broadcast(literal({ dtype, shape: [], data: new (arrayOf(dtype))(1) }), shape);

const mapOps = Object.fromEntries(Object.keys(mapFns).map((fn) => [fn, { kind: 'map', fn }])) as Record<
  MapFn,
  OpOf<'map'>
>;

export function map(fn: MapFn, inputs: readonly Node[], dtype?: DataType): Node {
  let shape: Shape | undefined = inputs[0].shape;
  for (let i = 1; shape && i < inputs.length; i++) shape = broadcastShapes(shape, inputs[i].shape);
  if (!shape) invalid(`${fn}: the shapes ${inputs.map((x) => showShape(x.shape)).join(' and ')} do not broadcast.`);
  return makeNode(mapOps[fn], inputs, dtype ?? (mapFns[fn].compares ? 'bool' : inputs[inputs.length - 1].dtype), shape);
}

export const convert = (x: Node, dtype: DataType): Node => (x.dtype === dtype ? x : map('convert', [x], dtype));

export function reduce(fn: ReduceFn, x: Node, axes: readonly number[]): Node {
  const real = axes.filter((axis) => x.shape[axis] !== 1).sort((a, b) => a - b);
  if (real.length === 0) return x;
  const shape = x.shape.map((size, axis) => (real.includes(axis) ? 1 : size));
  return makeNode({ kind: 'reduce', fn, axes: real }, [x], x.dtype, shape);
}

export function reshape(x: Node, shape: Shape): Node {
  if (sameList(x.shape, shape)) return x;
  return is(x, 'reshape') ? reshape(x.inputs[0], shape) : makeNode({ kind: 'reshape' }, [x], x.dtype, shape);
}

export function broadcast(x: Node, shape: Shape): Node {
  if (sizeOf(x.shape) === sizeOf(shape) && sizeOf(shape) > 0) return reshape(x, shape);
  return sameList(x.shape, shape) ? x : makeNode({ kind: 'broadcast' }, [x], x.dtype, shape);
}

export function transpose(x: Node, order: readonly number[]): Node {
  if (order.every((axis, i) => axis === i)) return x;
  if (is(x, 'transpose')) return transpose(x.inputs[0], permute(x.op.order, order));
  return makeNode({ kind: 'transpose', order }, [x], x.dtype, permute(x.shape, order));
}

/** Swaps the last two axes, of which there must be two. */
export function swapLast(x: Node): Node {
  const rank = x.shape.length;
  return transpose(x, [...range(rank - 2), rank - 1, rank - 2]);
}

export function slice(x: Node, starts: readonly number[], steps: readonly number[], shape: Shape): Node {
  if (sameList(x.shape, shape) && steps.every((step) => step === 1)) return x;
  return makeNode({ kind: 'slice', starts, steps }, [x], x.dtype, shape);
}

/** `size` positions along one axis, from `start` in steps of `step`. */
export function sliceAxis(x: Node, axis: number, start: number, size: number, step = 1): Node {
  const fill = (value: number): number[] => x.shape.map(() => value);
  return slice(x, fill(0).with(axis, start), fill(1).with(axis, step), x.shape.with(axis, size));
}

export function concatenate(parts: readonly Node[], axis: number): Node {
  const filled = parts.filter((part) => part.shape[axis] > 0);
  if (filled.length <= 1) return filled[0] ?? parts[0];
  const size = filled.reduce((sum, part) => sum + part.shape[axis], 0);
  return makeNode({ kind: 'concatenate', axis }, filled, parts[0].dtype, parts[0].shape.with(axis, size));
}

export function padAxis(x: Node, axis: number, before: number, after: number, fill?: Node): Node {
  if (before === 0 && after === 0) return x;
  const value = fill ?? zeros({ dtype: x.dtype, shape: [] });
  const border = (size: number): Node => broadcast(value, x.shape.with(axis, size));
  return concatenate([border(before), x, border(after)], axis);
}

export const gather = (x: Node, indices: Node, axis: number): Node =>
  makeNode({ kind: 'gather', axis }, [x, indices], x.dtype, x.shape.toSpliced(axis, 1, ...indices.shape));

export function dot(a: Node, b: Node): Node {
  const batch = broadcastShapes(a.shape.slice(0, -2), b.shape.slice(0, -2));
  if (!batch) invalid(`dot: the batch axes of ${showShape(a.shape)} and ${showShape(b.shape)} do not broadcast.`);
  return makeNode({ kind: 'dot' }, [a, b], a.dtype, [
    ...batch,
    a.shape[a.shape.length - 2],
    b.shape[b.shape.length - 1],
  ]);
}
