import type { TensorData } from '@heddle/types';
import type { Subgraph, Value } from '@heddle/xnn-fusion';
import type { Attribute } from './attributes.js';

type Attributes = Readonly<Record<string, Attribute<unknown>>>;

/** The values of declared attributes, under their ONNX names. */
export type Parsed<Declared extends Attributes> = {
  readonly [Name in keyof Declared]: ReturnType<Declared[Name]['read']>;
};

/** An operator as some range of opsets defines it. */
export interface Form<Declared extends Attributes = Attributes> {
  /** The first opset of the range, which ends where the operator's next form begins. */
  readonly since: number;
  /** How many inputs it takes: a number, or the least and the most. */
  readonly inputs: number | readonly [number, number];
  /** The most outputs that it gives. The default is 1. */
  readonly outputs?: number;
  /** Every attribute that it takes. Any other is refused. */
  readonly attributes?: Declared;
  /**
   * The inputs whose elements decide shapes, such as sizes and axes. They are constants by the time `lower` sees
   * them: one that depends on the model's data is computed first, by an earlier segment.
   */
  readonly shapeInputs?: readonly number[];
  /** Set if it reads only the types and shapes of its inputs, so that its result is a constant. */
  readonly readsNoElements?: boolean;
  /**
   * Writes it with the builder, once for each set of input shapes.
   * @param inputs An optional one that the node leaves out is `undefined`.
   * @param outputs How many outputs the node asks for.
   */
  lower(g: Subgraph, inputs: readonly Value[], attributes: Parsed<Declared>, outputs: number): Value | readonly Value[];
  /**
   * Runs it in JavaScript, between compiled segments. It must not change its inputs, nor return their arrays.
   * Declare such a form with `hostForm`.
   */
  compute?(
    inputs: readonly (TensorData | undefined)[],
    attributes: Parsed<Declared>,
    outputs: number,
  ): TensorData | readonly TensorData[];
}

/** An operator's forms, oldest first. */
export type Operator = Form | readonly Form[];

/** Declares a form, and types its `lower` from its attributes. */
export const form = <Declared extends Attributes>(definition: Form<Declared>): Form => definition;

/** Declares a form that runs in JavaScript. Where all its inputs are constants, it is folded instead. */
export const hostForm = <Declared extends Attributes>(
  definition: Omit<Form<Declared>, 'lower' | 'shapeInputs'> & Required<Pick<Form<Declared>, 'compute'>>,
): Form =>
  form<Declared>({
    ...definition,
    lower(g, inputs, attributes, outputs) {
      const known = inputs.map((x) => x && g.evaluate(x));
      const results = [definition.compute(known, attributes, outputs)].flat();
      return results.map(({ data, shape, dtype }) => g.constant(data, shape, dtype));
    },
  });

export const unary = (since: number, lower: (g: Subgraph, x: Value) => Value): Form =>
  form({ since, inputs: 1, lower: (g, [x]) => lower(g, x) });

export const binary = (since: number, lower: (g: Subgraph, a: Value, b: Value) => Value): Form =>
  form({ since, inputs: 2, lower: (g, [a, b]) => lower(g, a, b) });
