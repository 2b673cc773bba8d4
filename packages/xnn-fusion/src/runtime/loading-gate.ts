// Stopping a thread while koffi sets itself up in it aborts the whole process, and a thread stops its workers when it
// ends. So a heap has two words: how many threads are loading koffi for it, and whether its owner is ending. A thread
// counts itself in and then reads the flag; the owner sets the flag and then waits for the count to reach 0. One of
// them sees the other's write, so no load is under way once the owner has gone on.
import { HeddleError } from '@heddle/types';
import { GATE_ADDRESS } from './fixed-addresses.js';

const LOADING = 0;
const CLOSED = 1;
/** A thread that died inside would keep the count up for ever, and a busy one may never come. */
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
