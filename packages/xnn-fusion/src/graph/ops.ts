// The primitive operations that a graph is made of. An op is plain data: its meaning is in `interpreter/ops.ts`, and
// `primitives.ts` has the functions that make nodes of it.
import type { DataArray } from '@heddle/types';
import type { Dim, Dims } from './dim.js';
import type { MapFn } from './map-fns.js';
import type { Value } from './node.js';
import type { BlockQuantization, Packing } from './packing.js';
import type { Stage, WinogradAxis } from './winograd.js';

/** One spatial axis of a convolution or pooling window. Output `o` reads `o * stride - before + tap * dilation`. */
export interface WindowAxis {
  readonly size: number;
  readonly stride: number;
  readonly dilation: number;
  readonly before: number;
}

/** Height, then width. */
export type Window = readonly [WindowAxis, WindowAxis];

export type ReduceFn = 'sum' | 'product' | 'max' | 'min';

export type ScatterFn = 'copy' | 'add' | 'mul' | 'max' | 'min';

/**
 * One elementwise op on the way from a query's product with a key to its score. It takes the next `operands` of the
 * inputs.
 */
export interface ScoreOp {
  readonly fn: MapFn;
  readonly operands: number;
  /** Where the score so far stands among the function's arguments. */
  readonly position: number;
}

/** A place in an open file. */
export interface FileRange {
  readonly descriptor: number;
  readonly offset: number;
}

/** How many of a constant's elements are enough to tell what kind of numbers it holds. */
export const START_LENGTH = 256;

/** The elements behind a constant node. They never change. */
export interface ConstantSource {
  /** Equal keys mean equal elements, in any process. */
  key: string;
  /** The elements, unless they have to be read. */
  readonly data?: DataArray;
  read?(target: Uint8Array): void;
  /** The first `START_LENGTH` of them, if those are in memory while the rest have to be read. */
  readonly start?: DataArray;
  /** All of them, for as long as they are in memory, if they may later have to be read. */
  readonly inMemory?: DataArray;
  /** Where they lie in an open file, if they may be mapped from there. */
  readonly file?: FileRange;
  /**
   * Set if it stands for one constant in each layer of a rolled graph (`layers.ts`). It is the trip of the layers'
   * loop.
   */
  readonly trip?: Value;
}

