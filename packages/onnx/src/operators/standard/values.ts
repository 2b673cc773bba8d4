// Operators that make values, describe them, or change their type.
import { arrayOf, bytesOfArray } from '@heddle/types';
import { dim, type Dims, type Subgraph, type Value } from '@heddle/xnn-fusion';
import { Kind } from '../../containers.js';
import { type Elements, elementTypes, isFloat } from '../../element-types.js';
import { invalid, showList } from '../../errors.js';
import { wrapFourBits } from '../../four-bits.js';
import {
  anyElements,
  choice,
  elementType,
  encodedString,
  encodedStrings,
  exactInt,
  exactInts,
  flag,
  float,
  floats,
  fourBitInputs,
  int,
  optional,
  tensor,
} from '../attributes.js';
import { form, hostForm } from '../operator.js';
import { given } from '../support/host-tensors.js';
import { elementsOf, sizesOf } from '../support/shape-inputs.js';
import { checkCount, tabulate } from '../support/tables.js';

const int64s = (g: Subgraph, list: Dims, shape = [list.length]): Value => g.sizes(list, shape, 'i64');

export const Constant = form({
  since: 1,
  inputs: 0,
  attributes: {
    value: optional(tensor),
    value_float: optional(float),
    value_floats: optional(floats),
    value_int: optional(exactInt),
    value_ints: optional(exactInts),
    value_string: optional(encodedString),
    value_strings: optional(encodedStrings),
  },
  kinds: (_, { value, value_string, value_strings }) =>
    value?.isText || value_string !== undefined || value_strings ? Kind.text : 0,
  givesFourBits: ({ value }) => value?.hasFourBits === true,
  lower(g, _, { value, value_float, value_floats, value_int, value_ints, value_string, value_strings }) {
    if (value) return value.value(g);
    if (value_floats) return g.constant(value_floats);
    if (value_ints) return g.constant(value_ints, undefined, 'i64');
    if (value_strings) return g.constant(value_strings, undefined, 'i32');
    if (value_string !== undefined) return g.scalar(value_string, 'i32');
    if (value_float !== undefined) return g.scalar(value_float);
    return g.scalar(value_int ?? invalid('it has no value.'), 'i64');
  },
});

export const ConstantOfShape = form({
  since: 9,
  inputs: 1,
  shapeInputs: [0],
  attributes: { value: optional(tensor) },
  givesFourBits: ({ value }) => value?.hasFourBits === true,
  lower: (g, [shape], { value }) => g.broadcast(value ? g.reshape(value.value(g), []) : g.scalar(0), sizesOf(g, shape)),
});

/** Whole numbers up to this are exact in f32, and the difference of two is within i32. */
const MOST_COUNTED = 2 ** 24;

/** A range of small whole numbers whose ends change from run to run, computed when it runs. */
function countedRange(g: Subgraph, inputs: readonly Value[]): Value | undefined {
  if (inputs.every(g.isConstant)) return undefined;
  const [start, limit, delta] = inputs.map((x) => g.evaluateSizes(g.reshape(x, []))?.[0]);
  if (start === undefined || limit === undefined || typeof delta !== 'number' || delta === 0) return undefined;
  if (![start, limit, delta].every((x) => dim.isAtLeast(x, -MOST_COUNTED) && dim.isAtLeast(MOST_COUNTED, x)))
    return undefined;
  const count = dim.max(dim.ceilDiv(dim.mul(dim.sub(limit, start), Math.sign(delta)), Math.abs(delta)), 0);
  const steps = delta === 1 ? g.iota(count) : g.mul(g.iota(count), delta);
  return g.convert(start === 0 ? steps : g.add(steps, g.sizes([start], [])), inputs[0].dtype);
}

export const Range = form({
  since: 11,
  inputs: 3,
  shapeInputs: [0, 1, 2],
  // `stash_type` asks for a least precision of intermediate results. It is ignored, since all floats get f64.
  attributes: { stash_type: optional(int) },
  lower(g, inputs) {
    const counted = countedRange(g, inputs);
    if (counted) return counted;
    // Integers are worked on as bigints, to stay exact.
    const working = isFloat(inputs[0].dtype) ? 'f64' : 'i64';
    const [start, limit, delta] = inputs.map((x) => elementsOf(g, g.convert(g.reshape(x, []), working))[0]) as number[];
    const count = Math.max(Math.ceil(Number(limit - start) / Number(delta)), 0);
    if (Number(delta) === 0 || Number.isNaN(count)) invalid(`there is no range from ${start} to ${limit} by ${delta}.`);
    const data = new (arrayOf(working))(checkCount(count));
    for (let i = 0; i < count; i++)
      data[i] = working === 'f64' ? start + i * delta : BigInt(start) + BigInt(i) * BigInt(delta);
    return g.convert(g.constant(data), inputs[0].dtype);
  },
});

export const Shape = form({
  since: 1,
  inputs: 1,
  readsNoElements: true,
  attributes: { start: optional(int, 0), end: optional(int) },
  lower: (g, [x], { start, end }) => int64s(g, x.dims.slice(start, end)),
});

export const Size = form({
  since: 1,
  inputs: 1,
  readsNoElements: true,
  lower: (g, [x]) => int64s(g, [dim.product(x.dims)], []),
});

// These two attributes apply only to casts to 8-bit floats, which are refused by their type.
const float8Attributes = { saturate: flag(true), round_mode: choice('up', 'down', 'nearest') };

const cast = (g: Subgraph, x: Value, { dtype, hasFourBits }: Elements): Value =>
  hasFourBits
    ? wrapFourBits(g, g.convert(g.convert(isFloat(x.dtype) ? g.round(x) : x, 'i32'), dtype))
    : g.convert(x, dtype);

export const Cast = form({
  since: 6,
  inputs: 1,
  attributes: { to: anyElements, ...float8Attributes },
  givesFourBits: ({ to }) => to.hasFourBits === true,
  lower: (g, [x], { to }) => cast(g, x, to),
});

export const CastLike = form({
  since: 15,
  inputs: 2,
  attributes: { ...float8Attributes, fourBitInputs },
  givesFourBits: ({ fourBitInputs }) => fourBitInputs[1],
  lower: (g, [x, { dtype }], { fourBitInputs }) => cast(g, x, { dtype, hasFourBits: fourBitInputs[1] }),
});

export const BitCast = hostForm({
  since: 26,
  inputs: 1,
  attributes: { to: elementType },
  compute(inputs, { to }) {
    const { dtype, shape, data } = given(inputs)[0];
    const [{ name }, array] = [elementTypes[to], arrayOf(to)];
    if (array.BYTES_PER_ELEMENT !== data.BYTES_PER_ELEMENT) {
      invalid(`${elementTypes[dtype].name} and ${name} differ in width.`);
    }
    const result = new array(data.length);
    // Kernels rely on every bool being 0 or 1.
    bytesOfArray(result).set(to === 'bool' ? bytesOfArray(data).map(Math.sign) : bytesOfArray(data));
    return { dtype: to, shape, data: result };
  },
});

export const EyeLike = form({
  since: 9,
  inputs: 1,
  readsNoElements: true,
  attributes: { dtype: optional(elementType), k: optional(int, 0) },
  lower(g, [x], { dtype = x.dtype, k }) {
    if (x.shape.length !== 2) invalid(`the input must be a matrix, not ${showList(x.shape)}.`);
    return tabulate(g, x.shape, dtype, (row, column) => Number(column - row === k));
  },
});
