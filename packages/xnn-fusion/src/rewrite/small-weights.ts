// Finds the 8-bit weights that use only half of their range, as quantisers make them under `reduce_range`. Two products
// of such weights with bytes always fit in 16 bits, so x86's product of bytes is exact for them even without VNNI.
import { bytesOfArray, sizeOf } from '@heddle/types';
import { behindViews } from '../graph/affine.js';
import { instancesOf } from '../graph/layers.js';
import { is, type Node, sortGraph } from '../graph/node.js';
import type { ConstantSource } from '../graph/ops.js';
import { asCentred } from './quantized-rules.js';

/** Small i8 weights are from -64 to 64, and small u8 weights from 0 to 128. */
export const SMALL_REACH = 64;

/** About a millisecond of scanning. */
const BYTES_PER_YIELD = 2 ** 22;

const verdicts = new WeakMap<ConstantSource, boolean>();

/** The stored constants that some 8-bit weights are a view of: one, or one for each layer. */
function leavesOf(weights: Node): Node<'constant'>[] {
  const { base } = behindViews(weights);
  return is(base, 'constant') ? (instancesOf(base) as Node<'constant'>[]) : [];
}

/** Whether `scanWeights` has found these weights to be small. */
export function areSmall(weights: Node): boolean {
  const leaves = leavesOf(weights);
  return leaves.length > 0 && leaves.every(({ op }) => verdicts.get(op.source));
}

/** Whether all these bytes are small weights. `lift` is what must be added to the least small value to make it 0. */
function areBytesSmall(bytes: Uint8Array, lift: number): boolean {
  const isSmall = (byte: number): boolean => ((byte + lift) & 255) <= 2 * SMALL_REACH;
  const head = Math.min(-bytes.byteOffset & 3, bytes.length);
  const count = (bytes.length - head) >> 2;
  const words = count > 0 ? new Int32Array(bytes.buffer, bytes.byteOffset + head, count) : new Int32Array();
  const shift = lift > 0 ? 1 : 0;
  for (let i = 0; i < words.length; i++) {
    // A signed byte whose two highest bits are equal is small, and so is an unsigned one whose highest bit is clear.
    const word = words[i];
    if (((word ^ ((word << 1) & -shift)) & 0x80808080) === 0) continue;
    if (!(isSmall(word) && isSmall(word >> 8) && isSmall(word >> 16) && isSmall(word >> 24))) return false;
  }
  return bytes.subarray(0, head).every(isSmall) && bytes.subarray(head + 4 * count).every(isSmall);
}

function* scanLeaf({ op: { source }, dtype, shape }: Node<'constant'>): Generator<void, boolean> {
  const lift = dtype === 'i8' ? SMALL_REACH : 0;
  if (source.start && !areBytesSmall(bytesOfArray(source.start), lift)) return false;
  let copy: Uint8Array | undefined;
  for (let at = 0; at < sizeOf(shape); at += BYTES_PER_YIELD) {
    // The elements of a lent constant may be freed while this is paused, so they are looked up again after each yield.
    const data = copy ?? source.data ?? source.inMemory;
    if (!data) source.read?.((copy = new Uint8Array(sizeOf(shape))));
    if (!areBytesSmall(bytesOfArray(data ?? (copy as Uint8Array)).subarray(at, at + BYTES_PER_YIELD), lift))
      return false;
    yield;
  }
  return true;
}

/** Reads the weights of a graph's integer products, once for each stored constant. */
export function* scanWeights(results: readonly Node[]): Generator<void, void> {
  for (const node of sortGraph(results)) {
    const isProduct = (is(node, 'dot') || is(node, 'convolution')) && node.dtype === 'i32' && !node.isConstant;
    const weights = isProduct && node.inputs[1].isConstant ? asCentred(node.inputs[1]) : undefined;
    for (const leaf of weights ? leavesOf(weights.source) : []) {
      if (!verdicts.has(leaf.op.source)) verdicts.set(leaf.op.source, yield* scanLeaf(leaf));
    }
  }
}