/** The primitives. Everything that the builder offers is one of these or a composition of them. */
export type Op =
  | { readonly kind: 'parameter'; readonly index: number }
  | { readonly kind: 'constant'; readonly source: ConstantSource }
  /** A small tensor of sizes, such as another's shape. */
  | { readonly kind: 'sizes'; readonly values: Dims }
  /** The i32 positions along its one axis. */
  | { readonly kind: 'iota' }
  /** Elementwise, with broadcasting. */
  | { readonly kind: 'map'; readonly fn: MapFn }
  /** Keeps the reduced axes, with size 1. `axes` ascend. */
  | { readonly kind: 'reduce'; readonly fn: ReduceFn; readonly axes: readonly number[] }
  /**
   * [...batch, m, k] by [...batch, k, n]; the batch axes broadcast. The last pass may give it, or a convolution, a left
   * side that is narrower than its result: see `rewrite/integer-rules.ts`.
   */
  | { readonly kind: 'dot'; readonly mayQuantize?: boolean }
  /**
   * softmax(scores) by values. The inputs are queries [...batch, m, d], keys [...batch, n, d] and values [...batch, n, e];
   * then, if it `isBounded`, each query's first key and the end of its keys, as i32 [...batch, m, 1]; and then the
   * operands of the steps, which broadcast to [...batch, m, n]. All have one rank, and the batch axes broadcast.
   */
  | {
      readonly kind: 'attention';
      readonly scoreOps: readonly ScoreOp[];
      readonly isBounded: boolean;
      /** Which queries get weights of 0 in place of NaN: those whose scores are all negative infinity, or all. */
      readonly zeroes: 'none' | 'masked' | 'all';
    }
  /** [batch, height, width, channels] by [height, width, channels / groups, output channels]. */
  | { readonly kind: 'convolution'; readonly window: Window; readonly groups: number }
  /** Over [batch, height, width, channels]. Padding takes no part. */
  | { readonly kind: 'pool'; readonly fn: 'max' | 'sum'; readonly window: Window }
  | { readonly kind: 'reshape' }
  | { readonly kind: 'broadcast' }
  | { readonly kind: 'transpose'; readonly order: readonly number[] }
  | { readonly kind: 'slice'; readonly starts: Dims; readonly steps: readonly number[] }
  | { readonly kind: 'concatenate'; readonly axis: number }
  /** The indices' axes replace `axis`. A negative index counts from the end. */
  | { readonly kind: 'gather'; readonly axis: number }
  /** The first input, with the slices at some indices of its first axis combined with updates, one index after another. */
  | { readonly kind: 'scatter'; readonly fn: ScatterFn }
  // A loop's body lies in the graph around it: it is whatever depends on the loop's `trip`.
  /** The i32 number of the current trip. Its input, if it has one, is the trip of the loop around this one. */
  | { readonly kind: 'trip'; readonly loop: number; readonly limit: Dim }
  /** What a trip starts from. The inputs are the trip and the value for the first one. */
  | { readonly kind: 'state'; readonly index: number }
  /**
   * The number of trips taken. The inputs are the trip, the states, and the next value of each. It goes on for as long as
   * the state at `condition` is true.
   */
  | { readonly kind: 'loop'; readonly condition: number | undefined }
  /** A state after the last trip. Its input is the loop. */
  | { readonly kind: 'outcome'; readonly index: number }
  /** The i32 positions of the largest elements on the last axis, largest first. NaN is largest; ties keep their order. */
  | { readonly kind: 'topIndices' }
  /** For a list of i32 flags: how many are 1, then their positions, and then zeros. */
  | { readonly kind: 'nonZero' }
  /**
   * Non-maximum suppression. The inputs are f32 boxes [images, boxes, 4], as two least and two greatest coordinates; i32
   * ranks [images, classes, boxes], of which the least i32 rules a box out; and the most overlap. It gives the positions
   * of the boxes that are kept, best first, and then -1.
   */
  | { readonly kind: 'suppress' }
  /**
   * Pools bilinear samples of [batch, height, width, channels] into [regions, rows, columns, channels]. For each region, the
   * second input has its top, its left, and a bin's height and width. The third has its image, and a bin's samples down
   * and across, as i32 that are in range.
   */
  | { readonly kind: 'alignRegions'; readonly fn: 'sum' | 'max' }
  /**
   * Combines the leaves that rows reach in sets of decision trees, into [rows, sets, width]. The inputs are the rows; each
   * node's threshold; its i32 feature and the two nodes that follow it; the i32 roots [sets, trees]; and the leaves' values.
   * The first nodes are the leaves, which have the feature -1 and follow themselves.
   */
  | { readonly kind: 'trees'; readonly fn: 'sum' | 'min' | 'max' }
  /** One of the three transforms of a convolution in blocks. The axes are height, then width. */
  | { readonly kind: 'winograd'; readonly stage: Stage; readonly axes: readonly [WinogradAxis, WinogradAxis] }
  /** Each u8 of a constant becomes its fields, along the last axis. */
  | { readonly kind: 'unpack'; readonly bits: number; readonly highFirst: boolean }
  /** The inputs are constant u8 codes, and for each block of their last axis an f32 scale and perhaps a zero. */
  | ({ readonly kind: 'dequantize' } & BlockQuantization)
  /**
   * A constant right side, [...batch, ...taps, depth, columns], as u8 [...batch, panels, bytes of a panel]. Any further
   * inputs are the scales and then the zeros, with blocks in the place of the depth.
   */
  | { readonly kind: 'pack'; readonly batchRank: number; readonly packing: Packing };

export type OpOf<Kind extends Op['kind']> = Extract<Op, { kind: Kind }>;
