import { arrayOf, byteLengthOf, bytesOfArray, inTurns, sizeOf } from '@heddle/types';
import { STRING_CODE } from '../element-types.js';
import { quote, within } from '../errors.js';
import { decodeElements, type TensorProto } from '../proto/tensor.js';
import { StringTable } from '../string-table.js';
import type { ExternalData } from './external-data.js';
import { inMemory } from './memory-file.js';
import type { ModelFile } from './model-file.js';
import type { Skeleton } from './skeleton.js';
import { COPY_CHUNK_BYTES, type FileLocation, Weight } from './weight.js';

/** Tensors of up to this many bytes are deduplicated by their contents. */
const TINY_BYTES = 64;
/** External tensors of this size stay in their file until they are packed, so that they are never in memory twice. */
const DEFERRED_BYTES = 32 * 1024;
/** A model's stored tensors. All are declared before any is loaded, so a model that cannot run fails at once. */
export class Weights {
  /** The model's string table, for tensors of strings and for attributes. */
  readonly texts = new StringTable();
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

  /**
   * Registers a tensor, which `load` fills later. Equal tiny tensors share one weight, since exporters repeat the same
   * few integers thousands of times.
   */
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
    // The reads run concurrently. Even after a failure, all must end before this throws, because the caller then frees
    // the memory that they write to. So each failure is held as a value until then.
    const reads: Promise<Error | void>[] = [];
    const start = (read: Promise<void>, name: string): void =>
      void reads.push(read.catch((error: unknown) => within(`the tensor ${quote(name)}`, error)));
    let staging: Uint8Array | undefined;
    const placing = this.#place(
      skeleton,
      (weight, offset, name) => start(weight.loadFrom(this.#model as ModelFile, offset), name),
      (weight, place, name) => start(weight.copyFrom(place, (staging ??= new Uint8Array(COPY_CHUNK_BYTES))), name),
    );
    const placingFailure = await inTurns(placing).catch((error: Error) => error);
    for (const failure of [placingFailure, ...(await Promise.all(reads))]) if (failure) throw failure;
    this.#files.forgetBuffers();
    if (this.#isDeferring) await this.#files.guard();
    else this.#files.close();
  }

  /**
   * Like `load`, for when the cache on disk probably has the packed weights. The large weights are left in their files,
   * which the caller must have fingerprinted.
   */
  defer(skeleton: Skeleton | undefined): Generator<void, void> {
    return this.#place(skeleton, (weight, offset) => weight.defer({ file: (this.#model as ModelFile).file, offset }));
  }

  /**
   * Fills each declared weight that is quick to fill, and hands the others on. It yields often, for time slicing.
   * @param onLarge Takes each weight that the skeleton left unread, with its offset in the model's file.
   * @param onSlow Takes each weight that is in memory, but too large to copy within one time slice.
   */
  *#place(
    skeleton: Skeleton | undefined,
    onLarge: (weight: Weight, offset: number, name: string) => void,
    onSlow?: (weight: Weight, place: FileLocation, name: string) => void,
  ): Generator<void, void> {
    const pending = this.#pending.sort(([a], [b]) => byteLengthOf(b.stored) - byteLengthOf(a.stored));
    this.#pending = [];
    this.#tiny.clear();
    // A typed array must be aligned and a file's bytes are not, so each tensor is copied through this buffer. The
    // tensors are sorted by size, so the buffer that is made for the first fits all.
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
        if (onSlow && length > COPY_CHUNK_BYTES && (place || proto.raw.length === 1)) {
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
