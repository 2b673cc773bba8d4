// Rules that do i64 arithmetic in i32. Vectors have 32-bit lanes, so 64-bit integers take a slow scalar kernel, but
// models use them for positions and masks. Where the values that lead to a comparison, a conversion or an index are
// known to be small, i32 gives the same result.
import { bytesOf, sizeOf } from '@heddle/types';
import { type Dim, leastOf, maxOf, plus, times } from '../graph/dim.js';
import { isInteger } from '../graph/dtype.js';
import { mapFns } from '../graph/map-fns.js';
import { is, isView, makeNode, type Node } from '../graph/node.js';
import { convert, gather, map } from '../graph/primitives.js';
import { isAtLeast } from '../graph/scope.js';
import { foldConstant } from '../interpreter/evaluate.js';
import { type Context, rule, type Rule } from './pass.js';

/** An i32 value, and a bound on the magnitude of its elements. */
interface Narrow {
  readonly x: Node;
  readonly bound: Dim;
}

const MOST_I32 = 2 ** 31 - 1;
/** A larger constant is not searched for its bound. */
const MOST_SEARCHED = 2 ** 16;
/** How many nodes to look through. */
const MOST_DEPTH = 32;

const magnitude = (x: Dim): Dim => (leastOf(x) >= 0 ? x : maxOf([x, times(x, -1)]));
const newMemo = (): Map<Node, Narrow | undefined> => new Map();

/** A bound on the result, given those on the operands that have its type. */
function boundOf(node: Node, [a, b, ...others]: readonly Dim[]): Dim | undefined {
  if (isView(node) || is(node, 'gather')) return a;
  if (is(node, 'concatenate')) return maxOf([a, b, ...others]);
  if (!is(node, 'map')) return undefined;
  const { fn } = node.op;
  if (fn === 'add' || fn === 'sub') return plus(a, b);
  if (fn === 'mul') return times(a, b);
  if (fn === 'neg' || fn === 'abs') return a;
  return fn === 'min' || fn === 'max' || fn === 'select' ? maxOf([a, b]) : undefined;
}

/** Which of a node's inputs are elements of its result, and not a condition or indices. */
const isOperand = (node: Node, i: number): boolean =>
  is(node, 'gather') ? i === 0 : node.inputs[i].dtype === node.dtype;

function findBound(x: Node, depth: number): Dim {
  if (is(x, 'iota')) return x.dims[0];
  if (is(x, 'sizes')) return maxOf(x.op.values.map(magnitude));
  if (x.isConstant && !x.layerTrip && sizeOf(x.shape) <= MOST_SEARCHED) {
    return [...foldConstant(x)].reduce<number>((most, value) => Math.max(most, Math.abs(Number(value))), 0);
  }
  if (bytesOf(x.dtype) < 4) return x.dtype === 'bool' ? 1 : 2 ** (8 * bytesOf(x.dtype));
  const most = x.dtype === 'i32' ? MOST_I32 : Infinity;
  if (x.isConstant || depth === 0 || !x.isKnown) return most;
  const bounds = x.inputs.filter((_, i) => isOperand(x, i)).map((input) => findBound(input, depth - 1));
  const bound = bounds.length > 0 && !bounds.includes(Infinity) ? boundOf(x, bounds) : undefined;
  return bound ?? most;
}

function narrowNode(x: Node, context: Context, depth: number): Narrow | undefined {
  const [source] = x.inputs;
  if (x.isConstant) return { x: convert(x, 'i32'), bound: findBound(x, 0) };
  if (is(x, 'sizes')) return { x: makeNode(x.op, [], 'i32', x.dims), bound: findBound(x, 0) };
  if (is(x, 'map') && x.op.fn === 'convert') {
    const isWhole = source.dtype === 'bool' || (isInteger(source.dtype) && bytesOf(source.dtype) <= 4);
    return isWhole ? { x: convert(source, 'i32'), bound: findBound(source, 4) } : undefined;
  }
  const parts = x.inputs.map((input, i) =>
    isOperand(x, i) ? narrow(input, context, depth - 1) : { x: input, bound: 0 },
  );
  if (parts.length === 0 || !parts.every((part) => part !== undefined)) return undefined;
  const bound = boundOf(
    x,
    parts.filter((_, i) => isOperand(x, i)).map((part) => part.bound),
  );
  return bound === undefined
    ? undefined
    : {
        x: makeNode(
          x.op,
          parts.map((part) => part.x),
          'i32',
          x.dims,
        ),
        bound,
      };
}

function narrow(x: Node, context: Context, depth = MOST_DEPTH): Narrow | undefined {
  if (x.dtype !== 'i64' || depth === 0) return undefined;
  const memo = context.ofGraph(newMemo);
  if (!memo.has(x)) {
    const found = narrowNode(x, context, depth);
    memo.set(x, found && isAtLeast(MOST_I32, found.bound) ? found : undefined);
  }
  return memo.get(x);
}

export const narrowingRules: readonly Rule[] = [
  // compare(i64, i64) -> compare(i32, i32), and the same for a conversion from i64 and for indices
  rule('narrow integers', ['map', 'gather'], ({ op, inputs, dtype }, context) => {
    if (op.kind === 'gather') {
      const indices = inputs[1].isConstant ? undefined : narrow(inputs[1], context);
      return indices && gather(inputs[0], indices.x, op.axis);
    }
    if (inputs[0].dtype !== 'i64' || !(op.fn === 'convert' || mapFns[op.fn].compares)) return undefined;
    const operands = inputs.flatMap((x) => narrow(x, context)?.x ?? []);
    if (operands.length < inputs.length) return undefined;
    return op.fn === 'convert' ? convert(operands[0], dtype) : map(op.fn, operands);
  }),
];
