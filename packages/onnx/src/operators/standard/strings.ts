// Operators on strings, and the counting of n-grams.
import { type Shape, sizeOf } from '@heddle/types';
import { invalid, showList } from '../../errors.js';
import { zeros } from '../../tensor-data.js';
import {
  choice,
  encodedStrings,
  exactInts,
  flag,
  floats,
  int,
  ints,
  mapped,
  optional,
  required,
  strings,
  text,
} from '../attributes.js';
import { type Parsed, runTimeForm } from '../operator.js';
import { elementsIn, given, int64s } from '../support/host-tensors.js';
import { range } from '../support/shapes.js';
import { checkTableLength } from '../support/tables.js';
import { padLists, regExpOf, takesText } from '../support/text.js';

export const StringConcat = runTimeForm({
  since: 20,
  inputs: 2,
  kinds: (kinds) => takesText(kinds, true, true),
  compute(inputs, _, __, texts) {
    const rank = Math.max(...given(inputs).map(({ shape }) => shape.length));
    const shapes = given(inputs).map(({ shape }) => range(rank).map((axis) => shape.at(axis - rank) ?? 1));
    const shape = shapes[0].map((size, axis) => (size === 1 ? shapes[1][axis] : size));
    if (shapes[1].some((size, axis) => size !== 1 && size !== shape[axis]))
      invalid(`${shapes.map(showList).join(' and ')} do not broadcast.`);
    const positionIn = (own: Shape, at: number): number =>
      own.reduce(
        (position, size, axis) => position * size + (Math.floor(at / sizeOf(shape.slice(axis + 1))) % size),
        0,
      );
    const [a, b] = given(inputs).map((x) => texts.decode(x));
    return texts.encode(
      range(checkTableLength(sizeOf(shape))).map((at) => a[positionIn(shapes[0], at)] + b[positionIn(shapes[1], at)]),
      shape,
    );
  },
});

/** Without a delimiter, runs of spaces part the words, and those at the ends count for nothing. */
function splitString(whole: string, delimiter: string, most: number): string[] {
  if (whole === '') return [];
  const pieces = delimiter
    ? whole
        .split(delimiter)
        .flatMap((piece) => [delimiter, piece])
        .slice(1)
    : whole.replace(/^ +| +$/g, '').split(/( +)/);
  if (!delimiter && pieces[0] === '') return [];
  const words = pieces.filter((_, i) => i % 2 === 0);
  return most < 0 || words.length <= most + 1 ? words : [...words.slice(0, most), pieces.slice(2 * most).join('')];
}

export const StringSplit = runTimeForm({
  since: 20,
  inputs: 1,
  outputs: 2,
  attributes: { delimiter: optional(text, ''), maxsplit: optional(int, -1) },
  kinds: (kinds) => takesText(kinds, true, true, false),
  compute(inputs, { delimiter, maxsplit }, _, texts) {
    const [x] = given(inputs);
    const lists = texts.decode(x).map((whole) => splitString(whole, delimiter, maxsplit));
    return [
      padLists(lists, x.shape, '', texts),
      int64s(
        lists.map(({ length }) => length),
        x.shape,
      ),
    ];
  },
});

export const RegexFullMatch = runTimeForm({
  since: 20,
  inputs: 1,
  attributes: { pattern: mapped(text, (pattern) => regExpOf(pattern, '', (source) => `(?<![^])(?:${source})(?![^])`)) },
  kinds: (kinds) => takesText(kinds, true, false),
  compute(inputs, { pattern }, _, texts) {
    const [x] = given(inputs);
    return {
      dtype: 'bool',
      shape: x.shape,
      data: Uint8Array.from(texts.decode(x), (whole) => Number(pattern.test(whole))),
    };
  },
});

