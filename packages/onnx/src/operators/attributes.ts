// An operator declares its attributes with these. They are read once, when the model is loaded.
import type { DataType } from '@heddle/types';
import { dtypeOf, type Elements, elementsFor } from '../element-types.js';
import { invalid, quote, unimplemented } from '../errors.js';
import type { Weight } from '../load/weight.js';
import type { Weights } from '../load/weights.js';
import type { AttributeProto, AttributeValues } from '../proto/model.js';

/** Turns an attribute, or its absence, into the value that an operator uses. */
export interface Attribute<T> {
  read(given: AttributeProto | undefined, weights: Weights): T;
}

const ofKind = <Kind extends keyof AttributeValues>(kind: Kind): Attribute<AttributeValues[Kind]> => ({
  read(given) {
    if (!given) invalid('it is required.');
    return (given.kind === kind ? given.values[kind] : undefined) ?? invalid(`it must be of the kind ${kind}.`);
  },
});

export const mapped = <From, To>(
  attribute: Attribute<From>,
  convert: (value: From, weights: Weights) => To,
): Attribute<To> => ({
  read: (given, weights) => convert(attribute.read(given, weights), weights),
});

export const float = ofKind('float');
export const text = ofKind('string');
export const floats = ofKind('floats');
export const strings = ofKind('strings');
export const typeProto = ofKind('type');
export const exactInt = ofKind('int');
export const exactInts = ofKind('ints');
// `int` and `ints` round beyond 2^53. Only a slice's "to the end" bounds are so large, and they stay past the end.
export const int = mapped(exactInt, (value) => Number(value));
export const ints = mapped(exactInts, (values) => values.map(Number));
/** Strings as the numbers that stand for them. */
export const encodedString = mapped(text, (value, { texts }) => texts.numberOf(value));
export const encodedStrings = mapped(strings, (values, { texts }) => values.map((value) => texts.numberOf(value)));
export const tensor: Attribute<Weight> = mapped(ofKind('tensor'), (proto, weights) => weights.declare(proto));
export const elementType: Attribute<DataType> = mapped(int, dtypeOf);
/** Takes int4, uint4 and strings too. */
export const anyElements: Attribute<Elements> = mapped(int, elementsFor);
/** An attribute that no file has: `graph/four-bit-values.ts` fills it with whether each input is int4 or uint4. */
export const fourBitInputs: Attribute<readonly boolean[]> = { read: () => [] };

/** Lets an attribute be left out. */
export function optional<T>(attribute: Attribute<T>): Attribute<T | undefined>;
export function optional<T>(attribute: Attribute<T>, fallback: T): Attribute<T>;
export function optional<T>(attribute: Attribute<T>, fallback?: T): Attribute<T | undefined> {
  return { read: (given, weights) => (given ? attribute.read(given, weights) : fallback) };
}

/** A string as its number, with a default. */
export const encodedStringOr = (fallback: string): Attribute<number> =>
  mapped(optional(text, fallback), (value, { texts }) => texts.numberOf(value));

/** Takes away an attribute's default. */
export const required = <T>(attribute: Attribute<T>): Attribute<T> => ({
  read: (given, weights) => attribute.read(given ?? invalid('it is required.'), weights),
});

const boolean = mapped(int, (value) => value !== 0);

/** An integer that stands for true or false. */
export const flag = (fallback: boolean): Attribute<boolean> => optional(boolean, fallback);

/** A flag that selects training, and so must be off. */
export const trainingFlag = mapped(flag(false), (on) => on && unimplemented('training is not supported.'));

/** One of some strings. The first is the default. */
export const choice = <const T extends string>(...choices: T[]): Attribute<T> =>
  mapped(optional(ofKind('string'), ''), (text) => {
    const chosen = text === '' ? choices[0] : choices.find((known) => known === text);
    return chosen ?? unimplemented(`${quote(text)} is not one of ${choices.join(', ')}.`);
  });
