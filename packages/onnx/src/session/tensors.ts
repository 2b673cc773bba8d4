// Checks and describes callers' `Tensor`s, for `feeds.ts` and `results.ts`. Tensors are recognised by their fields and
// not by their class, because a client may have its own copy of onnxruntime-common.
import { arrayOf, type DataArray, sizeOf } from '@heddle/types';
import { nameOfElements } from '../element-types.js';
import { invalid, quote, showList } from '../errors.js';
import type { OutputPort, Port } from '../graph/graph.js';
import type { Tensor } from './tensor.js';

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

export const isTensor = (value: unknown): value is Tensor =>
  isRecord(value) && typeof value.type === 'string' && Array.isArray(value.dims);

export const listNames = (ports: readonly OutputPort[]): string =>
  ports.map(({ name }) => quote(name)).join(', ') || 'none';

export const showPort = ({ shape, ...elements }: Port): string =>
  `${nameOfElements(elements)} ${shape ? showList(shape.map((size) => (size === '' ? '?' : size))) : 'of any shape'}`;

export function showValue(value: unknown): string {
  if (isTensor(value)) return `${value.type} ${showList(value.dims)}`;
  return typeof value === 'object' && value !== null ? `a plain ${value.constructor?.name ?? 'object'}` : String(value);
}

/** Whether a tensor has the type and the shape that a port declares. */
export function fits(port: Port, { type, dims }: Tensor): boolean {
  const { shape } = port;
  if (type !== nameOfElements(port) || !dims.every((size) => Number.isSafeInteger(size) && size >= 0)) return false;
  return (
    !shape || (shape.length === dims.length && shape.every((size, i) => typeof size === 'string' || size === dims[i]))
  );
}

/** A view of a tensor's elements. Where the runtime has `Float16Array`, a float16 tensor holds one of those. */
export function elementsOf(tensor: Tensor, { name, dtype, hasFourBits }: Port): DataArray {
  let data: unknown;
  try {
    data = tensor.data;
  } catch (error) {
    invalid(`The tensor for ${quote(name)} cannot be read: ${(error as Error).message}`);
  }
  const array = arrayOf(hasFourBits ? 'u8' : dtype);
  const size = Math.ceil(sizeOf(tensor.dims) / (hasFourBits ? 2 : 1));
  const kind = ArrayBuffer.isView(data) ? (data as DataArray)[Symbol.toStringTag] : undefined;
  const suitable = kind === array.name || (dtype === 'f16' && String(kind) === 'Float16Array');
  const view = data as DataArray;
  if (!suitable || view.length < size) {
    invalid(`The tensor for ${quote(name)} is ${showValue(tensor)}, so its data must be a ${array.name} of ${size}.`);
  }
  return new array(view.buffer, view.byteOffset, size);
}
