// Takes tensors apart along an axis and puts them together again, for the operators that loop.
import {
  arrayOf,
  byteLengthOf,
  bytesOfArray,
  type DataArray,
  sizeOf,
  type TensorData,
  type TensorType,
} from '@heddle/types';
import { exhausted, invalid, showList } from '../../errors.js';
import { zeros } from '../../tensor-data.js';
import type { ValueInfo } from '../signatures.js';
import { axisOf } from './shapes.js';

/** The most that a loop may collect, so that an endless one fails before it fills memory. */
const MAX_STACKED_BYTES = 2 ** 31;

/** Copies `count` positions along an axis, between tensors that are alike on the other axes. */
export function copyAlong(
  axis: number,
  count: number,
  from: TensorData,
  start: number,
  to: TensorData,
  at: number,
): void {
  const [source, target] = [bytesOfArray(from.data), bytesOfArray(to.data)];
  const inner = sizeOf(from.shape.slice(axis + 1)) * from.data.BYTES_PER_ELEMENT;
  for (let outer = sizeOf(from.shape.slice(0, axis)) - 1; outer >= 0; outer--) {
    const begin = (outer * from.shape[axis] + start) * inner;
    target.set(source.subarray(begin, begin + count * inner), (outer * to.shape[axis] + at) * inner);
  }
}

export function sliceAlong(x: TensorData, axis: number, start: number, count: number): TensorData {
  const part = zeros(x.dtype, x.shape.with(axis, count));
  copyAlong(axis, count, x, start, part, 0);
  return part;
}

/** One position along an axis, without that axis. */
export const itemAt = (x: TensorData, axis: number, index: number): TensorData => ({
  ...sliceAlong(x, axis, index, 1),
  shape: x.shape.toSpliced(axis, 1),
});

/** Collects one output of a body, from each iteration. */
export class Stack {
  readonly #declared: ValueInfo;
  #first: TensorType | undefined;
  #bytes = new Uint8Array();
  #count = 0;

  constructor(declared: ValueInfo) {
    this.#declared = declared;
  }

  /** Whether nothing tells the type of an item: none was pushed, and the model does not declare it. */
  get isUntyped(): boolean {
    return !this.#first && !(this.#declared.dtype && this.#declared.shape);
  }

  /** Takes the type of an item from an example, which is not collected. */
  learnType(example: TensorData | undefined): void {
    if (this.isUntyped) this.#first = example;
  }

  push(item: TensorData): void {
    this.#append(item, item.data, 1);
  }

  /** Collects the first `count` positions along the first axis. */
  pushAll({ dtype, shape, data }: TensorData, count: number): void {
    const size = sizeOf(shape.slice(1));
    this.#append({ dtype, shape: shape.slice(1) }, data.subarray(0, count * size), count);
  }

  #append(item: TensorType, data: DataArray, count: number): void {
    const { dtype, shape } = (this.#first ??= item);
    if (item.dtype !== dtype || String(item.shape) !== String(shape)) {
      invalid(`a collected output changes from ${dtype} ${showList(shape)} to ${item.dtype} ${showList(item.shape)}.`);
    }
    const end = (this.#count += count) * byteLengthOf(item);
    if (end > MAX_STACKED_BYTES) exhausted(`it collects more than the limit of ${MAX_STACKED_BYTES} bytes.`);
    if (end > this.#bytes.length) {
      const grown = new Uint8Array(Math.min(2 * end, MAX_STACKED_BYTES));
      grown.set(this.#bytes);
      this.#bytes = grown;
    }
    this.#bytes.set(bytesOfArray(data), end - data.byteLength);
  }

  /** The items along a new axis, and zeros after them up to `length`. With no items, the declared type serves. */
  join(axis = 0, reversed = false, length = this.#count): TensorData {
    const dtype = (this.#first ?? this.#declared).dtype ?? invalid('it ran no iteration, and an output has no type.');
    const shape =
      this.#first?.shape ?? (this.#declared.shape ?? []).map((size) => (typeof size === 'number' ? size : 0));
    const at = axisOf(axis, shape.length + 1);
    const joined = zeros(dtype, shape.toSpliced(at, 0, length));
    const size = sizeOf(shape);
    const itemBytes = size * joined.data.BYTES_PER_ELEMENT;
    for (let i = 0; i < this.#count; i++) {
      const data = new (arrayOf(dtype))(this.#bytes.buffer, i * itemBytes, size);
      copyAlong(
        at,
        1,
        { dtype, shape: shape.toSpliced(at, 0, 1), data },
        0,
        joined,
        reversed ? this.#count - 1 - i : i,
      );
    }
    return joined;
  }
}
