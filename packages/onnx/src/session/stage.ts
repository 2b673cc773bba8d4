import type { TensorData } from '@heddle/types';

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
