// Walks decision trees. Each load waits for the one before it, and a branch on the data would often be mispredicted. So
// several trees are walked side by side, without branches, until all have reached a leaf.
import { ceilDiv, type Dims, times } from '../graph/dim.js';
import { range } from '../graph/shape.js';
import { TREES_AT_ONCE } from '../graph/trees.js';
import type { Register } from '../ir/instructions.js';
import { at, type KernelBuilder, splatAt } from '../ir/kernel-builder.js';
import { advance, locateItem, repeat, seek, stripLength, sweep } from '../ir/loops.js';
import { accumulate, identityLanes } from './elementwise.js';
import { store } from './lanes.js';
import type { TreesPlan } from './search-plans.js';

/**
 * Byte offsets in a node. `feature` is a byte offset from one element before the row, so a leaf's, which is feature -1,
 * is 0.
 */
export const TreeNode = { feature: 0, yes: 4, no: 8, threshold: 12, bytes: 16 } as const;

/** The rows that pass through some trees while those are in the cache. */
const ITEM_ROWS = 128;

export const treesGrid = ({ rows, sets }: TreesPlan): Dims => [sets, ceilDiv(rows, ITEM_ROWS)];

/** Gives the offset of the leaf that each tree has for the row that starts one element after `beforeRow`. */
function findLeaves(k: KernelBuilder, nodes: Register, roots: Register, beforeRow: Register): Register[] {
  const offsets = range(TREES_AT_ONCE).map((tree) => k.loadInt(at(roots, 4 * tree)));
  const features = k.set(0);
  const step = (): void => {
    k.set(0, features);
    for (const offset of offsets) {
      const node = k.add(nodes, offset);
      const feature = k.loadInt(at(node, TreeNode.feature));
      k.add(features, feature, features);
      const x = k.loadInt(at(k.add(feature, beforeRow)));
      k.set(k.loadInt(at(node, TreeNode.yes)), offset);
      k.choose(k.loadInt(at(node, TreeNode.threshold)), 'lt', x, k.loadInt(at(node, TreeNode.no)), offset);
    }
  };
  k.doWhile(step, features, 'ne', 0);
  return offsets;
}

export function emitTreesKernel(k: KernelBuilder, plan: TreesPlan): void {
  const { fn, sets, trees, width } = plan;
  const [x, nodes, roots, values, result] = range(5).map((operand) => k.argument(operand));
  const [set, strip] = locateItem(k, treesGrid(plan));
  const strides = [times(plan.features, 4), 4 * sets * width];
  seek(k, [roots, result], [4 * trees, 4 * width], set);
  seek(k, [x, result], [times(strides[0], ITEM_ROWS), times(strides[1], ITEM_ROWS)], strip);
  const rows = stripLength(k, strip, ITEM_ROWS, plan.rows);
  const along = { total: width, width: k.machine.lanes };
  // One total is loaded alone. A vector load would overlap the store of a neighbouring row, and stall until that is
  // done.
  const read = width === 1 ? splatAt : at;

  const forRows = (body: (beforeRow: Register, totals: Register) => void): void => {
    const pointers = [k.add(x, -4), k.set(result)];
    repeat(k, rows, () => {
      body(pointers[0], pointers[1]);
      advance(k, pointers, strides);
    });
  };
  forRows((_, totals) =>
    sweep(k, along, [totals], [4], (count) => store(k, at(totals), identityLanes(fn, 'f32'), 'f32', 4, count)),
  );
  repeat(k, trees / TREES_AT_ONCE, () => {
    forRows((beforeRow, totals) => {
      const leaves = findLeaves(k, nodes, roots, beforeRow).map((offset) =>
        k.add(values, k.scale(k.divide(offset, TreeNode.bytes), 4 * width)),
      );
      const pointers = [totals, ...leaves];
      sweep(
        k,
        along,
        pointers,
        pointers.map(() => 4),
        (count) => {
          const total = k.move(read(totals));
          for (const leaf of leaves) accumulate(k, fn, 'f32', total, k.move(read(leaf)));
          store(k, at(totals), total, 'f32', 4, count);
        },
      );
    });
    advance(k, [roots], [4 * TREES_AT_ONCE]);
  });
}
