import type { TensorData } from '@heddle/types';
import { Texts } from '../texts.js';

/** The tensors of one run, by name: at first the feeds, and then each stage's outputs too. */
export class Values extends Map<string, TensorData> {
  readonly #base: Texts | Values;
  #texts: Texts | undefined;

  /** @param base The model's strings, or the values around these. */
  constructor(base: Texts | Values) {
    super();
    this.#base = base;
  }

  /** The run's strings. */
  get texts(): Texts {
    return (this.#texts ??= this.#base instanceof Values ? this.#base.texts : new Texts(this.#base));
  }
}

/** Something that reads from the values of a run, and adds its own. */
export interface Runner {
  run(values: Values, signal: AbortSignal | undefined): Promise<void>;
  runSync(values: Values): void;
  /** Runs on this thread if that is over in a moment, and returns whether it did. */
  runIfShort?(values: Values): boolean;
  dispose(): void;
}

export const pick = (values: Values, names: readonly string[]): TensorData[] =>
  names.map((name) => values.get(name) as TensorData);
