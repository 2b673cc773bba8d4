// Runs a range of one step's items on this thread, and says how small such a range may be.
import { runBands } from './chain.js';
import type { HeapClient } from './heap-client.js';
import {
  frameArguments,
  GRAIN_CYCLES,
  type KernelStep,
  PARALLEL_CYCLES,
  type Program,
  type ProgramStep,
  slotOffset,
} from './program.js';
import { readQuantity } from './run.js';

/** The fewest items that a thread takes at a time. It is all of them if they are not worth sharing. */
export const grainOf = (items: number, cycles: number, threads: number): number =>
  threads === 1 || cycles < PARALLEL_CYCLES ? items : Math.ceil((items * GRAIN_CYCLES) / cycles);

/** Runs the items from `begin` up to `end` of a step whose arguments are set, with the scratch of this `thread`. */
export function runPart(
  client: HeapClient,
  program: Program,
  step: ProgramStep,
  frame: number,
  thread: number,
  begin: number,
  end: number,
): void {
  const call = client.caller(step.kind === 'kernel' ? step.engine : program.engine);
  if (step.kind === 'chain') return runBands(client, (frame + slotOffset(0)) / 8, step, call, thread, begin, end);
  const { code, workspaces, items } = step as KernelStep;
  const first = workspaces > 0 ? thread * readQuantity(client, program, frame, items) : 0;
  call(code, frame + frameArguments(program), first + begin, first + end);
}
