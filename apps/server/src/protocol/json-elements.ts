// A tensor's elements in JSON. JSON has no NaN or infinities, so those are strings, as in protobuf's JSON.
import { halves, sizeOf } from '@heddle/types';
import { invalid, quote } from '../errors.js';
import { arrayFor, type Datatype, type NamedTensor, type Port } from './tensors.js';

const NON_FINITE = new Set<unknown>(['NaN', 'Infinity', '-Infinity']);

const readFloat = (x: unknown): number | undefined =>
  typeof x === 'number' ? x : NON_FINITE.has(x) ? Number(x) : undefined;

/** `JSON.parse` has already rounded a number past 2^53, so such an integer must come as a string. */
function readBigInt(x: unknown): bigint | undefined {
  if (Number.isInteger(x) && !Number.isSafeInteger(x)) {
    invalid(`${x} is too large to be exact in JSON. Send it as a string, or as binary data.`);
  }
  return Number.isInteger(x) || (typeof x === 'string' && /^-?\d{1,20}$/.test(x)) ? BigInt(x as string) : undefined;
}

/** Each gives what is stored for an element, or `undefined` if that is not of the type. */
function readerFor(datatype: Datatype): (x: unknown) => number | bigint | string | undefined {
  switch (datatype) {
    case 'BYTES':
      return (x) => (typeof x === 'string' ? x : undefined);
    case 'BOOL':
      return (x) => (typeof x === 'boolean' || x === 0 || x === 1 ? Number(x) : undefined);
    case 'FP16':
      return (x) => (readFloat(x) === undefined ? undefined : halves.f16.encode(Number(x)));
    case 'FP32':
    case 'FP64':
      return readFloat;
    case 'INT64':
    case 'UINT64':
      return readBigInt;
    default:
      return (x) => (Number.isInteger(x) ? (x as number) : undefined);
  }
}

/** The protocol allows a flat list, or lists that nest as the shape does. */
function flatten(data: unknown, shape: readonly number[]): readonly unknown[] {
  if (!Array.isArray(data)) invalid('it needs "data", which is an array, or the parameter "binary_data_size".');
  if (!Array.isArray(data[0])) return data;
  let level: unknown[] = [data];
  for (const size of shape) {
    if (!level.every((list) => Array.isArray(list) && list.length === size)) {
      invalid(`its nested "data" does not have the shape [${shape.join(', ')}].`);
    }
    level = level.flat();
  }
  return level;
}

export function readJsonElements({ datatype, shape }: Port, data: unknown): NamedTensor['data'] {
  const given = flatten(data, shape);
  const count = sizeOf(shape);
  if (given.length !== count) invalid(`the shape [${shape.join(', ')}] needs ${count} elements, not ${given.length}.`);
  const elements = datatype === 'BYTES' ? new Array<string>(count) : new (arrayFor(datatype))(count);
  const [read, isFloat] = [readerFor(datatype), datatype.startsWith('FP')];
  for (let i = 0; i < count; i++) {
    const value = read(given[i]);
    if (value !== undefined) (elements as unknown[])[i] = value;
    // An integer that is out of range wraps around when it is stored.
    if (value === undefined || (!isFloat && elements[i] !== value)) {
      invalid(`element ${i}, ${quote(given[i])}, is not a value of ${datatype}.`);
    }
  }
  return elements;
}

export function writeJsonElements({ datatype, data }: NamedTensor): string {
  if (Array.isArray(data)) return JSON.stringify(data);
  if (datatype === 'BOOL') return JSON.stringify(Array.from(data as Uint8Array, Boolean));
  if (!datatype.startsWith('FP')) return `[${data.join()}]`;
  const elements = new Array<number | string>(data.length);
  for (let i = 0; i < data.length; i++) {
    const x = datatype === 'FP16' ? halves.f16.decode(data[i] as number) : (data[i] as number);
    elements[i] = Object.is(x, -0) ? '-0' : Number.isFinite(x) ? x : String(x);
  }
  // JSON has a negative zero, but `stringify` drops its sign.
  return JSON.stringify(elements).replaceAll('"-0"', '-0.0');
}
