// What the scheduler makes: *steps*, whose operands are *views* of *buffers*. Nothing here has an address yet.
import { bytesOf } from '@heddle/types';
import { type Dim, type Dims, times } from '../graph/dim.js';
import { denseStrides, type Layout } from '../graph/layout.js';
import type { Node } from '../graph/node.js';
import { bytesIn, checkFitsMemory, type SymbolicType } from '../graph/shape.js';
import type { ComputeOp } from '../interpreter/ops.js';
import type { Plan } from '../kernels/plans.js';

export interface ScratchBuffer {
  readonly kind: 'scratch';
  readonly bytes: Dim;
}

/** Memory that a program uses. `external` numbers the parameters, then the results. */
export type Buffer =
  | { readonly kind: 'external'; readonly index: number }
  /** The elements of a constant expression, evaluated when the program is loaded. */
  | { readonly kind: 'weights'; readonly node: Node }
  | ScratchBuffer;

/** A tensor's type, with an offset and strides in elements. */
export interface StridedType extends SymbolicType, Layout {}

/** A tensor in a buffer. Reshapes, transposes, slices and broadcasts are only other views of the same buffer. */
export interface View extends StridedType {
  readonly buffer: Buffer;
}

export function denseView(buffer: Buffer, { dtype, dims }: SymbolicType): View {
  return { buffer, dtype, dims, offset: 0, strides: denseStrides(dims) };
}

export function scratchView(type: SymbolicType): View {
  checkFitsMemory(type, 'An intermediate result');
  return denseView({ kind: 'scratch', bytes: bytesIn(type) }, type);
}

/** A view of the same buffer and element type, with another shape and layout. */
export function withLayout({ buffer, dtype }: View, dims: Dims, { offset, strides }: Layout): View {
  return { buffer, dtype, dims, offset, strides };
}

export const byteOffsetOf = ({ offset, dtype }: StridedType): Dim => times(offset, bytesOf(dtype));

/** Kernels that run band by band (`chains.ts`). A list of ranges has two entries for each band: a start and an end. */
export interface Chain {
  readonly kind: 'chain';
  readonly kernels: readonly Step[];
  readonly bands: number;
  /** For each kernel, the range of its items that each band needs. */
  readonly items: readonly (readonly number[])[];
  /**
   * The buffers that never exist whole: each one's offset in a thread's workspace, and the bytes of it that each band
   * needs.
   */
  readonly windows: readonly {
    readonly buffer: ScratchBuffer;
    readonly offset: number;
    readonly bytes: readonly number[];
  }[];
  readonly threads: number;
  readonly threadBytes: number;
}

/**
 * The steps between a `loop` and its `repeat` run once for each trip. The operands of both are the count of trips, and
 * then the condition if there is one.
 */
interface LoopMark {
  readonly kind: 'loop' | 'repeat';
  readonly limit: Dim;
}

/** One kernel, a chain of them, one op for the interpreter, or an end of a loop. */
export interface Step {
  readonly work: Plan | Chain | LoopMark | { readonly kind: 'interpret'; readonly op: ComputeOp };
  /**
   * For a kernel, its address arguments. For a chain, its workspaces and then its kernels' operands that have no
   * window. For an interpreted op, its inputs and then its output.
   */
  readonly operands: readonly View[];
  /** The nodes that it computes, from which it gets its name. */
  readonly nodes: readonly Node[];
  readonly flops: Dim;
  /** A rough time on one thread, which decides whether it is shared among threads. */
  readonly cycles: Dim;
  /** Set on a copy to memory that earlier steps may read: a loop's state, or a result that lies over a parameter. */
  readonly overwrites?: boolean;
  /** Set on a step of an unrolled layer, whose `nodes` are the last layer's. It maps their names to this layer's. */
  readonly rename?: (origin: string) => string;
}

export const isLoopMark = (work: Step['work']): work is LoopMark => work.kind === 'loop' || work.kind === 'repeat';

/** Whether a view is dense along its last axis. */
export const hasWholeRows = ({ dims, strides }: View): boolean => strides.at(-1) === 1 || dims.at(-1) === 1;
