// What the runtime runs. It is plain data, so a worker gets it as JSON through the heap.
import type { TensorType } from '@heddle/types';
import type { Layout } from '../graph/layout.js';
import type { ComputeOp } from '../interpreter/ops.js';

export type Engine = 'native' | 'wasm';

/** An operand's address is the base in its slot plus its offset. The parameters and then the results follow these. */
export const Slot = { absolute: 0, scratch: 1, firstExternal: 2 } as const;

interface StepBase {
  /** Slot and byte offset of each operand, in turn. */
  readonly operands: readonly number[];
  readonly name: string;
  /** The names that the user gave to what it computes. */
  readonly origins: string;
  readonly flops: number;
  readonly bytes: number;
}

export interface KernelStep extends StepBase {
  readonly kind: 'kernel';
  /** The address of native code, or of a WebAssembly module's header. */
  readonly code: number;
  readonly items: number;
  /** The fewest items worth handing to another thread. */
  readonly grain: number;
  /** Whether it takes the address of the fault record as one more argument. */
  readonly canFault: boolean;
}

export interface InterpretedStep extends StepBase {
  readonly kind: 'interpreted';
  readonly op: ComputeOp;
  /** The operands, with the output last. */
  readonly types: readonly (TensorType & Pick<Layout, 'strides'>)[];
}

export type ProgramStep = KernelStep | InterpretedStep;

export interface Program {
  readonly name: string;
  readonly engine: Engine;
  readonly steps: readonly ProgramStep[];
  readonly slots: number;
  readonly mostOperands: number;
  readonly scratchBytes: number;
  /** A rough time on one thread. */
  readonly cycles: number;
}

/** Words before a WebAssembly module or a program's JSON: an id that is never reused, and the length in bytes. */
export const HEADER_BYTES = 8;

/** Byte offsets in the block that one execution owns: the fault record, the slots, a kernel's arguments and the scratch. */
export function frameLayout({ slots, mostOperands }: Pick<Program, 'slots' | 'mostOperands'>) {
  const inLines = (words: number): number => Math.ceil(words / 16) * 64;
  const args = inLines(4 + slots);
  return { fault: 0, slots: 16, args, scratch: args + inLines(mostOperands + 1) };
}
