// Turns a convolution into Winograd's transforms around matrix products (`graph/winograd.ts`), which trades
// multiplications for additions. It runs after scales have been folded into the weights.
import { sizeOf } from '@heddle/types';
import { type Dim, productOf, sumOf, times } from '../graph/dim.js';
import { is, makeNode, type Node } from '../graph/node.js';
import { dot, reshape, transpose } from '../graph/primitives.js';
import { isAtLeast, pin } from '../graph/scope.js';
import { invertOrder, permute } from '../graph/shape.js';
import { blocksFor, pointsOf, type Stage, type WinogradAxis } from '../graph/winograd.js';
import { rule, type Rule } from './pass.js';
import { Demand } from './precision.js';

type Axes = readonly [WinogradAxis, WinogradAxis];

// Costs are in multiply-adds, and are estimates, checked on ResNet-50, PaddleOCR's detector and pictures of 32 and 64 channels.
/**
 * The cost of transforming one point of one channel, if the transformed data stays in the caches, and if it does not.
 */
const TRANSFORM_COST = { cached: 14, distant: 20 };
const CACHED_BYTES = 32 * 2 ** 20;
/** With fewer Winograd blocks than this, reading the weights from memory takes longer than multiplying by them. */
const FEWEST_BLOCKS = 12;
/**
 * The cost must fall to this fraction of the direct sum's, since the transformed weights are up to four times as large.
 */
const MOST_COST = 0.7;
/** A convolution of fewer multiply-adds gains less in many runs than its three kernels take to compile. */
const LEAST_WORK = 2 ** 23;
/** Rounding errors grow with the points. The tests hold the stated accuracy up to this many. */
const MOST_POINTS = 36;
/**
 * A line of at least this many Winograd blocks gets matrix products of its own, so that it can be one band of a chain.
 */
const LONG_LINE = 16;
const MOST_TRANSFORMED_BYTES = 2 ** 30;
/**
 * Winograd needs fixed sizes, and so a program for each size of image. That pays only if the convolutions that could
 * use it are at least this share of the graph's work.
 */
const LEAST_SHARE = 1 / 16;

function multiplyAddsOf(node: Node): Dim {
  if (node.isConstant) return 0;
  if (is(node, 'dot')) return times(productOf(node.dims), node.inputs[0].dims.at(-1) as Dim);
  return is(node, 'convolution') ? productOf([...node.dims, ...node.inputs[1].dims.slice(0, 3)]) : 0;
}

const isCandidate = (node: Node): node is Node<'convolution'> =>
  is(node, 'convolution') &&
  node.dtype === 'f32' &&
  node.inputs[1].isConstant &&
  node.op.groups === 1 &&
  node.op.window.every(({ stride, dilation }) => stride === 1 && dilation === 1);

const candidatesMatter = (nodes: readonly Node[]): boolean =>
  isAtLeast(sumOf(nodes.filter(isCandidate).map(multiplyAddsOf)), times(sumOf(nodes.map(multiplyAddsOf)), LEAST_SHARE));

const countBlocks = ({ shape }: Node, axes: Axes): number[] =>
  axes.map(({ block }, i) => Math.ceil(shape[1 + i] / block));

/** The blocks that make a convolution cheapest, if any make it much cheaper. */
function chooseBlocks(node: Node<'convolution'>): Axes | undefined {
  const [down, across] = node.op.window.map(({ size: taps, before }) =>
    blocksFor(taps).map((block) => ({ taps, block, before })),
  );
  const [, , depth, columns] = node.inputs[1].shape;
  let best: { axes?: Axes; cost: number } = { cost: pin(multiplyAddsOf(node)) * MOST_COST };
  for (const axes of down.flatMap((first) => across.map((second) => [first, second] as const))) {
    const points = sizeOf(axes.map(pointsOf));
    const blocks = node.shape[0] * sizeOf(countBlocks(node, axes));
    if (points > MOST_POINTS || 4 * points * (blocks + depth) * Math.max(depth, columns) > MOST_TRANSFORMED_BYTES)
      continue;
    const elements = points * blocks * (depth + columns);
    const cost =
      points * Math.max(blocks, FEWEST_BLOCKS) * depth * columns +
      elements * TRANSFORM_COST[4 * elements > CACHED_BYTES ? 'distant' : 'cached'];
    if (cost < best.cost) best = { axes, cost };
  }
  return best.axes;
}

function inBlocks(node: Node<'convolution'>, axes: Axes): Node {
  const [x, filter] = node.inputs;
  const [, , depth, columns] = filter.shape;
  const transform = (stage: Stage, from: Node, shape: readonly number[]): Node =>
    makeNode({ kind: 'winograd', stage, axes }, [from], 'f32', shape);
  const [down, across] = countBlocks(node, axes);
  const points = axes.map(pointsOf);

  const taps = transform('filter', transpose(filter, [2, 0, 1, 3]), [depth, 1, ...points, 1, columns]);
  const weights = transpose(reshape(taps, [depth, sizeOf(points), columns]), [1, 0, 2]);
  const transformed = transform('input', x, [x.shape[0], down, ...points, across, depth]);
  const [order, matrices] =
    across >= LONG_LINE
      ? [
          [0, 1, 2, 3, 4, 5],
          [x.shape[0] * down, sizeOf(points), across, depth],
        ]
      : [
          [2, 3, 0, 1, 4, 5],
          [sizeOf(points), x.shape[0] * down * across, depth],
        ];
  const products = dot(reshape(transpose(transformed, order), matrices), weights);
  const ordered = reshape(products, permute(transformed.shape.with(5, columns), order));
  return transform('output', transpose(ordered, invertOrder(order)), node.shape);
}

export const winogradRules: readonly Rule[] = [
  // convolution(x, w) -> output(dot(input(x), filter(w))), with one matrix product for each point
  rule('convolution in blocks', ['convolution'], (node, context) => {
    if (!isCandidate(node) || !context.ofGraph(candidatesMatter)) return undefined;
    if (context.isDemanded(Demand.exact | Demand.quiet) || !isAtLeast(multiplyAddsOf(node), LEAST_WORK))
      return undefined;
    const axes = chooseBlocks(node);
    return axes && inBlocks(node, axes);
  }),
];
