import { loadCode, newId } from './compile/code.js';
import { range } from './graph/shape.js';
import { at, KernelBuilder } from './ir/kernel-builder.js';
import { repeat } from './ir/loops.js';
import { clientOf } from './runtime/heap-client.js';
import { addressOf, getHeap } from './runtime/heap.js';
import { setArgument } from './runtime/program.js';
import { selectTarget, targets } from './targets/targets.js';

const TRIPS = 4096;
const ITEMS = 64;
const MEASURE_MS = 200;

/** The GFLOP/s that one thread reaches in a loop of independent multiply-adds: the most that any kernel could. */
export function measureFmaPeak(targetName?: string): number {
  const target = targets[selectTarget(targetName).name];
  const { lanes, registers } = target.machine;
  const k = new KernelBuilder(target.machine);
  // The operands come from memory and the totals go back to it, so that WebAssembly's optimiser can drop nothing.
  const data = k.argument(0);
  const factor = k.move(at(data));
  const totals = range(Math.min(registers - 2, 16)).map((i) => k.move(at(data, 64 * i)));
  repeat(k, TRIPS, () => totals.forEach((total) => k.fma(total, factor, factor, total)));
  totals.forEach((total, i) => k.store(at(data, 64 * i), total, { count: lanes, bytes: 4, stride: 4 }));

  const heap = getHeap();
  using block = heap.allocate(64 * (totals.length + 1), 'scratch');
  const args = addressOf(block);
  heap.bytes(args, block.size).fill(0);
  setArgument(heap.words, args, 0, args + 64);
  const kernel = { id: newId(), bytes: target.lower(k) };
  using code = loadCode([kernel], target.engine);
  const call = clientOf(heap.memory).caller(target.engine);

  let fastest = Infinity;
  for (const end = performance.now() + MEASURE_MS; performance.now() < end;) {
    const start = performance.now();
    call(code.addressOf(kernel), args, 0, ITEMS);
    fastest = Math.min(fastest, performance.now() - start);
  }
  return (2 * lanes * totals.length * TRIPS * ITEMS) / fastest / 1e6;
}
