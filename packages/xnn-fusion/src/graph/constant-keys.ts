import { bytesOfArray, type DataArray } from '@heddle/types';
import { digest } from './digest.js';
import { type Node, sortNodes } from './node.js';
import type { ConstantSource } from './ops.js';

/** Rewrites compare constants of up to this many elements by their keys. Hashing larger ones would take too long. */
export const SMALL_CONSTANT = 64;

const LONGEST_KEY = 512;

/** The most elements that a key spells out. */
const SPELLED_ELEMENTS = 16;

/** Elements that are known by their contents, so that graphs that are built alike share what is made from them. */
export class Literal implements ConstantSource {
  readonly data: DataArray;
  #key: string | undefined;

  constructor(data: DataArray) {
    this.data = data;
  }

  set key(key: string) {
    this.#key = key;
  }

  get key(): string {
    return (this.#key ??= this.#spell() ?? digest(bytesOfArray(this.data)));
  }

  /**
   * A few elements as text, which is quicker than hashing. It avoids `data.buffer`, which makes V8 reallocate a small
   * array.
   */
  #spell(): string | undefined {
    const { data } = this;
    if (data.length > SPELLED_ELEMENTS) return undefined;
    let text = '';
    for (let i = 0; i < data.length; i++) {
      // NaNs differ in bits that their text does not show.
      if (Number.isNaN(data[i])) return undefined;
      text += Object.is(data[i], -0) ? '-0,' : `${data[i]},`;
    }
    return text;
  }
}

const keys = new WeakMap<Node, string>();

/**
 * Names a constant expression by how it is computed, without computing it. Graphs for different input shapes pack their
 * weights by the same expressions, so they find each other's packings under these keys.
 */
export function keyOf(root: Node): string {
  if (root.op.kind === 'constant') return `${root.dtype}[${root.shape}]${root.op.source.key}`;
  for (const node of keys.has(root) ? [] : sortNodes([root], (node) => keys.has(node))) {
    if (node.inputs.length === 0 || keys.has(node)) continue;
    const { op, inputs, dtype, shape } = node;
    const key = `${dtype}[${shape}]${op.kind === 'map' ? op.fn : JSON.stringify(op)}(${inputs.map(keyOf)})`;
    keys.set(node, key.length > LONGEST_KEY ? digest(key) : key);
  }
  return keys.get(root) as string;
}
