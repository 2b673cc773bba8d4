// Turns the nodes of a model file (`NodeProto`) into resolved nodes: finds their operators, inlines the model's
// functions where they are called, and renames the values of nested scopes so that a name means one value in the whole
// model.
import { HeddleError } from '@heddle/types';
import { elementsFor } from '../element-types.js';
import { exhausted, invalid, quote, unimplemented, within } from '../errors.js';
import type { Model } from '../load/parse.js';
import type { Weights } from '../load/weights.js';
import type { ValueInfo } from '../operators/signatures.js';
import { domains, findForm } from '../operators/table.js';
import {
  type AttributeProto,
  type FunctionProto,
  type GraphProto,
  MAX_NESTING,
  type NodeProto,
  type ValueInfoProto,
} from '../proto/model.js';
import type { TensorProto } from '../proto/tensor.js';
import { aliasNode, hoistInvariants } from './loop-invariants.js';
import {
  type Body,
  checkNode,
  describeNode,
  makeNode,
  partsOf,
  readAttributes,
  type ResolvedNode,
  showOperator,
  sortNodes,
} from './nodes.js';

/** Inlining functions that call functions multiplies their nodes, so without a limit a small file could fill memory. */
const MAX_EXPANDED_NODES = 2 ** 17;

const NODES_PER_YIELD = 32;

export const NO_SPARSE = 'sparse initializers are not supported. Save them as dense ones.';

interface Scope {
  /** The unique name of each value that it defines. */
  readonly names: Map<string, string>;
  /** The scope of the enclosing graph. A function's body has none, since it sees only its own inputs. */
  readonly outer?: Scope;
  readonly opsets: ReadonlyMap<string, number>;
  /** Inside a function, the attributes of the call, each with the scope in which it was written. */
  readonly passed: ReadonlyMap<string, readonly [AttributeProto, Scope]>;
  /** The functions that are being inlined, outermost first, to detect recursion. */
  readonly calls: readonly FunctionProto[];
}

const nameOf = (proto: NodeProto): string => proto.name || proto.outputs.find(Boolean) || proto.opType;
const keyOf = (domain: string, name: string, overload: string): string => JSON.stringify([domain, name, overload]);
const withoutTrailingGaps = (names: string[]): string[] =>
  names.at(-1) === '' ? names.slice(0, names.findLastIndex(Boolean) + 1) : names;

/** A node's name and operator, and the unique names of its inputs and outputs. */
type NodeNames = Pick<ResolvedNode, 'name' | 'opType' | 'inputs' | 'outputs'>;

/** A domain that the model forgot to import has its newest version, as in onnxruntime. */
const opsetOf = ({ domain }: NodeProto, scope: Scope): number =>
  scope.opsets.get(domain) ?? domains.get(domain)?.newest ?? 1;

/**
 * Whether a node's attributes can be read as they are: none is a graph or refers to an attribute of a function call.
 */
function isPlain({ attributes }: NodeProto): boolean {
  if (attributes.size === 0) return true;
  for (const { reference, values } of attributes.values()) if (reference || values.graph) return false;
  return true;
}

/**
 * A node's attributes with references to the enclosing call's resolved, each with the scope in which it was written.
 */
function boundIn({ attributes }: NodeProto, scope: Scope): Scope['passed'] {
  const passed = new Map<string, readonly [AttributeProto, Scope]>();
  for (const [key, attribute] of attributes) {
    const bound = attribute.reference ? scope.passed.get(attribute.reference) : ([attribute, scope] as const);
    if (bound) passed.set(key, bound);
  }
  return passed;
}

function lookUp(name: string, from: Scope): string | undefined {
  for (let scope: Scope | undefined = from; scope; scope = scope.outer) {
    const found = scope.names.get(name);
    if (found !== undefined) return found;
  }
  return undefined;
}

class Resolver {
  readonly stored = new Map<string, TensorProto>();
  readonly unsupported = new Map<string, string>();
  readonly #taken = new Set<string>();
  readonly #functions: ReadonlyMap<string, FunctionProto>;
  readonly #weights: Weights;
  #expanded = 0;

  constructor(functions: readonly FunctionProto[], weights: Weights) {
    this.#functions = new Map(functions.map((fn) => [keyOf(fn.domain, fn.name, fn.overload), fn]));
    this.#weights = weights;
  }

