// Reads a model's file without its large weights, so that each of those can be read straight into the tensor heap and
// the file is never in memory whole. The result, the *skeleton*, is a buffer as long as the file, with an unread *hole*
// where each such weight lies. The holes cost no memory, since their pages are never touched.
import { readSync } from 'node:fs';
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';

/** A tensor with at least this many bytes is left as a hole. */
const LARGE_BYTES = 32 * 1024;
const FIELDS_PER_YIELD = 64;
/** The bytes of the first read after a hole. It is small, because the next hole usually follows soon. */
const LEAST_READ = 1024;
/** Each further read is twice as long, up to this. */
const MOST_READ = 2 ** 18;
/** The most bytes before a field's contents: a tag of 5 and a varint of 10. */
const LONGEST_HEADER = 15;

/** The numbers of the fields that lead from a message to a tensor's elements. */
interface Paths {
  readonly [number: number]: Paths | 'elements' | undefined;
}

const inTensor: Paths = { 4: 'elements', 9: 'elements' };
/** A graph's initializers, and its nodes' attributes, since some exporters put all weights in Constant nodes. */
const inModel: Paths = { 7: { 5: inTensor, 1: { 5: { 5: inTensor } } } };

export class Skeleton {
  readonly bytes: Uint8Array;
  readonly #descriptor: number;
  readonly #reader: BinaryReader;
  /** Where each hole starts. */
  readonly #holes = new Set<number>();
  /** Every byte before this offset has been read, except for the holes. */
  #filled = 0;
  #readBytes = LEAST_READ;

  constructor(descriptor: number, size: number) {
    this.#descriptor = descriptor;
    // V8's garbage collector does not count a SharedArrayBuffer's size, so this large buffer triggers no collection.
    this.bytes = new Uint8Array(new SharedArrayBuffer(size));
    this.#reader = new BinaryReader(this.bytes);
  }

  /** Reads the file, and throws a plain error if it is malformed. It yields often, for time slicing. */
  *read(): Generator<void, this> {
    yield* this.#skim(inModel, this.bytes.length);
    this.#fill(this.bytes.length);
    return this;
  }

  /** Whether a view of `bytes` is a hole. Its `byteOffset` is then where it lies in the file. */
  lacks(view: Uint8Array): boolean {
    return view.buffer === this.bytes.buffer && this.#holes.has(view.byteOffset);
  }

  *#skim(paths: Paths, end: number): Generator<void, void> {
    const reader = this.#reader;
    for (let count = 1; reader.pos < end; count++) {
      if (count % FIELDS_PER_YIELD === 0) yield;
      if (reader.pos + LONGEST_HEADER > this.#filled) this.#fill(reader.pos + LONGEST_HEADER);
      const tag = reader.uint32();
      const length = (tag & 7) === WireType.LengthDelimited ? reader.uint32() : (reader.skip(tag & 7, tag >>> 3), 0);
      const next = reader.pos + length;
      if (next > end) throw new RangeError('a field is longer than its message');
      const inner = length >= LARGE_BYTES ? paths[tag >>> 3] : undefined;
      if (inner === 'elements') {
        this.#holes.add(reader.pos);
        this.#filled = Math.max(this.#filled, next);
        this.#readBytes = LEAST_READ;
      } else if (inner) yield* this.#skim(inner, next);
      reader.pos = next;
    }
  }

  /** Reads up to `needed` at least, or to the end of the file. */
  #fill(needed: number): void {
    const end = Math.min(Math.max(needed, this.#filled + this.#readBytes), this.bytes.length);
    this.#readBytes = Math.min(2 * this.#readBytes, MOST_READ);
    while (this.#filled < end) {
      const count = readSync(this.#descriptor, this.bytes, this.#filled, end - this.#filled, this.#filled);
      if (count === 0) throw new RangeError('the file is short');
      this.#filled += count;
    }
  }
}
