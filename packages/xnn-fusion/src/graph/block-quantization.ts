// Block quantisation: codes of a few bits, in blocks that share a scale. On constants, `unpack` and `dequantize` are
// primitives, so that a product or a gather can read the narrow codes. On other values they are expanded into
// elementwise nodes.
import { minus, times } from './dim.js';
import { toTensorData } from './host-data.js';
import { is, makeNode, type Node } from './node.js';
import type { OpOf } from './ops.js';
import type { BlockQuantization } from './packing.js';
import { convert, gather, literal, map, padAxis, reshape, scalar, sliceAxis } from './primitives.js';
import { range } from './shape.js';

export function unpack(bytes: Node, op: OpOf<'unpack'>): Node {
  const dims = bytes.dims.with(-1, times(bytes.dims[bytes.dims.length - 1], 8 / op.bits));
  return bytes.isConstant ? makeNode(op, [bytes], 'u8', dims) : expandUnpack(bytes, op);
}

export const dequantize = (inputs: readonly Node[], op: OpOf<'dequantize'>): Node =>
  inputs.every((x) => x.isConstant) ? makeNode(op, inputs, 'f32', inputs[0].dims) : expandDequantize(inputs, op);

function expandUnpack(bytes: Node, { bits, highFirst }: OpOf<'unpack'>): Node {
  const shifts = range(8 / bits).map((field) => bits * field);
  if (highFirst) shifts.reverse();
  const masks = literal(
    toTensorData(
      shifts.map((shift) => (2 ** bits - 1) << shift),
      undefined,
      'u8',
      'unpack',
    ),
  );
  const factors = literal(
    toTensorData(
      shifts.map((shift) => 2 ** -shift),
      undefined,
      'f32',
      'unpack',
    ),
  );
  const inPlace = map('and', [reshape(bytes, [...bytes.dims, 1]), masks]);
  const fields = convert(map('mul', [convert(inPlace, 'f32'), factors]), 'u8');
  return reshape(fields, bytes.dims.with(-1, times(bytes.dims[bytes.dims.length - 1], shifts.length)));
}

function expandDequantize(
  [given, scales, zeros]: readonly Node[],
  { bits, block, zero, levels }: BlockQuantization,
): Node {
  const axis = given.dims.length - 1;
  const [length, blocks] = [given.dims[axis], scales.dims[axis]];
  const padded = padAxis(given, axis, 0, minus(times(blocks, block), length));
  const codes = map('and', [reshape(padded, [...scales.dims, block]), scalar(2 ** bits - 1, 'u8')]);
  const table = levels && literal(toTensorData(levels, undefined, 'f32', 'dequantize'));
  const steps = table ? gather(table, convert(codes, 'i32'), 0) : convert(codes, 'f32');
  const byBlock = (x: Node): Node => reshape(x, [...x.dims, 1]);
  const values = map('mul', [map('sub', [steps, zeros ? byBlock(zeros) : scalar(zero, 'f32')]), byBlock(scales)]);
  return sliceAxis(reshape(values, padded.dims), axis, 0, length);
}

/** Expands an `unpack` or a `dequantize` into elementwise nodes. Any other node is given back as it is. */
export function expandBlocks(node: Node): Node {
  if (is(node, 'unpack')) return expandUnpack(node.inputs[0], node.op);
  return is(node, 'dequantize') ? expandDequantize(node.inputs, node.op) : node;
}
