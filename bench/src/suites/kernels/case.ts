import type { Shape } from '@heddle/types';
import type { Built, Explanation, Subgraph, Value } from '@heddle/xnn-fusion';
import { type Floats, sizeOf } from '../../harness/layout.js';
import { randomFloats } from '../../harness/random.js';
import type * as operators from '../../xnnpack/operators.js';
import type { OnnxNode } from './onnx-model.js';

/** An input, in Heddle's layout. */
export interface CaseInput {
  readonly shape: Shape;
  /** Whether engines may pack it before the timing. */
  readonly constant?: boolean;
  /** The order of its axes for ONNX, if that differs. */
  readonly onnxOrder?: readonly number[];
}

/** How many kernels Heddle compiled a case to, and the memory that they need. */
export type Footprint = Pick<Explanation, 'weightBytes' | 'scratchBytes'> & { readonly kernels: number };

/** Something to time beside a case that is not a peer: a pass over that many bytes, or Heddle without `useSlinky`. */
type Baseline = { readonly kind: 'copy' | 'read'; readonly bytes: number } | { readonly kind: 'unfused' };

/** The figures of one row. Times are in milliseconds, and are missing for what did not run. */
export interface Figures {
  readonly ms: number;
  readonly onnxMs?: number;
  readonly xnnpackMs?: number;
  readonly baselineMs?: number;
  /** The rate reached, as a share of the CPU's peak rate of fused multiply-adds. */
  readonly share?: number;
  readonly footprint: Footprint;
  readonly baselineFootprint?: Footprint;
}

/** A goal's wording, and whether the figures meet it. It gives nothing if a figure that it needs is missing. */
export type Goal = (figures: Figures) => { readonly text: string; readonly met: boolean } | undefined;

/** One piece of work, as each engine is given it. */
export interface KernelCase {
  readonly name: string;
  readonly operands: readonly CaseInput[];
  readonly flops?: number;
  build(g: Subgraph, ...operands: Value[]): Built;
  /** Input `i` is named `x<i>`, and result `i` is named `y<i>`. */
  readonly onnx: readonly OnnxNode[];
  xnnpack?(xnn: typeof operators, ...operands: Floats[]): operators.Operator;
  readonly baseline?: Baseline;
  readonly goals: readonly Goal[];
  /** A case without these does not run on WebAssembly. */
  readonly wasmGoals?: readonly Goal[];
}

/** The same elements in every process. */
export const operandsOf = ({ operands }: KernelCase): Floats[] =>
  operands.map(({ shape }, i) => ({ dtype: 'f32', shape, data: randomFloats(sizeOf(shape), i + 1) }));
