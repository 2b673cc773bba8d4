// Keeps a thread from ending while one of its workers is loading koffi. A thread that ends stops its workers, and
// stopping one in the middle of that load aborts the whole process.
//
// Each heap has two words: `LOADING` counts the threads that are loading koffi for it, and `CLOSED` says that its owner
// is ending. A loader adds itself to the count and then reads the flag. The owner sets the flag and then waits for the
// count to reach 0. One of them sees the other's write, so no load is under way once the owner goes on.
import { HeddleError } from '@heddle/types';
import { GATE_ADDRESS } from './fixed-addresses.js';

// Indices of the two words.
const LOADING = 0;
const CLOSED = 1;
/**
 * No wait is longer than this: a thread that died while loading would never lower the count, and a busy one may never
 * come.
 */
const TIMEOUT_MS = 2000;

const gateOf = (heap: ArrayBufferLike): Int32Array => new Int32Array(heap, GATE_ADDRESS, 2);

function waitUntil(gate: Int32Array, word: number, holds: (value: number) => boolean): void {
  const deadline = performance.now() + TIMEOUT_MS;
  for (
    let value = Atomics.load(gate, word);
    !holds(value) && performance.now() < deadline;
    value = Atomics.load(gate, word)
  ) {
    Atomics.wait(gate, word, value, deadline - performance.now());
  }
}

function count(gate: Int32Array, word: number, change: number): void {
  Atomics.add(gate, word, change);
  Atomics.notify(gate, word);
}

/** Calls `load` while the heap's owner is kept from ending. It throws if the owner is ending already. */
export function passGate<T>(heap: ArrayBufferLike, load: () => T): T {
  const gate = gateOf(heap);
  count(gate, LOADING, 1);
  try {
    if (Atomics.load(gate, CLOSED)) throw new HeddleError('ABORTED', 'The thread that owns the tensors is ending.');
    return load();
  } finally {
    count(gate, LOADING, -1);
  }
}

/** Refuses new loads, and waits for those under way. The heap's owner calls it when it exits. */
export function closeGate(heap: ArrayBufferLike): void {
  const gate = gateOf(heap);
  Atomics.store(gate, CLOSED, 1);
  waitUntil(gate, LOADING, (loading) => loading === 0);
}

/** A barrier: counts this thread in `arrived`, and blocks until that has reached `threads`. */
export function waitAtBarrier(arrived: Int32Array, threads: number): void {
  count(arrived, 0, 1);
  waitUntil(arrived, 0, (value) => value >= threads);
}
