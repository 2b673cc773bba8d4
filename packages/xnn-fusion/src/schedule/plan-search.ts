// Plans the kernels that branch on their data. Their times are guesses for typical data.
import { type Dim, plus, productOf, times } from '../graph/dim.js';
import type { Node } from '../graph/node.js';
import { concatenate, literal, map, reshape, scalar } from '../graph/primitives.js';
import { exampleOf, isAtLeast, pin } from '../graph/scope.js';
import type { SearchPlan, SuppressPlan } from '../kernels/search-plans.js';
import { sortRowBytes } from '../kernels/sort-kernel.js';
import { suppressWorkspaceBytes } from '../kernels/suppress-kernel.js';
import { TreeNode } from '../kernels/trees-kernel.js';
import { type PlanContext, readDense } from './expression.js';
import { scratchView, type Step } from './steps.js';

type Kind = Exclude<SearchPlan['kind'], 'sort'>;

interface Planned {
  readonly work: SearchPlan;
  readonly cycles: Dim;
  /** What the kernel reads, if that is not the node's inputs. */
  readonly inputs?: readonly Node[];
}

/** The cycles for one row's way through one tree. */
const TREE_CYCLES = 40;
/** The cycles for each level of a binary heap that an entry passes. */
const SIFT_CYCLES = 20;
/** The cycles for each entry in each pass of a merge sort. */
const MERGE_CYCLES = 12;
/** A merge sort of this many keys takes 1 GiB of scratch. More are sorted in a heap, which is slower and takes none. */
const MOST_MERGED = 2 ** 26;

const i32s = (...values: number[]): Node =>
  literal({ dtype: 'i32', shape: [values.length], data: Int32Array.from(values) });

function planTrees({ op, inputs: [x, thresholds, links, roots, values] }: Node<'trees'>): Planned {
  const [sets, trees] = roots.shape;
  const inBytes = map('mul', [map('add', [links, i32s(1, 0, 0)]), i32s(4, TreeNode.bytes, TreeNode.bytes)]);
  const nodes = concatenate([inBytes, reshape(thresholds, [thresholds.shape[0], 1])], 1);
  return {
    work: { ...op, rows: x.dims[0], features: x.dims[1], sets, trees, width: values.shape[1] },
    cycles: times(x.dims[0], sets * trees * (TREE_CYCLES + values.shape[1] / 4)),
    inputs: [x, nodes, map('mul', [roots, scalar(TreeNode.bytes, 'i32')]), values],
  };
}

const planners: { [K in Kind]: (node: Node<K>, threads: number) => Planned } = {
  trees: planTrees,
  topIndices({ inputs: [x], dims }) {
    const [rows, length] = [productOf(dims.slice(0, -1)), x.dims[dims.length - 1]];
    if (dims[dims.length - 1] === length && isAtLeast(MOST_MERGED, times(rows, length))) {
      const passes = Math.ceil(Math.log2(exampleOf(length) + 1));
      return { work: { kind: 'sort', rows, length }, cycles: times(productOf(dims), passes * MERGE_CYCLES) };
    }
    const count = pin(dims[dims.length - 1]);
    const cycles = times(rows, plus(times(length, 1 / 4), 4 * count * Math.log2(count + 1) * SIFT_CYCLES));
    return { work: { kind: 'topIndices', rows, length, count }, cycles };
  },
  nonZero: ({
    inputs: [
      {
        dims: [length],
      },
    ],
  }) => ({ work: { kind: 'nonZero', length }, cycles: length }),
  suppress({ inputs: [, ranks], dims: [images, classes, limit] }, threads) {
    const work: SuppressPlan = { kind: 'suppress', images, classes, boxes: ranks.dims[2], limit, threads };
    return { work, cycles: times(productOf(ranks.dims), 2) };
  },
  alignRegions: ({ op, inputs: [x], dims }) => ({
    work: { ...op, image: x.dims, result: dims },
    cycles: times(productOf(dims.slice(0, 3)), plus(times(dims[3], 2), 200)),
  }),
};

export function planSearch(node: Node, context: PlanContext, threads: number): Step {
  const plan = planners[node.op.kind as Kind] as (node: Node, threads: number) => Planned;
  const { work, cycles, inputs = node.inputs } = plan(node, threads);
  const operands = [...inputs.map((x) => readDense(x, context)), context.write(node)];
  if (work.kind === 'suppress')
    operands.push(scratchView({ dtype: 'u8', dims: [times(suppressWorkspaceBytes(work), threads)] }));
  if (work.kind === 'sort') operands.push(scratchView({ dtype: 'u8', dims: [work.rows, sortRowBytes(work.length)] }));
  return { work, operands, nodes: [node], flops: 0, cycles };
}
