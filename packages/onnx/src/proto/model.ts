// The parts of onnx.proto that inference needs. The numbers are that file's field numbers.
import { exhausted } from '../errors.js';
import { decodeTensor, type TensorProto } from './tensor.js';
import { Field } from './wire.js';

export interface ModelProto {
  /** The version of each operator domain. The standard domain is the empty string. */
  opsets: Map<string, number>;
  graph: GraphProto | undefined;
  functions: FunctionProto[];
}

/** An operator that the model defines in terms of others. */
export interface FunctionProto {
  name: string;
  domain: string;
  overload: string;
  inputs: string[];
  outputs: string[];
  /** The attributes that it takes, each with any default. */
  attributes: Map<string, AttributeProto | undefined>;
  nodes: NodeProto[];
  opsets: Map<string, number>;
}

export interface GraphProto {
  nodes: NodeProto[];
  initializers: TensorProto[];
  /** The names of the sparse initializers, which are read only to refuse them. */
  sparseInitializers: string[];
  inputs: ValueInfoProto[];
  outputs: ValueInfoProto[];
}

export interface NodeProto {
  name: string;
  opType: string;
  domain: string;
  overload: string;
  /** An optional input or output that is left out has an empty name. */
  inputs: string[];
  outputs: string[];
  attributes: Map<string, AttributeProto>;
}

/** What each kind of attribute holds. */
export interface AttributeValues {
  float: number;
  int: bigint;
  string: string;
  tensor: TensorProto;
  graph: GraphProto;
  floats: number[];
  ints: bigint[];
  strings: string[];
  /** A type, whose details no operator here needs. */
  type: true;
}

export interface AttributeProto {
  /** Undefined for a kind that no operator here takes. */
  kind: keyof AttributeValues | undefined;
  values: Partial<AttributeValues>;
  /** In a function, the name of the call's attribute that it stands for. */
  reference?: string;
}

export interface ValueInfoProto {
  name: string;
  kind: 'tensor' | 'sequence' | 'map' | 'sparse tensor' | 'optional' | undefined;
  /** The kinds of what a sequence or an optional holds, outermost first. The type and the shape are the innermost's. */
  holds?: ValueInfoProto['kind'][];
  elementType: number;
  /** A size, a symbolic name, or the empty string for each axis. Undefined if no rank is declared. */
  shape: (number | string)[] | undefined;
}

export const MAX_NESTING = 32;

const attributeKinds = [undefined, 'float', 'int', 'string', 'tensor', 'graph', 'floats', 'ints', 'strings'] as const;
const TYPE_PROTO = 13;

/** A writer may leave out a value that is zero or empty. */
const emptyValues: Partial<AttributeValues> = { float: 0, int: 0n, string: '', floats: [], ints: [], strings: [] };
const valueKinds: Partial<Record<number, ValueInfoProto['kind']>> = {
  1: 'tensor',
  4: 'sequence',
  5: 'map',
  8: 'sparse tensor',
  9: 'optional',
};

/**
 * A queue of graphs that are still to be decoded. A graph can be long, so each is a generator that yields often, for
 * time slicing.
 */
type Unread = Generator<void, void>[];

const domainOf = (name: string): string => (name === 'ai.onnx' ? '' : name);

/** Throws a plain error if the bytes are not well formed. The result's tensors are views of `bytes`. */
export function* decodeModel(bytes: Uint8Array): Generator<void, ModelProto> {
  const model: ModelProto = { opsets: new Map(), graph: undefined, functions: [] };
  const unread: Unread = [];
  Field.each(bytes, (number, field) => {
    if (number === 7) model.graph = laterGraph(field.bytes(), 0, unread);
    else if (number === 8) model.opsets.set(...decodeOpset(field));
    else if (number === 25) model.functions.push(decodeFunction(field, unread));
  });
  for (const pieces of unread) yield* pieces;
  return model;
}

function decodeFunction(message: Field, unread: Unread): FunctionProto {
  const fn: FunctionProto = {
    name: '',
    domain: '',
    overload: '',
    inputs: [],
    outputs: [],
    attributes: new Map(),
    nodes: [],
    opsets: new Map(),
  };
  message.each((number, field) => {
    if (number === 1) fn.name = field.string();
    else if (number === 4) fn.inputs.push(field.string());
    else if (number === 5) fn.outputs.push(field.string());
    else if (number === 6) fn.attributes.set(field.string(), undefined);
    else if (number === 7) fn.nodes.push(decodeNode(field, 0, unread));
    else if (number === 9) fn.opsets.set(...decodeOpset(field));
    else if (number === 10) fn.domain = domainOf(field.string());
    else if (number === 11) fn.attributes.set(...decodeAttribute(field, 0, unread));
    else if (number === 13) fn.overload = field.string();
  });
  return fn;
}

