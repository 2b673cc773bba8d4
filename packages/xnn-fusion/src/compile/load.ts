// Puts a compiled graph into the heap: its weights, its code, and the program that names them by address.
import { HeddleError } from '@heddle/types';
import type { Node } from '../graph/node.js';
import type { Plan } from '../kernels/plans.js';
import { addressOf, getHeap } from '../runtime/heap.js';
import type { LoadedProgram } from '../runtime/launch.js';
import { type Engine, HEADER_BYTES } from '../runtime/program.js';
import { type Code, codeFor, type Compiled, newId, storedAs } from './compile.js';
import type { Explanation } from './explain.js';
import { link, plansOf } from './link.js';
import { acquireWeights, type Defer } from './weights.js';

function writeWithHeader(address: number, { id, bytes }: Code): void {
  const heap = getHeap();
  heap.words.set([id, bytes.length], address / 4);
  heap.bytes(address + HEADER_BYTES, bytes.length).set(bytes);
}

/** Copies kernels into one block, and gives the address of each. */
export function loadCode(codes: Iterable<Code>, engine: Engine, defer: Defer): Map<Code, number> {
  const heap = getHeap();
  const offsets = new Map<Code, number>();
  let size = 0;
  for (const code of codes) {
    if (offsets.has(code)) continue;
    offsets.set(code, size);
    size += Math.ceil((HEADER_BYTES + code.bytes.length) / 64) * 64;
  }
  const block = engine === 'native' ? heap.allocateCode(size) : heap.allocate(size, 'code');
  const addresses = new Map([...offsets].map(([code, offset]) => [code, addressOf(block) + offset]));
  for (const [code, address] of addresses) {
    if (engine === 'native') heap.bytes(address, code.bytes.length).set(code.bytes);
    else writeWithHeader(address, code);
  }
  if (engine === 'native' && !heap.seal(addressOf(block), block.size)) {
    block.free();
    throw new HeddleError(
      'RESOURCE_EXHAUSTED',
      'The system refused more executable memory. Dispose of fused functions that are no longer needed.',
    );
  }
  defer(() => (engine === 'native' ? heap.freeSealed(block) : block.free()));
  return addresses;
}

/** Loads in small pieces, so that an asynchronous caller can let its event loop turn between them. */
export function* load(compiled: Compiled, explanation: Explanation, defer: Defer): Generator<void, LoadedProgram> {
  const { target, steps } = compiled;
  const weights = new Map<Node, number>();
  for (const [node, key] of compiled.weights) {
    weights.set(node, storedAs(node)?.address ?? (yield* acquireWeights(node, key, defer)));
    yield;
  }
  const codes = new Map<Plan, Code>();
  for (const plan of steps.flatMap(plansOf)) {
    codes.set(plan, codeFor(plan, target));
    yield;
  }
  const entries = loadCode(codes.values(), target.engine, defer);
  const program = link(compiled, explanation, weights, (plan) => entries.get(codes.get(plan) as Code) as number);

  const json = Buffer.from(JSON.stringify(program));
  const block = getHeap().allocate(HEADER_BYTES + json.length, 'program');
  defer(() => block.free());
  writeWithHeader(addressOf(block), { id: newId(), bytes: json });
  return { program, address: addressOf(block) };
}
