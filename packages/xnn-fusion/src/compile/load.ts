// Puts a compiled graph into the heap: its weights, its code, and the program that names them by address.
import { byteLengthOf } from '@heddle/types';
import type { Node } from '../graph/node.js';
import type { Plan } from '../kernels/plans.js';
import { encodeChain } from '../runtime/chain-script.js';
import { addressOf, getHeap } from '../runtime/heap.js';
import { LoadedProgram } from '../runtime/loaded-program.js';
import { HEADER_BYTES, type Program } from '../runtime/program.js';
import { encodeSteps } from '../runtime/step-table.js';
import { setupDomain } from '../runtime/tracing.js';
import { codeFor, type KernelCode, loadCode, newId, writeWithHeader } from './code.js';
import { type Compiled, storedAs } from './compile.js';
import { keepKernels } from './fold.js';
import { link, type Linked, placeAt, plansOf } from './link.js';
import { acquireWeights, areLoaded, type Defer, type WeightStore } from './weights.js';

/** What a loaded program is made of. */
export interface Contents {
  readonly loaded: LoadedProgram;
  /** The address of each constant expression. */
  readonly weights: ReadonlyMap<Node, number>;
  readonly codes: ReadonlyMap<Plan, KernelCode>;
}

/** Packing leaves about as much memory unused as its largest weights took. From this size on, that is given back. */
const LARGE_WEIGHTS_BYTES = 8 * 2 ** 20;

function loadBytes(bytes: Uint8Array, defer: Defer): number {
  const block = getHeap().allocate(bytes.length, 'program');
  defer(() => block.free());
  getHeap().bytes(addressOf(block), bytes.length).set(bytes);
  return addressOf(block);
}

const loadSteps = (program: Program, defer: Defer): number =>
  loadBytes(
    encodeSteps(program, (chain) => loadBytes(encodeChain(chain), defer)),
    defer,
  );

/** Puts a program whose code and weights lie in the heap there too, for the workers and the native runner. */
export function* install({ program: linked, sizes }: Linked, defer: Defer): Generator<void, LoadedProgram> {
  const program = linked.engine === 'native' ? { ...linked, stepTable: loadSteps(linked, defer) } : linked;
  yield;
  const json = new TextEncoder().encode(JSON.stringify(program));
  const block = getHeap().allocate(HEADER_BYTES + json.length, 'program');
  defer(() => block.free());
  writeWithHeader(addressOf(block), { id: newId(), bytes: json });
  return new LoadedProgram(program, addressOf(block), sizes);
}

/**
 * Loads in small pieces, so that an asynchronous caller can let its event loop turn between them.
 * @param stored Weights that need not be packed again.
 */
export function* load(compiled: Compiled, defer: Defer, stored?: WeightStore): Generator<void, Contents> {
  const { target, steps } = compiled;
  using _ = keepKernels();
  const codes = new Map<Plan, KernelCode>();
  function emit(plan: Plan): void {
    using _ = setupDomain.scope('codegen', { label: 'generate a kernel' });
    codes.set(plan, codeFor(plan, target));
  }
  function* emitAll(): Generator<void, void> {
    for (const plan of steps.flatMap(plansOf)) if (!codes.has(plan)) yield emit(plan);
  }
  // Making code is this thread's other work while a team packs the weights. What is left of it is done after that.
  const emitting = emitAll();
  const packer = { target, threads: compiled.threads, meanwhile: emitting };
  const weights = new Map<Node, number>();
  // Constants that need no packing come first, because packing another form of them may free them. The rest go largest
  // first, so that the later ones fit in the temporary memory that the earlier ones have freed.
  const ranked = [...compiled.weights].map(([node, key]) => ({
    node,
    key,
    rank: node.inputs.length === 0 ? 2 ** 32 : byteLengthOf(node),
  }));
  const packsMuch = ranked.some(
    ({ node, key }) => node.inputs.length > 0 && byteLengthOf(node) >= LARGE_WEIGHTS_BYTES && !areLoaded(key),
  );
  for (const { node, key } of ranked.sort((a, b) => b.rank - a.rank)) {
    weights.set(node, storedAs(node)?.address ?? (yield* acquireWeights(node, key, packer, defer, stored)));
    yield;
  }
  if (packsMuch) yield getHeap().discardUnused();
  yield* emitting;
  const code = loadCode(codes.values(), target.engine);
  defer(() => code[Symbol.dispose]());
  const linked = yield* link(
    compiled,
    (node) => placeAt(weights.get(node) as number),
    (plan) => {
      const kernel = codes.get(plan) as KernelCode;
      return { address: code.addressOf(kernel), sizes: kernel.sizes };
    },
  );
  yield;
  return { loaded: yield* install(linked, defer), weights, codes };
}
