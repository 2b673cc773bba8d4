import { HeddleError, type TensorData } from '@heddle/types';
import type { Dim, Subgraph, Value } from '@heddle/xnn-fusion';
import type { Step } from '../plan/steps.js';
import { Texts } from '../texts.js';
import type { Attribute } from './attributes.js';
import { sizeIn } from './support/shape-inputs.js';

type Attributes = Readonly<Record<string, Attribute<unknown>>>;

/** The values of declared attributes, under their ONNX names. */
export type Parsed<Declared extends Attributes> = {
  readonly [Name in keyof Declared]: ReturnType<Declared[Name]['read']>;
};

/**
 * Asks for a step's body, by its position, to be run on some inputs. A trial is run only to see the types of the
 * outputs, and gives none if it fails.
 */
export type Call = readonly [body: number, inputs: readonly TensorData[], isTrial?: boolean];

/** Yields calls, is sent the outputs of each, and returns the step's results. One function so serves both kinds of run. */
export type Drive = Generator<Call, TensorData[], TensorData[]>;

/** How an operator runs the graphs in its attributes. */
export interface Control {
  /** The names of those attributes. */
  readonly bodies: readonly string[];
  /** Checks, when the model is loaded, that they fit the node. */
  check?(step: Step): void;
  /** Set if it runs one body once, which its first input picks. That body is then compiled in place where it can be. */
  readonly choose?: (condition: TensorData) => number;
  /** Set if it can run its one body inside a compiled loop. It then does, where the body compiles whole. */
  readonly repeat?: Repeat;
  /** Where the values that it carries from trip to trip start, among its own and its body's inputs and outputs. */
  readonly carried?: (step: Step) => { count: number; input: number; bodyInput: number; bodyOutput: number };
  /**
   * Set if some trips can be run at once, by a step of this form with the same body. `drive` gets that step as a second
   * body, where it compiles whole. It takes what the first takes, and gives one output more.
   */
  readonly batch?: Form;
  drive(inputs: readonly (TensorData | undefined)[], step: Step, bodies: number): Drive;
}

/** Writes an operator with the builder. `body` writes its body on some inputs, and gives the outputs. */
export type Repeat = (
  g: Subgraph,
  inputs: readonly Value[],
  step: Step,
  body: (inputs: readonly Value[]) => Value[],
) => Value[];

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
  /** Set if it only picks out elements, so that a table of 16-bit floats need not be widened first. */
  readonly picksElements?: boolean;
  /** Whether its result is int4 or uint4. By default it is if its first input is. */
  givesFourBits?(attributes: Parsed<Declared>): boolean;
  /**
   * Set if it takes or gives strings, sequences or optionals. From each input's `Kind` flags it gives each output's, or
   * one for all. The operators that only move elements are listed in `plan/kinds.ts` instead.
   */
  kinds?(inputs: readonly number[], attributes: Parsed<Declared>): number | readonly number[];
  /** Set if it runs in JavaScript even where its inputs are constants. */
  readonly neverFolds?: boolean;
  /** Declare a form that has this with `sizedForm`. */
  readonly parts?: { readonly search: Form; readonly collect: Form; readonly keepsInput: boolean };
  /** Declare a form that has this with `controlForm`. */
  readonly control?: Control;
  /** Set if it lowers to a loop, whose results are never known while the graph is built. */
  readonly repeats?: boolean;
  /**
   * Writes it with the builder, once for each range of input shapes. Reading a size from a `shape`, and not from `dims`,
   * narrows that range to one size.
   * @param inputs An optional one that the node leaves out is `undefined`.
   * @param outputs How many outputs the node asks for.
   */
  lower(g: Subgraph, inputs: readonly Value[], attributes: Parsed<Declared>, outputs: number): Value | readonly Value[];
  /**
   * Runs it in JavaScript, between compiled segments. It must not change its inputs, nor return their arrays.
   * Declare such a form with `hostForm` or `runTimeForm`.
   */
  compute?(
    inputs: readonly (TensorData | undefined)[],
    attributes: Parsed<Declared>,
    outputs: number,
    texts: Texts,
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
      const results = [definition.compute(known, attributes, outputs, new Texts())].flat();
      return results.map(({ data, shape, dtype }) => g.constant(data, shape, dtype));
    },
  });

/** Declares a form that runs in JavaScript in every run: one that draws random numbers, or works on strings or sequences. */
export const runTimeForm: typeof hostForm = (definition) => ({ ...hostForm(definition), neverFolds: true });

interface Sized<Declared extends Attributes> extends Omit<Form<Declared>, 'lower'> {
  /** Gives an i32 count, and `finds` more values. */
  search(g: Subgraph, inputs: readonly Value[], attributes: Parsed<Declared>): readonly Value[];
  readonly finds: number;
  /** Makes the result from those values, which the first input follows if the form `keepsInput`. */
  collect(g: Subgraph, count: Dim, found: readonly Value[], attributes: Parsed<Declared>): Value;
  readonly keepsInput?: boolean;
}

/** Declares a form whose result has a size that depends on the data. It becomes two compiled steps, in two segments. */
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

/** Declares a form that runs graphs of its own. */
export const controlForm = (definition: Omit<Form, 'lower'>, control: Control): Form => ({
  ...definition,
  outputs: Infinity,
  control,
  lower() {
    throw new HeddleError('INTERNAL', 'an operator that runs graphs was planned as a compiled one.');
  },
});

export const unary = (since: number, lower: (g: Subgraph, x: Value) => Value): Form =>
  form({ since, inputs: 1, lower: (g, [x]) => lower(g, x) });

export const binary = (since: number, lower: (g: Subgraph, a: Value, b: Value) => Value): Form =>
  form({ since, inputs: 2, lower: (g, [a, b]) => lower(g, a, b) });
