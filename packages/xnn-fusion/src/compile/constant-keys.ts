import { createHash } from 'node:crypto';
import { type Node, sortNodes } from '../graph/node.js';

const LONGEST_KEY = 512;

/**
 * Makes a function that names a constant expression by how it is computed, without computing it. Graphs for different
 * input shapes pack their weights by the same expressions, so they find each other's packings under these keys.
 */
export function constantKeys(): (node: Node) => string {
  const keys = new Map<Node, string>();
  return (root) => {
    for (const node of sortNodes([root], (node) => keys.has(node))) {
      if (keys.has(node)) continue;
      const { op, inputs, dtype, shape } = node;
      const how =
        op.kind === 'constant'
          ? op.source.key
          : `${Object.values(op).map((part) => JSON.stringify(part))}(${inputs.map((x) => keys.get(x))})`;
      const key = `${dtype}[${shape}]${how}`;
      keys.set(node, key.length > LONGEST_KEY ? createHash('sha256').update(key).digest('base64') : key);
    }
    return keys.get(root) as string;
  };
}
