// How an operator is declared. An operator has one *form* for each range of opsets in which its definition stays the
// same. Most forms have a `lower`, which writes the operator with xnn-fusion's graph builder `g`, to be compiled. A few
// have a `compute`, which runs in JavaScript, or a `control`, which runs the graphs in their attributes. Those graphs
// are called *bodies*. `table.ts` lists every operator.
import { HeddleError, type TensorData } from '@heddle/types';
import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { StringTable } from '../string-table.js';
import type { Attribute } from './attributes.js';
import type { NodeSignature } from './signatures.js';

export type Attributes = Readonly<Record<string, Attribute<unknown>>>;

/** The values of declared attributes, under their ONNX names. */
export type Parsed<Declared extends Attributes> = {
  readonly [Name in keyof Declared]: ReturnType<Declared[Name]['read']>;
};

/**
 * A request to run one of a node's bodies, named by its position, on some inputs. A trial may fail without failing the
 * run: its outputs are then undefined.
 */
export type BodyCall = readonly [body: number, inputs: readonly TensorData[], isTrial?: boolean];

/**
 * Runs a control-flow node from JavaScript. It yields a request for each body to run, receives that body's outputs, and
 * returns the node's results. Being a generator, it serves both `run()` and `runSync()`.
 */
export type Driver = Generator<BodyCall, TensorData[], TensorData[]>;

/** How an operator runs the graphs in its attributes. */
export interface Control {
  /** The names of the attributes that hold its bodies. */
  readonly bodies: readonly string[];
  /** Checks, when the model is loaded, that the bodies' inputs and outputs fit the node's. */
  check?(node: NodeSignature): void;
  /**
   * Set for a branch: gives the position of the one body to run, from the node's first input. That body is inlined into
   * the segment if every body can be compiled.
   */
  readonly choose?: (condition: TensorData) => number;
  /**
   * Set for a loop that can be compiled. It is used if every node of the body can be compiled, and `drive` otherwise.
   */
  readonly repeat?: Repeat;
  /**
   * For a loop, how many values it carries between iterations, and the position of the first among the node's inputs,
   * the body's inputs and the body's outputs.
   */
  readonly carried?: (node: NodeSignature) => { count: number; input: number; bodyInput: number; bodyOutput: number };
  /**
   * Set if many iterations can run in one compiled loop, as a node of this form with the same body. If that node
   * compiles, `drive` gets it as a second body. It takes the first body's inputs, and gives the number of iterations
   * after its outputs.
   */
  readonly batch?: Form;
  /** Runs the node from JavaScript, where it cannot be compiled. `bodies` is how many bodies it may ask for. */
  drive(inputs: readonly (TensorData | undefined)[], node: NodeSignature, bodies: number): Driver;
}

/** Writes an operator with the builder. `body` writes its body on some inputs, and gives the outputs. */
export type Repeat = (
  g: Subgraph,
  inputs: readonly Value[],
  node: NodeSignature,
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
   * one for all. The operators that only move elements are listed in `graph/kinds.ts` instead.
   */
  kinds?(inputs: readonly number[], attributes: Parsed<Declared>): number | readonly number[];
  /** Set if `compute` must run in every run, and may not be folded even where its inputs are constants. */
  readonly neverFolds?: boolean;
  /** The two nodes that it is split into. Declare a form that has this with `sizedForm`. */
  readonly parts?: { readonly search: Form; readonly collect: Form; readonly keepsInput: boolean };
  /** How it runs its bodies. Declare a form that has this with `controlForm`. */
  readonly control?: Control;
  /** Set if it lowers to a loop, whose results are never known while the graph is built. */
  readonly repeats?: boolean;
  /**
   * Writes the operator with the builder. It is called once for each range of input shapes. Read sizes from a value's
   * `dims` where you can: those stay symbolic, while reading its `shape` makes the program serve that one size only.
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
    texts: StringTable,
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
      const results = [definition.compute(known, attributes, outputs, new StringTable())].flat();
      return results.map(({ data, shape, dtype }) => g.constant(data, shape, dtype));
    },
  });

/** Declares a form that runs in JavaScript in every run: one that draws random numbers, or works on strings or sequences. */
export const runTimeForm: typeof hostForm = (definition) => ({ ...hostForm(definition), neverFolds: true });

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
