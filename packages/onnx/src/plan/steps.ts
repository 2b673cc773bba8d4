import type { DataType } from '@heddle/types';
import { invalid, quote, unimplemented, within } from '../errors.js';
import type { Weights } from '../load/weights.js';
import type { Form } from '../operators/operator.js';
import type { AttributeProto } from '../proto/model.js';

/** A node with its operator found and its attributes read. The names of values are unique in the whole model. */
export interface Step {
  /** The node's name, or failing that its first output's. */
  readonly name: string;
  readonly opType: string;
  readonly form: Form;
  readonly attributes: Readonly<Record<string, unknown>>;
  /** The empty string stands for one that is left out. */
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
  /** Its nested graphs, in the order of its form's `bodies`. */
  readonly bodies: readonly Body[];
  /** Its inputs, then what its bodies capture. */
  readonly reads: readonly string[];
}

/** An input or output of a graph, with as much of its type as is declared. */
export interface Terminal {
  readonly name: string;
  readonly dtype?: DataType;
  readonly hasFourBits?: boolean;
  readonly shape?: readonly (number | string)[] | undefined;
}

/** A graph inside a step. */
export interface Body {
  readonly inputs: readonly Terminal[];
  readonly outputs: readonly Terminal[];
  readonly steps: readonly Step[];
  /** The values that it reads and does not compute: those of the graphs around it, and initializers. */
  readonly captures: readonly string[];
}

export const showOperator = (name: string): string => quote(name).slice(1, -1);

export const describeStep = ({ opType, name }: Pick<Step, 'opType' | 'name'>): string =>
  `${showOperator(opType)} node ${quote(name)}`;

export function makeStep(parts: Omit<Step, 'reads'>): Step {
  const { name, opType, form, attributes, inputs, outputs, bodies } = parts;
  const reads = bodies.length === 0 ? inputs : [...inputs, ...new Set(bodies.flatMap(({ captures }) => captures))];
  return { name, opType, form, attributes, inputs, outputs, bodies, reads };
}

/** The two steps that stand for one of a `sizedForm`, or else the step itself. */
export function partsOf(step: Step): Step[] {
  const { parts } = step.form;
  if (!parts) return [step];
  const found = Array.from({ length: parts.search.outputs ?? 1 }, (_, i) => `\0found ${i} for ${step.outputs[0]}`);
  return [
    makeStep({ ...step, form: parts.search, outputs: found }),
    makeStep({ ...step, form: parts.collect, inputs: parts.keepsInput ? [...found, step.inputs[0]] : found }),
  ];
}

export function readAttributes(
  form: Form,
  given: ReadonlyMap<string, AttributeProto>,
  weights: Weights,
): Step['attributes'] {
  const declared = form.attributes ?? {};
  for (const key of given.keys()) {
    // ONNX leaves names that start with two underscores to tools, for notes of their own.
    if (!key.startsWith('__') && !Object.hasOwn(declared, key) && !form.control?.bodies.includes(key))
      unimplemented(`the attribute ${quote(key)} is not supported.`);
  }
  const attributes: Record<string, unknown> = {};
  for (const key in declared) {
    try {
      attributes[key] = declared[key].read(given.get(key), weights);
    } catch (error) {
      throw within(`the attribute ${quote(key)}`, error);
    }
  }
  return attributes;
}

export function checkBody({ inputs, outputs }: Body, takes: number, gives: number): void {
  if (inputs.length === takes && outputs.length >= gives) return;
  invalid(
    `its graph must take ${takes} input(s) and give ${gives} output(s), and has ${inputs.length} and ${outputs.length}.`,
  );
}

export function checkStep(step: Step): Step {
  const { form, inputs, outputs } = step;
  const [least, most] = typeof form.inputs === 'number' ? [form.inputs, form.inputs] : form.inputs;
  const required = most === Infinity && !form.control ? inputs : inputs.slice(0, least);
  if (inputs.length < least || inputs.length > most || required.includes('')) {
    const expected = least === most ? least : most === Infinity ? `${least} or more` : `${least} to ${most}`;
    invalid(`it takes ${expected} input(s), and has [${inputs.map(quote).join(', ')}].`);
  }
  if (outputs.length > (form.outputs ?? 1)) unimplemented(`${outputs.length} outputs are not supported.`);
  form.control?.check?.(step);
  return step;
}

/**
 * Puts steps in an order in which they can run, which is the file's own if that is one.
 * @returns Them, and the names that they read and do not define.
 */
export function sortSteps(steps: readonly Step[]): [Step[], Set<string>] {
  const producers = new Map<string, Step>();
  for (const step of steps) for (const name of step.outputs) if (name) producers.set(name, step);

  const free = new Set<string>();
  const defined = new Set<string>();
  const isInOrder = steps.every(({ reads, outputs }) => {
    for (let i = 0; i < reads.length; i++) {
      if (!reads[i] || defined.has(reads[i])) continue;
      if (producers.has(reads[i])) return false;
      free.add(reads[i]);
    }
    for (let i = 0; i < outputs.length; i++) defined.add(outputs[i]);
    return true;
  });
  if (isInOrder) return [[...steps], free];

  const sorted = new Set<Step>();
  const open = new Set<Step>();
  // An explicit stack, because a chain of nodes can be deeper than the call stack.
  const stack = steps.toReversed();
  for (let step = stack.at(-1); step; step = stack.at(-1)) {
    if (sorted.has(step) || open.delete(step)) {
      sorted.add(step);
      stack.pop();
      continue;
    }
    open.add(step);
    for (const name of step.reads) {
      const producer = producers.get(name);
      if (producer && open.has(producer)) invalid(`its graph has a cycle through ${describeStep(producer)}.`);
      if (producer && !sorted.has(producer)) stack.push(producer);
      if (!producer && name) free.add(name);
    }
  }
  return [[...sorted], free];
}
