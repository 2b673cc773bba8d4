// Sequences and optionals. They pose as empty tensors, so that a run can hold them among its other values, but only
// nodes that run in JavaScript read them. They never change, so they are shared and not copied. An optional that is
// present is simply the value that it holds.
import type { TensorData } from '@heddle/types';

export interface Sequence extends TensorData {
  readonly items: readonly TensorData[];
}

const NO_ELEMENTS = { dtype: 'u8', shape: [0], data: new Uint8Array() } as const;

/** An optional that holds nothing. */
export const ABSENT: TensorData = { ...NO_ELEMENTS };

export const sequenceOf = (items: readonly TensorData[]): Sequence => ({ ...NO_ELEMENTS, items });

export const isSequence = (value: TensorData): value is Sequence => 'items' in value;

export const isContainer = (value: TensorData): boolean => value === ABSENT || isSequence(value);

/** Bit flags for what a value is, beside its element type. A plain tensor of numbers has none. */
export const Kind = { text: 1, sequence: 2, optional: 4, maps: 8 } as const;
