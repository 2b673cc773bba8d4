import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { textOf } from './text.js';

const FIELDS_PER_YIELD = 32;

type Visit = (number: number, field: Field) => unknown;

/**
 * One field of a protobuf message. Reading it as a type that it was not written as throws. A model has tens of thousands
 * of small messages, so the nested ones share their parent's reader.
 */
export class Field {
  readonly #bytes: Uint8Array;
  readonly #text: ReturnType<typeof textOf>;
  readonly #reader: BinaryReader;
  #wireType = WireType.Varint;

  private constructor({ buffer, byteOffset, length }: Uint8Array) {
    this.#bytes = new Uint8Array(buffer, byteOffset, length);
    this.#text = textOf(this.#bytes);
    this.#reader = new BinaryReader(this.#bytes);
  }

  /** Calls `visit` with each field of a message, in order. What it does not read is skipped. */
  static each(message: Uint8Array, visit: Visit): void {
    const field = new Field(message);
    while (field.#visitNext(visit, message.length));
  }

  /** Like `each`, for a long message. It yields often, for time slicing. */
  static *eachYielding(message: Uint8Array, visit: Visit): Generator<void, void> {
    const field = new Field(message);
    for (let count = 1; field.#visitNext(visit, message.length); count++) if (count % FIELDS_PER_YIELD === 0) yield;
  }

  /** Calls `visit` with each field of the message that this field holds. */
  each(visit: Visit): void {
    const end = this.#endOfContents();
    while (this.#visitNext(visit, end));
  }

  int64(): bigint {
    const reader = this.#as(WireType.Varint);
    const [bytes, at] = [this.#bytes, reader.pos];
    // A tree ensemble has millions of integers, nearly all of three bytes or fewer. Those take the faster 32-bit path.
    return BigInt((bytes[at] & bytes[at + 1] & bytes[at + 2]) < 0x80 ? reader.uint32() : reader.int64());
  }

  /** An integer that is expected to be small: a size, a version or an enum. */
  integer(): number {
    const reader = this.#as(WireType.Varint);
    return this.#bytes[reader.pos] < 0x80 ? this.#bytes[reader.pos++] : Number(reader.int64());
  }

  float(): number {
    return this.#as(WireType.Bit32).float();
  }

  string(): string {
    const end = this.#endOfContents();
    return this.#text(this.#reader.pos, (this.#reader.pos = end));
  }

  /** A view of a byte string or a nested message. */
  bytes(): Uint8Array {
    return this.#as(WireType.LengthDelimited).bytes();
  }

  /** Appends the integers of a repeated field, packed or not, to `list`. */
  int64s(list: bigint[]): void {
    if (this.#wireType !== WireType.LengthDelimited) return void list.push(this.int64());
    const reader = new BinaryReader(this.bytes());
    while (reader.pos < reader.len) list.push(BigInt(reader.int64()));
  }

  /** Appends the floats of a repeated field, packed or not, to `list`. */
  floats(list: number[]): void {
    if (this.#wireType !== WireType.LengthDelimited) return void list.push(this.float());
    const reader = new BinaryReader(this.bytes());
    while (reader.pos < reader.len) list.push(reader.float());
  }

  /** The still encoded elements of a repeated field: many if it is packed, and otherwise one. */
  packed(element: WireType): Uint8Array {
    return this.#wireType === WireType.LengthDelimited ? this.bytes() : this.#as(element).skip(element);
  }

  /** Visits the next field, and returns true. At `end` it returns false. */
  #visitNext(visit: Visit, end: number): boolean {
    const reader = this.#reader;
    if (reader.pos > end) throw new RangeError('a field is longer than its message');
    if (reader.pos === end) return false;
    const tag = reader.uint32();
    if (tag >>> 3 === 0) throw new RangeError('a field has no number');
    const start = reader.pos;
    this.#wireType = tag & 7;
    visit(tag >>> 3, this);
    if (reader.pos !== start) return true;
    if (this.#wireType === WireType.LengthDelimited) reader.pos = this.#endOfContents();
    else reader.skip(this.#wireType, tag >>> 3);
    return true;
  }

  /** Reads the length of a string or a message. */
  #endOfContents(): number {
    const reader = this.#as(WireType.LengthDelimited);
    const end = reader.uint32() + reader.pos;
    if (end > reader.len) throw new RangeError('a field is longer than the file');
    return end;
  }

  #as(wireType: WireType): BinaryReader {
    if (this.#wireType !== wireType) throw new TypeError('a field has the wrong wire type');
    return this.#reader;
  }
}
