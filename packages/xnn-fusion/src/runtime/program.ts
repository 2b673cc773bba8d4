// A *program* is what the runtime runs: a list of steps whose code and weights have addresses in the heap. It is plain
// data, so a worker gets it as JSON through the heap. `compile/link.ts` makes it.
import type { DataType } from '@heddle/types';
import type { ComputeOp } from '../interpreter/ops.js';

/** How a kernel's code is run: as machine code, or as a WebAssembly module. */
export type Engine = 'native' | 'wasm';

/**
 * A run's frame has a table of base addresses, the *slots*. An operand's address is the base in its slot plus an
 * offset. `absolute` holds 0, and `scratch` the start of the arena. The parameters and then the results start at
 * `firstExternal`.
 */
export const Slot = { absolute: 0, below: 1, scratch: 2, firstExternal: 3 } as const;

/**
 * The base in `Slot.below`. Offsets cannot be negative, so weights at a lower address than the heap count from here. No
 * two addresses of a process are this far apart.
 */
export const BELOW_HEAP = -(2 ** 48);

/**
 * A number that may change from run to run. If it is not negative, it is the number itself. `~i` stands for entry `i`
 * of the run's table of sizes.
 */
export type Quantity = number;

/** The value of a quantity, given the table of one run's sizes. */
export const valueIn = (table: readonly number[], x: Quantity): number => (x < 0 ? table[~x] : x);

/**
 * A number that may be negative and so cannot be told from a `Quantity`: a plain number, or a quantity in a list of
 * one.
 */
export type SignedQuantity = number | readonly [Quantity];

interface StepBase {
  /** Two entries for each operand: its slot, and its byte offset from that slot's base. */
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
  /**
   * Whether `code` is native or WebAssembly. It can differ from the program's, since scalar kernels are always
   * WebAssembly.
   */
  readonly engine: Engine;
  /** The numbers that the kernel takes as its last arguments, after the addresses. */
  readonly sizes: readonly Quantity[];
  /**
   * For a kernel that checks indices, the name of its op in errors, and otherwise empty. Such a kernel takes the
   * address of the frame's fault record after its operands, and writes a bad index there.
   */
  readonly faultsAs: string;
  /**
   * How many threads it has a workspace for, or 0 if it needs none. To tell the kernel which workspace to use, thread
   * `t` adds `t * items` to the numbers of its items.
   */
  readonly workspaces: number;
}

/**
 * A chain (`schedule/chains.ts`). Its items are its bands, and its one operand holds the threads' workspaces. A
 * window's `bytes` and a kernel's `items` have two entries for each band: the start and the end of the range that the
 * band needs.
 */
export interface ChainStep extends SharedStep {
  readonly kind: 'chain';
  readonly threads: number;
  readonly threadBytes: number;
  /** The code that slides a window. */
  readonly slide: number;
  readonly windows: readonly { readonly offset: number; readonly bytes: readonly number[] }[];
  /** The kernels, in order. Among their operands, the slot `~i` stands for window `i`. */
  readonly kernels: readonly {
    readonly code: number;
    readonly operands: readonly number[];
    readonly items: readonly number[];
    /** The numbers that the kernel takes as its last arguments, after the addresses. */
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
  /** For a `sizes` op, the sizes that it writes. */
  readonly values?: readonly SignedQuantity[];
}

/**
 * The start (`loop`) or the end (`repeat`) of a loop. Its operands are the i32 count of trips so far and, if the loop
 * has a condition, the bool that must be true for another trip.
 */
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
  /** The address of the steps in the native runner's form (`step-table.ts`). It is 0 on WebAssembly. */
  readonly stepTable: number;
  /** The most threads that may run it. Its scratch has workspaces for so many. */
  readonly mostThreads: number;
  readonly slots: number;
  readonly tableLength: number;
  readonly mostArguments: number;
  readonly scratchBytes: Quantity;
  /** A rough time on one thread. */
  readonly cycles: Quantity;
}

/**
 * A kernel of fewer cycles runs on one thread. Sharing it would not repay the fork, the join and the traffic between
 * caches.
 */
export const PARALLEL_CYCLES = 24_000;

/** A program of fewer cycles, under a millisecond, runs on the caller: the way to a worker and back would add a third. */
export const SHORT_CYCLES = 2.5e6;

/** Words before a WebAssembly module or a program's JSON: an id that is never reused, and the length in bytes. */
export const HEADER_BYTES = 8;

const inLines = (bytes: number): number => Math.ceil(bytes / 64) * 64;

/** The fewest cycles of work that a thread claims at a time. */
export const GRAIN_CYCLES = 3_000;

/**
 * The rest of this file lays out a run's *frame*, in bytes. In order, it has the fault record, the slots, the table of
 * sizes, the current kernel's arguments, the native runner's control block, and the scratch. Slots and sizes are
 * doubles. The fault record is a bad index as an i64 and then, at this offset, the size of its axis plus one, which is
 * 0 if there was no fault.
 */
export const FAULT_SIZE = 8;
export const slotOffset = (slot: number): number => 16 + 8 * slot;
export const frameTable = ({ slots }: Program): number => inLines(slotOffset(slots));
export const frameArguments = (program: Program): number => frameTable(program) + inLines(8 * program.tableLength);
export const frameControl = (program: Program): number => frameArguments(program) + inLines(8 * program.mostArguments);
/** The native runner's control block has four lines, and one for each thread. */
export const frameScratch = (program: Program): number => frameControl(program) + 64 * (4 + program.mostThreads);

/**
 * Where a kernel's arguments start in a thread's workspace of a chain. The number of its next band comes before them.
 */
export const CHAIN_ARGUMENTS = 8;
export const chainHeaderBytes = (count: number): number => inLines(CHAIN_ARGUMENTS + 8 * count);
/** What one item of the slide kernel moves. */
export const SLIDE_BYTES = 512;

/**
 * Writes one argument of a kernel. Arguments are signed and 64-bit, because the start of a buffer that exists only as a
 * window may fall before the start of the heap.
 */
export function setArgument(words: Uint32Array, args: number, position: number, address: number): void {
  const at = (args >>> 2) + 2 * position;
  words[at] = address;
  words[at + 1] = Math.floor(address / 2 ** 32);
}
