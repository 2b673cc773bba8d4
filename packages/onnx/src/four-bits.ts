// int4 and uint4 tensors. Files and `Tensor`s hold two elements in a byte, the first in the low half. Between nodes each
// takes a byte, and `graph/four-bit-values.ts` tells the few operators that must know.
import { type DataArray, type DataType, type Shape, sizeOf, type TensorType } from '@heddle/types';
import type { Subgraph, Value } from '@heddle/xnn-fusion';

/**
 * The type of the bytes that hold a 4-bit tensor. They keep its shape, with the last axis halved, if that axis is even,
 * so that a Gather can pick rows without unpacking the whole table.
 */
export function packedType(shape: Shape): TensorType {
  const last = shape.at(-1) ?? 1;
  return { dtype: 'u8', shape: last % 2 === 0 ? shape.with(-1, last / 2) : [Math.ceil(sizeOf(shape) / 2)] };
}

/** Keeps the low 4 bits of 8-bit integers, and extends the sign of signed ones. */
export const wrapFourBits = (g: Subgraph, x: Value): Value =>
  x.dtype === 'u8' ? g.and(x, 15) : g.sub(g.xor(g.and(x, 15), 8), 8);

export function unpackValue(g: Subgraph, bytes: Value, { dtype, shape }: TensorType): Value {
  const fields = g.unpack(bytes, 4);
  const codes = g.reshape(sizeOf(shape) % 2 === 0 ? fields : g.slice(fields, [0], [sizeOf(shape)]), shape);
  return dtype === 'u8' ? codes : wrapFourBits(g, g.convert(codes, dtype));
}

export function unpackData(bytes: DataArray, dtype: DataType, length: number): DataArray {
  const codes = Uint8Array.from({ length }, (_, i) => (Number(bytes[i >> 1]) >> (4 * (i % 2))) & 15);
  return dtype === 'u8' ? codes : Int8Array.from(codes, (code) => (code ^ 8) - 8);
}

export const packData = (data: DataArray): Uint8Array =>
  Uint8Array.from(
    { length: Math.ceil(data.length / 2) },
    (_, i) => (Number(data[2 * i]) & 15) | (Number(data[2 * i + 1] ?? 0) << 4),
  );
