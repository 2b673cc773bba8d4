// Names the layout of packed weights, which a `pack` node carries. `kernels/formats.ts` says how each format is read.
import type { BlockQuantization } from './ops.js';

export type FormatName = 'words' | 'f16' | 'bf16' | 'i8' | 'u8' | 'i16' | 'pairs' | 'quads' | 'blocks4' | 'blocks8';

/** All that is needed to read one packed right side. A float weight is `(element - zero) * scale`. */
export interface Packing {
  readonly format: FormatName;
  /** A `sum` is that of all a column's weights. */
  readonly headers: readonly ('scale' | 'zero' | 'sum')[];
  /** Set for the two formats of blocks. The others have one set of headers for the whole depth. */
  readonly blocks?: BlockQuantization;
}
