// Evaluates constant expressions into the heap, once for all the programs that use them.
import { byteLengthOf, bytesOf, bytesOfArray } from '@heddle/types';
import { expandBlocks } from '../graph/block-quantization.js';
import { is, type Node, sortNodes } from '../graph/node.js';
import { evaluate } from '../interpreter/evaluate.js';
import { asStrided, copyStrided } from '../interpreter/strided.js';
import { getHeap } from '../runtime/heap.js';
import { Storage } from '../runtime/storage.js';
import { domain } from '../runtime/tracing.js';
import type { Target } from '../targets/targets.js';
import { storedAs } from './compile.js';
import { isWorthKernels, runGraph, toGraph } from './fold.js';
import { LentConstant } from './lent-constant.js';
import { packConstant, type Packer } from './pack-constant.js';

/** Registers a function that frees something that loading took. It is called when the program is dropped. */
export type Defer = (release: () => void) => void;

/** Weights that have an address in the heap until they are disposed. */
export interface Placed {
  readonly address: number;
  dispose(): void;
}

/** A source of weights that were packed earlier. The cache on disk is one. */
export interface WeightStore {
  /** Puts the weights with this key in the heap, or gives `undefined` if the store lacks them. */
  acquire(key: string): Generator<void, Placed | undefined>;
}

/**
 * The weights that are in the heap, by the key of their constant expression, with the number of programs that use each.
 */
const packings = new Map<string, { storage: Placed; users: number }>();

/** Whether some program has put the weights with this key in the heap. */
export const areLoaded = (key: string): boolean => packings.has(key);

/**
 * A constant of this size or more is mapped from its file. Most of such a table, as of a model's embeddings, is never
 * read.
 */
const MAPPED_BYTES = 4 * 2 ** 20;

function mapped(node: Node): Placed | undefined {
  const file = is(node, 'constant') ? node.op.source.file : undefined;
  const suits = file && byteLengthOf(node) >= MAPPED_BYTES && file.offset % bytesOf(node.dtype) === 0;
  return suits ? getHeap().mapFile(file, byteLengthOf(node)) : undefined;
}

const lentConstantOf = ({ op }: Node) =>
  op.kind === 'constant' && op.source instanceof LentConstant ? op.source : undefined;

/**
 * Computes a constant expression into `out`: by reading it, by the pack kernel, by other kernels, or by the
 * interpreter.
 */
function* fill(node: Node, out: Storage, packer: Packer): Generator<void, void> {
  if (is(node, 'constant') && node.op.source.read) return node.op.source.read(bytesOfArray(out.data));
  // Inputs that are not in the heap are put there for now, and the next weights reuse that memory. JavaScript arrays
  // would stay until a garbage collection.
  const staged = new Map<Node, Storage>();
  function* stage(input: Node): Generator<void, number> {
    const address = storedAs(input)?.address ?? staged.get(input)?.address;
    if (address !== undefined) return address;
    const lent = lentConstantOf(input)?.storage?.share();
    const storage = lent ?? new Storage(input, 'weights before packing');
    staged.set(input, storage);
    if (lent) return storage.address;
    yield* fill(input, storage, packer);
    yield;
    return storage.address;
  }
  try {
    if (expandBlocks(node) !== node) return yield* fill(expandBlocks(node), out, packer);
    if (is(node, 'pack')) return yield* packConstant(node, out.address, stage, packer);
    if (isWorthKernels(node)) {
      const { graph, inputs } = toGraph(node);
      const addresses: number[] = [];
      for (const input of inputs) addresses.push(yield* stage(input));
      return yield* runGraph(graph, [...addresses, out.address], packer.target, packer);
    }
    for (const leaf of sortNodes([node], ({ folded }) => folded !== undefined)) {
      if (is(leaf, 'constant') && !leaf.folded) yield* stage(leaf);
    }
    copyStrided(
      asStrided({ ...out.type, data: out.data }),
      evaluate(node, (leaf) => staged.get(leaf)?.data),
    );
  } finally {
    for (const storage of staged.values()) storage.dispose();
  }
}

const GOING_ON: IteratorResult<void> = { done: false, value: undefined };
const FINISHED: IteratorResult<void> = { done: true, value: undefined };

function* takeDigests(lentConstants: readonly LentConstant[], target: Target): Generator<void, void> {
  for (const constant of lentConstants) yield* constant.takeDigest(target);
}

function* pack(node: Node, packer: Packer): Generator<void, Storage> {
  const { target } = packer;
  using _ = domain.scope('load', { label: 'pack weights', async: true });
  // Packed panels may go outside the heap, since only native kernels touch them. Empty ones may not: JavaScript fills
  // those.
  const isForKernels = target.engine === 'native' && is(node, 'pack') && byteLengthOf(node.inputs[0]) > 0;
  const source = isForKernels ? getHeap().allocateAnywhere(byteLengthOf(node), 'weights') : 'weights';
  const storage = new Storage({ dtype: node.dtype, shape: node.shape }, source);
  let isFull = false;
  try {
    const lentConstants = sortNodes(is(node, 'pack') ? [node] : [], () => false).flatMap(
      (leaf) => lentConstantOf(leaf) ?? [],
    );
    const digests = takeDigests(lentConstants, target);
    using _ = { [Symbol.dispose]: () => void digests.return() };
    const meanwhile = { next: () => (digests.next().done ? (packer.meanwhile?.next() ?? FINISHED) : GOING_ON) };
    yield* fill(node, storage, { ...packer, meanwhile });
    yield* digests;
    for (const constant of lentConstants) constant.handBack();
    isFull = true;
    return storage;
  } finally {
    if (!isFull) storage.dispose();
  }
}

/** The address of the weights with this key. Unless another program has them, `make` puts them in the heap, if it can. */
export function* shareWeights(
  key: string,
  make: () => Generator<void, Placed | undefined>,
  defer: Defer,
): Generator<void, number | undefined> {
  const storage = packings.get(key)?.storage ?? (yield* make());
  if (!storage) return undefined;
  // Another program may have packed the same meanwhile.
  const packing = packings.get(key) ?? { storage, users: 0 };
  if (packing.storage !== storage) storage.dispose();
  packings.set(key, packing);
  packing.users++;
  defer(() => {
    if (--packing.users > 0) return;
    packings.delete(key);
    packing.storage.dispose();
  });
  return packing.storage.address;
}

/** The address of a constant expression's elements. */
export function acquireWeights(
  node: Node,
  key: string,
  packer: Packer,
  defer: Defer,
  stored?: WeightStore,
): Generator<void, number> {
  function* make(): Generator<void, Placed> {
    const found = lentConstantOf(node)?.storage?.share() ?? (stored && (yield* stored.acquire(key)));
    return found ?? mapped(node) ?? (yield* pack(node, packer));
  }
  return shareWeights(key, make, defer) as Generator<void, number>;
}
