// Turns plans into code, which is cached by plan for the whole thread, and copies that code into the heap for each
// program.
import { HeddleError, Lru } from '@heddle/types';
import type { Dims } from '../graph/dim.js';
import { emitKernel } from '../kernels/emit.js';
import { isScalar, type Plan } from '../kernels/plans.js';
import { addressOf, getHeap } from '../runtime/heap.js';
import { type Engine, HEADER_BYTES } from '../runtime/program.js';
import { scalarTarget, type Target } from '../targets/targets.js';
import { liftLiterals } from './literals.js';

/** A kernel's code. Its id is never given to other code. */
export interface Code {
  readonly id: number;
  readonly bytes: Uint8Array;
}

/** A plan's code, and the numbers that it takes as arguments after its addresses. */
export interface KernelCode extends Code {
  readonly sizes: Dims;
}

/** Kernels that lie in the heap until this is disposed. */
export interface LoadedCode extends Disposable {
  addressOf(code: Code): number;
}

const CACHED_KERNELS = 2048;
const cache = new Lru<string, KernelCode>(CACHED_KERNELS);
let lastId = 0;

/**
 * A new id for a module or a program in the heap. Other threads cache what they parse by id, since addresses are
 * reused.
 */
export const newId = (): number => ++lastId;

/** A plan's code: emitted as IR and lowered for the target, unless an equal plan's is in the cache. */
export function codeFor(given: Plan, programTarget: Target): KernelCode {
  const target = isScalar(given) ? scalarTarget : programTarget;
  const { plan, literals } = liftLiterals(given);
  const key = target.machine.name + target.machine.hasDots + JSON.stringify(plan);
  let code = cache.get(key);
  if (!code) {
    const kernel = emitKernel(plan, target.machine);
    code = cache.add(key, { id: newId(), bytes: target.lower(kernel), sizes: kernel.sizes });
  }
  return literals.size > 0 ? { ...code, sizes: code.sizes.map((size) => literals.get(size) ?? size) } : code;
}

export function writeWithHeader(address: number, { id, bytes }: Code): void {
  const heap = getHeap();
  heap.words.set([id, bytes.length], address / 4);
  heap.bytes(address + HEADER_BYTES, bytes.length).set(bytes);
}

/**
 * Whether code starts with WebAssembly's magic number, as a native program's scalar kernels do. No machine code does.
 */
const isWasmModule = (bytes: Uint8Array): boolean => [0, 0x61, 0x73, 0x6d].every((byte, i) => bytes[i] === byte);

/** Copies kernels into one heap block, which is made executable if the engine is native. */
export function loadCode(codes: Iterable<Code>, engine: Engine): LoadedCode {
  const heap = getHeap();
  const offsets = new Map<number, number>();
  let size = 0;
  const distinct = new Map([...codes].map((code) => [code.id, code]));
  for (const code of distinct.values()) {
    offsets.set(code.id, size);
    size += Math.ceil((HEADER_BYTES + code.bytes.length) / 64) * 64;
  }
  const block = engine === 'native' ? heap.allocateCode(size) : heap.allocate(size, 'code');
  for (const code of distinct.values()) {
    const offset = offsets.get(code.id) as number;
    if (!isWasmModule(code.bytes)) heap.bytes(addressOf(block) + offset, code.bytes.length).set(code.bytes);
    else writeWithHeader(addressOf(block) + offset, code);
  }
  if (engine === 'native' && !heap.seal(addressOf(block), block.size)) {
    block.free();
    throw new HeddleError(
      'RESOURCE_EXHAUSTED',
      'The system refused more executable memory. Dispose of fused functions that are no longer needed.',
    );
  }
  return {
    addressOf: (code) => addressOf(block) + (offsets.get(code.id) as number),
    [Symbol.dispose]: () => (engine === 'native' ? heap.freeSealed(block) : block.free()),
  };
}
