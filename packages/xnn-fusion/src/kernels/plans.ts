// A plan is plain data that records every decision about one kernel; the emit functions only follow it. It names no
// buffer, so layers of one shape share their code. Strides are in bytes, and list the operands in argument order.
import type { DataType } from '@heddle/types';
import type { Axis } from '../graph/layout.js';
import type { MapFn } from '../graph/map-fns.js';
import type { ReduceFn, Window } from '../graph/node.js';
import type { BlockAxis, Side, Stage } from '../graph/winograd.js';

/** One value of a fused expression. `args` are the positions of earlier terms. */
export type Term =
  | { readonly kind: 'load'; readonly operand: number }
  | { readonly kind: 'literal'; readonly bits: number }
  /** The result of a tile kernel's core. */
  | { readonly kind: 'core' }
  | {
      readonly kind: 'map';
      readonly fn: MapFn;
      readonly from: DataType;
      readonly to: DataType;
      readonly args: readonly number[];
    }
  | { readonly kind: 'fma'; readonly args: readonly number[] }
  | { readonly kind: 'reduce'; readonly fn: ReduceFn; readonly dtype: DataType; readonly args: readonly number[] };

export interface Store {
  readonly term: number;
  readonly operand: number;
}

export interface Expression {
  readonly operands: readonly DataType[];
  readonly terms: readonly Term[];
  readonly stores: readonly Store[];
}

/** One sweep over the reduced axes. */
export interface Phase {
  /** Terms that stay the same through the sweep, and are computed before it. */
  readonly hoisted: readonly number[];
  readonly reductions: readonly number[];
  readonly stores: readonly Store[];
}

/** Elementwise work with any reductions over one set of axes. `stores` are the reduced results. */
export interface MapPlan extends Expression {
  readonly kind: 'map';
  readonly kept: readonly Axis[];
  readonly reduced: readonly Axis[];
  /** The axis along the lanes. It is in neither list, and lies inside the one that it belongs to. */
  readonly vector: Axis;
  readonly reducesVector: boolean;
  /** Vectors in one trip of the vector axis's loop. */
  readonly unroll: number;
  /** An item is one position of the kept axes before `split`, and `block` steps of that one. Past `kept`, the vector axis. */
  readonly split: number;
  readonly block: number;
  readonly phases: readonly Phase[];
}

/** `contract` sums over input channels too; the others keep each channel to itself. */
export type Core = 'contract' | 'depthwise' | 'max' | 'sum';

/**
 * A dot, convolution or pooling, and the elementwise work after it. The output is [...outer, lines, rows, columns]:
 * for an image, [batch, height, width, channels]. Operand 0 is the input, and operand 1 the weights.
 */
export interface TilePlan extends Expression {
  readonly kind: 'tile';
  readonly core: Core;
  readonly dtype: 'f32' | 'i32';
  readonly outer: readonly Axis[];
  readonly lines: Axis;
  readonly rows: Axis;
  readonly columns: Axis;
  readonly window: Window;
  /** How many input channels `contract` sums over. */
  readonly depth: number;
  readonly input: {
    readonly lines: number;
    readonly rows: number;
    readonly lineStride: number;
    readonly rowStride: number;
    readonly depthStride: number;
  };
  /** Weights lie in panels of `panel` columns, and in each by tap and then by depth. */
  readonly weights: { readonly panel: number; readonly panelStride: number; readonly depthStride: number };
  /** An operand that the accumulators start from, in place of zero. */
  readonly initial: number | undefined;
  /** The accumulators that stay in registers. */
  readonly tile: { readonly rows: number; readonly vectors: number };
  /** The tiles of one item. */
  readonly item: { readonly rowTiles: number; readonly columnTiles: number };
  /** Whether all rows pass by one block of weights before the next, which is then prefetched. */
  readonly columnsFirst: boolean;
  /** Whether a tile prefetches the next one's input, which follows its own without a gap. */
  readonly prefetchesRows: boolean;
}

/** The blocks along one spatial axis. */
export interface BlockLoop extends Axis {
  /** The strides from position to position in a block. */
  readonly positions: readonly number[];
  readonly axis: BlockAxis;
  /** How operand 0 lies, and how the others do. */
  readonly source: Side;
  readonly target: Side;
}

/** A Winograd transform of operand 0, and the elementwise work after it. */
export interface BlockPlan extends Expression {
  readonly kind: 'blocks';
  readonly stage: Stage;
  readonly batch: Axis;
  readonly loops: readonly [down: BlockLoop, across: BlockLoop];
  readonly channels: Axis;
}

/** Copies 32-bit elements from operand 0, which is dense along `read`, to operand 1, which is dense along `written`. */
export interface TransposePlan {
  readonly kind: 'transpose';
  readonly outer: readonly Axis[];
  readonly read: Axis;
  readonly written: Axis;
}

/** Copies runs of bytes that indices pick. The operands are the table, the indices, the output and the fault record. */
export interface GatherPlan {
  readonly kind: 'gather';
  readonly outer: number;
  /** The size of the axis that is picked from. */
  readonly size: number;
  readonly count: number;
  readonly runBytes: number;
  readonly indexBytes: number;
  /** Indices in one item. */
  readonly block: number;
}

/** Moves bytes to a lower address, a fixed number for each item. Its caller counts the items, and runs them in order. */
interface SlidePlan {
  readonly kind: 'slide';
}

/** The kernels that end in a fused expression. */
export type FusedPlan = MapPlan | TilePlan | BlockPlan;

export type Plan = FusedPlan | TransposePlan | GatherPlan | SlidePlan;

export const argsOf = (term: Term): readonly number[] => ('args' in term ? term.args : []);
