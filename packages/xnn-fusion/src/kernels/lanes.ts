// How each data type sits in a 32-bit lane: an integer extended to fill it, a bool as a mask, and a 16-bit float as
// its bits. This file loads, stores and converts them.
import { bytesOf, type DataType } from '@heddle/types';
import { type Dim, isSize, times } from '../graph/dim.js';
import { familyOf, rangeOf } from '../graph/dtype.js';
import { range } from '../graph/shape.js';
import type { IrOperand, MemoryRef, Narrow, Register } from '../ir/instructions.js';
import { at, bits, floatBits, type Int, type KernelBuilder, splatAt } from '../ir/kernel-builder.js';
import { clamp, MAGNITUDE } from './math.js';

/** Whether vector kernels can compute with this type. They can only copy the others. */
export const fitsLane = (dtype: DataType): boolean => bytesOf(dtype) <= 4 && dtype !== 'u32';

/** Keeps the low bits of each lane that the type has. */
export function wrap(k: KernelBuilder, x: IrOperand, dtype: DataType): IrOperand {
  const spare = 32 - 8 * bytesOf(dtype);
  if (spare === 0) return x;
  return familyOf(dtype) === 'signed'
    ? k.shift('sar', k.shift('shl', x, spare), spare)
    : k.binary('and', x, bits(-1 >>> spare));
}

/** A mask of the lanes from number `count` on. */
export const lanesFrom = (k: KernelBuilder, count: Int): IrOperand =>
  typeof count === 'number'
    ? k.lanes((lane) => -(lane >= count))
    : k.binary(
        'igt',
        k.lanes((lane) => lane + 1),
        k.splat(count),
      );

/** The byte offset of each of the first `count` lanes, and 0 in the others. */
export function laneOffsets(k: KernelBuilder, stride: Dim, count: Int): IrOperand {
  if (typeof count === 'number' && !isSize(stride)) return k.lanes((i) => (i < count ? i * stride : 0));
  return k.select(
    lanesFrom(k, count),
    bits(0),
    k.binary(
      'imul',
      k.lanes((i) => i),
      k.splat(stride),
    ),
  );
}

/** Loads `count` elements that are `stride` bytes apart, one into each lane. The other lanes hold anything. */
export function load(k: KernelBuilder, from: MemoryRef, dtype: DataType, stride: Dim, count: Int): IrOperand {
  const bytes = bytesOf(dtype);
  let x: IrOperand;
  if (stride === 0) x = wrap(k, splatAt(from.base, from.offset), dtype);
  else if (stride !== bytes && count !== 1) x = wrap(k, k.gather(from, laneOffsets(k, stride, count)), dtype);
  else if (bytes === 4) x = from;
  else x = k.widen(from, `${familyOf(dtype) === 'signed' ? 'i' : 'u'}${8 * bytes}` as Narrow);
  return dtype === 'bool' ? k.binary('igt', x, bits(0)) : x;
}

/** Moves the low bytes of all lanes together, to the start of the vector. */
function compact(k: KernelBuilder, x: Register, bytes: number): Register {
  // `shuffle` moves bytes only within each 16. So each group of four lanes first puts its bytes at the offset that they
  // will have in the result, and the groups are then joined by `or`.
  const sourceOf = (at: number): number => {
    const place = (at % 16) - 4 * bytes * Math.floor(at / 16);
    return place >= 0 && place < 4 * bytes ? 4 * Math.floor(place / bytes) + (place % bytes) : 0x80;
  };
  const indices = k.lanes((lane) => range(4).reduce((word, i) => word | (sourceOf(4 * lane + i) << (8 * i)), 0));
  const placed = k.binary('shuffle', x, indices);
  return k.machine.lanes === 4 ? placed : k.binary('or', placed, k.swap(placed, 4));
}

function storeLanes(k: KernelBuilder, to: MemoryRef, x: Register, bytes: number, stride: Dim, count: number): void {
  if (bytes < 4 && stride === bytes && count === k.machine.lanes && !k.machine.storesNarrow) {
    return k.store(to, compact(k, x, bytes), { count: (count * bytes) / 4, bytes: 4, stride: 4 });
  }
  if (!isSize(stride)) return k.store(to, x, { count, bytes, stride });
  if (count === 1) return k.store(to, x, { count, bytes, stride: bytes });
  const half = 2 ** Math.ceil(Math.log2(count) - 1);
  storeLanes(k, to, x, bytes, stride, half);
  storeLanes(k, at(k.add(to.base, times(stride, half)), to.offset), k.swap(x, half), bytes, stride, count - half);
}

