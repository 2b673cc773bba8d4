// How the heap gets its memory in a browser: it starts small, and grows. It is shared on every page, also on one that may
// not hand it to a Worker, because growing memory that is not shared would empty every view of it.
import { HeddleError } from '@heddle/types';
import type * as Node from './reservation.js';
import { FEWEST_PAGES, MOST_PAGES, WASM_PAGE } from './wasm-pages.js';

/** A phone may refuse the address space for the largest heap. */
function reserve(maximum: number): Node.Reservation {
  try {
    return { memory: new WebAssembly.Memory({ initial: 1, maximum, shared: true }), capacity: maximum * WASM_PAGE };
  } catch (cause) {
    if (maximum >= 2 * FEWEST_PAGES) return reserve(maximum >> 1);
    throw new HeddleError('RESOURCE_EXHAUSTED', 'The browser refused the memory for the tensor heap.', { cause });
  }
}

/** The smallest module: the magic number and the version. */
const EMPTY_MODULE = Uint8Array.of(0, 97, 115, 109, 1, 0, 0, 0);

/** Kernels are compiled when they first run, and on any thread. This tells the caller early that none could be. */
function checkCompiling(): void {
  try {
    new WebAssembly.Module(EMPTY_MODULE);
  } catch (cause) {
    const advice = "Add 'wasm-unsafe-eval' to the script-src of its Content-Security-Policy.";
    throw new HeddleError('UNAVAILABLE', `This page may not compile WebAssembly. ${advice}`, { cause });
  }
}

export const reserveHeap: typeof Node.reserveHeap = () => {
  checkCompiling();
  return reserve(MOST_PAGES);
};

export const explainCapacity: typeof Node.explainCapacity = () => 'The browser gives it no more.';

export const makeBallast: typeof Node.makeBallast = (bytes) => new ArrayBuffer(bytes);
