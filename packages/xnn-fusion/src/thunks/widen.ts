import type { Subgraph } from '../fuse/fusion.js';
import type { Value } from '../graph/node.js';
import type { ThunkOperand } from './fusion-spec.js';

/** Widens a 16-bit float operand of a contraction whose result is f32, so that the sum is never rounded to 16 bits. */
export function widenFor(g: Subgraph, x: Value, { dtype = 'f32' }: ThunkOperand): Value {
  return dtype === 'f32' && (x.dtype === 'f16' || x.dtype === 'bf16') ? g.convert(x, 'f32') : x;
}
