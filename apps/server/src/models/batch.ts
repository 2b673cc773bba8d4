// Joins the tensors of several requests along their first axis, and splits a result the same way.
import { bytesOfArray, sameList } from '@heddle/types';
import { arrayFor, type NamedTensor } from '../protocol/tensors.js';

export const canJoin = (a: readonly NamedTensor[], b: readonly NamedTensor[]): boolean =>
  a.every(({ shape }, i) => sameList(shape.slice(1), b[i].shape.slice(1)));

export function join(parts: readonly NamedTensor[]): NamedTensor {
  const [{ name, datatype, shape: first }] = parts;
  const shape = [parts.reduce((rows, part) => rows + part.shape[0], 0), ...first.slice(1)];
  if (datatype === 'BYTES') return { name, datatype, shape, data: parts.flatMap(({ data }) => data as string[]) };
  const data = new (arrayFor(datatype))(parts.reduce((count, part) => count + part.data.length, 0));
  let at = 0;
  for (const part of parts) {
    const bytes = bytesOfArray(part.data as Uint8Array);
    bytesOfArray(data).set(bytes, at);
    at += bytes.length;
  }
  return { name, datatype, shape, data };
}

/** A copy of some rows, so that no request holds on to the memory of its whole batch. */
export function rowsOf(tensor: NamedTensor, start: number, count: number): NamedTensor {
  const [rows, ...rest] = tensor.shape;
  const width = rows === 0 ? 0 : tensor.data.length / rows;
  return { ...tensor, shape: [count, ...rest], data: tensor.data.slice(start * width, (start + count) * width) };
}
