import { bytesOf, optionChecker } from '@heddle/types';
import * as blocks from '../graph/block-quantization.js';
import { ceilDiv, isSize } from '../graph/dim.js';
import { isInteger } from '../graph/dtype.js';
import type { Value } from '../graph/node.js';
import * as primitive from '../graph/primitives.js';
import { equalLists, pin } from '../graph/scope.js';
import { invalid, showShape, showType } from '../graph/shape.js';
import { div } from './elementwise.js';
import { checkFloat, checkList, checkValue, type Operand } from './operands.js';

/**
 * `round(x / scale) + zero`, with halves rounded to even, held to the range of `zero`'s type, which is the result's: 8 or
 * 16 bits. NaN gives the least value.
 */
export function quantize<Type = never>(x: Value, scale: Operand, zero: Value<Type>): Value<Type> {
  const { dtype } = checkValue(zero, 'quantize');
  if (!isInteger(dtype) || bytesOf(dtype) > 2)
    invalid(`quantize: the zero must be i8, u8, i16 or u16, not ${showType(zero)}.`);
  checkFloat(x, 'quantize');
  return primitive.map('quantize', [primitive.convert(scale === 1 ? x : div(x, scale), 'f32'), zero]);
}

/** Options of `unpack`. */
export interface UnpackOptions {
  /** Takes each byte's highest field first. By default the lowest comes first. */
  highFirst?: boolean;
}

const checkUnpackOptions = optionChecker<UnpackOptions>('unpack', { highFirst: true });

/** Splits each u8 into its fields of 1, 2 or 4 bits, which follow each other along the last axis, as u8. */
export function unpack(bytes: Value, bits: number, options: UnpackOptions = {}): Value<'u8'> {
  checkUnpackOptions(options);
  const { highFirst = false } = options;
  if (checkValue(bytes, 'unpack').dtype !== 'u8' || bytes.dims.length === 0)
    invalid(`unpack: takes u8 with an axis, not ${showType(bytes)}.`);
  if (![1, 2, 4].includes(bits)) invalid(`unpack: a field has 1, 2 or 4 bits, not ${bits}.`);
  return blocks.unpack(bytes, { kind: 'unpack', bits, highFirst: Boolean(highFirst) });
}

/** Options of `dequantize`. */
export interface DequantizeOptions {
  /** How many codes share a scale. The default is the whole last axis. */
  block?: number;
  /** How many low bits of each code count, up to the default of 8. With 4 or fewer, packed weights take half a byte each. */
  bits?: number;
  /** One for all blocks, or one for each like the scales. The default is 0. */
  zeros?: Value | number;
  /** The number that each code stands for, if that is not the code itself. */
  levels?: readonly number[];
}

const checkDequantizeOptions = optionChecker<DequantizeOptions>('dequantize', {
  block: true,
  bits: true,
  zeros: true,
  levels: true,
});

/**
 * `(code - zero) * scale` as f32, for u8 codes in blocks along their last axis. The scales have the codes' shape, with
 * the number of blocks last. If all are constants, a `dot` with `transposeB` or a `gather` reads the codes as they are.
 */
export function dequantize(codes: Value, scales: Value, options: DequantizeOptions = {}): Value<'f32'> {
  checkDequantizeOptions(options);
  if (checkValue(codes, 'dequantize').dtype !== 'u8' || codes.dims.length === 0)
    invalid(`dequantize: the codes must be u8 with an axis, not ${showType(codes)}.`);
  const length = codes.dims[codes.dims.length - 1];
  const { block = Math.max(pin(length), 1), bits = 8, zeros = 0, levels } = options;
  checkList([block, bits], 2, 1, 'dequantize: block and bits');
  if (bits > 8) invalid(`dequantize: a code has 8 bits at most, not ${bits}.`);
  if (levels && (levels.length !== 2 ** bits || ![...levels].every(Number.isFinite)))
    invalid(`dequantize: levels must be ${2 ** bits} numbers.`);
  const expected = codes.dims.with(-1, ceilDiv(length, block));
  const parameters = (typeof zeros === 'number' ? [scales] : [scales, zeros]).map((x) => {
    if (equalLists(checkValue(x, 'dequantize').dims, expected)) return primitive.convert(x, 'f32');
    return invalid(`dequantize: scales and zeros must be ${showShape(expected)}, not ${showShape(x.dims)}.`);
  });
  const zero = typeof zeros === 'number' ? Math.fround(zeros) : 0;
  if (!Number.isFinite(zero)) invalid(`dequantize: the zero cannot be ${zero}.`);
  const op = {
    kind: 'dequantize',
    bits,
    block: Math.min(block, Math.max(isSize(length) ? block : length, 1)),
    zero,
  } as const;
  return blocks.dequantize([codes, ...parameters], levels ? { ...op, levels: Array.from(levels, Math.fround) } : op);
}