function decodeOpset(message: Field): [string, number] {
  const opset: [string, number] = ['', 0];
  message.each((number, field) => {
    if (number === 1) opset[0] = domainOf(field.string());
    else if (number === 2) opset[1] = field.integer();
  });
  return opset;
}

/** Gives an empty graph, and adds the work that fills it to `unread`. */
function laterGraph(bytes: Uint8Array, depth: number, unread: Unread): GraphProto {
  if (depth > MAX_NESTING) {
    exhausted(`its graphs nest deeper than the limit of ${MAX_NESTING}.`);
  }
  const graph: GraphProto = { nodes: [], initializers: [], sparseInitializers: [], inputs: [], outputs: [] };
  const pieces = Field.eachYielding(bytes, (number, field) => {
    if (number === 1) graph.nodes.push(decodeNode(field, depth, unread));
    else if (number === 5) graph.initializers.push(decodeTensor(field));
    else if (number === 11) graph.inputs.push(decodeValueInfo(field));
    else if (number === 12) graph.outputs.push(decodeValueInfo(field));
    else if (number === 15) graph.sparseInitializers.push(decodeSparseName(field));
  });
  unread.push(pieces);
  return graph;
}

function decodeSparseName(message: Field): string {
  let name = '';
  message.each((number, field) => number === 1 && (name = decodeTensor(field).name));
  return name;
}

function decodeNode(message: Field, depth: number, unread: Unread): NodeProto {
  const node: NodeProto = {
    name: '',
    opType: '',
    domain: '',
    overload: '',
    inputs: [],
    outputs: [],
    attributes: new Map(),
  };
  message.each((number, field) => {
    if (number === 1) node.inputs.push(field.string());
    else if (number === 2) node.outputs.push(field.string());
    else if (number === 3) node.name = field.string();
    else if (number === 4) node.opType = field.string();
    else if (number === 5) node.attributes.set(...decodeAttribute(field, depth, unread));
    else if (number === 7) node.domain = domainOf(field.string());
    else if (number === 8) node.overload = field.string();
  });
  return node;
}

function decodeAttribute(message: Field, depth: number, unread: Unread): [string, AttributeProto] {
  let name = '';
  let type = 0;
  let reference: string | undefined;
  const values: Partial<AttributeValues> = {};
  message.each((number, field) => {
    if (number === 1) name = field.string();
    else if (number === 2) values.float = field.float();
    else if (number === 3) values.int = field.int64();
    else if (number === 4) values.string = field.string();
    else if (number === 5) values.tensor = decodeTensor(field);
    else if (number === 6) values.graph = laterGraph(field.bytes(), depth + 1, unread);
    else if (number === 7) field.floats((values.floats ??= []));
    else if (number === 8) field.int64s((values.ints ??= []));
    else if (number === 9) (values.strings ??= []).push(field.string());
    else if (number === 14) values.type = true;
    else if (number === 20) type = field.integer();
    else if (number === 21) reference = field.string();
  });
  // Early exporters wrote no type.
  const kind =
    type === 0
      ? (Object.keys(values)[0] as AttributeProto['kind'])
      : type === TYPE_PROTO
        ? 'type'
        : attributeKinds[type];
  if (kind && values[kind] === undefined) Object.assign(values, { [kind]: emptyValues[kind] });
  return [name, { kind, reference, values }];
}

function decodeValueInfo(message: Field): ValueInfoProto {
  const info: ValueInfoProto = { name: '', kind: undefined, elementType: 0, shape: undefined };
  const readTensorType = (number: number, field: Field): void => {
    if (number === 1) info.elementType = field.integer();
    else if (number === 2) info.shape = decodeShape(field);
  };
  const readType = (number: number, field: Field): void => {
    const kind = valueKinds[number];
    if (kind && info.holds) info.holds.push(kind);
    else info.kind = kind ?? info.kind;
    if (kind === 'tensor') field.each(readTensorType);
    if (kind !== 'sequence' && kind !== 'optional') return;
    info.holds ??= [];
    field.each((inner, held) => inner === 1 && held.each(readType));
  };
  message.each((number, field) => {
    if (number === 1) info.name = field.string();
    else if (number === 2) field.each(readType);
  });
  return info;
}

function decodeShape(message: Field): (number | string)[] {
  const shape: (number | string)[] = [];
  message.each((number, field) => number === 1 && shape.push(decodeDimension(field)));
  return shape;
}

function decodeDimension(message: Field): number | string {
  let size = -1;
  let symbol = '';
  message.each((number, field) => {
    if (number === 1) size = field.integer();
    else if (number === 2) symbol = field.string();
  });
  // Some exporters write -1 for a size that is free.
  return size >= 0 ? size : symbol;
}
