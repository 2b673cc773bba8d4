import { bytesOf } from '@heddle/types';
import { type Dim, type Dims, times } from '../graph/dim.js';
import { denseStrides, type Layout } from '../graph/layout.js';
import { is, type Node } from '../graph/node.js';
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

/** A tensor, and where its elements lie from the start of some memory. */
export interface StridedType extends SymbolicType, Layout {}

/** A tensor that lies in a buffer. */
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

/** The same memory as another tensor. */
export function withLayout({ buffer, dtype }: View, dims: Dims, { offset, strides }: Layout): View {
  return { buffer, dtype, dims, offset, strides };
}

export const byteOffsetOf = ({ offset, dtype }: StridedType): Dim => times(offset, bytesOf(dtype));

/** Kernels that run band by band. Ranges are a start and an end for each band, in turn. */
export interface Chain {
  readonly kind: 'chain';
  readonly kernels: readonly Step[];
  readonly bands: number;
  /** The ranges of items that each link must have run. */
  readonly items: readonly (readonly number[])[];
  /** The buffers that never exist whole: where in a thread's workspace each one's window is, and the ranges that it holds. */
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
  /** A kernel's arguments; a chain's workspaces and then all outside its windows; or the op's inputs and then its output. */
  readonly operands: readonly View[];
  /** What it computes, for its name. */
  readonly nodes: readonly Node[];
  readonly flops: Dim;
  /** A rough time on one thread, to tell what is worth sharing out. */
  readonly cycles: Dim;
  /** Set if its nodes are another layer's. It gives this layer's name for each of theirs. */
  readonly rename?: (origin: string) => string;
}

export const isLoopMark = (work: Step['work']): work is LoopMark => work.kind === 'loop' || work.kind === 'repeat';

export const hasWholeRows = ({ dims, strides }: View): boolean => strides.at(-1) === 1 || dims.at(-1) === 1;
