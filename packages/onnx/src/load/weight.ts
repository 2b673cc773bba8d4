// One stored tensor of a model. Its elements are held in one of three ways: a small tensor's in a JavaScript array, a
// large one's in the tensor heap, and a *deferred* one's in its file until the compiler asks for them.
import { type DataArray, type DataType, inTurns, type Shape, type TensorType } from '@heddle/types';
import {
  constant,
  type Constant,
  type FileRange,
  type Lender,
  loadConstant,
  type Subgraph,
  type Value,
} from '@heddle/xnn-fusion';
import { elementsFor, isFloat } from '../element-types.js';
import { unpackValue } from '../four-bits.js';
import { type TensorProto, typeOfTensor } from '../proto/tensor.js';
import type { DataFile } from './data-file.js';
import type { ModelFile } from './model-file.js';

/** Smaller tensors are mostly shapes and scalars, which fold away and need no place in the tensor heap. */
const LARGE_BYTES = 1024;
/** A larger tensor in memory is copied in pieces of this size, between which the event loop turns. */
export const COPY_CHUNK_BYTES = 2 ** 20;

export interface FileLocation {
  readonly file: DataFile;
  readonly offset: number;
  /** Set if the elements may be memory-mapped from the file. */
  readonly range?: FileRange;
}

/** A stored tensor: an initializer or an attribute. It is usable once its `Weights` have loaded. */
export class Weight implements TensorType {
  readonly dtype: DataType;
  readonly shape: Shape;
  readonly hasFourBits: boolean;
  readonly isText: boolean;
  /**
   * The type of the stored bytes. It differs from `dtype` and `shape` only for 4-bit elements, which are two to a byte.
   */
  readonly stored: TensorType;
  #small: DataArray | undefined;
  #large: Constant | undefined;
  /** Its name in the cache on disk. */
  key: string | undefined;
  #place: FileLocation | undefined;
  /** Set if `#large` may be freed once it has been packed. */
  #lender: Lender | undefined;
  #value: Value | undefined;

  constructor(proto: TensorProto) {
    this.stored = typeOfTensor(proto);
    const { dtype, hasFourBits = false, isText = false } = elementsFor(proto.dataType);
    this.dtype = dtype;
    this.shape = proto.dims;
    this.hasFourBits = hasFourBits;
    this.isText = isText;
  }

  /** Keeps a copy of `data`. */
  fill(data: DataArray): void {
    if (data.byteLength < LARGE_BYTES) this.#small = data.slice();
    else this.#large = constant(data, this.stored.shape, this.stored.dtype);
  }

  /** Reads the elements from the model's own file. */
  async loadFrom(model: ModelFile, offset: number): Promise<void> {
    const large = (this.#large = await loadConstant(this.stored, (bytes) => model.load(bytes, offset)));
    // Matrices and quantised weights are packed in the same way for every size of input, so their originals can be
    // freed after that. A float filter's packing depends on the input's size, so its original is kept.
    if (this.shape.length < 2 || (this.shape.length > 2 && isFloat(this.dtype))) return;
    this.#lender = {
      onPacked: () => model.isUntouched && large.dispose(),
      read: (bytes) => model.file.read(bytes, offset),
      onChanged: () => model.file.refuseChanged(),
    };
  }

  /** Copies the elements from memory. */
  async copyFrom({ file, offset }: FileLocation, staging: Uint8Array): Promise<void> {
    function* pieces(bytes: Uint8Array): Generator<void, void> {
      for (let at = 0; at < bytes.length; at += COPY_CHUNK_BYTES) {
        // The bytes pass through `staging`, because V8 copies into shared memory byte by byte unless the source is
        // aligned.
        const piece = staging.subarray(0, bytes.length - at);
        file.read(piece, offset + at);
        yield bytes.set(piece, at);
      }
    }
    this.#large = await loadConstant(this.stored, (bytes) => inTurns(pieces(bytes)));
  }

  /** Leaves the elements where they are until they are needed. */
  defer(place: FileLocation): void {
    this.#place = place;
  }

  /**
   * The weight as a value of the builder. One value serves every build, so a new input shape copies and hashes no
   * weight.
   */
  value(g: Subgraph): Value {
    return (this.#value ??= this.hasFourBits ? unpackValue(g, this.#asStored(g), this) : this.#asStored(g));
  }

  #asStored(g: Subgraph): Value {
    const [place, { dtype, shape }] = [this.#place, this.stored];
    if (this.#small) return g.constant(this.#small, shape, dtype);
    // A weight with a cache key is never memory-mapped. Sessions on the same model share such weights, but each checks
    // only its own file for changes, so one could crash on a mapping of another's file.
    const range = this.key === undefined ? place?.range : undefined;
    const value = place
      ? g.deferred(this.stored, (bytes) => place.file.read(bytes, place.offset), range)
      : this.#lender
        ? g.lent(this.#large as Constant, this.#lender)
        : g.constant(this.#large as Constant);
    return this.key === undefined ? value : g.identify(value, this.key);
  }

  dispose(): void {
    this.#large?.dispose();
  }
}
