import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { bytesOfArray, type DataArray, sizeOf, type TensorType } from '@heddle/types';
import { elementsFor } from '../element-types.js';
import { invalid, showList } from '../errors.js';
import { packedType } from '../four-bits.js';
import { checkedByteLength } from '../tensor-data.js';
import { Field } from './wire.js';

/** A stored tensor whose elements are still encoded, as views of the file's bytes. */
export interface TensorProto {
  name: string;
  dims: number[];
  dataType: number;
  /** The elements as little-endian bytes, in one or more pieces. */
  raw: Uint8Array[];
  /** The elements as variable-length integers, in one or more pieces. */
  varints: Uint8Array[];
  /** The elements, if they are strings. */
  strings?: string[];
  /** The `location`, `offset` and `length` of elements that are kept in another file. */
  external: Map<string, string> | undefined;
}

/** @internal Decodes a field of a model, or a whole file that holds one tensor. */
export function decodeTensor(source: Field | Uint8Array): TensorProto {
  const tensor: TensorProto = { name: '', dims: [], dataType: 0, raw: [], varints: [], external: undefined };
  const dims: bigint[] = [];
  let entries: Map<string, string> | undefined;
  const visit = (number: number, field: Field): void => {
    if (number === 1) field.int64s(dims);
    else if (number === 2) tensor.dataType = field.integer();
    else if (number === 4) tensor.raw.push(field.packed(WireType.Bit32));
    else if (number === 5 || number === 7 || number === 11) tensor.varints.push(field.packed(WireType.Varint));
    else if (number === 6) (tensor.strings ??= []).push(field.string());
    else if (number === 8) tensor.name = field.string();
    else if (number === 9) tensor.raw = [field.bytes()];
    else if (number === 10) tensor.raw.push(field.packed(WireType.Bit64));
    else if (number === 13) (entries ??= new Map()).set(...decodeEntry(field));
    else if (number === 14) tensor.external = field.integer() === 1 ? (entries ??= new Map()) : undefined;
  };
  if (source instanceof Field) source.each(visit);
  else Field.each(source, visit);
  tensor.dims = dims.map(Number);
  return tensor;
}

function decodeEntry(message: Field): [string, string] {
  const entry: [string, string] = ['', ''];
  message.each((number, field) => number <= 2 && (entry[number - 1] = field.string()));
  return entry;
}

/**
 * The type and shape of what is stored, which for 4-bit elements is their bytes. The shape is checked against the
 * length of the data, so that a damaged file cannot cause a huge allocation.
 */
export function typeOfTensor({ dims, dataType, raw, varints, external }: TensorProto): TensorType {
  const { dtype, hasFourBits } = elementsFor(dataType);
  const bytes = checkedByteLength(dtype, dims);
  const [type, needed] = hasFourBits ? [packedType(dims), Math.ceil(bytes / 2)] : [{ dtype, shape: dims }, bytes];
  const lengthOf = (pieces: Uint8Array[]): number => pieces.reduce((sum, piece) => sum + piece.length, 0);
  const fits = raw.length > 0 ? lengthOf(raw) === needed : lengthOf(varints) >= sizeOf(type.shape);
  if (!external && !fits) misfit(dims);
  return type;
}

const misfit = (dims: readonly number[]): never =>
  invalid(`its data does not fit its shape ${showList(dims)}. The model is damaged: get it again.`);

/** Decodes the elements that the model file itself holds into `target`, which has the tensor's type and size. */
export function decodeElements({ dims, raw, varints }: TensorProto, target: DataArray): void {
  let filled = 0;
  if (raw.length > 0) {
    const bytes = bytesOfArray(target);
    for (const piece of raw) {
      bytes.set(piece, filled);
      filled += piece.length;
    }
    return;
  }
  const wide = target.BYTES_PER_ELEMENT === 8;
  if (varints.length > 0 && (target instanceof Float32Array || target instanceof Float64Array)) misfit(dims);
  for (const piece of varints) {
    const reader = new BinaryReader(piece);
    try {
      while (reader.pos < reader.len) target[filled++] = wide ? BigInt(reader.int64()) : reader.int32();
    } catch {
      misfit(dims);
    }
  }
  if (filled !== target.length) misfit(dims);
}
