// How the heap gets its memory. It is reserved whole and never grown, because growth races with the threads that use it;
// untouched pages cost nothing.
import { HeddleError } from '@heddle/types';
import { closeGate } from './loading-gate.js';
import { FEWEST_PAGES, MOST_PAGES, WASM_PAGE } from './wasm-pages.js';

export interface Reservation {
  readonly memory: WebAssembly.Memory;
  /** The bytes to which the memory can grow. */
  readonly capacity: number;
}

function configuredPages(): number {
  const setting = process.env.HEDDLE_HEAP_BYTES;
  if (!setting) return MOST_PAGES;
  const pages = Math.floor(Number(setting) / WASM_PAGE);
  if (pages >= FEWEST_PAGES) return Math.min(pages, MOST_PAGES);
  throw new HeddleError(
    'INVALID_ARGUMENT',
    `HEDDLE_HEAP_BYTES is "${setting}". Give a number of bytes, at least ${FEWEST_PAGES * WASM_PAGE}.`,
  );
}

function reserve(pages: number): WebAssembly.Memory {
  try {
    return new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
  } catch (cause) {
    if (pages >= 2 * FEWEST_PAGES) return reserve(pages >> 1);
    throw new HeddleError(
      'RESOURCE_EXHAUSTED',
      'The system refused the address space for the tensor heap. Node.js reserves 10 GiB of it for each WebAssembly ' +
        'memory, however small, on top of what it needs itself. Raise the limit on virtual memory (`ulimit -v`), or ' +
        'start Node.js with --disable-wasm-trap-handler, which reserves only the size of the heap.',
      { cause },
    );
  }
}

export function reserveHeap(): Reservation {
  const memory = reserve(configuredPages());
  process.once('exit', () => closeGate(memory.buffer));
  return { memory, capacity: memory.buffer.byteLength };
}

/** Tells a user whose heap is full why it is no larger. */
export function explainCapacity(capacity: number): string {
  const pages = capacity / WASM_PAGE;
  if (pages === MOST_PAGES) return 'That is the most that one thread can have: give large models a Worker each.';
  return pages === configuredPages()
    ? 'HEDDLE_HEAP_BYTES sets that limit: raise it, or leave it unset for 4096 MiB.'
    : 'The system refused to reserve more: raise the limit on virtual memory (`ulimit -v`).';
}

/** Memory that is never touched, and so costs nothing, but which makes the garbage collector run sooner. */
export const makeBallast = (bytes: number): object => Buffer.allocUnsafeSlow(bytes);
