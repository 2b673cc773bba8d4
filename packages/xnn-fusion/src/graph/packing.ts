// Names the layout of packed weights, which a `pack` node carries. `kernels/formats.ts` says how each format is read.

/** The keys of the table in `kernels/formats.ts`. */
export type FormatName = 'words' | 'f16' | 'bf16' | 'i8' | 'u8' | 'i16' | 'pairs' | 'quads' | 'blocks4' | 'blocks8';

/** All that is needed to read one packed right side. A float weight is `(element - zero) * scale`. */
export interface Packing {
  readonly format: FormatName;
  /**
   * What each column has in front of its weights. `sum` is the sum of its weights, which takes off an input's zero
   * point.
   */
  readonly headers: readonly ('scale' | 'zero' | 'sum')[];
  /**
   * Set for `blocks4` and `blocks8`, which have headers for each block. The others have one set for the whole depth.
   */
  readonly blocks?: BlockQuantization;
}

/** How codes stand for numbers: `(level - zero) * scale`, where the level is the code itself unless there is a table. */
export interface BlockQuantization {
  readonly bits: number;
  /** How many codes share a scale. */
  readonly block: number;
  /** The zero of all blocks, unless each has its own. */
  readonly zero: number;
  readonly levels?: readonly number[];
}
