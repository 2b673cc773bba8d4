import { drain, HeddleError, inTurns } from '@heddle/types';
import { elementsFor, typeNameOf } from '../element-types.js';
import { quote, within } from '../errors.js';
import { ExternalData } from '../load/external-data.js';
import { loadError, readModel } from '../session/open-model.js';
import { type Model, parseModel } from '../load/parse.js';
import { Weights } from '../load/weights.js';
import { toOutputPort, toPort } from '../graph/graph.js';
import { NO_SPARSE, resolveModel } from '../graph/resolve.js';
import type { NodeProto, ValueInfoProto } from '../proto/model.js';
import { readCreateArguments } from '../session/arguments.js';
import { inputRange, isInteger } from './input-range.js';

/** An input or output, as the file declares it. */
export interface PortDescription {
  /** Its name in the graph. */
  readonly name: string;
  /** A tensor's element type, such as `float32`, or else the kind of value, such as `sequence`. */
  readonly type: string;
  /** A size, a symbolic name, or the empty string for each axis. Undefined if no rank is declared. */
  readonly shape: readonly (number | string)[] | undefined;
  /**
   * For an integer input, the least and greatest of some values that the graph is built for, where it shows them: the
   * rows of a table that the input indexes, or the constant that it is tested against to choose a branch.
   */
  readonly range?: readonly [number, number];
}

/** What a model file holds. */
export interface ModelDescription {
  /** The inputs that a run must be fed. Weights that are listed as inputs are left out. */
  readonly inputs: readonly PortDescription[];
  /** The outputs, in the order of the file. */
  readonly outputs: readonly PortDescription[];
  /** The version of each operator domain. The standard one is `ai.onnx`. */
  readonly opsets: Readonly<Record<string, number>>;
  /** How many nodes each operator has, in nested graphs and in functions' definitions too. The commonest is first. */
  readonly operators: readonly { readonly name: string; readonly count: number }[];
  /** A line for each operator, attribute and type that keeps the model from loading. */
  readonly unsupported: readonly string[];
}

function* withNested(nodes: readonly NodeProto[]): Generator<NodeProto> {
  for (const node of nodes) {
    yield node;
    for (const { values } of node.attributes.values()) if (values.graph) yield* withNested(values.graph.nodes);
  }
}

function countOperators(nodes: readonly NodeProto[]): ModelDescription['operators'] {
  const counts = new Map<string, number>();
  for (const { domain, opType } of nodes) {
    const name = domain ? `${domain}.${opType}` : opType;
    counts.set(name, (counts.get(name) ?? 0) + 1);
  }
  return Array.from(counts, ([name, count]) => ({ name, count })).sort(
    (a, b) => b.count - a.count || (a.name < b.name ? -1 : 1),
  );
}

/** Makes the checks of a load, and goes on past each thing that is unsupported. */
function findUnsupported(model: Model, inputs: readonly ValueInfoProto[], nodes: readonly NodeProto[]): string[] {
  const { graph } = model;
  // Sparse initializers stand in as inputs, so that the nodes that read them are still checked.
  const sparse = graph.sparseInitializers
    .filter((name) => !graph.inputs.some((input) => input.name === name))
    .map((name) => ({ name, kind: undefined, elementType: 0, shape: undefined }));
  const dense = { ...graph, inputs: [...graph.inputs, ...sparse], sparseInitializers: [] };
  const { stored, unsupported } = drain(
    resolveModel({ ...model, graph: dense }, new Weights(new ExternalData(undefined), undefined)),
  );

  const found = [...unsupported, ...(graph.sparseInitializers.length > 0 ? [NO_SPARSE] : [])];
  const check = (test: () => unknown, place?: string): void => {
    try {
      test();
    } catch (error) {
      if (!(error instanceof HeddleError && error.code === 'UNIMPLEMENTED')) throw error;
      found.push((place ? within(place, error) : error).message);
    }
  };
  for (const info of inputs) check(() => toPort(info, 'input'));
  for (const info of graph.outputs) check(() => toOutputPort(info));
  const read = new Set([...nodes.flatMap((node) => node.inputs), ...graph.outputs.map(({ name }) => name)]);
  for (const { name, dataType } of stored.values())
    if (read.has(name)) check(() => elementsFor(dataType), `the tensor ${quote(name)}`);
  return found;
}

const describePort = ({ name, kind, elementType, shape }: ValueInfoProto): PortDescription => ({
  name,
  type: kind === 'tensor' ? typeNameOf(elementType) : (kind ?? 'undefined'),
  shape,
});

function describe(model: Model): ModelDescription {
  const { graph, opsets, functions } = model;
  const stored = new Set([...graph.initializers.map(({ name }) => name), ...graph.sparseInitializers]);
  const inputs = graph.inputs.filter(({ name }) => !stored.has(name));
  const nodes = [graph, ...functions].flatMap(({ nodes }) => [...withNested(nodes)]);
  return {
    inputs: inputs.map((info) => {
      const range = isInteger(info.elementType) && inputRange(graph, info.name);
      return { ...describePort(info), ...(range && { range }) };
    }),
    outputs: graph.outputs.map(describePort),
    opsets: Object.fromEntries(Array.from(opsets, ([domain, version]) => [domain || 'ai.onnx', version])),
    operators: countOperators(nodes),
    unsupported: findUnsupported(model, inputs, nodes),
  };
}

/** Tells what a model holds, without loading its weights. A model that is unsupported is no error; a damaged one is. */
export async function describeModel(model: string | Uint8Array): Promise<ModelDescription> {
  const [source] = readCreateArguments(model, []);
  try {
    return describe(await inTurns(parseModel(await readModel(source))));
  } catch (error) {
    throw loadError(source, error);
  }
}
