import type { DataType } from '@heddle/types';
import { dtypeOf } from '../element-types.js';
import { invalid, quote, unimplemented, within } from '../errors.js';
import type { Model } from '../load/parse.js';
import type { Weight, Weights } from '../load/weights.js';
import type { ValueInfoProto } from '../proto/model.js';
import { describeStep, resolveSteps, type Step } from './steps.js';

/** An input or output of a model, as the file declares it. */
export interface Port {
  readonly name: string;
  readonly dtype: DataType;
  /** A size, a symbolic name, or the empty string for each axis. Undefined if no rank is declared. */
  readonly shape: readonly (number | string)[] | undefined;
}

/** A graph in which every name is defined once, and every step follows those that it reads from. */
export interface Graph {
  readonly inputs: readonly Port[];
  readonly outputs: readonly Port[];
  readonly initializers: ReadonlyMap<string, Weight>;
  readonly steps: readonly Step[];
}

/** Checks a model's graph, and declares its stored tensors in `weights`. */
export function resolveGraph({ graph, opsets }: Model, weights: Weights): Graph {
  const steps = resolveSteps(graph.nodes, opsets, weights);
  if (graph.hasSparseInitializers) unimplemented('sparse initializers are not supported. Save them as dense ones.');
  if (graph.outputs.length === 0) invalid('it has no outputs.');

  const read = new Set([...steps.flatMap((step) => step.inputs), ...graph.outputs.map(({ name }) => name)]);
  const initializers = new Map<string, Weight>();
  for (const proto of graph.initializers) {
    try {
      if (read.has(proto.name)) initializers.set(proto.name, weights.declare(proto));
    } catch (error) {
      throw within(`the tensor ${quote(proto.name)}`, error);
    }
  }
  // Older files list their weights among the inputs too.
  const stored = new Set(graph.initializers.map(({ name }) => name));
  const inputs = graph.inputs.filter(({ name }) => !stored.has(name)).map((info) => toPort(info, 'input'));
  const outputs = graph.outputs.map((info) => toPort(info, 'output'));
  const sources = [...stored, ...inputs.map(({ name }) => name)];
  return { inputs, outputs, initializers, steps: sortSteps(steps, sources, outputs) };
}

function toPort({ name, kind, elementType, shape }: ValueInfoProto, role: string): Port {
  try {
    if (name === '' || kind === undefined) invalid('it needs a name and a type.');
    if (kind !== 'tensor') unimplemented(`it is of the kind ${kind}, and only tensors are supported.`);
    const dtype = dtypeOf(elementType);
    if (dtype === 'bf16') unimplemented('a Tensor cannot hold bfloat16. Add a Cast to the model.');
    return { name, dtype, shape };
  } catch (error) {
    throw within(`the ${role} ${quote(name)}`, error);
  }
}

/** Puts steps in an order in which they can run, which is the file's own if that is one. */
function sortSteps(steps: readonly Step[], sources: readonly string[], outputs: readonly Port[]): Step[] {
  const producers = new Map<string, Step | undefined>();
  const define = (name: string, step?: Step): void => {
    if (producers.has(name)) invalid(`the value ${quote(name)} is defined twice.`);
    producers.set(name, step);
  };
  for (const name of sources) define(name);
  for (const step of steps) for (const name of step.outputs.filter(Boolean)) define(name, step);
  for (const { name } of outputs) if (!producers.has(name)) invalid(`nothing defines the output ${quote(name)}.`);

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
    for (const name of step.inputs.filter(Boolean)) {
      if (!producers.has(name)) invalid(`${describeStep(step)} reads ${quote(name)}, which nothing defines.`);
      const producer = producers.get(name);
      if (producer && open.has(producer)) invalid(`its graph has a cycle through ${describeStep(producer)}.`);
      if (producer && !sorted.has(producer)) stack.push(producer);
    }
  }
  return [...sorted];
}
