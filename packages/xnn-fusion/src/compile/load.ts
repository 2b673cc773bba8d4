// Puts a compiled graph into the heap: its weights, its code, and the program that names them by address.
import { HeddleError } from '@heddle/types';
import type { Node } from '../graph/node.js';
import { byteLengthOf, sizeOf } from '../graph/shape.js';
import { bytesOf } from '../graph/dtype.js';
import { evaluateGraph } from '../interpreter/evaluate.js';
import { asStrided, copyStrided } from '../interpreter/strided.js';
import { countItems } from '../kernels/emit.js';
import { addressOf, getHeap } from '../runtime/heap.js';
import type { LoadedProgram } from '../runtime/launch.js';
import { type Engine, HEADER_BYTES, type Program, type ProgramStep, Slot } from '../runtime/program.js';
import { Storage } from '../runtime/storage.js';
import { domain } from '../runtime/tracing.js';
import { byteOffsetOf, type Step, type View } from '../schedule/steps.js';
import { type Code, codeFor, type Compiled, newId, storedAs } from './compile.js';
import { nameStep, originsOf } from './names.js';

/** A kernel shorter than this is not worth a fork and a join, nor moving its data to another core's cache. */
const PARALLEL_CYCLES = 12_000;
/** The least work that one thread takes from another. */
const GRAIN_CYCLES = 3_000;

/** Takes a function that gives back something that loading took. */
type Defer = (release: () => void) => void;

/** Packed weights by key, with the number of programs that use each. */
const packings = new Map<string, { storage: Storage; users: number }>();

function acquireWeights(node: Node, key: string, defer: Defer): number {
  let packing = packings.get(key);
  if (!packing) {
    using _ = domain.scope('load', { label: 'pack weights' });
    const [value] = evaluateGraph([node]);
    const { dtype, shape } = node;
    packings.set(key, (packing = { storage: new Storage({ dtype, shape }, 'weights'), users: 0 }));
    copyStrided(asStrided({ dtype, shape, data: packing.storage.data }), value);
  }
  const held = packing;
  held.users++;
  defer(() => {
    if (--held.users > 0) return;
    packings.delete(key);
    held.storage.dispose();
  });
  return held.storage.address;
}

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

/** The bytes that a step moves if it touches each distinct element of its operands once. */
export function trafficOf({ work, operands }: Step): number {
  if (work.kind === 'gather') return 2 * byteLengthOf(operands[2]);
  const distinct = ({ dtype, shape, strides }: View): number =>
    sizeOf(shape.filter((_, axis) => strides[axis] !== 0)) * bytesOf(dtype);
  return [...new Set(operands)].reduce((sum, view) => sum + distinct(view), 0);
}

/** Loads in small pieces, so that an asynchronous caller can let its event loop turn between them. */
export function* load(compiled: Compiled, defer: Defer): Generator<void, LoadedProgram> {
  const { name, target, steps, arena } = compiled;
  const weights = new Map<Node, number>();
  for (const [node, key] of compiled.weights) {
    weights.set(node, storedAs(node)?.address ?? acquireWeights(node, key, defer));
    yield;
  }
  const codes = new Map<Step, Code>();
  for (const step of steps) {
    if (step.work.kind !== 'interpret') codes.set(step, codeFor(step.work, target));
    yield;
  }
  const entries = loadCode(codes.values(), target.engine, defer);

  const locate = (view: View): [slot: number, offset: number] => {
    const { buffer } = view;
    if (buffer.kind === 'external') return [Slot.firstExternal + buffer.index, byteOffsetOf(view)];
    if (buffer.kind === 'scratch') return [Slot.scratch, (arena.offsets.get(buffer) as number) + byteOffsetOf(view)];
    return [Slot.absolute, (weights.get(buffer.node) as number) + byteOffsetOf(view)];
  };
  const link = (step: Step): ProgramStep => {
    const { work, flops, cycles } = step;
    const operands = step.operands.flatMap(locate);
    const common = {
      operands,
      name: nameStep(step, target.machine),
      origins: originsOf(step),
      flops,
      bytes: trafficOf(step),
    };
    if (work.kind === 'interpret') {
      return {
        kind: 'interpreted',
        ...common,
        op: work.op,
        types: step.operands.map(({ dtype, shape, strides }) => ({ dtype, shape, strides })),
      };
    }
    const items = countItems(work, target.machine);
    const grain = cycles < PARALLEL_CYCLES ? items : Math.ceil((items * GRAIN_CYCLES) / cycles);
    return {
      kind: 'kernel',
      ...common,
      code: entries.get(codes.get(step) as Code) as number,
      items,
      grain,
      canFault: work.kind === 'gather',
    };
  };
  const program: Program = {
    name,
    engine: target.engine,
    steps: steps.map(link),
    slots: Slot.firstExternal + compiled.parameters + compiled.results,
    mostOperands: steps.reduce((most, step) => Math.max(most, step.operands.length), 0),
    scratchBytes: arena.bytes,
    cycles: steps.reduce((sum, step) => sum + step.cycles, 0),
  };

  const json = Buffer.from(JSON.stringify(program));
  const block = getHeap().allocate(HEADER_BYTES + json.length, 'program');
  defer(() => block.free());
  writeWithHeader(addressOf(block), { id: newId(), bytes: json });
  return { program, address: addressOf(block) };
}
