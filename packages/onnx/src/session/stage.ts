import type { TensorData } from '@heddle/types';
import { bytesOf, elementTypes } from '../element-types.js';

/** The tensors of one run, by name: at first the feeds, and then each stage's outputs too. */
export type Values = Map<string, TensorData>;

/** Something that reads from the values of a run, and adds its own. */
export interface Runner {
  run(values: Values, signal: AbortSignal | undefined): Promise<void>;
  runSync(values: Values): void;
  dispose(): void;
}

export const pick = (values: Values, names: readonly string[]): TensorData[] =>
  names.map((name) => values.get(name) as TensorData);

/** A copy that owns its buffer. `slice()` would not do: on a Node `Buffer` it copies nothing. */
export function copyOf({ dtype, shape, data }: TensorData): TensorData {
  const copy = new elementTypes[dtype].array(data.length);
  bytesOf(copy).set(bytesOf(data));
  return { dtype, shape, data: copy };
}
