// A plan is plain data that records every decision about one kernel; the emit functions only follow it. It names no
// buffer, so layers of one shape share their code. Strides are in bytes, and list the operands in argument order.
// Sizes and strides may be symbolic. The kernel then reads them as arguments, and serves all their values.
import type { DataType } from '@heddle/types';
import type { Dim } from '../graph/dim.js';
import type { Axis } from '../graph/layout.js';
import type { MapFn } from '../graph/map-fns.js';
import type { OpOf, ReduceFn, Window } from '../graph/ops.js';
import type { FormatName, Packing } from '../graph/packing.js';
import type { Side, Stage, WinogradAxis } from '../graph/winograd.js';
import type { CacheLevel } from '../ir/instructions.js';
import type { PanelLayout } from './formats.js';
import type { SearchPlan } from './search-plans.js';

/** One value of a fused expression. `args` are the positions of earlier terms. */
export type Term =
  | { readonly kind: 'load'; readonly operand: number }
  /**
   * A gather: a load whose address is moved by `stride` times an i32 index, which is read from the operand `indices`.
   */
  | { readonly kind: 'lookUp'; readonly operand: number; readonly indices: number; readonly stride: Dim }
  | { readonly kind: 'literal'; readonly bits: number }
  | { readonly kind: 'size'; readonly value: Dim; readonly dtype: DataType }
  /** The value that the epilogue starts from: the accumulator of a tile, or the result of a transform or a product. */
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

/**
 * Fused elementwise work, as a list of terms in which each follows those that it reads. `operands` gives each one's
 * type.
 */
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
export interface MapPlan<D extends Dim = Dim> extends Expression {
  readonly kind: 'map';
  /** Set if it takes one element at a time, because no vector has its types or its functions. */
  readonly isScalar?: boolean;
  readonly kept: readonly Axis<D>[];
  readonly reduced: readonly Axis<D>[];
  /**
   * The axis along the lanes. It is in neither list, and is the innermost kept loop, or reduced loop if
   * `reducesVector`.
   */
  readonly vector: Axis<D>;
  readonly reducesVector: boolean;
  /** Vectors in one trip of the vector axis's loop. */
  readonly unroll: number;
  /**
   * An item is one position of each kept axis before `split`, and `strip` positions of that axis. If `split` is past
   * the last kept axis, it is `strip` trips along the vector axis.
   */
  readonly split: number;
  readonly strip: number;
  readonly phases: readonly Phase[];
  /**
   * Whether an output may hold unfinished values while an item runs, so that two threads must not run one item at once.
   * It is set for every kernel of several phases: a softmax, for one, keeps its exponentials in its output between two.
   */
  readonly maySpill: boolean;
}

/**
 * What a tile kernel accumulates. `contract` sums products over the input channels, as a dot or a convolution does. The
 * others keep each channel apart: a depthwise convolution, and two poolings.
 */
export type Core = 'contract' | 'depthwise' | 'max' | 'sum';

/**
 * A dot, convolution or pooling, and the elementwise work after it. The output is [...outer, lines, rows, columns]:
 * for an image, [batch, height, width, channels]. Operand 0 is the input, and operand 1 the weights.
 */
export interface TilePlan<D extends Dim = Dim> extends Expression {
  readonly kind: 'tile';
  readonly core: Core;
  readonly dtype: 'f32' | 'i32';
  readonly outer: readonly Axis<D>[];
  readonly lines: Axis<D>;
  readonly rows: Axis<D>;
  readonly columns: Axis<D>;
  readonly window: Window;
  /**
   * How many input channels `contract` sums over. In an integer format, it counts depth steps of several channels each.
   */
  readonly depth: D;
  readonly input: {
    readonly lines: D;
    readonly rows: D;
    readonly lineStride: D;
    readonly rowStride: D;
    readonly depthStride: D;
  };
  /** False for a pooling. Operand 1 is then a second copy of operand 0, which only keeps the later ones in their places. */
  readonly hasWeights: boolean;
  readonly weights: PanelLayout;
  /** The operand with the zero point of an 8-bit input, which is subtracted from each of its elements. */
  readonly inputZero?: number;
  /** For an input that was quantised in blocks, the operand with each block's scale. The next has its offset. */
  readonly inputScales?: number;
  /**
   * Set if an item first *stages* its weights: widens them to f32, so that its many rows share that work. `operand`
   * holds a workspace for each of `threads`.
   */
  readonly staging?: { readonly operand: number; readonly threads: number };
  /** An operand that the accumulators start from, in place of zero. */
  readonly initial: number | undefined;
  /** The register tile: the accumulators are this many rows, by this many vectors of columns. */
  readonly tile: { readonly rows: number; readonly vectors: number };
  /** About how many multiply-adds one trip of a contraction's inner loop has. */
  readonly tripSize: number;
  /** If the number of rows changes, the rows of the smaller tiles that take what whole ones leave, largest first. */
  readonly smallTiles: readonly number[];
  /** The tiles of one item. */
  readonly item: { readonly rowTiles: number; readonly columnTiles: number };
  /** Whether all rows pass by one strip of columns before the next. */
  readonly columnsFirst: boolean;
  /** If set, that next strip's weights are prefetched meanwhile: from first to last, or all its panels side by side. */
  readonly stripPrefetch: { readonly level: CacheLevel; readonly isByPanel: boolean } | undefined;
  /** Whether a tile prefetches the next one's input, which follows its own without a gap. */
  readonly prefetchesRows: boolean;
  /**
   * If set, a tile first stores its raw sums in this output operand, and one loop over its rows then reads them back and
   * applies the epilogue. That takes far less code than a copy of the epilogue for each accumulator.
   */
  readonly spillTo: number | undefined;
}

