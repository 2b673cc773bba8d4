import {
  arrayOf,
  byteLengthOf,
  bytesOfArray,
  type DataArray,
  type DataType,
  inTurns,
  type Shape,
  sizeOf,
  type TensorType,
} from '@heddle/types';
import {
  constant,
  type Constant,
  type FileRange,
  type Lender,
  loadConstant,
  type Subgraph,
  type Value,
} from '@heddle/xnn-fusion';
import { elementsFor, isFloat, STRING_CODE } from '../element-types.js';
import { quote, within } from '../errors.js';
import { unpackValue } from '../four-bits.js';
import { decodeElements, type TensorProto, typeOfTensor } from '../proto/tensor.js';
import { Texts } from '../texts.js';
import type { DataFile } from './data-file.js';
import type { ExternalData } from './external-data.js';
import { inMemory } from './memory-file.js';
import type { ModelFile } from './model-file.js';
import type { Skeleton } from './skeleton.js';

/** Smaller tensors are mostly shapes and scalars, which fold away and need no place in the tensor heap. */
const LARGE_BYTES = 1024;
const TINY_BYTES = 64;
/** External tensors of this size stay in their file until they are packed, so that they are never in memory twice. */
const DEFERRED_BYTES = 32 * 1024;
/** A larger tensor in memory is copied in pieces of this size, between which the event loop turns. */
const PIECE_BYTES = 2 ** 20;

interface Place {
  readonly file: DataFile;
  readonly offset: number;
  /** Set if the elements may be mapped from the file. */
  readonly range?: FileRange;
}

