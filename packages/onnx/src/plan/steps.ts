import { HeddleError } from '@heddle/types';
import { invalid, quote, unimplemented, within } from '../errors.js';
import type { Weights } from '../load/weights.js';
import type { Form } from '../operators/operator.js';
import { findForm } from '../operators/table.js';
import type { NodeProto } from '../proto/model.js';

/** A node with its operator found and its attributes read. */
export interface Step {
  /** The node's name, or failing that its first output's. */
  readonly name: string;
  readonly opType: string;
  readonly form: Form;
  readonly attributes: Readonly<Record<string, unknown>>;
  /** The empty string stands for one that is left out. */
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
}

export const describeStep = ({ opType, name }: Pick<Step, 'opType' | 'name'>): string =>
  `${showOperator(opType)} node ${quote(name)}`;

const showOperator = (name: string): string => quote(name).slice(1, -1);
const nameOf = (node: NodeProto): string => node.name || node.outputs.find(Boolean) || node.opType;

/** Resolves every node. All that is unsupported, in nested graphs too, is listed in one error. */
export function resolveSteps(
  nodes: readonly NodeProto[],
  opsets: ReadonlyMap<string, number>,
  weights: Weights,
): Step[] {
  const unsupported = new Map<string, string>();
  const resolve = (node: NodeProto): Step[] => {
    for (const { values } of node.attributes.values()) values.graph?.nodes.forEach(resolve);
    const name = nameOf(node);
    const operator = showOperator(node.domain ? `${node.domain}.${node.opType}` : node.opType);
    const opset = opsets.get(node.domain) ?? invalid(`it uses ${operator}, and imports no opset for that domain.`);
    const refuse = (reason = ''): [] => {
      const key = operator + reason;
      if (!unsupported.has(key)) unsupported.set(key, `${operator} (opset ${opset}, node ${quote(name)}${reason})`);
      return [];
    };
    const form = findForm(node.domain, node.opType, opset);
    if (!form) return refuse();
    try {
      return [toStep(node, name, form, weights)];
    } catch (error) {
      if (error instanceof HeddleError && error.code === 'UNIMPLEMENTED')
        return refuse(`: ${error.message.slice(0, -1)}`);
      throw within(describeStep({ opType: node.opType, name }), error);
    }
  };
  const steps = nodes.flatMap(resolve);
  if (unsupported.size > 0)
    unimplemented(`it uses unsupported operators: ${[...unsupported.values()].sort().join(', ')}.`);
  return steps;
}

const withoutTrailingGaps = (names: readonly string[]): string[] => names.slice(0, names.findLastIndex(Boolean) + 1);

function toStep(node: NodeProto, name: string, form: Form, weights: Weights): Step {
  const declared = form.attributes ?? {};
  for (const given of node.attributes.keys()) {
    if (!Object.hasOwn(declared, given)) unimplemented(`the attribute ${quote(given)} is not supported.`);
  }
  const attributes: Record<string, unknown> = {};
  for (const [key, attribute] of Object.entries(declared)) {
    try {
      attributes[key] = attribute.read(node.attributes.get(key), weights);
    } catch (error) {
      throw within(`the attribute ${quote(key)}`, error);
    }
  }

  const inputs = withoutTrailingGaps(node.inputs);
  const outputs = withoutTrailingGaps(node.outputs);
  const [least, most] = typeof form.inputs === 'number' ? [form.inputs, form.inputs] : form.inputs;
  const required = most === Infinity ? inputs : inputs.slice(0, least);
  if (inputs.length < least || inputs.length > most || required.includes('')) {
    const expected = least === most ? least : most === Infinity ? `${least} or more` : `${least} to ${most}`;
    invalid(`it takes ${expected} input(s), and has [${inputs.map(quote).join(', ')}].`);
  }
  if (outputs.length > (form.outputs ?? 1)) unimplemented(`${outputs.length} outputs are not supported.`);
  return { name, opType: node.opType, form, attributes, inputs, outputs };
}
