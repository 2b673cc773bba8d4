// Most nodes of an exported transformer compute shapes, and every layer computes the same ones. This memoises the
// results of nodes whose inputs are all known while the graph is built, so that only the first layer works them out.
import type { Value } from '@heddle/xnn-fusion';
import { Weight } from '../load/weight.js';
import type { ResolvedNode } from './nodes.js';

const numbers = new WeakMap<object, number>();
let lastNumber = 0;

/** A number that is unique to an object, for use in a key. */
function numberOf(thing: object): number {
  if (!numbers.has(thing)) numbers.set(thing, ++lastNumber);
  return numbers.get(thing) as number;
}

function showAttribute(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(showAttribute).join()}]`;
  if (value instanceof Weight || typeof value === 'function') return `#${numberOf(value)}`;
  if (typeof value === 'object' || typeof value === 'string') return JSON.stringify(value);
  return Object.is(value, -0) ? '-0' : String(value);
}

const operations = new WeakMap<ResolvedNode, string>();

/** A key that is equal for nodes with the same form, attributes and number of outputs. */
function operationOf(node: ResolvedNode): string {
  let key = operations.get(node);
  if (key === undefined) {
    key = `${numberOf(node.form)} ${node.outputs.length} ${Object.values(node.attributes).map(showAttribute).join()}`;
    operations.set(node, key);
  }
  return key;
}

export class ShapeMemo {
  /** The values that are known while a graph is built, each with a number of its own. */
  readonly #known = new Map<Value, number>();
  readonly #results = new Map<string, readonly Value[]>();

  /** The key of what a node gives for these inputs, if they are all known or it reads only their shapes. */
  keyOf(node: ResolvedNode, inputs: readonly (Value | undefined)[]): string | undefined {
    const { form } = node;
    if (form.control || form.compute) return undefined;
    let key = '';
    for (const x of inputs) {
      const part = !x ? '' : form.readsNoElements ? `${x.dtype} ${x.dims.join()}` : this.#known.get(x);
      if (part === undefined) return undefined;
      key += `;${part}`;
    }
    return operationOf(node) + key;
  }

  get(key: string): readonly Value[] | undefined {
    return this.#results.get(key);
  }

  set(key: string, results: readonly Value[]): void {
    this.#results.set(key, results);
    for (const result of results) this.know(result);
  }

  /** Marks a value as known while the graph is built, and returns it. */
  know(value: Value): Value {
    if (!this.#known.has(value)) this.#known.set(value, this.#known.size);
    return value;
  }
}
