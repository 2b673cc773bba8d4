// Tensors in JSON: a number, nested lists, or an object with `data` and `dims`.
import { Tensor } from '@heddle/onnx';
import { sizeOf } from '@heddle/types';
import { invalid, messageOf } from '../errors.js';
import { showShape } from '../print/figures.js';
import { toTensor, type TypeName } from './elements.js';

/** Makes an element of an item of JSON. `place` says where the item is, for an error. */
type Read<T> = (item: unknown, place: () => string) => T;

interface Elements<T> {
  readonly values: T[];
  readonly dims: readonly number[];
}

/**
 * Matches what JSON.parse would get wrong (NaN, Infinity, long integers), and the quotes and escapes that tell whether
 * a match lies inside a string.
 */
const TOKENS = /\\.|"|-?Infinity|NaN|(?<![\d.eE+-])-?\d{16,}(?![\d.eE])/g;
const DECIMAL = /^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|Infinity)$|^NaN$/;

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** Parses JSON. Long integers, which a double would round, and Python's NaN and Infinity, become strings. */
export function parseJson(text: string): unknown {
  let inString = false;
  const quoted = text.replace(TOKENS, (token) => {
    if (token === '"') inString = !inString;
    return inString || token === '"' || token[0] === '\\' ? token : `"${token}"`;
  });
  try {
    return JSON.parse(quoted);
  } catch (error) {
    const reason = messageOf(error)
      .replace(/ is not valid JSON$/, '')
      .replace(
        /(?: in JSON)? at position (\d+).*/,
        (_, at) => ` on line ${quoted.slice(0, Number(at)).split('\n').length}`,
      );
    return invalid(`it is not valid JSON (${reason}).`);
  }
}

const misplaced = (item: unknown, place: () => string, wanted: string): never =>
  invalid(`${place()} is ${JSON.stringify(item).slice(0, 40)}, where ${wanted} should be.`);

function toNumber(item: unknown, place: () => string): number | bigint {
  if (typeof item === 'number' || typeof item === 'boolean') return Number(item);
  if (typeof item === 'string' && /^-?\d+$/.test(item)) return BigInt(item);
  if (typeof item === 'string' && DECIMAL.test(item)) return Number(item);
  return misplaced(item, place, 'a number');
}

const toText: Read<string> = (item, place) => (typeof item === 'string' ? item : misplaced(item, place, 'a string'));

/** `JSON.stringify` writes a typed array as an object with the keys 0, 1, 2 and so on. */
const asList = (value: unknown): unknown =>
  isRecord(value) && '0' in value && Object.keys(value).every((key, i) => key === String(i))
    ? Object.values(value)
    : value;

function flatten<T>(root: unknown, read: Read<T>): Elements<T> {
  const dims: number[] = [];
  for (let list = asList(root); Array.isArray(list); list = asList(list[0])) dims.push(list.length);
  const values: T[] = [];
  const index: number[] = [];
  const place = (): string => (index.length > 0 ? `the item at ${showShape(index)}` : 'the value');
  function visit(item: unknown): void {
    if (index.length === dims.length) return void values.push(read(item, place));
    const [list, length] = [asList(item), dims[index.length]];
    if (!Array.isArray(list) || list.length !== length)
      invalid(`${place()} is not a list of ${length}, as the first is. Pad the lists to one length.`);
    const axis = index.push(0) - 1;
    for (; index[axis] < length; index[axis]++) visit(list[index[axis]]);
    index.pop();
  }
  visit(root);
  return { values, dims };
}

function elementsOf<T>(value: unknown, read: Read<T>): Elements<T> {
  const record = asList(value);
  if (!isRecord(record)) return flatten(record, read);
  // A stringified `Tensor` has `cpuData`.
  const data = record.data ?? record.cpuData;
  if (data === undefined) {
    const keys = Object.keys(record).slice(0, 5).join(', ') || 'none';
    invalid(
      `it is an object whose keys (${keys}) name no input. Write nested lists, or { "dims": [...], "data": [...] }.`,
    );
  }
  const found = flatten(data, read);
  const dims = record.dims ?? record.shape ?? found.dims;
  if (!Array.isArray(dims) || !dims.every((size) => Number.isSafeInteger(size) && size >= 0))
    invalid(`its shape must be a list of sizes, not ${JSON.stringify(dims)}.`);
  if (sizeOf(dims) !== found.values.length)
    invalid(`its shape ${showShape(dims)} takes ${sizeOf(dims)} values, and it has ${found.values.length}.`);
  return { values: found.values, dims };
}

export function tensorFromJson(value: unknown, type: TypeName | 'string'): Tensor {
  if (type !== 'string') return toTensor(elementsOf(value, toNumber), type);
  const { values, dims } = elementsOf(value, toText);
  return new Tensor('string', values, dims);
}
