// Checks that each node's type follows from its inputs'. A rule that gets a shape wrong would otherwise show only as a
// kernel that reads or writes outside its buffer. It runs after every pass when `HEDDLE_VERIFY` is set, as in the tests.
import { bytesOf, HeddleError, sameList, sizeOf } from '@heddle/types';
import { isInteger } from '../graph/dtype.js';
import { mapFns } from '../graph/map-fns.js';
import { type Node, sortGraph } from '../graph/node.js';
import type { Op, OpOf } from '../graph/ops.js';
import { exampleOf } from '../graph/scope.js';
import { permute, showShape } from '../graph/shape.js';

type Shape = readonly number[];
type Check<O> = (op: O, shape: Shape, inputs: readonly Shape[]) => boolean;

const broadcastsTo = (from: Shape, to: Shape): boolean =>
  from.length <= to.length && from.every((size, i) => size === 1 || size === to[i + to.length - from.length]);

/** Whether `shape` is what the parts broadcast to, and no larger. */
const isJoint = (shape: Shape, parts: readonly Shape[]): boolean =>
  parts.every((part) => broadcastsTo(part, shape)) &&
  shape.every((size, i) => parts.some((part) => part[i + part.length - shape.length] === size));

const batchesOf = (shapes: readonly Shape[]): Shape[] => shapes.map((shape) => shape.slice(0, -2));

const checks: { [Kind in Op['kind']]?: Check<OpOf<Kind>> } = {
  sizes: ({ values }, shape) => values.length === sizeOf(shape),
  map: (_, shape, inputs) => isJoint(shape, inputs),
  reduce: ({ axes }, shape, [x]) =>
    sameList(
      shape,
      x.map((size, axis) => (axes.includes(axis) ? 1 : size)),
    ),
  dot: (_, shape, [a, b, , offsets]) =>
    isJoint(shape.slice(0, -2), batchesOf([a, b])) &&
    (offsets ? a[a.length - 1] >= b[b.length - 2] : a.at(-1) === b.at(-2)) &&
    sameList(shape.slice(-2), [a[a.length - 2], b[b.length - 1]]),
  attention(_, shape, inputs) {
    const [[m, d], [n, keyDepth], [count, e]] = inputs.map((x) => x.slice(-2));
    return (
      isJoint(shape.slice(0, -2), batchesOf(inputs)) &&
      sameList([keyDepth, count, ...shape.slice(-2)], [d, n, m, e]) &&
      inputs.slice(3).every((x) => broadcastsTo(x.slice(-2), [m, n]))
    );
  },
  convolution: ({ window, groups }, shape, [x, filter]) =>
    sameList([shape[0], ...filter], [x[0], window[0].size, window[1].size, x[3] / groups, shape[3]]),
  pool: (_, shape, [x]) => shape[0] === x[0] && shape[3] === x[3],
  reshape: (_, shape, [x]) => sizeOf(shape) === sizeOf(x),
  broadcast: (_, shape, [x]) => broadcastsTo(x, shape),
  transpose: ({ order }, shape, [x]) => order.length === x.length && sameList(shape, permute(x, order)),
  slice: ({ starts, steps }, shape, [x]) =>
    shape.length === x.length &&
    shape.every((size, axis) => {
      const first = exampleOf(starts[axis]);
      return size === 0 || [first, first + (size - 1) * steps[axis]].every((end) => end >= 0 && end < x[axis]);
    }),
  concatenate: ({ axis }, shape, parts) =>
    parts.every((part) => sameList(part.with(axis, 0), shape.with(axis, 0))) &&
    parts.reduce((sum, part) => sum + part[axis], 0) === shape[axis],
  gather: ({ axis }, shape, [x, indices]) => sameList(shape, x.toSpliced(axis, 1, ...indices)),
  scatter: (_, shape, [x, indices, updates]) => sameList(shape, x) && sameList(updates, [...indices, ...x.slice(1)]),
  state: (_, shape, [, initial]) => sameList(shape, initial),
  loop: (_op, _shape, [, ...rest]) => rest.every((shape, i) => sameList(shape, rest[i % (rest.length / 2)])),
  topIndices: (_, shape, [x]) => sameList(shape.slice(0, -1), x.slice(0, -1)),
  nonZero: (_, [length], [x]) => sameList(x, [length - 1]),
  suppress: (_, shape, [boxes, ranks]) =>
    sameList(boxes, [shape[0], ranks[2], 4]) && sameList(shape.slice(0, 2), ranks.slice(0, 2)) && shape[2] <= ranks[2],
  alignRegions: (_, shape, [x, bins, counts]) =>
    sameList([...bins, ...counts, x[3]], [shape[0], 4, shape[0], 3, shape[3]]),
  trees: (_, shape, [x, , , roots, leaves]) => sameList(shape, [x[0], roots[0], leaves[1]]),
};

/** The inputs that must have the type of the result. An elementwise function that changes the type is listed here. */
function alikeInputs({ op, inputs }: Node): readonly Node[] {
  if (op.kind === 'map')
    return op.fn === 'convert' || op.fn === 'quantize' || op.fn === 'orderKey' || mapFns[op.fn].compares
      ? []
      : inputs.slice(-2);
  const isContraction = op.kind === 'dot' || op.kind === 'convolution' || op.kind === 'pool';
  if (isContraction && isInteger(inputs[0].dtype) && bytesOf(inputs[0].dtype) < 4) return [];
  if (op.kind === 'dequantize') return inputs.slice(1);
  if (op.kind === 'attention') return inputs.slice(0, 3);
  if (op.kind === 'gather' || op.kind === 'scatter') return inputs.toSpliced(1, 1);
  if (op.kind === 'state') return inputs.slice(1);
  if (op.kind === 'parameter') return [];
  if (op.kind === 'trees') return inputs.slice(-1);
  if (op.kind === 'alignRegions') return inputs.slice(0, 2);
  return ['topIndices', 'suppress', 'loop', 'outcome'].includes(op.kind) ? [] : inputs;
}

function refuse(what: string, after: string): never {
  throw new HeddleError('INTERNAL', `The graph is wrong after the pass "${after}": ${what}.`);
}

/** Throws unless `results` are a sound graph with the types of `before`. Sizes are compared at their current values. */
export function verifyGraph(results: readonly Node[], before: readonly Node[], pass: string): void {
  const shapeOf = (node: Node): Shape => node.dims.map(exampleOf);
  const show = (node: Node): string => node.dtype + showShape(node.dims);
  results.forEach((result, i) => {
    if (show(result) !== show(before[i])) refuse(`result ${i} was ${show(before[i])}, and is ${show(result)}`, pass);
  });
  for (const node of sortGraph(results)) {
    const check = checks[node.op.kind] as Check<Op> | undefined;
    const fits = check?.(node.op, shapeOf(node), node.inputs.map(shapeOf)) ?? true;
    if (fits && alikeInputs(node).every(({ dtype }) => dtype === node.dtype)) continue;
    refuse(`${node.op.kind} of ${node.inputs.map(show).join(', ')} cannot give ${show(node)}`, pass);
  }
}
