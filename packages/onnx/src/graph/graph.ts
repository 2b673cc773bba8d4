// Turns a parsed model into a checked graph: resolves its nodes, declares its weights, and works out which values are
// 4-bit, strings or containers. `partition.ts` then cuts that graph into stages.
import type { DataType } from '@heddle/types';
import { Kind } from '../containers.js';
import { type Elements, elementsFor } from '../element-types.js';
import { invalid, quote, unimplemented, within } from '../errors.js';
import type { Model } from '../load/parse.js';
import type { Weight } from '../load/weight.js';
import type { Weights } from '../load/weights.js';
import type { ValueInfoProto } from '../proto/model.js';
import { markFourBits } from './four-bit-values.js';
import { Kinds } from './kinds.js';
import type { ResolvedNode } from './nodes.js';
import { resolveModel } from './resolve.js';
import { shortenSequences } from './sequence-shortcuts.js';

/** An input or output of a model, as the file declares it. */
export interface Port extends Elements {
  readonly name: string;
  /** A size, a symbolic name, or the empty string for each axis. Undefined if no rank is declared. */
  readonly shape: readonly (number | string)[] | undefined;
  /** The `Kind` flags of a sequence or an optional. The type and the shape are then those of its tensors. */
  readonly container?: number;
  /** Set for the output of a ZipMap. Each of its rows is returned as an object with these keys. */
  readonly keys?: readonly string[];
}

/** An output need not declare its type. It then has the one that is computed. */
export type OutputPort = Omit<Port, 'dtype'> & { readonly dtype: DataType | undefined };

/** A graph in which every name is defined once, and every node follows those that it reads from. */
export interface Graph {
  readonly inputs: readonly Port[];
  readonly outputs: readonly OutputPort[];
  readonly initializers: ReadonlyMap<string, Weight>;
  readonly nodes: readonly ResolvedNode[];
}

/** Checks a model's graph, and declares its stored tensors in `weights`. */
export function* resolveGraph(model: Model, weights: Weights): Generator<void, Graph> {
  const { body, stored, unsupported } = yield* resolveModel(model, weights);
  if (unsupported.length > 0) unimplemented(`it uses unsupported operators: ${unsupported.join(', ')}.`);
  const { nodes, captures } = body;
  const { graph } = model;
  if (graph.outputs.length === 0) invalid('it has no outputs.');

  const read = new Set(captures);
  const initializers = new Map<string, Weight>();
  for (const [name, proto] of stored) {
    try {
      if (read.has(name)) initializers.set(name, weights.declare(proto));
    } catch (error) {
      throw within(`the tensor ${quote(proto.name)}`, error);
    }
  }
  const inputs = graph.inputs.filter(({ name }) => !stored.has(name)).map((info) => toPort(info, 'input'));
  const typed = [...inputs.map((input) => [input.name, input] as const), ...initializers];
  const fourBits = new Set(typed.flatMap(([name, { hasFourBits }]) => (hasFourBits ? name : [])));
  const kinds = new Kinds();
  for (const { name, container = 0 } of inputs) kinds.set(name, container);
  for (const [name, { isText }] of typed) kinds.set(name, kinds.of(name) | (isText ? Kind.text : 0));
  const marked = kinds.mark(markFourBits(nodes, fourBits));
  const outputs = graph.outputs.map(toOutputPort).map((port) => withKind(port, kinds));
  return { inputs, outputs, initializers, nodes: kinds.hasSequences ? shortenSequences(marked) : marked };
}

/** Makes an output a sequence, an optional, maps or strings if the graph computes one, whatever the file declares. */
function withKind(port: OutputPort, kinds: Kinds): OutputPort {
  const [kind, keys] = [kinds.of(port.name), kinds.keys.get(port.name)];
  const isText = (kind & Kind.text) !== 0;
  if (port.dtype && isText !== Boolean(port.isText))
    invalid(`the output ${quote(port.name)} is declared and computed with different types.`);
  return kind === 0 ? port : { ...port, isText, keys, container: port.container ?? (kind & ~Kind.text || undefined) };
}

export const toOutputPort = (info: ValueInfoProto): OutputPort =>
  info.name !== '' && (info.kind === undefined || info.holds?.includes('map'))
    ? { name: info.name, dtype: undefined, shape: undefined }
    : toPort(info, 'output');

const containers = new Map([
  ['sequence of tensor', Kind.sequence],
  ['optional of tensor', Kind.optional],
  ['optional of sequence of tensor', Kind.optional | Kind.sequence],
]);

export function toPort({ name, kind, holds = [], elementType, shape }: ValueInfoProto, role: string): Port {
  try {
    if (name === '' || kind === undefined) invalid('it needs a name and a type.');
    const whole = [kind, ...holds].join(' of ');
    const container = containers.get(whole);
    if (!container && kind !== 'tensor') unimplemented(`it is of the kind ${whole}, which is not supported.`);
    const elements = elementsFor(elementType);
    if (elements.dtype === 'bf16') unimplemented('a Tensor cannot hold bfloat16. Add a Cast to the model.');
    return { name, ...elements, shape, ...(container && { container }) };
  } catch (error) {
    throw within(`the ${role} ${quote(name)}`, error);
  }
}
