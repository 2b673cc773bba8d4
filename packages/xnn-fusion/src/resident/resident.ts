import {
  arrayOf,
  bytesOfArray,
  copyInto,
  type DataArray,
  type DataArrays,
  type DataType,
  HeddleError,
  inTurns,
  sameList,
  type Shape,
  sizeOf,
  type TensorType,
} from '@heddle/types';
import { showType } from '../graph/shape.js';
import { getHeap } from '../runtime/heap.js';
import type { ResidentBuffer } from './buffer.js';

/** Fewer elements are copied without a view of their bytes. */
const LARGE_LENGTH = 4096;
/** What an asynchronous read copies at a time: about a millisecond's worth. */
const BYTES_PER_YIELD = 2 ** 21;

/** Elements in a dense array of this shape. */
interface ShapedData {
  readonly data: DataArray;
  readonly shape: Shape;
}

/**
 * Copies a tensor of `shape` between the starts of two arrays. They may be longer than it along one axis, the same for
 * both.
 */
export function copyPrefix(shape: Shape, from: ShapedData, to: ShapedData): void {
  const axis = shape.findIndex((size, i) => size !== from.shape[i] || size !== to.shape[i]);
  if (axis < 0 && from.data.length < LARGE_LENGTH) return copyInto(to.data, from.data);
  if (axis < 0) return getHeap().copy(bytesOfArray(to.data), bytesOfArray(from.data));
  const [length, fromStep, toStep] = [shape, from.shape, to.shape].map((each) => sizeOf(each.slice(axis)));
  for (let i = sizeOf(shape.slice(0, axis)) - 1; i >= 0; i--) {
    copyInto(to.data, from.data.subarray(i * fromStep, i * fromStep + length), i * toStep);
  }
}

/**
 * A result of `fuseResident`. It never changes, and it stays in the tensor heap, so a later run takes it without a copy.
 * It need not be disposed: it is freed when it is collected, and moved to ordinary memory when the heap is short.
 */
export class Resident<Type extends DataType = DataType> implements TensorType, Disposable {
  readonly dtype: Type;
  readonly shape: Shape;
  /** @internal The axes whose sizes change from run to run of what made it. */
  readonly varyingAxes: readonly number[] | undefined;
  #buffer: ResidentBuffer | undefined;

  /** @internal */
  constructor({ dtype, shape }: TensorType, buffer: ResidentBuffer, varyingAxes?: readonly number[]) {
    this.varyingAxes = varyingAxes;
    this.dtype = dtype as Type;
    this.shape = shape;
    this.#buffer = buffer;
    buffer.holders++;
  }

  /** Whether its memory has spare capacity after it, because a run has appended to a tensor there. */
  get hasRoom(): boolean {
    return !sameList(this.buffer().type.shape, this.shape);
  }

  /** A copy of the elements, with an exact, unshared buffer of its own. */
  read(): DataArrays[Type] {
    const { data, type } = this.buffer();
    const copy = new (arrayOf(this.dtype))(sizeOf(this.shape));
    getHeap().prepareToFill(copy);
    copyPrefix(this.shape, { data, shape: type.shape }, { data: copy, shape: this.shape });
    return copy as DataArrays[Type];
  }

  /** Like `read`, for a large tensor. It lets the event loop turn while it copies. */
  async readAsync(): Promise<DataArrays[Type]> {
    if (this.hasRoom) return this.read();
    using held = this.share();
    const copy = new (arrayOf(this.dtype))(sizeOf(this.shape));
    getHeap().prepareToFill(copy);
    function* pieces(): Generator<void, void> {
      for (let at = 0; at < copy.byteLength; at += BYTES_PER_YIELD) {
        // While this is paused, the elements may be moved out of the heap, or to a buffer with spare capacity.
        if (held.hasRoom) return copyInto(copy, held.read());
        const [to, from] = [copy, held.buffer().data].map((data) =>
          bytesOfArray(data).subarray(at, at + BYTES_PER_YIELD),
        );
        yield getHeap().copy(to, from);
      }
    }
    await inTurns(pieces());
    return copy as DataArrays[Type];
  }

  /** The same tensor again, which stays usable when this one is disposed. */
  share(): Resident<Type> {
    return new Resident(this, this.buffer(), this.varyingAxes);
  }

  /** Frees the memory now, unless other tensors or unfinished runs use it. */
  dispose(): void {
    this.#buffer?.release();
    this.#buffer = undefined;
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** @internal */
  buffer(): ResidentBuffer {
    if (this.#buffer) return this.#buffer;
    throw new HeddleError('FAILED_PRECONDITION', `The tensor ${showType(this)} has been disposed.`);
  }
}
