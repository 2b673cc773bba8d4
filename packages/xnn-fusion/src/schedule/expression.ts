// Turns a group's elementwise nodes into the terms of a plan, and collects the views that those terms load and store.
import { bytesOf, type DataType } from '@heddle/types';
import { type Dim, plus, times } from '../graph/dim.js';
import { isInteger } from '../graph/dtype.js';
import { broadcastStrides, isDense } from '../graph/layout.js';
import type { MapFn } from '../graph/map-fns.js';
import { is, isMap, type Node } from '../graph/node.js';
import { isAtLeast } from '../graph/scope.js';
import { foldConstant, isLiteral } from '../interpreter/evaluate.js';
import { floatBits } from '../ir/kernel-builder.js';
import { costOf } from '../kernels/elementwise.js';
import { fitsLane } from '../kernels/lanes.js';
import type { Store, Term } from '../kernels/plans.js';
import type { Group } from './groups.js';
import { scratchView, type Step, type StridedType, type View, withLayout } from './steps.js';

/** What a planner needs from the scheduler. */
export interface PlanContext {
  /** The view from which to read a node that has been computed. */
  read(node: Node): View;
  /** The view to which a node is to be written. */
  write(node: Node): View;
  /** Adds a step that copies one view to another. */
  copy(from: View, to: View, node: Node): void;
  /** Adds a step that runs before the one being planned. */
  add(step: Step): void;
}

/** A group's elementwise work, with the views that its operands stand for. */
export interface BoundExpression {
  readonly views: View[];
  readonly terms: Term[];
  readonly stores: Store[];
}

const MOST_IN_LANE = 2 ** 31 - 1;

/** The 32 bits that stand for a value in a vector's lane. True is all ones. */
function laneBits(value: number, dtype: DataType): number {
  return dtype === 'f32' ? floatBits(value) : dtype === 'bool' ? -(value !== 0) | 0 : value | 0;
}

/** A view's strides in bytes, broadcast to `rank` axes. */
export function byteStrides({ dtype, dims, strides }: StridedType, rank: number): Dim[] {
  return broadcastStrides(dims, strides, rank).map((stride) => times(stride, bytesOf(dtype)));
}

/** The term for a node that holds a single size, if that fits in a 32-bit lane. */
export function sizeTerm(node: Node): Term | undefined {
  const [value, other] = is(node, 'sizes') && fitsLane(node.dtype) ? node.op.values : [];
  if (value === undefined || other !== undefined) return undefined;
  return isAtLeast(value, -MOST_IN_LANE) && isAtLeast(MOST_IN_LANE, value)
    ? { kind: 'size', value, dtype: node.dtype }
    : undefined;
}

/** The term for a value that has been computed. Unless it is one constant or one size, its view is added to `views`. */
export function loadTerm(node: Node, context: PlanContext, views: View[]): Term {
  if (!isLiteral(node)) return sizeTerm(node) ?? { kind: 'load', operand: views.push(context.read(node)) - 1 };
  return { kind: 'literal', bits: laneBits(Number(foldConstant(node)[0]), node.dtype) };
}

/**
 * The view of `node` if `suits` accepts it. Otherwise it adds a step that makes a dense copy, and gives the view of
 * that.
 */
export function readIf(node: Node, context: PlanContext, suits: (view: View) => boolean): View {
  const view = context.read(node);
  if (suits(view)) return view;
  const copy = scratchView(node);
  context.copy(view, copy, node);
  return copy;
}

export const readDense = (x: Node, context: PlanContext): View =>
  readIf(x, context, ({ dims, strides }) => isDense(dims, strides));

/** About how many vector instructions the terms take. */
export function costOfTerms(terms: readonly Term[]): number {
  return terms.reduce(
    (sum, term) =>
      sum + (term.kind === 'map' ? costOf(term.fn) : term.kind === 'literal' || term.kind === 'size' ? 0 : 1),
    0,
  );
}

/**
 * A gather as a term. The table's view gets the stride 0 along the indices' axes, and the term adds each index's
 * offset.
 */
function lookUpTerm({ op: { axis }, inputs, dims }: Node<'gather'>, context: PlanContext, views: View[]): Term {
  const [table, indices] = inputs.map((x) => context.read(x));
  const after = table.dims.slice(axis + 1).map(() => 1);
  const strides = table.strides.toSpliced(axis, 1, ...indices.dims.map(() => 0));
  return {
    kind: 'lookUp',
    operand: views.push(withLayout(table, dims, { offset: table.offset, strides })) - 1,
    indices:
      views.push(
        withLayout(indices, [...indices.dims, ...after], {
          offset: indices.offset,
          strides: [...indices.strides, ...after],
        }),
      ) - 1,
    stride: times(table.strides[axis], bytesOf(table.dtype)),
  };
}

