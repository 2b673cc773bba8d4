import { HeddleError } from '@heddle/types';
import { indexOutOfRange } from '../interpreter/ops.js';
import type { HeapClient } from './heap-client.js';
import { FAULT_SIZE, frameTable, type KernelStep, type Program, type Quantity } from './program.js';

/** One run of a program, whose frame has its slots filled in. */
export interface Run {
  readonly program: Program;
  /** The address of the program's JSON in the heap, from which other threads read it. */
  readonly address: number;
  readonly frame: number;
  readonly threads: number;
  readonly signal?: AbortSignal;
}

/** The value of a quantity on the run that has this frame. */
export const readQuantity = (client: HeapClient, program: Program, frame: number, x: Quantity): number =>
  x >= 0 ? x : client.doubles[(frame + frameTable(program)) / 8 + ~x];

/** Throws if the step at `index`, which has just run, wrote an index that was out of range to the fault record. */
export function checkFault({ words, buffer }: HeapClient, { program, frame }: Run, index: number): void {
  const sizePlusOne = words[(frame + FAULT_SIZE) / 4];
  if (sizePlusOne === 0) return;
  const { faultsAs, origins } = program.steps[index] as KernelStep;
  throw indexOutOfRange(faultsAs, new BigInt64Array(buffer, frame, 1)[0], sizePlusOne - 1, origins);
}

export function abortError(name: string, signal: AbortSignal): HeddleError {
  return new HeddleError('ABORTED', `The run of ${name} was aborted.`, { cause: signal.reason });
}