/** A stored tensor: an initializer or an attribute. It is usable once its `Weights` have loaded. */
export class Weight implements TensorType {
  readonly dtype: DataType;
  readonly shape: Shape;
  readonly hasFourBits: boolean;
  readonly isText: boolean;
  /** The same as its own type, unless it has 4-bit elements. */
  readonly stored: TensorType;
  #small: DataArray | undefined;
  #large: Constant | undefined;
  /** Its name in the cache on disk. */
  key: string | undefined;
  #place: Place | undefined;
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
    // Matrices and quantised weights are packed in one way for every size of input. A float filter is not, so it is kept.
    if (this.shape.length < 2 || (this.shape.length > 2 && isFloat(this.dtype))) return;
    this.#lender = {
      onPacked: () => model.isUntouched && large.dispose(),
      read: (bytes) => model.file.read(bytes, offset),
      onChanged: () => model.file.refuseChanged(),
    };
  }

  /** Copies the elements from memory. */
  async copyFrom({ file, offset }: Place, staging: Uint8Array): Promise<void> {
    function* pieces(bytes: Uint8Array): Generator<void, void> {
      for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
        // V8 copies into shared memory byte by byte, unless the source is aligned.
        const piece = staging.subarray(0, bytes.length - at);
        file.read(piece, offset + at);
        yield bytes.set(piece, at);
      }
    }
    this.#large = await loadConstant(this.stored, (bytes) => inTurns(pieces(bytes)));
  }

  /** Leaves the elements where they are until they are needed. */
  defer(place: Place): void {
    this.#place = place;
  }

  /** The same value serves every build, so a new input shape copies and hashes no weight. */
  value(g: Subgraph): Value {
    return (this.#value ??= this.hasFourBits ? unpackValue(g, this.#asStored(g), this) : this.#asStored(g));
  }

  #asStored(g: Subgraph): Value {
    const [place, { dtype, shape }] = [this.#place, this.stored];
    if (this.#small) return g.constant(this.#small, shape, dtype);
    // Sessions with one key share what is made of it, and each guards only its own file. So such a weight is not mapped.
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

/** A model's stored tensors. All are declared before any is loaded, so a model that cannot run fails at once. */
export class Weights {
  /** The strings among them, and in attributes. */
  readonly texts = new Texts();
  readonly #all: Weight[] = [];
  readonly #tiny = new Map<string, Weight>();
  #pending: [Weight, TensorProto][] = [];
  readonly #files: ExternalData;
  readonly #model: ModelFile | undefined;
  #isDeferring = false;

  /** It closes the files when it is disposed. */
  constructor(files: ExternalData, model: ModelFile | undefined) {
    this.#files = files;
    this.#model = model;
  }

  /** Exporters repeat the same few integers thousands of times. Equal ones give one weight. */
  declare(given: TensorProto): Weight {
    const isText = given.dataType === STRING_CODE;
    const proto = isText
      ? { ...given, external: undefined, raw: [bytesOfArray(this.texts.encode(given.strings ?? []).data)] }
      : given;
    const { dataType, dims, raw, external } = proto;
    const isTiny = raw.length === 1 && raw[0].length <= TINY_BYTES && !external;
    const key = isTiny ? `${dataType} ${dims.join()} ${raw[0].join()}` : undefined;
    const equal = key && this.#tiny.get(key);
    if (equal) return equal;
    const weight = new Weight(proto);
    if (key) this.#tiny.set(key, weight);
    this.#all.push(weight);
    this.#pending.push([weight, proto]);
    return weight;
  }

  /** Opens the external files of all that was declared. */
  async open(): Promise<void> {
    for (const [, { name, external }] of this.#pending) {
      try {
        if (external) await this.#files.open(external.get('location') ?? '');
      } catch (error) {
        throw within(`the tensor ${quote(name)}`, error);
      }
    }
  }

  /** Names each weight for the cache on disk, after the model that they belong to. */
  identify(model: string): void {
    this.#all.forEach((weight, i) => (weight.key = `${model}:${i}`));
  }

  /** Loads all that was declared, and lets go of the model file's bytes. */
  async load(skeleton: Skeleton | undefined): Promise<void> {
    // Reads of the model's own file go on side by side. All must have ended before their memory can be freed.
    const reads: Promise<Error | void>[] = [];
    const start = (read: Promise<void>, name: string): void =>
      void reads.push(read.catch((error: unknown) => within(`the tensor ${quote(name)}`, error)));
    let staging: Uint8Array | undefined;
    const placing = this.#place(
      skeleton,
      (weight, offset, name) => start(weight.loadFrom(this.#model as ModelFile, offset), name),
      (weight, place, name) => start(weight.copyFrom(place, (staging ??= new Uint8Array(PIECE_BYTES))), name),
    );
    await inTurns(placing).finally(() => Promise.all(reads));
    for (const failure of await Promise.all(reads)) if (failure) throw failure;
    this.#files.forgetBuffers();
    if (this.#isDeferring) await this.#files.guard();
    else this.#files.close();
  }

  /** Like `load`, where the cache probably has the large weights. They stay in their files, which must be guarded. */
  defer(skeleton: Skeleton | undefined): Generator<void, void> {
    return this.#place(skeleton, (weight, offset) => weight.defer({ file: (this.#model as ModelFile).file, offset }));
  }

  /**
   * @param onLarge Takes each weight that is a hole of the skeleton.
   * @param onSlow Takes each weight in memory that would take long to copy.
   */
  *#place(
    skeleton: Skeleton | undefined,
    onLarge: (weight: Weight, offset: number, name: string) => void,
    onSlow?: (weight: Weight, place: Place, name: string) => void,
  ): Generator<void, void> {
    const pending = this.#pending.sort(([a], [b]) => byteLengthOf(b.stored) - byteLengthOf(a.stored));
    this.#pending = [];
    this.#tiny.clear();
    // Bytes in a file have no alignment, so each tensor passes through this buffer. The largest comes first.
    let staging: ArrayBuffer | undefined;
    for (const [weight, proto] of pending) {
      yield;
      const length = byteLengthOf(weight.stored);
      try {
        const holes = proto.external ? [] : proto.raw.filter((piece) => skeleton?.lacks(piece));
        if (holes.length === 1 && holes[0].length === length) {
          onLarge(weight, holes[0].byteOffset, proto.name);
          continue;
        }
        for (const hole of holes) this.#model?.file.read(hole, hole.byteOffset);
        const place = proto.external && this.#files.locate(proto.external, length);
        if (place?.file.descriptor !== undefined && length >= DEFERRED_BYTES) {
          weight.defer({ ...place, range: { descriptor: place.file.descriptor, offset: place.offset } });
          this.#isDeferring = true;
          continue;
        }
        if (onSlow && length > PIECE_BYTES && (place || proto.raw.length === 1)) {
          onSlow(weight, place ?? { file: inMemory(proto.raw[0]), offset: 0 }, proto.name);
          continue;
        }
        staging ??= new ArrayBuffer(length);
        const elements = new (arrayOf(weight.stored.dtype))(staging, 0, sizeOf(weight.stored.shape));
        if (place) place.file.read(new Uint8Array(staging, 0, length), place.offset);
        else decodeElements(proto, elements);
        weight.fill(elements);
      } catch (error) {
        throw within(`the tensor ${quote(proto.name)}`, error);
      }
    }
  }

  /** Throws if a file that weights were left in has been overwritten. */
  check(): void {
    this.#files.check();
  }

  dispose(): void {
    for (const weight of this.#all.splice(0)) weight.dispose();
    this.#files.close();
    this.#model?.file.close();
  }
}
