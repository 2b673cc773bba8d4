// What the parts of the attention kernel share: its operands, and the workspace that each thread works in.
import { type Dim, plus, roundUp, times } from '../graph/dim.js';
import { KEY_PANEL_VECTORS } from './key-pack-kernel.js';
import type { AttentionPlan } from './plans.js';

// Positions among the kernel's operands. `FROM` and `TO`, each query's range of keys, exist if the plan `isBounded`.
export const QUERIES = 0;
export const KEYS = 1;
export const VALUES = 2;
export const RESULT = 3;
export const WORKSPACES = 4;
export const FROM = 5;
export const TO = 6;

type Sizes = Pick<AttentionPlan, 'rows' | 'depth' | 'keys'>;

/** Byte offsets in a workspace. It starts with a copy of the item's queries. */
export function workspaceLayout({ rows, depth }: Sizes, lanes: number) {
  const queryBytes = 64 * Math.ceil(depth / 16);
  /** Where the factors start: a vector for each query, by which its sum of values is multiplied at the end. */
  const factors = rows * queryBytes;
  /** For each vector of keys in turn, one vector of scores for each query. */
  const scores = factors + 64 * rows;
  return { queryBytes, factors, scores, scoreStride: 4 * lanes * rows };
}

/** The size of one thread's workspace. It grows with the number of keys, and not with the number of queries. */
export const workspaceBytes = (plan: Sizes, lanes: number): Dim =>
  roundUp(
    plus(workspaceLayout(plan, lanes).scores, times(roundUp(plan.keys.size, KEY_PANEL_VECTORS * lanes), 4 * plan.rows)),
    64,
  );
