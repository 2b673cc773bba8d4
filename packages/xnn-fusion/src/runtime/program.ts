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

interface SharedStep extends StepBase {
  readonly items: number;
  /** The fewest items worth handing to another thread. */
  readonly grain: number;
}

export interface KernelStep extends SharedStep {
  readonly kind: 'kernel';
  /** The address of native code, or of a WebAssembly module's header. */
  readonly code: number;
  /** Whether it takes the address of the fault record as one more argument. */
  readonly canFault: boolean;
}

/** Its items are bands, and its one operand is the threads' areas. Ranges are a start and an end for each band, in turn. */
export interface ChainStep extends SharedStep {
  readonly kind: 'chain';
  readonly threads: number;
  readonly threadBytes: number;
  /** The code that slides a window. */
  readonly slide: number;
  readonly windows: readonly { readonly offset: number; readonly bytes: readonly number[] }[];
  /** Among a link's operands, the slot `~i` stands for window `i`. */
  readonly links: readonly {
    readonly code: number;
    readonly operands: readonly number[];
    readonly items: readonly number[];
  }[];
}

export interface InterpretedStep extends StepBase {
  readonly kind: 'interpreted';
  readonly op: ComputeOp;
  /** The operands, with the output last. */
  readonly types: readonly (TensorType & Pick<Layout, 'strides'>)[];
}

export type ProgramStep = KernelStep | ChainStep | InterpretedStep;

export interface Program {
  readonly name: string;
  readonly engine: Engine;
  readonly steps: readonly ProgramStep[];
  readonly slots: number;
  readonly mostOperands: number;
  readonly scratchBytes: number;
  /** A rough time on one thread. */
  readonly cycles: number;
  /** Whether any step is worth sharing among threads. */
  readonly isParallel: boolean;
}

/** Words before a WebAssembly module or a program's JSON: an id that is never reused, and the length in bytes. */
export const HEADER_BYTES = 8;

const inLines = (bytes: number): number => Math.ceil(bytes / 64) * 64;

/** Byte offsets in the block that one execution owns. The fault record comes first, and the slots at `FRAME_SLOTS`. */
export const FRAME_SLOTS = 16;
export const frameArguments = ({ slots }: Program): number => inLines(FRAME_SLOTS + 4 * slots);
export const frameScratch = (program: Program): number =>
  frameArguments(program) + inLines(8 * (program.mostOperands + 1));

/** Byte offsets in a thread's area of a chain. */
export const CHAIN_ARGUMENTS = 8;
export const chainHeaderBytes = (operands: number): number => inLines(CHAIN_ARGUMENTS + 8 * operands);
/** What one item of the slide kernel moves. */
export const SLIDE_BYTES = 512;

/** An argument is 64-bit and signed, because a buffer of which only a window exists may start before the heap does. */
export function setArgument(words: Uint32Array, args: number, position: number, address: number): void {
  const at = (args >>> 2) + 2 * position;
  words[at] = address;
  words[at + 1] = address < 0 ? -1 : 0;
}
