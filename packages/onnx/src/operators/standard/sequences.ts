// Sequences and optionals.
import { sameList, type TensorData } from '@heddle/types';
import { ABSENT, isSequence, Kind, sequenceOf } from '../../containers.js';
import { invalid, showList } from '../../errors.js';
import { copyOf, zeros } from '../../tensor-data.js';
import { anyElements, optional, typeProto } from '../attributes.js';
import { controlForm, runTimeForm } from '../operator.js';
import { checkBody } from '../signatures.js';
import { given, int64s, integersIn } from '../support/host-tensors.js';
import { joinAttributes, placeIn, spansOf, splitAttributes } from '../support/sequence-parts.js';
import { axisOf } from '../support/shapes.js';
import { copyAlong, itemAt, sliceAlong } from '../support/stacks.js';

const itemsOf = (x: TensorData | undefined): readonly TensorData[] =>
  x && isSequence(x) ? x.items : invalid('its input must be a sequence.');

const positionIn = (x: TensorData): number =>
  x.data.length === 1
    ? integersIn(x, 'the position')[0]
    : invalid(`the position must be one number, not ${showList(x.shape)}.`);

const givesItem = (kinds: readonly number[]): number => kinds.reduce((a, b) => a | b, 0) & Kind.text;
const givesSequence = (kinds: readonly number[]): number => givesItem(kinds) | Kind.sequence;

export const SequenceEmpty = runTimeForm({
  since: 11,
  inputs: 0,
  attributes: { dtype: optional(anyElements) },
  kinds: (_, { dtype }) => Kind.sequence | (dtype?.isText ? Kind.text : 0),
  compute: () => sequenceOf([]),
});

export const SequenceConstruct = runTimeForm({
  since: 11,
  inputs: [1, Infinity],
  kinds: givesSequence,
  compute: (inputs) => sequenceOf(given(inputs)),
});

export const SequenceInsert = runTimeForm({
  since: 11,
  inputs: [2, 3],
  kinds: givesSequence,
  compute([sequence, item, position]) {
    const items = itemsOf(sequence);
    return sequenceOf(
      items.toSpliced(position ? placeIn(positionIn(position), items.length, 1) : items.length, 0, item as TensorData),
    );
  },
});

export const SequenceErase = runTimeForm({
  since: 11,
  inputs: [1, 2],
  kinds: givesSequence,
  compute([sequence, position]) {
    const items = itemsOf(sequence);
    return sequenceOf(items.toSpliced(placeIn(position ? positionIn(position) : -1, items.length), 1));
  },
});

export const SequenceAt = runTimeForm({
  since: 11,
  inputs: 2,
  kinds: givesItem,
  compute([sequence, position]) {
    const items = itemsOf(sequence);
    return copyOf(items[placeIn(positionIn(position as TensorData), items.length)]);
  },
});

export const SequenceLength = runTimeForm({
  since: 11,
  inputs: 1,
  kinds: () => 0,
  compute: ([sequence]) => int64s([itemsOf(sequence).length], []),
});

export const SplitToSequence = runTimeForm({
  since: 11,
  inputs: [1, 2],
  attributes: splitAttributes,
  kinds: givesSequence,
  compute(inputs, { axis, keepdims }) {
    const [[x], [, split]] = [given(inputs), inputs];
    const at = axisOf(axis, x.shape.length);
    const sizes = split ? [...integersIn(split, 'split')] : [1];
    const spans = spansOf(x.shape[at], split?.shape.length ? sizes : sizes[0]);
    return sequenceOf(
      spans.map(([start, size]) => (split || keepdims ? sliceAlong(x, at, start, size) : itemAt(x, at, start))),
    );
  },
});

export const ConcatFromSequence = runTimeForm({
  since: 11,
  inputs: 1,
  attributes: joinAttributes,
  kinds: givesItem,
  compute([sequence], { axis, new_axis }) {
    const items = itemsOf(sequence);
    if (items.length === 0) invalid('the sequence is empty.');
    const at = axisOf(axis, items[0].shape.length + Number(new_axis));
    const parts = items.map(({ dtype, shape, data }) => ({
      dtype,
      data,
      shape: new_axis ? shape.toSpliced(at, 0, 1) : shape,
    }));
    const [{ dtype, shape }] = parts;
    const odd = parts.find(
      (part) => part.dtype !== dtype || !sameList(part.shape.toSpliced(at, 1, 0), shape.with(at, 0)),
    );
    if (odd)
      invalid(`${dtype} ${showList(shape)} and ${odd.dtype} ${showList(odd.shape)} cannot be joined on axis ${at}.`);
    const joined = zeros(
      dtype,
      shape.with(
        at,
        parts.reduce((sum, part) => sum + part.shape[at], 0),
      ),
    );
    let end = 0;
    for (const part of parts) copyAlong(at, part.shape[at], part, 0, joined, (end += part.shape[at]) - part.shape[at]);
    return joined;
  },
});

export const SequenceMap = controlForm(
  { since: 17, inputs: [1, Infinity] },
  {
    bodies: ['body'],
    check: ({ bodies: [body], inputs, outputs }) => checkBody(body, inputs.length, outputs.length),
    *drive(inputs, { outputs }) {
      const { length } = itemsOf(inputs[0]);
      if (given(inputs).some((x) => isSequence(x) && x.items.length !== length))
        invalid('its sequences differ in length.');
      const results: TensorData[][] = [];
      for (let i = 0; i < length; i++)
        results.push(yield [0, given(inputs).map((x) => (isSequence(x) ? x.items[i] : x))]);
      return outputs.map((_, output) => sequenceOf(results.map((each) => each[output])));
    },
  },
);

export const Optional = runTimeForm({
  since: 15,
  inputs: [0, 1],
  attributes: { type: optional(typeProto) },
  kinds: ([kind = 0]) => kind | Kind.optional,
  compute: ([x]) => x ?? ABSENT,
});

export const OptionalHasElement = runTimeForm({
  since: 15,
  inputs: [0, 1],
  kinds: () => 0,
  compute: ([x = ABSENT]) => ({ dtype: 'bool', shape: [], data: Uint8Array.of(Number(x !== ABSENT)) }),
});

export const OptionalGetElement = runTimeForm({
  since: 15,
  inputs: 1,
  kinds: ([kind]) => kind & ~Kind.optional,
  compute: ([x = ABSENT]) => (x === ABSENT ? invalid('the optional holds nothing.') : copyOf(x)),
});