/** The low or the high word of each 64-bit element. */
function wordsOf(view: View, which: number): View {
  const [offset, ...strides] = [view.offset, ...view.strides].map((size) => times(size, 2));
  return { ...view, dtype: 'i32', offset: plus(offset, which), strides };
}

/** A conversion of integers of up to 32 bits to 64 bits, as two stores: the low word, and the sign as the high word. */
export function bindWidening(node: Node, context: PlanContext): BoundExpression {
  const [[x], whole] = [node.inputs, context.write(node)];
  const terms: Term[] = [
    { kind: 'load', operand: 0 },
    { kind: 'map', fn: 'convert', from: x.dtype, to: 'i32', args: [0] },
    { kind: 'literal', bits: 0 },
    // A true comparison is all ones in a lane, which is just the high word of a negative number.
    { kind: 'map', fn: 'less', from: 'i32', to: 'bool', args: [1, 2] },
  ];
  const stores = [
    { term: 1, operand: 1 },
    { term: 3, operand: 2 },
  ];
  return { views: [context.read(x), wordsOf(whole, 0), wordsOf(whole, 1)], terms, stores };
}

/**
 * The term that converts 64-bit integers, from their low and high words. What it needs is added to `views` and `terms`.
 * A float is rounded correctly below 2^31, and to within its last bit from there on.
 */
function fromWords(view: View, to: DataType, views: View[], terms: Term[]): Term {
  const add = (term: Term): number => terms.push(term) - 1;
  const apply = (fn: MapFn, from: DataType, result: DataType, ...args: number[]): number =>
    add({ kind: 'map', fn, from, to: result, args });
  const word = (which: number): number => add({ kind: 'load', operand: views.push(wordsOf(view, which)) - 1 });
  const low = word(0);
  if (isInteger(to)) return { kind: 'map', fn: 'convert', from: 'i32', to, args: [low] };
  if (to === 'bool')
    return { kind: 'map', fn: 'convert', from: 'i32', to, args: [apply('or', 'i32', 'i32', low, word(1))] };
  // The low word is converted as signed, which is 2^32 too little if its top bit is set. So 1 is then added to the high
  // word.
  const borrowed = apply(
    'convert',
    'bool',
    'f32',
    apply('less', 'i32', 'bool', low, add({ kind: 'literal', bits: 0 })),
  );
  const high = apply('add', 'f32', 'f32', apply('convert', 'i32', 'f32', word(1)), borrowed);
  const sum = add({
    kind: 'fma',
    args: [high, add({ kind: 'literal', bits: floatBits(2 ** 32) }), apply('convert', 'i32', 'f32', low)],
  });
  return { kind: 'map', fn: 'convert', from: 'f32', to, args: [sum] };
}

/**
 * Turns a group into terms. `views` are operands that the kernel has already, and `core` is the node whose value
 * a tile kernel's accumulators hold.
 */
export function bindExpression(group: Group, context: PlanContext, views: View[] = [], core?: Node): BoundExpression {
  const { members, outputs, exact } = group;
  const isScalar = group.kind === 'scalar';
  const terms: Term[] = [];
  const known = new Map<Node, number>();

  /** Whether `x` is a multiplication that can be fused into the one addition that reads it. */
  const isPrivateProduct = (x: Node): boolean =>
    isMap(x, 'mul') &&
    members.includes(x) &&
    !outputs.includes(x) &&
    !exact.includes(x) &&
    members.reduce((uses, member) => uses + member.inputs.filter((input) => input === x).length, 0) === 1;

  const makeTerm = (node: Node): Term => {
    const { op, inputs, dtype } = node;
    if (node === core) return { kind: 'core' };
    // Literal and size terms have only 32 bits, so a scalar kernel, whose types may be wider, loads those values from
    // memory.
    if (!members.includes(node))
      return isScalar ? { kind: 'load', operand: views.push(context.read(node)) - 1 } : loadTerm(node, context, views);
    if (!isScalar && isMap(node, 'convert') && inputs[0].dtype === 'i64')
      return fromWords(context.read(inputs[0]), dtype, views, terms);
    if (is(node, 'gather')) return lookUpTerm(node, context, views);
    if (is(node, 'reduce')) return { kind: 'reduce', fn: node.op.fn, dtype, args: inputs.map(termOf) };
    const product = isMap(node, 'add') && dtype === 'f32' ? inputs.findIndex(isPrivateProduct) : -1;
    if (product >= 0) return { kind: 'fma', args: [...inputs[product].inputs, inputs[1 - product]].map(termOf) };
    const { fn } = op as Node<'map'>['op'];
    return { kind: 'map', fn, from: inputs[inputs.length - 1].dtype, to: dtype, args: inputs.map(termOf) };
  };
  const termOf = (node: Node): number => {
    if (!known.has(node)) known.set(node, terms.push(makeTerm(node)) - 1);
    return known.get(node) as number;
  };

  const stores = outputs.map((node) => ({ term: termOf(node), operand: views.push(context.write(node)) - 1 }));
  return { views, terms, stores };
}