  *graph(graph: GraphProto, scope: Scope, depth: number): Generator<void, Body> {
    if (graph.sparseInitializers.length > 0) unimplemented(NO_SPARSE);
    // Older files list their weights among the inputs too.
    const stored = new Set(graph.initializers.map(({ name }) => name));
    const fed = graph.inputs.filter(({ name }) => !stored.has(name));
    // Of initializers with one name, the last counts.
    for (const proto of graph.initializers)
      this.stored.set(scope.names.get(proto.name) ?? this.#define(proto.name, scope), proto);
    for (const { name } of fed) this.#define(name, scope);
    const unsorted: ResolvedNode[] = [];
    yield* this.#addAll(graph.nodes, scope, depth, unsorted);

    const valueInfo = ({ name, kind, elementType, shape }: ValueInfoProto): ValueInfo => ({
      name: lookUp(name, scope) || invalid(`nothing defines the output ${quote(name)}.`),
      ...(depth > 0 && kind === 'tensor' && elementType !== 0 ? elementsFor(elementType) : undefined),
      shape,
    });
    const [inputs, outputs] = [fed.map(valueInfo), graph.outputs.map(valueInfo)];
    yield;
    const [nodes, captures] = sortNodes(unsorted);
    yield;
    const computed = new Set(nodes.flatMap((node) => node.outputs));
    for (const { name } of outputs) if (!computed.has(name)) captures.add(name);
    for (const { name } of inputs) captures.delete(name);
    return { inputs, outputs, nodes, captures: [...captures] };
  }

  /** Defines a value, and returns its unique name. The outermost graph goes first, so its values keep their names. */
  #define(name: string, scope: Scope): string {
    if (scope.names.has(name)) invalid(`the value ${quote(name)} is defined twice.`);
    let unique = name;
    while (this.#taken.has(unique)) unique += `#${this.#taken.size}`;
    this.#taken.add(unique);
    scope.names.set(name, unique);
    return unique;
  }

  *#addAll(protos: readonly NodeProto[], scope: Scope, depth: number, nodes: ResolvedNode[]): Generator<void, void> {
    if (depth > MAX_NESTING) exhausted(`its graphs and functions nest deeper than the limit of ${MAX_NESTING}.`);
    if (depth > 0 && this.#functions.size > 0 && (this.#expanded += protos.length + 1) > MAX_EXPANDED_NODES)
      exhausted(`its functions expand past the limit of ${MAX_EXPANDED_NODES} nodes.`);
    for (const proto of protos) for (const name of proto.outputs) if (name) this.#define(name, scope);
    for (let at = 0; at < protos.length; at++) {
      if (at % NODES_PER_YIELD === 0) yield;
      const proto = protos[at];
      const call = this.#callOf(proto, scope);
      const callee = this.#functions.size > 0 && this.#functions.get(keyOf(proto.domain, proto.opType, proto.overload));
      if (callee) yield* this.#call(callee, call, { ...scope, passed: boundIn(proto, scope) }, depth, nodes);
      else if (isPlain(proto)) this.#addNode(proto, call, scope, proto.attributes, undefined, nodes);
      else yield* this.#addNested(proto, call, scope, depth, nodes);
    }
  }

  #callOf(proto: NodeProto, scope: Scope): NodeNames {
    const { opType } = proto;
    const name = nameOf(proto);
    const rename = (value: string): string =>
      value &&
      (lookUp(value, scope) ??
        invalid(`${describeNode({ opType, name })} reads ${quote(value)}, which nothing defines.`));
    const inputs = withoutTrailingGaps(proto.inputs.map(rename));
    return { name, opType, inputs, outputs: withoutTrailingGaps(proto.outputs.map(rename)) };
  }

