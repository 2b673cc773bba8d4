// Damages a protobuf message. Most changes keep it well formed, so that they get past the decoder.
import { BinaryReader, BinaryWriter, WireType } from '@bufbuild/protobuf/wire';

const integers = [0, 1, 2, 3, 4, 5, 7, 9, 10, 11, 17, 64, -1, -2, -5, 2 ** 31, -(2 ** 31) - 1, 2 ** 32, 2 ** 53]
  .map(BigInt)
  .concat(2n ** 63n - 1n, -(2n ** 63n));
const floats = [0, -0, 1, -1, 0.5, 3, 1e-40, 3e38, -3e38, Infinity, -Infinity, NaN];
const words = ['', '__proto__', 'constructor', 'a\nb'].map((word) => new TextEncoder().encode(word));

const ATTRIBUTE_TYPE = 20;

const isText = (bytes) => bytes.every((byte) => byte >= 32 && byte < 127);

/** The fields of a message, or undefined if the bytes are not one. Nested messages become `children`. */
function parse(bytes) {
  const reader = new BinaryReader(bytes);
  const fields = [];
  try {
    while (reader.pos < reader.len) {
      const [number, wireType] = reader.tag();
      const isNested = wireType === WireType.LengthDelimited;
      const data = isNested ? reader.bytes() : reader.skip(wireType, number);
      fields.push({ number, wireType, data, children: isNested && !isText(data) ? parse(data) : undefined });
    }
    return fields;
  } catch {
    return undefined;
  }
}

function encode(fields) {
  const writer = new BinaryWriter();
  for (const { number, wireType, data, children } of fields) {
    writer.tag(number, wireType);
    if (wireType === WireType.LengthDelimited) writer.bytes(children ? encode(children) : data);
    else writer.raw(data);
  }
  return writer.finish();
}

const placesIn = (siblings) => siblings.flatMap((field) => [{ field, siblings }, ...placesIn(field.children ?? [])]);

/** A copy of `original` with one to three changes, chosen by `next`, which gives numbers from 0 up to 1. */
export function mutate(original, next) {
  const below = (count) => Math.floor(next() * count);
  const pick = (list) => list[below(list.length)];

  if (next() < 0.03) return original.slice(0, below(original.length));
  if (next() < 0.15) return original.with(below(original.length), below(256));

  /** Overwrites one element of what may be a tensor's data. */
  function withElement(data) {
    const view = new DataView(Uint8Array.from(data).buffer);
    if (data.length % 8 === 0 && next() < 0.7) view.setBigInt64(8 * below(data.length / 8), pick(integers), true);
    else if (data.length % 4 === 0) view.setFloat32(4 * below(data.length / 4), pick(floats), true);
    else view.setUint8(below(data.length), below(256));
    return new Uint8Array(view.buffer);
  }

  const root = parse(original);
  const places = placesIn(root);
  const leaves = places.map(({ field }) => field).filter(({ children }) => !children);
  const names = leaves.filter(({ wireType, data }) => wireType === WireType.LengthDelimited && isText(data));
  // Another name or attribute type is mostly refused at once, so other numbers are changed more often.
  const numbers = leaves.filter((field) => !names.includes(field) && field.number !== ATTRIBUTE_TYPE);
  const changes = [
    () => {
      const { field, siblings } = pick(places);
      siblings.splice(siblings.indexOf(field), 1, ...pick([[], [field, field]]));
    },
    () => (pick(names).data = next() < 0.8 ? pick(names).data : pick(words)),
    ...Array(5).fill(() => {
      const field = pick(numbers);
      if (field.wireType === WireType.Varint) field.data = new BinaryWriter().int64(pick(integers)).finish();
      else field.data = withElement(field.data);
    }),
  ];
  for (let count = pick([1, 1, 1, 2, 3]); count > 0; count--) pick(changes)();
  return encode(root);
}

/** A copy of a tensor with one extreme element. Operator cases are fed the sizes and axes that a model would store. */
export function mutateTensor({ type, dims, data }, next) {
  const pick = (list) => list[Math.floor(next() * list.length)];
  const value = pick(type.startsWith('float') ? floats : integers);
  const copy = data.slice();
  copy[Math.floor(next() * data.length)] = type.endsWith('int64') ? value : Number(value);
  return { type, dims, data: copy };
}
