// The nodes of a checked graph, and the checks that apply to every operator.
import { invalid, quote, unimplemented, within } from '../errors.js';
import type { Weight } from '../load/weight.js';
import type { Weights } from '../load/weights.js';
import type { Form } from '../operators/operator.js';
import type { BodySignature, NodeSignature, ValueInfo } from '../operators/signatures.js';
import type { AttributeProto } from '../proto/model.js';

/** A node with its operator found and its attributes read. The names of values are unique in the whole model. */
export interface ResolvedNode extends NodeSignature {
  /** The node's name, or failing that its first output's. */
  readonly name: string;
  readonly opType: string;
  readonly form: Form;
  readonly bodies: readonly Body[];
  /** The names of all that it reads: its inputs, then the outer values that its bodies capture. */
  readonly reads: readonly string[];
}

/** A graph in an attribute of a control-flow node, such as a branch of an If. */
export interface Body extends BodySignature {
  readonly nodes: readonly ResolvedNode[];
  /** The values that it reads and does not compute: those of the graphs around it, and initializers. */
  readonly captures: readonly string[];
}

/**
 * Nodes in an order in which they can run, with everything that they read. It is a whole model, or one body of a
 * control-flow node that is run from JavaScript.
 */
export interface Dataflow {
  readonly inputs: readonly ValueInfo[];
  readonly outputs: readonly ValueInfo[];
  readonly initializers: ReadonlyMap<string, Weight>;
  readonly nodes: readonly ResolvedNode[];
}

export const showOperator = (name: string): string => quote(name).slice(1, -1);

export const describeNode = ({ opType, name }: Pick<ResolvedNode, 'opType' | 'name'>): string =>
  `${showOperator(opType)} node ${quote(name)}`;

export function makeNode(parts: Omit<ResolvedNode, 'reads'>): ResolvedNode {
  const { name, opType, form, attributes, inputs, outputs, bodies } = parts;
  const reads = bodies.length === 0 ? inputs : [...inputs, ...new Set(bodies.flatMap(({ captures }) => captures))];
  return { name, opType, form, attributes, inputs, outputs, bodies, reads };
}

/** Splits a node of a `sizedForm` into its search and its collect node. Any other node is returned as it is. */
export function partsOf(node: ResolvedNode): ResolvedNode[] {
  const { parts } = node.form;
  if (!parts) return [node];
  const found = Array.from({ length: parts.search.outputs ?? 1 }, (_, i) => `\0found ${i} for ${node.outputs[0]}`);
  return [
    makeNode({ ...node, form: parts.search, outputs: found }),
    makeNode({ ...node, form: parts.collect, inputs: parts.keepsInput ? [...found, node.inputs[0]] : found }),
  ];
}

/** Reads every attribute that a form declares, and refuses one that it does not. */
export function readAttributes(
  form: Form,
  given: ReadonlyMap<string, AttributeProto>,
  weights: Weights,
): ResolvedNode['attributes'] {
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

/** Checks the numbers of a node's inputs and outputs against its form, and returns the node. */
export function checkNode(node: ResolvedNode): ResolvedNode {
  const { form, inputs, outputs } = node;
  const [least, most] = typeof form.inputs === 'number' ? [form.inputs, form.inputs] : form.inputs;
  const required = most === Infinity && !form.control ? inputs : inputs.slice(0, least);
  if (inputs.length < least || inputs.length > most || required.includes('')) {
    const expected = least === most ? least : most === Infinity ? `${least} or more` : `${least} to ${most}`;
    invalid(`it takes ${expected} input(s), and has [${inputs.map(quote).join(', ')}].`);
  }
  if (outputs.length > (form.outputs ?? 1)) unimplemented(`${outputs.length} outputs are not supported.`);
  form.control?.check?.(node);
  return node;
}

/**
 * Sorts nodes topologically. The file's own order is kept if it is valid.
 * @returns The sorted nodes, and the names that they read and do not define.
 */
export function sortNodes(nodes: readonly ResolvedNode[]): [ResolvedNode[], Set<string>] {
  const producers = new Map<string, ResolvedNode>();
  for (const node of nodes) for (const name of node.outputs) if (name) producers.set(name, node);

  const free = new Set<string>();
  const defined = new Set<string>();
  const isInOrder = nodes.every(({ reads, outputs }) => {
    for (let i = 0; i < reads.length; i++) {
      if (!reads[i] || defined.has(reads[i])) continue;
      if (producers.has(reads[i])) return false;
      free.add(reads[i]);
    }
    for (let i = 0; i < outputs.length; i++) defined.add(outputs[i]);
    return true;
  });
  if (isInOrder) return [[...nodes], free];

  const sorted = new Set<ResolvedNode>();
  const open = new Set<ResolvedNode>();
  // An explicit stack, because a chain of nodes can be deeper than the call stack.
  const stack = nodes.toReversed();
  for (let node = stack.at(-1); node; node = stack.at(-1)) {
    if (sorted.has(node) || open.delete(node)) {
      sorted.add(node);
      stack.pop();
      continue;
    }
    open.add(node);
    for (const name of node.reads) {
      const producer = producers.get(name);
      if (producer && open.has(producer)) invalid(`its graph has a cycle through ${describeNode(producer)}.`);
      if (producer && !sorted.has(producer)) stack.push(producer);
      if (!producer && name) free.add(name);
    }
  }
  return [[...sorted], free];
}