  /**
   * Adds a node that has graphs or references among its attributes. The graphs are resolved even if the operator is
   * unsupported, so that one error can list every unsupported operator.
   */
  *#addNested(
    proto: NodeProto,
    call: NodeNames,
    scope: Scope,
    depth: number,
    nodes: ResolvedNode[],
  ): Generator<void, void> {
    const given = new Map<string, AttributeProto>();
    const graphs = new Map<string, Body>();
    try {
      for (const [key, [attribute, outer]] of boundIn(proto, scope)) {
        given.set(key, attribute);
        const { graph } = attribute.values;
        if (graph) graphs.set(key, yield* this.graph(graph, { ...outer, outer, names: new Map() }, depth + 1));
      }
    } catch (error) {
      return this.#fail(proto, scope, error);
    }
    this.#addNode(proto, call, scope, given, graphs, nodes);
  }

  #addNode(
    proto: NodeProto,
    { name, opType, inputs, outputs }: NodeNames,
    scope: Scope,
    given: ReadonlyMap<string, AttributeProto>,
    graphs: ReadonlyMap<string, Body> | undefined,
    nodes: ResolvedNode[],
  ): void {
    const form = findForm(proto.domain, opType, opsetOf(proto, scope));
    if (!form) return this.#refuse(proto, scope);
    try {
      const attributes = readAttributes(form, given, this.#weights);
      const bodies = (form.control?.bodies ?? []).map(
        (key) => graphs?.get(key) ?? invalid(`it needs a graph as its attribute ${quote(key)}.`),
      );
      const node = checkNode(makeNode({ name, opType, form, attributes, inputs, outputs, bodies }));
      if (form.control) nodes.push(...hoistInvariants(node));
      else nodes.push(...partsOf(node));
    } catch (error) {
      this.#fail(proto, scope, error);
    }
  }

  /** Records an `UNIMPLEMENTED` error in `unsupported`, so that resolving goes on. Any other error is thrown. */
  #fail(proto: NodeProto, scope: Scope, error: unknown): void {
    if (!(error instanceof HeddleError) || error.code !== 'UNIMPLEMENTED')
      throw within(describeNode({ opType: proto.opType, name: nameOf(proto) }), error);
    this.#refuse(proto, scope, `: ${error.message.slice(0, -1)}`);
  }

  #refuse(proto: NodeProto, scope: Scope, reason = ''): void {
    const operator = showOperator(proto.domain ? `${proto.domain}.${proto.opType}` : proto.opType);
    const where = `opset ${opsetOf(proto, scope)}, node ${quote(nameOf(proto))}`;
    if (!this.unsupported.has(operator + reason))
      this.unsupported.set(operator + reason, `${operator} (${where}${reason})`);
  }

  /** Inlines a call of one of the model's functions. `caller.passed` holds the attributes of this call. */
  *#call(
    callee: FunctionProto,
    call: NodeNames,
    caller: Scope,
    depth: number,
    nodes: ResolvedNode[],
  ): Generator<void, void> {
    const fail = (message: string): never => invalid(`${describeNode(call)}: ${message}`);
    if (caller.calls.includes(callee)) fail('the function calls itself.');
    if (call.inputs.length > callee.inputs.length || call.outputs.length > callee.outputs.length)
      fail(`the function has only ${callee.inputs.length} input(s) and ${callee.outputs.length} output(s).`);
    for (const key of caller.passed.keys())
      if (!callee.attributes.has(key)) fail(`the function has no attribute ${quote(key)}.`);

    const passed = new Map(caller.passed);
    const scope: Scope = {
      names: new Map(callee.inputs.map((formal, i) => [formal, call.inputs[i] ?? ''])),
      opsets: new Map([...caller.opsets, ...callee.opsets]),
      passed,
      calls: [...caller.calls, callee],
    };
    for (const [key, fallback] of callee.attributes)
      if (fallback && !passed.has(key)) passed.set(key, [fallback, scope]);
    yield* this.#addAll(callee.nodes, scope, depth + 1, nodes);
    call.outputs.forEach((output, i) => {
      if (!output) return;
      const result =
        scope.names.get(callee.outputs[i]) || fail(`nothing defines the output ${quote(callee.outputs[i])}.`);
      nodes.push(aliasNode(call, result, output));
    });
  }
}

interface Resolved {
  /** The model's graph, without the nodes whose operators are unsupported. */
  readonly body: Body;
  /** The initializers of all the model's graphs, by their unique names. */
  readonly stored: ReadonlyMap<string, TensorProto>;
  /** Each unsupported operator, in nested graphs and functions too, with its opset and one of its nodes. */
  readonly unsupported: readonly string[];
}

export function* resolveModel(model: Model, weights: Weights): Generator<void, Resolved> {
  const resolver = new Resolver(model.functions, weights);
  const body = yield* resolver.graph(
    model.graph,
    { names: new Map(), opsets: model.opsets, passed: new Map(), calls: [] },
    0,
  );
  return { body, stored: resolver.stored, unsupported: [...resolver.unsupported.values()].sort() };
}
