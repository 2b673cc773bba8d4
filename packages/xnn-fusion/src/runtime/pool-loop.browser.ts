// Shares a step's items among a browser's Web Workers. It takes the place of `pool-loop.ts` in the browser build.
import type { HeapClient } from './heap-client.js';
import type { ChainStep, KernelStep } from './program.js';
import { grainOf, runPart } from './run-part.js';
import { readQuantity, type Run } from './run.js';
import { ParallelLoop } from './web-parallel-loop.js';

/** Set in a Worker of the pool. Any other thread runs its steps alone. */
let loop: ParallelLoop | undefined;

export function joinPoolLoop(client: HeapClient, shared: SharedArrayBuffer): ParallelLoop {
  return (loop = new ParallelLoop(shared, (job, thread, begin, end) => {
    client.reach(job[3]);
    const program = client.programAt(job[0]);
    runPart(client, program, program.steps[job[1]], job[2], thread, begin, end);
  }));
}

/** Runs a step's items, on as many of `threads` as its estimated time justifies. */
export function runInParallel(
  client: HeapClient,
  { program, address, frame }: Run,
  index: number,
  threads: number,
): void {
  const step = program.steps[index] as KernelStep | ChainStep;
  const items = readQuantity(client, program, frame, step.items);
  const grain = grainOf(items, readQuantity(client, program, frame, step.cycles), threads);
  if (!loop || items <= grain) runPart(client, program, step, frame, 0, 0, items);
  else loop.lead([address, index, frame, client.buffer.byteLength], items, grain, threads);
}
