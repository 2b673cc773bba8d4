// What the operators on strings share.
import { bytesOf, type DataType, type Shape, type TensorData } from '@heddle/types';
import { Kind } from '../../containers.js';
import { isFloat, isHalf } from '../../element-types.js';
import { invalid, quote, unimplemented } from '../../errors.js';
import { StringTable } from '../../string-table.js';
import { copyOf, zeros } from '../../tensor-data.js';
import { anyElements } from '../attributes.js';
import { type Form, runTimeForm } from '../operator.js';
import { elementsIn, given, narrow, widen } from './host-tensors.js';

/**
 * A `kinds` hook's usual body. It checks that every input is a tensor of strings if `isText`, and of numbers otherwise.
 * `gives` says of each output whether it is strings.
 */
export function takesText(kinds: readonly number[], isText: boolean, ...gives: boolean[]): number[] {
  if (kinds.some((kind) => kind !== (isText ? Kind.text : 0)))
    invalid(`its input must be a tensor of ${isText ? 'strings' : 'numbers'}.`);
  return gives.map((isGiven) => (isGiven ? Kind.text : 0));
}

/** A pattern in RE2's syntax, which is JavaScript's but for its leading flags and a few escapes. */
export function regExpOf(pattern: string, flags = '', wrap = (source: string) => source): RegExp {
  const [, own = '', rest] = /^(?:\(\?([imsuU]+)\))?([^]*)$/.exec(pattern) as RegExpExecArray;
  const source = rest.replace(/\\p([A-Z])|\\([^])|\(\?P</g, (whole, category?: string, escaped?: string) => {
    if (category || !escaped) return category ? `\\p{${category}}` : '(?<';
    // JavaScript refuses an escape that is not needed.
    return /\w/.test(escaped) ? ({ A: '^', z: '$' }[escaped] ?? whole) : `\\u{${escaped.charCodeAt(0).toString(16)}}`;
  });
  try {
    return new RegExp(wrap(source), `u${flags}${own.replace(/u/g, '')}`);
  } catch {
    return unimplemented(`the pattern ${quote(pattern)} is not supported.`);
  }
}

/** Lists of strings, one for each element of a tensor, along a new last axis. The shorter ones are filled up. */
export function padLists(lists: readonly string[][], shape: Shape, filler: string, texts: StringTable): TensorData {
  const width = lists.reduce((most, { length }) => Math.max(most, length), 0);
  const padded = zeros('i32', [...shape, width]);
  const numbers = (padded.data as Int32Array).fill(texts.numberOf(filler));
  lists.forEach((list, i) => numbers.set(texts.encode(list).data as Int32Array, i * width));
  return padded;
}

const SPELLINGS = new Map([
  [NaN, 'NaN'],
  [Infinity, 'INF'],
  [-Infinity, '-INF'],
]);

/** As C's `%.8g`, which onnxruntime uses. */
function showFloat(x: number): string {
  if (SPELLINGS.has(x)) return SPELLINGS.get(x) as string;
  const [digits, exponent] = x.toExponential(7).split('e').map(Number);
  if (exponent >= -4 && exponent < 8) return (Object.is(x, -0) ? '-' : '') + String(Number(x.toPrecision(8)));
  return `${digits}e${exponent < 0 ? '-' : '+'}${String(Math.abs(exponent)).padStart(2, '0')}`;
}

function parse(text: string, dtype: DataType): number | bigint {
  const number = /^[+-]?inf(inity)?$/i.test(text) ? Number(text.replace(/i.*/i, 'Infinity')) : parseFloat(text);
  const whole = /^\s*[+-]?\d+/.exec(text)?.[0];
  if (isFloat(dtype) ? Number.isNaN(number) && !/^[+-]?nan$/i.test(text) : !whole)
    invalid(`${quote(text)} is not a number.`);
  if (isFloat(dtype)) return number;
  return bytesOf(dtype) === 8
    ? BigInt(whole as string)
    : dtype === 'bool'
      ? Number(Number(whole) !== 0)
      : Number(whole);
}

/** A Cast from strings, or else one to them. */
export const textCast = (isFromText: boolean): Form =>
  runTimeForm({
    since: 9,
    inputs: 1,
    attributes: { to: anyElements },
    compute(inputs, { to: { dtype, isText } }, _, texts) {
      const [x] = given(inputs);
      if (!isFromText)
        return texts.encode(
          Array.from(elementsIn(widen(x)), (value) => (isFloat(x.dtype) ? showFloat(value as number) : String(value))),
          x.shape,
        );
      if (isText) return copyOf(x);
      const y = zeros(isHalf(dtype) ? 'f32' : dtype, x.shape);
      texts.decode(x).forEach((text, i) => (y.data[i] = parse(text, dtype)));
      return narrow(y, dtype);
    },
  });
