// Turns nodes into steps: finds their operators, writes out the model's functions where they are called, and renames
// the values of nested scopes so that a name means one value in the whole model.
import { HeddleError } from '@heddle/types';
import { elementsFor } from '../element-types.js';
import { exhausted, invalid, quote, unimplemented, within } from '../errors.js';
import type { Model } from '../load/parse.js';
import type { Weights } from '../load/weights.js';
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
import { aliasStep, hoistInvariants } from './invariants.js';
import {
  type Body,
  checkStep,
  describeStep,
  makeStep,
  partsOf,
  readAttributes,
  showOperator,
  sortSteps,
  type Step,
  type Terminal,
} from './steps.js';

/** Functions that call functions multiply, so a small file could stand for any number of nodes. */
const MAX_EXPANDED_NODES = 2 ** 17;

const PIECE_NODES = 32;

export const NO_SPARSE = 'sparse initializers are not supported. Save them as dense ones.';

interface Scope {
  /** The unique name of each value that it defines. */
  readonly names: Map<string, string>;
  /** The graph around it. A function sees none. */
  readonly outer?: Scope;
  readonly opsets: ReadonlyMap<string, number>;
  /** The attributes of the call that it is in, each with the scope where it was written. */
  readonly passed: ReadonlyMap<string, readonly [AttributeProto, Scope]>;
  readonly calls: readonly FunctionProto[];
}

const nameOf = (node: NodeProto): string => node.name || node.outputs.find(Boolean) || node.opType;
const keyOf = (domain: string, name: string, overload: string): string => JSON.stringify([domain, name, overload]);
const withoutTrailingGaps = (names: string[]): string[] =>
  names.at(-1) === '' ? names.slice(0, names.findLastIndex(Boolean) + 1) : names;

/** A node, with the unique names of its values. */
type Call = Pick<Step, 'name' | 'opType' | 'inputs' | 'outputs'>;

/** A domain that the model forgot to import has its newest version, as in onnxruntime. */
const opsetOf = ({ domain }: NodeProto, scope: Scope): number =>
  scope.opsets.get(domain) ?? domains.get(domain)?.newest ?? 1;

/** Whether no attribute is a graph, or stands for one of a function's call. */
function isPlain({ attributes }: NodeProto): boolean {
  if (attributes.size === 0) return true;
  for (const { reference, values } of attributes.values()) if (reference || values.graph) return false;
  return true;
}

