// Node constructors that infer shapes and skip what would change nothing. They trust their arguments: the builder has
// checked the user's, and the rewrites make their own.
import { arrayOf, type DataType, sameList, type TensorData } from '@heddle/types';
import { Literal } from './constant-keys.js';
import { areNumbers, type Dim, type Dims, productOf, sumOf } from './dim.js';
import { toDataArray } from './host-data.js';
import { type MapFn, mapFns } from './map-fns.js';
import { is, makeNode, type Node } from './node.js';
import type { OpOf, ReduceFn, ScatterFn } from './ops.js';
import { broadcastShapes, invalid, padShape, permute, range, showShape, type SymbolicType } from './shape.js';

export const parameter = (index: number, { dtype, dims }: SymbolicType): Node =>
  makeNode({ kind: 'parameter', index }, [], dtype, dims);

/** Takes `data` over. */
export const literal = ({ dtype, shape, data }: TensorData): Node =>
  makeNode({ kind: 'constant', source: new Literal(data) }, [], dtype, shape);

export const scalar = (value: number | bigint | boolean, dtype: DataType, what = 'scalar'): Node =>
  literal({ dtype, shape: [], data: toDataArray([value], dtype, what) });

export const zeros = ({ dtype, dims }: SymbolicType): Node =>
  broadcast(literal({ dtype, shape: [], data: new (arrayOf(dtype))(1) }), dims);

/** A tensor of sizes, which is a constant if they are all numbers. */
export const sizes = (values: Dims, shape: readonly number[], dtype: DataType): Node =>
  areNumbers(values)
    ? literal({ dtype, shape, data: toDataArray(values, dtype, 'sizes') })
    : makeNode({ kind: 'sizes', values }, [], dtype, shape);

/** The i32 positions up to `length`. With a number for that, they are a constant. */
export const positionsUpTo = (length: Dim): Node =>
  typeof length === 'number'
    ? literal({ dtype: 'i32', shape: [length], data: new Int32Array(length).map((_, i) => i) })
    : makeNode({ kind: 'iota' }, [], 'i32', [length]);

const mapOps = Object.fromEntries(Object.keys(mapFns).map((fn) => [fn, { kind: 'map', fn }])) as Record<
  MapFn,
  OpOf<'map'>
>;

export function map(fn: MapFn, inputs: readonly Node[], dtype?: DataType): Node {
  let shape: Dims | undefined = inputs[0].dims;
  for (let i = 1; shape && i < inputs.length; i++) shape = broadcastShapes(shape, inputs[i].dims);
  if (!shape) invalid(`${fn}: the shapes ${inputs.map((x) => showShape(x.dims)).join(' and ')} do not broadcast.`);
  return makeNode(mapOps[fn], inputs, dtype ?? (mapFns[fn].compares ? 'bool' : inputs[inputs.length - 1].dtype), shape);
}

export const convert = (x: Node, dtype: DataType): Node => (x.dtype === dtype ? x : map('convert', [x], dtype));

export function reduce(fn: ReduceFn, x: Node, axes: readonly number[]): Node {
  const real = axes.filter((axis) => x.dims[axis] !== 1).sort((a, b) => a - b);
  if (real.length === 0) return x;
  const shape = x.dims.map((size, axis) => (real.includes(axis) ? 1 : size));
  return makeNode({ kind: 'reduce', fn, axes: real }, [x], x.dtype, shape);
}

export function reshape(x: Node, shape: Dims): Node {
  if (sameList(x.dims, shape)) return x;
  return is(x, 'reshape') ? reshape(x.inputs[0], shape) : makeNode({ kind: 'reshape' }, [x], x.dtype, shape);
}

export function broadcast(x: Node, shape: Dims): Node {
  if (productOf(x.dims) === productOf(shape) && !shape.includes(0)) return reshape(x, shape);
  return sameList(x.dims, shape) ? x : makeNode({ kind: 'broadcast' }, [x], x.dtype, shape);
}

export function transpose(x: Node, order: readonly number[]): Node {
  if (order.every((axis, i) => axis === i)) return x;
  if (is(x, 'transpose')) return transpose(x.inputs[0], permute(x.op.order, order));
  return makeNode({ kind: 'transpose', order }, [x], x.dtype, permute(x.dims, order));
}

/** Swaps the last two axes, of which there must be two. */
export function swapLast(x: Node): Node {
  const rank = x.dims.length;
  return transpose(x, [...range(rank - 2), rank - 1, rank - 2]);
}

export function slice(x: Node, starts: Dims, steps: readonly number[], shape: Dims): Node {
  if (sameList(x.dims, shape) && steps.every((step) => step === 1)) return x;
  return makeNode({ kind: 'slice', starts, steps }, [x], x.dtype, shape);
}

/** `size` positions along one axis, from `start` in steps of `step`. */
export function sliceAxis(x: Node, axis: number, start: Dim, size: Dim, step = 1): Node {
  const fill = <T>(value: T): T[] => x.dims.map(() => value);
  return slice(x, fill<Dim>(0).with(axis, start), fill(1).with(axis, step), x.dims.with(axis, size));
}

export function concatenate(parts: readonly Node[], axis: number): Node {
  const filled = parts.filter((part) => part.dims[axis] !== 0);
  if (filled.length <= 1) return filled[0] ?? parts[0];
  const size = sumOf(filled.map((part) => part.dims[axis]));
  return makeNode({ kind: 'concatenate', axis }, filled, parts[0].dtype, parts[0].dims.with(axis, size));
}

export function padAxis(x: Node, axis: number, before: Dim, after: Dim, fill?: Node): Node {
  if (before === 0 && after === 0) return x;
  const value = fill ?? zeros({ dtype: x.dtype, dims: [] });
  const border = (size: Dim): Node => broadcast(value, x.dims.with(axis, size));
  return concatenate([border(before), x, border(after)], axis);
}

export const gather = (x: Node, indices: Node, axis: number): Node =>
  makeNode({ kind: 'gather', axis }, [x, indices], x.dtype, x.dims.toSpliced(axis, 1, ...indices.dims));

export const scatter = (x: Node, indices: Node, updates: Node, fn: ScatterFn): Node =>
  updates.dims.includes(0) ? x : makeNode({ kind: 'scatter', fn }, [x, indices, updates], x.dtype, x.dims);

export function dot(a: Node, b: Node, op: OpOf<'dot'> = { kind: 'dot' }): Node {
  const batch = broadcastShapes(a.dims.slice(0, -2), b.dims.slice(0, -2));
  if (!batch) invalid(`dot: the batch axes of ${showShape(a.dims)} and ${showShape(b.dims)} do not broadcast.`);
  return makeNode(op, [a, b], a.dtype, [...batch, a.dims[a.dims.length - 2], b.dims[b.dims.length - 1]]);
}

/** The inputs get one rank here. Their meaning is given with the op. */
export function attention(op: OpOf<'attention'>, inputs: readonly Node[]): Node {
  const rank = Math.max(...inputs.map(({ dims }) => dims.length));
  const padded = inputs.map((x) => reshape(x, padShape(x.dims, rank)));
  const batch = padded.reduce<Dims | undefined>((joint, x) => joint && broadcastShapes(joint, x.dims.slice(0, -2)), []);
  if (!batch)
    invalid(`attention: the batch axes of ${inputs.map((x) => showShape(x.dims)).join(', ')} do not broadcast.`);
  return makeNode(op, padded, 'f32', [...batch, padded[0].dims[rank - 2], padded[2].dims[rank - 1]]);
}
