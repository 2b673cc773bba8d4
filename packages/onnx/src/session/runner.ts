import { sameList, type TensorData } from '@heddle/types';
import { StringTable } from '../string-table.js';

/** The tensors of one run, by name: at first the feeds, and then each stage's outputs too. */
export class Values extends Map<string, TensorData> {
  readonly #base: StringTable | Values;
  #texts: StringTable | undefined;

  /**
   * @param base The model's string table or, for the body of a control-flow node, the values of the graph around it.
   */
  constructor(base: StringTable | Values) {
    super();
    this.#base = base;
  }

  /** The run's strings. */
  get texts(): StringTable {
    return (this.#texts ??= this.#base instanceof Values ? this.#base.texts : new StringTable(this.#base));
  }
}

/** Runs a stage or a whole graph: reads its inputs from `values`, and adds its outputs there. */
export interface Runner {
  run(values: Values, signal: AbortSignal | undefined): Promise<void>;
  runSync(values: Values): void;
  /** Runs on the calling thread if that is quicker than handing the work to another. Returns whether it ran. */
  runIfShort?(values: Values): boolean;
  dispose(): void;
}

export const pick = (values: Values, names: readonly string[]): TensorData[] =>
  names.map((name) => values.get(name) as TensorData);

/** Whether the named values equal `expected` in type, shape and elements. */
export function valuesEqual(values: Values, names: readonly string[], expected: readonly TensorData[]): boolean {
  for (let i = 0; i < names.length; i++) {
    const { dtype, shape, data } = values.get(names[i]) as TensorData;
    if (dtype !== expected[i].dtype || !sameList(shape, expected[i].shape) || !sameList(data, expected[i].data))
      return false;
  }
  return true;
}