/** A node's attributes, each with the scope where it was written. */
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
    const unsorted: Step[] = [];
    yield* this.#nodes(graph.nodes, scope, depth, unsorted);

    const terminal = ({ name, kind, elementType, shape }: ValueInfoProto): Terminal => ({
      name: lookUp(name, scope) || invalid(`nothing defines the output ${quote(name)}.`),
      ...(depth > 0 && kind === 'tensor' && elementType !== 0 ? elementsFor(elementType) : undefined),
      shape,
    });
    const [inputs, outputs] = [fed.map(terminal), graph.outputs.map(terminal)];
    yield;
    const [steps, captures] = sortSteps(unsorted);
    yield;
    const computed = new Set(steps.flatMap((step) => step.outputs));
    for (const { name } of outputs) if (!computed.has(name)) captures.add(name);
    for (const { name } of inputs) captures.delete(name);
    return { inputs, outputs, steps, captures: [...captures] };
  }

  /** The outermost graph defines its names first, and so keeps them. */
  #define(name: string, scope: Scope): string {
    if (scope.names.has(name)) invalid(`the value ${quote(name)} is defined twice.`);
    let unique = name;
    while (this.#taken.has(unique)) unique += `#${this.#taken.size}`;
    this.#taken.add(unique);
    scope.names.set(name, unique);
    return unique;
  }

  *#nodes(nodes: readonly NodeProto[], scope: Scope, depth: number, steps: Step[]): Generator<void, void> {
    if (depth > MAX_NESTING) exhausted(`its graphs and functions nest deeper than the limit of ${MAX_NESTING}.`);
    if (depth > 0 && this.#functions.size > 0 && (this.#expanded += nodes.length + 1) > MAX_EXPANDED_NODES)
      exhausted(`its functions expand past the limit of ${MAX_EXPANDED_NODES} nodes.`);
    for (const node of nodes) for (const name of node.outputs) if (name) this.#define(name, scope);
    for (let at = 0; at < nodes.length; at++) {
      if (at % PIECE_NODES === 0) yield;
      const node = nodes[at];
      const call = this.#callOf(node, scope);
      const callee = this.#functions.size > 0 && this.#functions.get(keyOf(node.domain, node.opType, node.overload));
      if (callee) yield* this.#call(callee, call, { ...scope, passed: boundIn(node, scope) }, depth, steps);
      else if (isPlain(node)) this.#addStep(node, call, scope, node.attributes, undefined, steps);
      else yield* this.#addNested(node, call, scope, depth, steps);
    }
  }

  #callOf(node: NodeProto, scope: Scope): Call {
    const { opType } = node;
    const name = nameOf(node);
    const rename = (value: string): string =>
      value &&
      (lookUp(value, scope) ??
        invalid(`${describeStep({ opType, name })} reads ${quote(value)}, which nothing defines.`));
    const inputs = withoutTrailingGaps(node.inputs.map(rename));
    return { name, opType, inputs, outputs: withoutTrailingGaps(node.outputs.map(rename)) };
  }

  /** The graphs of an unsupported operator are resolved too, for what is unsupported in them. */
  *#addNested(node: NodeProto, call: Call, scope: Scope, depth: number, steps: Step[]): Generator<void, void> {
    const given = new Map<string, AttributeProto>();
    const graphs = new Map<string, Body>();
    try {
      for (const [key, [attribute, outer]] of boundIn(node, scope)) {
        given.set(key, attribute);
        const { graph } = attribute.values;
        if (graph) graphs.set(key, yield* this.graph(graph, { ...outer, outer, names: new Map() }, depth + 1));
      }
    } catch (error) {
      return this.#fail(node, scope, error);
    }
    this.#addStep(node, call, scope, given, graphs, steps);
  }

  #addStep(
    node: NodeProto,
    { name, opType, inputs, outputs }: Call,
    scope: Scope,
    given: ReadonlyMap<string, AttributeProto>,
    graphs: ReadonlyMap<string, Body> | undefined,
    steps: Step[],
  ): void {
    const form = findForm(node.domain, opType, opsetOf(node, scope));
    if (!form) return this.#refuse(node, scope);
    try {
      const attributes = readAttributes(form, given, this.#weights);
      const bodies = (form.control?.bodies ?? []).map(
        (key) => graphs?.get(key) ?? invalid(`it needs a graph as its attribute ${quote(key)}.`),
      );
      const step = checkStep(makeStep({ name, opType, form, attributes, inputs, outputs, bodies }));
      if (form.control) steps.push(...hoistInvariants(step));
      else steps.push(...partsOf(step));
    } catch (error) {
      this.#fail(node, scope, error);
    }
  }

  /** What is unimplemented joins the list, and any other error ends the load. */
  #fail(node: NodeProto, scope: Scope, error: unknown): void {
    if (!(error instanceof HeddleError) || error.code !== 'UNIMPLEMENTED')
      throw within(describeStep({ opType: node.opType, name: nameOf(node) }), error);
    this.#refuse(node, scope, `: ${error.message.slice(0, -1)}`);
  }

  #refuse(node: NodeProto, scope: Scope, reason = ''): void {
    const operator = showOperator(node.domain ? `${node.domain}.${node.opType}` : node.opType);
    const where = `opset ${opsetOf(node, scope)}, node ${quote(nameOf(node))}`;
    if (!this.unsupported.has(operator + reason))
      this.unsupported.set(operator + reason, `${operator} (${where}${reason})`);
  }

  /** @param caller Its `passed` are the attributes of this call. */
  *#call(callee: FunctionProto, call: Call, caller: Scope, depth: number, steps: Step[]): Generator<void, void> {
    const fail = (message: string): never => invalid(`${describeStep(call)}: ${message}`);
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
    yield* this.#nodes(callee.nodes, scope, depth + 1, steps);
    call.outputs.forEach((output, i) => {
      if (!output) return;
      const result =
        scope.names.get(callee.outputs[i]) || fail(`nothing defines the output ${quote(callee.outputs[i])}.`);
      steps.push(aliasStep(call, result, output));
    });
  }
}

interface Resolved {
  /** It lacks the steps of what is unsupported. */
  readonly body: Body;
  /** The initializers of all the model's graphs, by their unique names. */
  readonly stored: ReadonlyMap<string, TensorProto>;
  /** Each unsupported operator, in nested graphs and functions too, with its opset and a node. */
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
