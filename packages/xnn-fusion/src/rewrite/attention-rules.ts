// Finds attention in a plain graph: a product whose left side is a softmax of elementwise work on another product.
// It goes by what the nodes compute, so the order of an exporter's scales, masks and reshapes does not matter.
import { sameList } from '@heddle/types';
import { areNumbers, type Dims, productOf } from '../graph/dim.js';
import { denseStrides, isDense, type Layout, viewLayout } from '../graph/layout.js';
import { is, isMap, type Node } from '../graph/node.js';
import type { OpOf, ScoreOp } from '../graph/ops.js';
import { attention, broadcast, map, reshape, swapLast } from '../graph/primitives.js';
import { padShape } from '../graph/shape.js';
import { foldConstant, isLiteral } from '../interpreter/evaluate.js';
import { canEmit } from '../kernels/elementwise.js';
import { type Context, rule, type Rule } from './pass.js';

/** A value whose batch axes broadcast to `batch`. Exporters join and split those axes on the way. */
interface Batched {
  readonly x: Node;
  readonly batch: Dims;
}

interface Scores {
  readonly product: Node;
  readonly scoreOps: readonly ScoreOp[];
  readonly operands: readonly Batched[];
}

/** How many nodes may lie between the first product and the softmax. */
const MOST_SCORE_OPS = 12;

const batchOf = (x: Node): Dims => x.dims.slice(0, -2);
const matrixOf = (x: Node): Dims => x.dims.slice(-2);
const isBatchReshape = (x: Node): boolean => is(x, 'reshape') && sameList(matrixOf(x), matrixOf(x.inputs[0]));
const isNumber = (x: Node, value: number): boolean => isLiteral(x) && foldConstant(x)[0] === value;

const reducesRows = (node: Node, fn: 'sum' | 'max', x: Node): boolean =>
  is(node, 'reduce') && node.op.fn === fn && node.inputs[0] === x && sameList(node.op.axes, [x.dims.length - 1]);

/** What `node` is the softmax of, along the last axis, if it is one. */
function softmaxInput(node: Node): Node | undefined {
  const [powers, other] = node.inputs;
  const isScaled = isMap(node, 'mul') && isMap(other, 'div') && isNumber(other.inputs[0], 1);
  const sum = isScaled ? other.inputs[1] : isMap(node, 'div') ? other : undefined;
  if (!sum || !reducesRows(sum, 'sum', powers) || !isMap(powers, 'exp')) return undefined;
  const [shifted] = powers.inputs;
  const [x, largest] = shifted.inputs;
  return isMap(shifted, 'sub') && reducesRows(largest, 'max', x) ? x : undefined;
}

/** If `node` replaces the NaNs of some `x` with 0, gives that `x`. */
function withNans(node: Node): Node | undefined {
  const [condition, zero, x] = node.inputs;
  if (!isMap(node, 'select') || !isNumber(zero, 0) || !isMap(condition, 'not')) return undefined;
  const [test] = condition.inputs;
  return isMap(test, 'equal') && test.inputs.every((input) => input === x) ? x : undefined;
}

/**
 * Follows a softmax's input back through elementwise nodes to a dot, and collects those nodes' functions and operands.
 */
function traceScores(node: Node, context: Context, left = MOST_SCORE_OPS): Scores | undefined {
  if (node.dtype !== 'f32' || node.isConstant || left === 0) return undefined;
  if (is(node, 'dot')) return { product: node, scoreOps: [], operands: [] };
  const trace = (x: Node): Scores | undefined => (context.isShared(x) ? undefined : traceScores(x, context, left - 1));
  if (isBatchReshape(node)) return trace(node.inputs[0]);
  if (!is(node, 'map') || !canEmit(node.op.fn, 'f32', 'f32')) return undefined;
  for (const [position, x] of node.inputs.entries()) {
    const found = sameList(x.dims, node.dims) ? trace(x) : undefined;
    if (!found) continue;
    const others = node.inputs.toSpliced(position, 1).map((x) => ({ x, batch: batchOf(node) }));
    const scoreOp = { fn: node.op.fn, operands: others.length, position };
    return { product: found.product, scoreOps: [...found.scoreOps, scoreOp], operands: [...found.operands, ...others] };
  }
  return undefined;
}