export const StringNormalizer = runTimeForm({
  since: 10,
  inputs: 1,
  // Case is changed by Unicode's rules, whatever the locale.
  attributes: {
    case_change_action: choice('NONE', 'LOWER', 'UPPER'),
    is_case_sensitive: flag(false),
    locale: optional(text),
    stopwords: optional(strings, []),
  },
  kinds: (kinds) => takesText(kinds, true, true),
  compute(inputs, { case_change_action: action, is_case_sensitive: isSensitive, stopwords }, _, texts) {
    const [x] = given(inputs);
    if (x.shape.length !== 1 && !(x.shape.length === 2 && x.shape[0] === 1))
      invalid(`the input must be [words] or [1, words], not ${showList(x.shape)}.`);
    const keyOf = (word: string): string => (isSensitive ? word : word.toLowerCase());
    const stops = new Set(stopwords.map(keyOf));
    const kept = texts.decode(x).filter((word) => !stops.has(keyOf(word)));
    const words = kept.map((word) =>
      action === 'LOWER' ? word.toLowerCase() : action === 'UPPER' ? word.toUpperCase() : word,
    );
    return texts.encode(words.length > 0 ? words : [''], x.shape.with(-1, Math.max(words.length, 1)));
  },
});

/** A trie of n-grams. A node that ends one has its column in the result, and its weight. */
interface Grams {
  column?: number;
  weight?: number;
  next?: Map<number | bigint, Grams>;
}

const gramAttributes = {
  min_gram_length: int,
  max_gram_length: int,
  max_skip_count: int,
  mode: required(choice('TF', 'IDF', 'TFIDF')),
  ngram_counts: ints,
  ngram_indexes: ints,
  pool_int64s: optional(exactInts),
  pool_strings: optional(encodedStrings),
  weights: optional(floats),
};

const tries = new WeakMap<object, Grams>();

function trieOf(attributes: Parsed<typeof gramAttributes>): Grams {
  const { ngram_counts: starts, ngram_indexes: columns, pool_int64s, pool_strings } = attributes;
  const pool = pool_strings ?? pool_int64s ?? invalid('it needs pool_strings or pool_int64s.');
  const root: Grams = {};
  let count = 0;
  starts.forEach((start, i) => {
    for (let at = start; at + i < Math.min(starts[i + 1] ?? Infinity, pool.length); at += i + 1) {
      let node = root;
      for (const word of pool.slice(at, at + i + 1))
        node = (node.next ??= new Map()).get(word) ?? node.next.set(word, {}).get(word);
      node.weight = attributes.weights?.[count];
      node.column = columns[count++] ?? invalid('ngram_indexes is shorter than the pool.');
    }
  });
  tries.set(attributes, root);
  return root;
}

export const TfIdfVectorizer = runTimeForm({
  since: 9,
  inputs: 1,
  attributes: gramAttributes,
  kinds: (kinds, { pool_strings }) => takesText(kinds, pool_strings !== undefined, false),
  compute(inputs, attributes) {
    const { min_gram_length: shortest, max_gram_length: longest, max_skip_count: skips, mode } = attributes;
    const [[x], root] = [given(inputs), tries.get(attributes) ?? trieOf(attributes)];
    if (x.shape.length > 2) invalid(`the input must be [words] or [texts, words], not ${showList(x.shape)}.`);
    const words = attributes.pool_strings ? elementsIn(x) : Array.from(elementsIn(x), BigInt);
    const [length, width] = [
      x.shape.at(-1) ?? 1,
      attributes.ngram_indexes.reduce((most, column) => Math.max(most, column + 1), 0),
    ];
    const y = zeros('f32', [...x.shape.slice(0, -1), width]);
    const counts = y.data as Float32Array;
    for (let start = 0; start < words.length; start++) {
      const row = Math.floor(start / length);
      for (let step = 1; step <= Math.min(skips + 1, length); step++) {
        let node: Grams | undefined = root;
        for (let n = 1, at = start; node && n <= longest && at < (row + 1) * length; n++, at += step) {
          node = node.next?.get(words[at]);
          // A single word is the same at every step, and counts once.
          if (node?.column === undefined || n < shortest || (n === 1 && step > 1)) continue;
          const weight = mode === 'TF' ? 1 : (node.weight ?? 1);
          counts[row * width + node.column] = weight + (mode === 'IDF' ? 0 : counts[row * width + node.column]);
        }
      }
    }
    return y;
  },
});
