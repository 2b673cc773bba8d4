// A tensor's elements in the protocol's binary extension: little-endian, with each string after its 4-byte length.
import { isUtf8 } from 'node:buffer';
import { bytesOfArray, sizeOf } from '@heddle/types';
import { invalid } from '../errors.js';
import { arrayFor, type NamedTensor, type Port } from './tensors.js';

const LENGTH_BYTES = 4;

const asBuffer = ({ buffer, byteOffset, length }: Uint8Array): Buffer => Buffer.from(buffer, byteOffset, length);

export const readText = (bytes: Uint8Array): string =>
  isUtf8(bytes) ? asBuffer(bytes).toString() : invalid('its strings must be UTF-8.');

function readStrings(bytes: Buffer, count: number): string[] {
  const strings: string[] = [];
  let at = 0;
  while (strings.length < count) {
    const start = at + LENGTH_BYTES;
    at = start > bytes.length ? Infinity : start + bytes.readUInt32LE(at);
    if (at > bytes.length) invalid(`its binary data ends within string ${strings.length} of ${count}.`);
    strings.push(readText(bytes.subarray(start, at)));
  }
  if (at < bytes.length) invalid(`its binary data has ${bytes.length - at} bytes after its ${count} strings.`);
  return strings;
}

export function readBinaryElements({ datatype, shape }: Port, bytes: Uint8Array): NamedTensor['data'] {
  if (datatype === 'BYTES') return readStrings(asBuffer(bytes), sizeOf(shape));
  const Elements = arrayFor(datatype);
  const needed = sizeOf(shape) * Elements.BYTES_PER_ELEMENT;
  if (bytes.length !== needed) invalid(`${datatype} [${shape.join(', ')}] needs ${needed} bytes, not ${bytes.length}.`);
  if (datatype === 'BOOL') for (let i = 0; i < needed; i++) if (bytes[i] > 1) bytes[i] = 1;
  const { buffer, byteOffset } = bytes.byteOffset % Elements.BYTES_PER_ELEMENT === 0 ? bytes : new Uint8Array(bytes);
  return new Elements(buffer, byteOffset, sizeOf(shape));
}

export function writeBinaryElements({ data }: NamedTensor): Uint8Array {
  if (!Array.isArray(data)) return bytesOfArray(data);
  const bytes = Buffer.alloc(data.reduce((sum, text) => sum + LENGTH_BYTES + Buffer.byteLength(text), 0));
  let at = 0;
  for (const text of data) {
    const length = bytes.write(text, at + LENGTH_BYTES);
    at = bytes.writeUInt32LE(length, at) + length;
  }
  return bytes;
}