/**
 * `x` without the scalars that it is multiplied by, which are added to `factors`. The scores are scaled instead, since
 * scaling the keys would copy a decoder's whole cache.
 */
function unscaled(x: Node, factors: Node[]): Node {
  const at = isMap(x, 'mul')
    ? x.inputs.findIndex((input) => input.dims.length <= x.dims.length && productOf(input.dims) === 1)
    : -1;
  if (at < 0 || !sameList(x.inputs[1 - at].dims, x.dims)) return x;
  factors.push(reshape(x.inputs[at], []));
  return unscaled(x.inputs[1 - at], factors);
}

/** If `x` repeats some heads, as grouped attention is exported, gives those heads with an axis for the repeats. */
function unrepeated({ x, batch }: Batched): Batched {
  const views: Node[] = [];
  let source = x;
  for (; is(source, 'reshape') || is(source, 'transpose'); [source] = source.inputs) views.unshift(source);
  if (!is(source, 'broadcast') || !sameList(batchOf(x), batch)) return { x, batch };
  const start: Layout = { offset: 0, strides: denseStrides(source.dims) };
  const layout = views.reduce<Layout | undefined>((inner, view) => inner && viewLayout(view, inner), start);
  const [heads] = source.inputs;
  const keepsMatrix = [source, heads].every((y) => sameList(matrixOf(y), matrixOf(x)));
  return keepsMatrix && layout && isDense(x.dims, layout.strides) ? { x: heads, batch: batchOf(source) } : { x, batch };
}

function inBatch({ x, batch }: Batched, wanted: Dims): Node {
  if (sameList(batch, wanted)) return x;
  const matrix = padShape(x.dims, 2).slice(-2);
  if (productOf(batchOf(x)) === 1) return reshape(x, matrix);
  return reshape(broadcast(x, [...batch, ...matrix]), [...wanted, ...matrix]);
}

export const attentionRules: readonly Rule[] = [
  // dot(softmax(f(dot(q, k))), v) -> attention(q, k, v)
  rule('attention', ['dot'], (node, context) => {
    let [weights] = node.inputs;
    if (node.dtype !== 'f32' || productOf(batchOf(weights)) !== productOf(batchOf(node))) return undefined;
    while (!context.isShared(weights) && isBatchReshape(weights)) [weights] = weights.inputs;
    const raw = withNans(weights);
    const input = context.isShared(weights) ? undefined : softmaxInput(raw ?? weights);
    const scores = input && traceScores(input, context);
    if (!scores) return undefined;

    const factors: Node[] = [];
    const { product } = scores;
    const [queries, transposedKeys] = product.inputs.map((x) => unscaled(x, factors));
    if (transposedKeys.isConstant || !areNumbers([...queries.dims.slice(-1), ...node.dims.slice(-1)])) return undefined;
    const operands = [
      { x: queries, batch: batchOf(product) },
      unrepeated({ x: swapLast(transposedKeys), batch: batchOf(product) }),
      unrepeated({ x: node.inputs[1], batch: batchOf(node) }),
      ...scores.operands,
    ];
    const finest = operands.reduce((best, { batch }) => (batch.length > best.length ? batch : best), [] as Dims);
    const inputs = operands.map((operand) => inBatch(operand, finest));
    const scoreOps = [...scores.scoreOps];
    if (factors.length > 0) {
      inputs.splice(
        3,
        0,
        factors.reduce((a, b) => map('mul', [a, b])),
      );
      scoreOps.unshift({ fn: 'mul', operands: 1, position: 0 });
    }
    const op: OpOf<'attention'> = { kind: 'attention', scoreOps, isBounded: false, zeroes: raw ? 'all' : 'none' };
    return reshape(broadcast(attention(op, inputs), [...finest, ...matrixOf(node)]), node.dims);
  }),
];