/** Stores the first `count` lanes as elements that are `stride` bytes apart. It writes no other byte. */
export function store(
  k: KernelBuilder,
  to: MemoryRef,
  value: IrOperand,
  dtype: DataType,
  stride: Dim,
  count: Int,
): void {
  const x = k.hold(dtype === 'bool' ? k.shift('shr', value, 31) : value);
  if (typeof count === 'number') return storeLanes(k, to, x, bytesOf(dtype), stride, count);
  // A count that is only known at run time goes out as the powers of two that it is the sum of.
  const [left, base, rest] = [k.set(count), k.set(to.base), k.move(x)];
  for (let part = k.machine.lanes; part >= 1; part /= 2) {
    k.when(left, 'ge', part, () => {
      storeLanes(k, at(base, to.offset), rest, bytesOf(dtype), stride, part);
      k.add(left, -part, left);
      if (part === k.machine.lanes || part === 1) return;
      k.add(base, times(stride, part), base);
      k.move(k.swap(rest, part), rest);
    });
  }
}

/**
 * How many lanes are in use in each of the vectors that cover `width` positions. A width in a register is at most one
 * vector.
 */
export function vectorsAcross(width: Int, lanes: number): Int[] {
  if (typeof width !== 'number') return [width];
  return Array.from({ length: Math.ceil(width / lanes) }, (_, i) => Math.min(lanes, width - i * lanes));
}

function fromF16(k: KernelBuilder, half: IrOperand): IrOperand {
  const magnitude = k.binary('and', half, bits(0x7fff));
  // Scaling moves the exponent to f32's bias, and makes subnormals normal.
  const finite = k.binary('fmul', k.shift('shl', magnitude, 13), 2 ** 112);
  const special = k.binary('and', k.binary('igt', magnitude, bits(0x7bff)), Infinity);
  return k.binary('or', k.binary('or', finite, special), k.shift('shl', k.binary('xor', magnitude, half), 16));
}

/** Drops the low `count` bits, to nearest and ties to even. */
function roundBits(k: KernelBuilder, x: IrOperand, count: number): IrOperand {
  const odd = k.binary('and', k.shift('shr', x, count), bits(1));
  return k.shift('shr', k.binary('iadd', k.binary('iadd', odd, x), bits(2 ** (count - 1) - 1)), count);
}

function toF16(k: KernelBuilder, x: IrOperand): IrOperand {
  const magnitude = k.binary('and', x, MAGNITUDE);
  const normal = k.binary('imin', roundBits(k, k.binary('isub', magnitude, bits(112 << 23)), 13), bits(0x7c00));
  // Next to 0.5 a float's last bit is worth 2^-24, as a subnormal half's is, so the addition does the rounding.
  const subnormal = k.binary('isub', k.binary('fadd', magnitude, 0.5), bits(floatBits(0.5)));
  const half = k.select(k.binary('flt', magnitude, 2 ** -14), subnormal, normal);
  const signed = k.binary('or', half, k.shift('shr', k.binary('xor', magnitude, x), 16));
  return k.select(k.binary('fne', magnitude, magnitude), bits(0x7e00), signed);
}

function floatToInteger(k: KernelBuilder, x: IrOperand, to: DataType): IrOperand {
  const [low, high] = rangeOf(to).map(Number);
  const number = k.binary('and', k.binary('feq', x, x), x);
  if (to !== 'i32') return k.unary('toInt', clamp(k, number, low, high));
  return k.select(k.binary('flt', number, 2 ** 31), k.unary('toInt', k.binary('fmax', number, low)), bits(high));
}

/** Adding this rounds a small float to a whole number, which then stands in the low bits of the sum. */
const ROUNDER = 1.5 * 2 ** 23;

export function quantize(k: KernelBuilder, x: IrOperand, zero: IrOperand, to: DataType): IrOperand {
  const [low, high] = rangeOf(to).map(Number);
  const rounded = (least: number, most: number): Register =>
    k.binary('fadd', k.binary('fmin', k.binary('fmax', x, least), most), ROUNDER);
  if (zero.kind === 'literal') {
    const [shift] = zero.lanes;
    return k.binary('iadd', rounded(low - shift, high - shift), bits(shift - floatBits(ROUNDER)));
  }
  const shifted = k.binary('iadd', k.binary('isub', rounded(low - high, high - low), bits(floatBits(ROUNDER))), zero);
  return k.binary('imin', k.binary('imax', shifted, bits(low)), bits(high));
}

export function convert(k: KernelBuilder, x: IrOperand, from: DataType, to: DataType): IrOperand {
  if (from === to) return x;
  if (from === 'f16') return convert(k, fromF16(k, x), 'f32', to);
  if (from === 'bf16') return convert(k, k.shift('shl', x, 16), 'f32', to);
  if (from === 'bool') return convert(k, k.shift('shr', x, 31), 'i32', to);
  if (to === 'bool')
    return from === 'f32' ? k.binary('fne', x, 0) : k.binary('xor', k.binary('ieq', x, bits(0)), bits(-1));
  if (from !== 'f32') {
    return familyOf(to) === 'signed' || familyOf(to) === 'unsigned'
      ? wrap(k, x, to)
      : convert(k, k.unary('toFloat', x), 'f32', to);
  }
  if (to === 'f16') return toF16(k, x);
  if (to === 'bf16') return k.select(k.binary('fne', x, x), bits(0x7fc0), roundBits(k, x, 16));
  return floatToInteger(k, x, to);
}
