// Operators whose result has a size that depends on the data, such as NonZero. Each becomes two compiled nodes: `search`
// counts what is found, and `collect` lies in a later segment, which is built knowing that count.
import type { Dim, Subgraph, Value } from '@heddle/xnn-fusion';
import { type Attributes, form, type Form, type Parsed } from '../operator.js';
import { sizeIn } from './shape-inputs.js';

interface Sized<Declared extends Attributes> extends Omit<Form<Declared>, 'lower'> {
  /** Returns the i32 number of elements found, and then the values that `collect` needs. */
  search(g: Subgraph, inputs: readonly Value[], attributes: Parsed<Declared>): readonly Value[];
  /** How many values `search` returns after the count. */
  readonly finds: number;
  /**
   * Makes the result. `found` holds the values from `search`, and then the node's first input if `keepsInput` is set.
   */
  collect(g: Subgraph, count: Dim, found: readonly Value[], attributes: Parsed<Declared>): Value;
  readonly keepsInput?: boolean;
}

/** Declares a form whose result has a size that depends on the data. It becomes two compiled nodes, in two segments. */
export function sizedForm<Declared extends Attributes>(sized: Sized<Declared>): Form {
  const { search, finds, collect, keepsInput = false, ...definition } = sized;
  const first = form<Declared>({ ...definition, outputs: 1 + finds, lower: search });
  const second = form<Declared>({
    ...definition,
    shapeInputs: [0],
    lower: (g, [count, ...found], attributes) => collect(g, sizeIn(g, count, 'the count'), found, attributes),
  });
  return { ...first, outputs: 1, parts: { search: first, collect: second, keepsInput } };
}
