// Operators that turn categories into numbers, and back.
import type { Elements, Subgraph, Value } from '@heddle/xnn-fusion';
import { Kind } from '../../containers.js';
import { isFloat } from '../../element-types.js';
import { invalid } from '../../errors.js';
import { Weight } from '../../load/weight.js';
import {
  encodedStringOr,
  encodedStrings,
  exactInt,
  exactInts,
  flag,
  float,
  floats,
  optional,
  strings,
  tensor,
} from '../attributes.js';
import { form, type Parsed } from '../operator.js';
import { lookUp, positionsAmong } from '../support/look-up.js';
import { keysOfMaps, rowsIn } from '../support/scores.js';
import { range } from '../support/shapes.js';
import { iota } from '../support/tables.js';
import { takesText } from '../support/text.js';

const defaults = { default_int64: optional(exactInt, -1n), default_string: encodedStringOr('_Unused') };

/** Strings become their integers, and integers their strings. Strings are i32, which tells the two apart. */
function translate(
  g: Subgraph,
  x: Value,
  strings: number[],
  integers: Elements,
  given: Parsed<typeof defaults>,
): Value {
  const [texts, numbers] = [g.constant(strings, undefined, 'i32'), g.constant(integers, undefined, 'i64')];
  return x.dtype === 'i32'
    ? lookUp(g, x, texts, numbers, g.scalar(given.default_int64, 'i64'))
    : lookUp(g, x, numbers, texts, g.scalar(given.default_string, 'i32'));
}

const givesTheOther = ([kind]: readonly number[]): number[] => takesText([kind], kind !== 0, kind === 0);

export const CategoryMapper = form({
  since: 1,
  inputs: 1,
  attributes: { ...defaults, cats_strings: encodedStrings, cats_int64s: exactInts },
  kinds: givesTheOther,
  lower: (g, [x], given) => translate(g, x, given.cats_strings, given.cats_int64s, given),
});

function listOf(g: Subgraph, weight?: Weight, texts?: number[], integers?: bigint[], numbers?: number[]): Value {
  if (weight) return weight.value(g);
  const list = texts ?? integers ?? numbers ?? invalid('it needs keys and values.');
  return g.constant(list, undefined, texts ? 'i32' : integers ? 'i64' : 'f32');
}

export const LabelEncoder = [
  form({
    since: 1,
    inputs: 1,
    attributes: { ...defaults, classes_strings: encodedStrings },
    kinds: givesTheOther,
    lower: (g, [x], given) => translate(g, x, given.classes_strings, range(given.classes_strings.length), given),
  }),
  form({
    since: 2,
    inputs: 1,
    attributes: {
      ...defaults,
      default_float: optional(float, -0),
      default_tensor: optional(tensor),
      keys_tensor: optional(tensor),
      keys_strings: optional(encodedStrings),
      keys_int64s: optional(exactInts),
      keys_floats: optional(floats),
      values_tensor: optional(tensor),
      values_strings: optional(encodedStrings),
      values_int64s: optional(exactInts),
      values_floats: optional(floats),
    },
    kinds: (kinds, { keys_tensor, keys_strings, values_tensor, values_strings }) =>
      takesText(kinds, keys_tensor?.isText ?? Boolean(keys_strings), values_tensor?.isText ?? Boolean(values_strings)),
    lower(g, [x], given) {
      const keys = listOf(g, given.keys_tensor, given.keys_strings, given.keys_int64s, given.keys_floats);
      const values = listOf(g, given.values_tensor, given.values_strings, given.values_int64s, given.values_floats);
      const isText = given.values_tensor?.isText ?? Boolean(given.values_strings);
      const fallback = isText
        ? given.default_string
        : isFloat(values.dtype)
          ? given.default_float
          : given.default_int64;
      return lookUp(g, x, keys, values, given.default_tensor?.value(g) ?? g.scalar(fallback, values.dtype));
    },
  }),
];

export const OneHotEncoder = form({
  since: 1,
  inputs: 1,
  attributes: { cats_int64s: optional(exactInts), cats_strings: optional(encodedStrings), zeros: flag(true) },
  kinds: (kinds, { cats_strings }) => takesText(kinds, Boolean(cats_strings), false),
  lower(g, [x], { cats_int64s, cats_strings, zeros }) {
    const keys = cats_strings ?? cats_int64s ?? invalid('it has no categories.');
    const found = positionsAmong(g, cats_strings ? x : g.convert(x, 'i64'), keys);
    // An unknown category gets the position after the last. If `zeros` is 0 that must fail the run, which this gather
    // does. `graph/range-errors.ts` words the error.
    return g.oneHot(zeros ? found : g.gather(iota(g, keys.length), found), keys.length);
  },
});

/** ZipMap passes its rows on unchanged. The session turns each into an object when it returns the output. */
export const ZipMap = form({
  since: 1,
  inputs: 1,
  attributes: { classlabels_int64s: optional(exactInts), classlabels_strings: optional(strings) },
  kinds: (kinds) => (takesText(kinds, false), Kind.maps),
  lower(g, [x], attributes) {
    const [rows, { length }] = [rowsIn(g, x), keysOfMaps(attributes)];
    return length > 0 && rows.shape[1] === length
      ? rows
      : invalid(`it has ${length} labels for ${rows.shape[1]} columns.`);
  },
});
