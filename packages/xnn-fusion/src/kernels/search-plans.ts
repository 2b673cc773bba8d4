// The plans of the search kernels, whose control flow depends on their data. Their operands are the inputs of their op,
// each dense, and then the result.
import type { Dim, Dims } from '../graph/dim.js';
import type { OpOf } from '../graph/ops.js';

export interface TreesPlan {
  readonly kind: 'trees';
  readonly fn: OpOf<'trees'>['fn'];
  readonly rows: Dim;
  readonly features: Dim;
  readonly sets: number;
  /** The trees in each set. */
  readonly trees: number;
  /** How many values each leaf has. */
  readonly width: number;
}

export interface TopIndicesPlan {
  readonly kind: 'topIndices';
  readonly rows: Dim;
  readonly length: Dim;
  readonly count: number;
}

/** A `topIndices` of whole rows. Each row's scratch follows the result. */
export interface SortPlan {
  readonly kind: 'sort';
  readonly rows: Dim;
  readonly length: Dim;
}

export interface NonZeroPlan {
  readonly kind: 'nonZero';
  readonly length: Dim;
}

/** The threads' workspaces follow the result. */
export interface SuppressPlan {
  readonly kind: 'suppress';
  readonly images: Dim;
  readonly classes: Dim;
  readonly boxes: Dim;
  readonly limit: Dim;
  readonly threads: number;
}

export interface AlignRegionsPlan extends OpOf<'alignRegions'> {
  readonly image: Dims;
  readonly result: Dims;
}

export type SearchPlan = TreesPlan | TopIndicesPlan | SortPlan | NonZeroPlan | SuppressPlan | AlignRegionsPlan;
