// The com.microsoft operators whose weights are codes of a few bits, in blocks that share a scale.
import { sizeOf } from '@heddle/types';
import { dim, type Subgraph, type Value } from '@heddle/xnn-fusion';
import { elementTypes } from '../../element-types.js';
import { invalid, showList, unimplemented } from '../../errors.js';
import { flag, fourBitInputs, int, optional, trainingFlag } from '../attributes.js';
import { form } from '../operator.js';
import { dequantizeAlong } from '../support/quantization-blocks.js';
import { axisOf, sliceAxis } from '../support/shapes.js';

function checkBlocks(bits: number, block: number): void {
  if (![2, 4, 8].includes(bits)) unimplemented(`weights of ${bits} bits are not supported. Use 2, 4 or 8.`);
  if (block < 16 || !Number.isInteger(Math.log2(block)))
    invalid(`block_size must be a power of two from 16 up, not ${block}.`);
}

/** The fields of each row of bytes, or the first `count` of those. */
function unpack(g: Subgraph, rows: Value, bits: number, count?: number, highFirst = false): Value {
  if (rows.dtype !== 'u8') invalid(`packed weights must be uint8, not ${elementTypes[rows.dtype].name}.`);
  const fields = bits === 8 ? rows : g.unpack(rows, bits, { highFirst });
  return count === undefined ? fields : sliceAxis(g, fields, fields.dims.length - 1, 0, count);
}

function asRows(g: Subgraph, name: string, x: Value, rows: number, length: number): Value {
  if (sizeOf(x.shape) === rows * length) return g.reshape(x, [rows, length]);
  return invalid(`${name} must have ${rows} rows of ${length}, and it is ${showList(x.shape)}.`);
}

/** The `accuracy_level` that allows the left operand to be rounded to 8 bits. Every other level is computed in f32. */
const INT8_LEVEL = 4;

export const MatMulNBits = form({
  since: 1,
  inputs: [3, 6],
  attributes: {
    K: int,
    N: int,
    bits: optional(int, 4),
    block_size: int,
    accuracy_level: optional(int),
    weight_prepacked: optional(int, 0),
  },
  lower(g, [a, packed, scales, zeros, groupIndices, bias], { K, N, bits, block_size: block, ...attributes }) {
    if (attributes.weight_prepacked)
      unimplemented('weights that were packed for a GPU are not supported. Export for the CPU.');
    if (groupIndices) unimplemented('the input g_idx is not supported. Quantise without reordering.');
    checkBlocks(bits, block);
    const blocks = Math.ceil(K / block);
    const codes = unpack(g, asRows(g, 'B', packed, N, (blocks * block * bits) / 8), bits, K);
    const points =
      zeros?.dtype === 'u8'
        ? unpack(g, asRows(g, 'zero_points', zeros, N, Math.ceil((blocks * bits) / 8)), bits, blocks)
        : zeros && asRows(g, 'zero_points', zeros, N, blocks);
    const weights = g.dequantize(codes, asRows(g, 'scales', scales, N, blocks), {
      bits,
      block,
      zeros: points ?? 2 ** (bits - 1),
    });
    const y = g.dot(g.convert(a, 'f32'), weights, {
      transposeB: true,
      quantizeA: attributes.accuracy_level === INT8_LEVEL,
    });
    return g.convert(bias ? g.add(y, g.convert(g.reshape(bias, [N]), 'f32')) : y, a.dtype);
  },
});

const FP4_MAGNITUDES = [0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4];

/** What the 16 codes stand for in bitsandbytes' two formats: FP4, and NF4, whose levels are normal quantiles. */
const bnbLevels = [
  [...FP4_MAGNITUDES, ...FP4_MAGNITUDES.map((level) => -level)],
  [
    -1, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635, -0.18477343022823334,
    -0.09105003625154495, 0, 0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224,
    0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1,
  ],
];

export const MatMulBnb4 = form({
  since: 1,
  inputs: 3,
  attributes: { K: int, N: int, block_size: int, quant_type: int, training_mode: trainingFlag, transB: flag(true) },
  lower(g, [a, packed, largest], { K, N, block_size: block, quant_type, transB }) {
    const levels = bnbLevels[quant_type] ?? invalid(`quant_type must be 0 for FP4 or 1 for NF4, not ${quant_type}.`);
    checkBlocks(4, block);
    // A block may span two rows. If the row length is no multiple of the block size, the weights are dequantised as one
    // row.
    const [rows, length] = K % block === 0 ? [N, K] : [1, N * K];
    const codes = unpack(g, asRows(g, 'B', packed, rows, Math.ceil(length / 2)), 4, length, true);
    const scales = asRows(g, 'absmax', largest, rows, Math.ceil(length / block));
    const weights = g.reshape(g.dequantize(codes, scales, { bits: 4, block, levels }), [N, K]);
    return g.convert(g.dot(g.convert(a, 'f32'), weights, { transposeB: transB }), a.dtype);
  },
});

export const GatherBlockQuantized = form({
  since: 1,
  inputs: [3, 4],
  attributes: {
    bits: optional(int, 4),
    block_size: optional(int, 128),
    gather_axis: optional(int, 0),
    quantize_axis: optional(int, 1),
    fourBitInputs,
  },
  givesFourBits: () => false,
  lower(g, [data, indices, scales, zeros], { block_size: block, gather_axis, quantize_axis, ...attributes }) {
    const isPacked = !attributes.fourBitInputs[0];
    const bits = isPacked ? attributes.bits : 4;
    checkBlocks(bits, block);
    const axis = axisOf(quantize_axis, data.dims.length);
    const codes = isPacked ? unpack(g, data, bits) : data;
    const expected = codes.dims.with(axis, dim.ceilDiv(codes.dims[axis], block));
    if (!dim.equalLists(scales.dims, expected))
      invalid(`scales must be ${showList(expected)}, not ${showList(scales.shape)}.`);
    const points = zeros && isPacked ? unpack(g, zeros, bits, scales.shape.at(-1)) : zeros;
    const table = dequantizeAlong(g, axis, [codes, scales, points], {
      bits,
      block,
      zeros: isPacked ? 2 ** (bits - 1) : 0,
    });
    return g.convert(g.gather(table, indices, gather_axis), scales.dtype);
  },
});
