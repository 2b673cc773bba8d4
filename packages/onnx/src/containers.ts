// Sequences and optionals. They lie among a run's tensors, but only steps in JavaScript read them. They never change, so
// they are shared and not copied. An optional that is present is simply what it holds.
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

/** What the planner knows of a value beside its type. Flags, which combine; a plain tensor of numbers has none. */
export const Kind = { text: 1, sequence: 2, optional: 4, maps: 8 } as const;
