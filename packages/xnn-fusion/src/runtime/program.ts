// What the runtime runs. It is plain data, so a worker gets it as JSON through the heap.
import type { DataType } from '@heddle/types';
import type { ComputeOp } from '../interpreter/ops.js';

export type Engine = 'native' | 'wasm';

/** An operand's address is the base in its slot plus its offset. The parameters and then the results follow these. */
export const Slot = { absolute: 0, below: 1, scratch: 2, firstExternal: 3 } as const;

/** The base in `Slot.below`, for weights that lie before the heap. No process has an address this far from another. */
export const BELOW_HEAP = -(2 ** 48);

/** A number that is not negative, or `~i` for entry `i` of the table that holds the sizes of one run. */
export type Quantity = number;

/** The value of a quantity, given the table of one run's sizes. */
export const valueIn = (table: readonly number[], x: Quantity): number => (x < 0 ? table[~x] : x);

/** Any number, or a quantity in a list of one. */
export type SignedQuantity = number | readonly [Quantity];

interface StepBase {
  /** Slot and byte offset of each operand, in turn. */
  readonly operands: readonly Quantity[];
  readonly name: string;
  /** The names that the user gave to what it computes. */
  readonly origins: string;
  readonly flops: Quantity;
  readonly bytes: Quantity;
}

interface SharedStep extends StepBase {
  readonly items: Quantity;
  /** A rough time on one thread. */
  readonly cycles: Quantity;
}

export interface KernelStep extends SharedStep {
  readonly kind: 'kernel';
  /** The address of native code, or of a WebAssembly module's header. */
  readonly code: number;
  /** Which of the two it is. A native program's scalar kernels are WebAssembly. */
  readonly engine: Engine;
  /** Its last arguments. */
  readonly sizes: readonly Quantity[];
  /** Unless it is empty, the kernel takes the address of the fault record after its operands, and errors have this name. */
  readonly faultsAs: string;
  /** Unless it is 0, it has a workspace for each of so many threads. Thread `t` adds `t` times `items` to its items' numbers. */
  readonly workspaces: number;
}

/** Its items are bands, and its one operand is the threads' workspaces. Ranges are a start and an end for each band, in turn. */
export interface ChainStep extends SharedStep {
  readonly kind: 'chain';
  readonly threads: number;
  readonly threadBytes: number;
  /** The code that slides a window. */
  readonly slide: number;
  readonly windows: readonly { readonly offset: number; readonly bytes: readonly number[] }[];
  /** Among a link's operands, the slot `~i` stands for window `i`. */
  readonly kernels: readonly {
    readonly code: number;
    readonly operands: readonly number[];
    readonly items: readonly number[];
    /** Its last arguments. */
    readonly literals: readonly number[];
  }[];
}

export interface InterpretedStep extends StepBase {
  readonly kind: 'interpreted';
  readonly op: ComputeOp;
  /** The operands, with the output last. */
  readonly types: readonly {
    readonly dtype: DataType;
    readonly shape: readonly SignedQuantity[];
    readonly strides: readonly SignedQuantity[];
  }[];
  /** Those of a `sizes` op. */
  readonly values?: readonly SignedQuantity[];
}

/** An end of a loop. Its operands are the i32 count of trips and, if there is one, the flag that lets the loop go on. */
export interface LoopStep extends StepBase {
  readonly kind: 'loop' | 'repeat';
  readonly limit: Quantity;
  /** The position of the other end. */
  readonly partner: number;
}

export type ProgramStep = KernelStep | ChainStep | InterpretedStep | LoopStep;

export interface Program {
  readonly name: string;
  /** The name of its instruction set, for profiles. */
  readonly target: string;
  readonly engine: Engine;
  readonly steps: readonly ProgramStep[];
  /** Where the native runner finds the steps. It is 0 on WebAssembly. */
  readonly stepTable: number;
  /** The most threads that its scratch has room for. */
  readonly mostThreads: number;
  readonly slots: number;
  readonly tableLength: number;
  readonly mostArguments: number;
  readonly scratchBytes: Quantity;
  /** A rough time on one thread. */
  readonly cycles: Quantity;
}

/** A kernel shorter than this is not worth a fork and a join, nor moving its data to another core's cache. */
export const PARALLEL_CYCLES = 24_000;

/** A program of fewer cycles, under a millisecond, runs on the caller: the way to a worker and back would add a third. */
export const SHORT_CYCLES = 2.5e6;

/** Words before a WebAssembly module or a program's JSON: an id that is never reused, and the length in bytes. */
export const HEADER_BYTES = 8;

const inLines = (bytes: number): number => Math.ceil(bytes / 64) * 64;

/** The least work that one thread takes from another. */
export const GRAIN_CYCLES = 3_000;

/** Byte offsets in the block that one execution owns. The fault record comes first. Slots and sizes are doubles. */
export const FAULT_SIZE = 8;
export const slotOffset = (slot: number): number => 16 + 8 * slot;
export const frameTable = ({ slots }: Program): number => inLines(slotOffset(slots));
export const frameArguments = (program: Program): number => frameTable(program) + inLines(8 * program.tableLength);
export const frameControl = (program: Program): number => frameArguments(program) + inLines(8 * program.mostArguments);
/** The native runner's control block has four lines, and one for each thread. */
export const frameScratch = (program: Program): number => frameControl(program) + 64 * (4 + program.mostThreads);

/** Byte offsets in a thread's workspace of a chain. */
export const CHAIN_ARGUMENTS = 8;
export const chainHeaderBytes = (count: number): number => inLines(CHAIN_ARGUMENTS + 8 * count);
/** What one item of the slide kernel moves. */
export const SLIDE_BYTES = 512;

/** An argument is 64-bit and signed, because a buffer of which only a window exists may start before the heap does. */
export function setArgument(words: Uint32Array, args: number, position: number, address: number): void {
  const at = (args >>> 2) + 2 * position;
  words[at] = address;
  words[at + 1] = Math.floor(address / 2 ** 32);
}
