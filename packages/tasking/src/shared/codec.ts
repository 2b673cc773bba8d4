/*
 * Writes small plain data into shared memory, which is several times cheaper than a message. What comes out is what
 * structuredClone() would give; anything for which that is in doubt, or that does not fit, is declined.
 *
 * A value starts with a word that holds its tag in the low four bits and a length above them. An integer takes one more
 * word and any other number two. A string packs two UTF-16 units to a word. An array is followed by its elements, and
 * an object by its keys and values in turn.
 */
import { types } from 'node:util';

const Tag = { Undefined: 0, Null: 1, False: 2, True: 3, Int: 4, Double: 5, String: 6, Array: 7, Object: 8 } as const;
const TAG_BITS = 4;
const TAG_MASK = (1 << TAG_BITS) - 1;
const DECLINED = -1;

const double = new Float64Array(1);
const halves = new Int32Array(double.buffer);

/** Writes `value` into `words[at..end)`, and says whether it could. */
export function encode(words: Int32Array, at: number, end: number, value: unknown): boolean {
  return write(words, at, end, value, undefined) !== DECLINED;
}

/** Like {@link encode}, for an array that this package made, and so knows to be plain. */
export function encodeList(words: Int32Array, at: number, end: number, list: readonly unknown[]): boolean {
  return writeElements(words, at, end, list, undefined) !== DECLINED;
}

function write(words: Int32Array, at: number, end: number, value: unknown, seen: object[] | undefined): number {
  if (at + 3 > end) return DECLINED;
  switch (typeof value) {
    case 'number':
      if (Object.is(value | 0, value)) {
        words[at] = Tag.Int;
        words[at + 1] = value;
        return at + 2;
      }
      double[0] = value;
      words[at] = Tag.Double;
      words[at + 1] = halves[0];
      words[at + 2] = halves[1];
      return at + 3;
    case 'undefined':
      words[at] = Tag.Undefined;
      return at + 1;
    case 'boolean':
      words[at] = value ? Tag.True : Tag.False;
      return at + 1;
    case 'string':
      if (at + 1 + Math.ceil(value.length / 2) > end) return DECLINED;
      words[at++] = Tag.String | (value.length << TAG_BITS);
      for (let i = 0; i < value.length; i += 2) {
        words[at++] = value.charCodeAt(i) | (i + 1 < value.length ? value.charCodeAt(i + 1) << 16 : 0);
      }
      return at;
    case 'object':
      if (value !== null) return writeObject(words, at, end, value, seen ?? []);
      words[at] = Tag.Null;
      return at + 1;
    default:
      return DECLINED;
  }
}

function writeObject(words: Int32Array, at: number, end: number, value: object, seen: object[]): number {
  // A clone keeps shared and cyclic references.
  if (seen.includes(value) || types.isProxy(value)) return DECLINED;
  seen.push(value);
  if (Array.isArray(value)) {
    if (value.length > end - at) return DECLINED;
    // It also keeps holes and named properties. Index keys come first, so the last key tells.
    const keys = Object.keys(value);
    const dense = keys.length === value.length && (keys.length === 0 || keys.at(-1) === String(keys.length - 1));
    return dense ? writeElements(words, at, end, value, seen) : DECLINED;
  }
  if (Object.getPrototypeOf(value) !== Object.prototype) return DECLINED;
  const keys = Object.keys(value);
  words[at++] = Tag.Object | (keys.length << TAG_BITS);
  for (const key of keys) {
    if (key === '__proto__' || (at = write(words, at, end, key, seen)) === DECLINED) return DECLINED;
    if ((at = write(words, at, end, (value as Record<string, unknown>)[key], seen)) === DECLINED) return DECLINED;
  }
  return at;
}

function writeElements(words: Int32Array, at: number, end: number, list: readonly unknown[], seen?: object[]): number {
  const { length } = list;
  words[at++] = Tag.Array | (length << TAG_BITS);
  for (let i = 0; i < length && at !== DECLINED; i++) {
    const element = list[i];
    if (typeof element === 'object') seen ??= [];
    at = write(words, at, end, element, seen);
  }
  return at;
}

let cursor = 0;

/** Reads the value that was written at `at`. */
export function decode(words: Int32Array, at: number): unknown {
  cursor = at;
  return read(words);
}

function read(words: Int32Array): unknown {
  const head = words[cursor++];
  const length = head >>> TAG_BITS;
  switch (head & TAG_MASK) {
    case Tag.Int:
      return words[cursor++];
    case Tag.Double:
      halves[0] = words[cursor++];
      halves[1] = words[cursor++];
      return double[0];
    case Tag.String: {
      const units = new Array<number>(length);
      for (let i = 0; i < length; i++) units[i] = unitAt(words, cursor, i);
      cursor += (length + 1) >> 1;
      return String.fromCharCode(...units);
    }
    case Tag.Array: {
      const list = [];
      for (let i = 0; i < length; i++) list.push(read(words));
      return list;
    }
    case Tag.Object: {
      const object: Record<string, unknown> = {};
      for (let i = 0; i < length; i++) object[readKey(words)] = read(words);
      return object;
    }
    case Tag.Null:
      return null;
    case Tag.False:
      return false;
    case Tag.True:
      return true;
    default:
      return undefined;
  }
}

/** The UTF-16 unit at `index` of the string whose units start at the word `at`. */
function unitAt(words: Int32Array, at: number, index: number): number {
  return (words[at + (index >> 1)] >>> ((index & 1) * 16)) & 0xffff;
}

/** The keys last read, by the top eight bits of a hash of their words. */
const recentKeys = new Array<string>(256).fill('');

/** Objects repeat their keys, and making a string and having V8 intern it costs several times more than finding it here. */
function readKey(words: Int32Array): string {
  const length = words[cursor] >>> TAG_BITS;
  const start = cursor + 1;
  const end = start + ((length + 1) >> 1);
  let hash = length;
  for (let at = start; at < end; at++) hash = Math.imul(hash ^ words[at], 0x9e3779b1);
  const slot = hash >>> 24;
  const key = recentKeys[slot];
  let isSame = key.length === length;
  for (let i = 0; isSame && i < length; i++) isSame = key.charCodeAt(i) === unitAt(words, start, i);
  if (!isSame) return (recentKeys[slot] = read(words) as string);
  cursor = end;
  return key;
}
