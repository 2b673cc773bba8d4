// Splitting a tensor into a sequence and joining one, in JavaScript and in compiled form.
import { invalid, outOfRange, showList } from '../../errors.js';
import { flag, int, optional } from '../attributes.js';
import { form } from '../operator.js';
import { integerOf, integersOf } from './shape-inputs.js';
import { axisOf, range, sliceAxis } from './shapes.js';

export const splitAttributes = { axis: optional(int, 0), keepdims: flag(true) };
export const joinAttributes = { axis: int, new_axis: flag(false) };

/** Counts a negative position from the end. `spare` is 1 where the place after the last item counts too. */
export function placeIn(position: number, length: number, spare = 0): number {
  if (position < -length || position >= length + spare)
    outOfRange(`there is no position ${position} in a sequence of ${length}.`);
  return position < 0 ? position + length : position;
}

/** The start and the size of each part of an axis. `split` is a list of sizes, or the size of all but the last. */
export function spansOf(length: number, split: number | readonly number[]): [start: number, size: number][] {
  if (typeof split === 'number') {
    if (split < 1) invalid(`split must be at least 1, not ${split}.`);
    return range(Math.ceil(length / split)).map((i) => [i * split, Math.min(split, length - i * split)]);
  }
  let end = 0;
  const spans = split.map((size): [number, number] => [(end += size) - size, size]);
  return end === length && split.every((size) => size >= 0)
    ? spans
    : invalid(`an axis of ${length} does not split into ${showList(split)}.`);
}

/** SequenceAt of SplitToSequence. It takes the position, and then the split's inputs. */
export const compiledItem = form({
  since: 11,
  inputs: [2, 3],
  shapeInputs: [0, 2],
  attributes: splitAttributes,
  lower(g, [position, x, split], { axis, keepdims }) {
    const at = axisOf(axis, x.dims.length);
    const sizes = split ? integersOf(g, split) : [1];
    const spans = spansOf(x.shape[at], split?.dims.length ? sizes : sizes[0]);
    const part = sliceAxis(g, x, at, ...spans[placeIn(integerOf(g, position, 'the position'), spans.length)]);
    return split || keepdims ? part : g.reshape(part, x.dims.toSpliced(at, 1));
  },
});

/** ConcatFromSequence, which takes the items. */
export const compiledJoin = form({
  since: 11,
  inputs: [1, Infinity],
  attributes: joinAttributes,
  lower(g, items, { axis, new_axis }) {
    const at = axisOf(axis, items[0].dims.length + Number(new_axis));
    return new_axis ? g.stack(items, at) : g.concatenate(items, at);
  },
});