/** The loop over the Winograd blocks along one spatial axis. */
export interface WinogradLoop extends Axis<number> {
  /** The strides from position to position in a block. */
  readonly positions: readonly number[];
  readonly axis: WinogradAxis;
  /** Where a block's positions are in operand 0, and in the other operands. */
  readonly source: Side;
  readonly target: Side;
}

/** A Winograd transform of operand 0, and the elementwise work after it. */
export interface WinogradPlan extends Expression {
  readonly kind: 'winograd';
  readonly stage: Stage;
  readonly batch: Axis<number>;
  readonly loops: readonly [down: WinogradLoop, across: WinogradLoop];
  readonly channels: Axis<number>;
}

/** Copies 32-bit elements from operand 0, which is dense along `read`, to operand 1, which is dense along `written`. */
export interface TransposePlan {
  readonly kind: 'transpose';
  readonly outer: readonly Axis[];
  readonly read: Axis;
  readonly written: Axis;
}

/**
 * A gather or a scatter. The operands are the table, the indices, the runs of bytes that are read from the table or
 * written to it, and the fault record.
 */
export interface GatherPlan {
  readonly kind: 'gather' | 'scatter';
  /** How a scatter combines its updates with the table's elements. Without this, it replaces them. */
  readonly combine?: { readonly fn: MapFn; readonly dtype: DataType };
  readonly outer: Dim;
  /** The size of the axis that is picked from. */
  readonly size: Dim;
  readonly count: Dim;
  readonly runBytes: Dim;
  readonly indexBytes: number;
  /** Indices in one item. */
  readonly strip: number;
}

/**
 * Attention for a few queries in each item. The operands are the queries, the keys, the values, the result, the threads'
 * workspaces, the two bounds if there are any, and what the terms load.
 */
export interface AttentionPlan
  extends Pick<Expression, 'operands' | 'terms'>, Pick<OpOf<'attention'>, 'isBounded' | 'zeroes'> {
  readonly kind: 'attention';
  readonly batch: readonly Axis[];
  readonly queries: Axis;
  readonly keys: Axis;
  /** The length of a query and of a key, and that of a value. */
  readonly depth: number;
  readonly width: number;
  /**
   * For the columns that are summed in one pass, their values start at this many bytes times the first column's number.
   */
  readonly valueStride: Dim;
  /** The queries of one item, which are rows of the scores. One reads the keys in place, and more read them packed. */
  readonly rows: number;
  /** The term that is a score, whose core is the product of a query and a key. */
  readonly score: number;
  readonly threads: number;
}

/**
 * Packs keys, [...batch, keys, depth], into panels of a few keys each: [...batch, panels, depth, keys of the panel].
 */
export interface KeyPackPlan {
  readonly kind: 'pack-keys';
  readonly batch: readonly Axis[];
  readonly keys: Dim;
  readonly keyStride: Dim;
  readonly depth: number;
}

/**
 * Lays a right side out in panels, with zeros after the last column. The operands are the source, the scales, the zeros
 * and the result. The strides are those of the first three.
 */
export interface PackPlan {
  readonly kind: 'pack';
  readonly format: FormatName;
  readonly headers: Packing['headers'];
  readonly panel: number;
  readonly panelStride: Dim;
  readonly batch: readonly Axis[];
  readonly taps: readonly Axis[];
  readonly depth: Axis;
  readonly blocks: Axis;
  readonly columns: Axis;
  /** The type of the source's elements. */
  readonly source: DataType;
  /**
   * Set if a depth step's weights are next to each other in the source, so that one word holds them all. The stride of
   * `depth` is then from one depth step to the next.
   */
  readonly fields: { readonly highFirst: boolean } | undefined;
  /** Whether f32 weights are multiplied by the scales on the way. */
  readonly isScaled: boolean;
}

export interface ChecksumPlan {
  readonly kind: 'checksum';
  readonly words: Dim;
}

/** Writes the i32 positions up to `length`. */
export interface IotaPlan {
  readonly kind: 'iota';
  readonly length: Dim;
}

/**
 * Slides a chain's window: each item moves `SLIDE_BYTES` to a lower address. Its caller must run the items in order.
 */
interface SlidePlan {
  readonly kind: 'slide';
}

/** The kernels that end in a fused expression. */
export type FusedPlan<D extends Dim = Dim> = MapPlan<D> | TilePlan<D> | WinogradPlan;

export type Plan =
  | FusedPlan
  | TransposePlan
  | GatherPlan
  | AttentionPlan
  | KeyPackPlan
  | PackPlan
  | SearchPlan
  | ChecksumPlan
  | IotaPlan
  | SlidePlan;

export const isScalar = (plan: Plan): boolean => plan.kind === 'map' && plan.isScalar === true;

export const argsOf = (term: Term): readonly number[] => ('args' in term ? term.args : []);
