// Fusion: cuts a graph into *groups* of nodes, each of which becomes one kernel. Groups first grow forward, as each
// node joins the group of its latest input. Then a group that only one other reads is merged into that one.
import { bytesOf, type DataType, sameList } from '@heddle/types';
import { type Dims, nominalOf, productOf } from '../graph/dim.js';
import { isBig, isInteger } from '../graph/dtype.js';
import type { Regions } from '../graph/loops.js';
import { is, isGenerated, isMap, isView, type Node } from '../graph/node.js';
import { isAtLeast } from '../graph/scope.js';
import { foldConstant } from '../interpreter/evaluate.js';
import { canEmit, canEmitScalar } from '../kernels/elementwise.js';
import { fitsLane } from '../kernels/lanes.js';

/**
 * What kind of step a group becomes. A `map` is elementwise nodes, with any reductions over one set of axes. A `tile`
 * is a dot, convolution, pooling or Winograd transform, and the elementwise nodes after it, its *epilogue*. A `scalar`
 * is like a `map`, for the types and functions that vectors lack. The others hold one node: a `widening` converts to
 * 64-bit integers, and a `search` branches on its data.
 */
export type GroupKind =
  | 'map'
  | 'scalar'
  | 'widening'
  | 'search'
  | 'tile'
  | 'concatenate'
  | 'gather'
  | 'scatter'
  | 'attention'
  | LoopPart
  | 'interpret';
type LoopPart = 'state' | 'trip' | 'loop' | 'outcome';

export interface Group {
  kind: GroupKind;
  /**
   * In a `tile` group, the first member is the dot, convolution, pooling or transform, and the rest are its epilogue.
   */
  members: Node[];
  /** The iteration space. */
  readonly dims: Dims;
  /** The `trip` node of the loop that it runs in, if it is in one. */
  readonly region: Node | undefined;
  /** One of its reductions, which all have these axes and this shape. */
  reduction: Node<'reduce'> | undefined;
  /** The members that something outside reads. */
  readonly outputs: Node[];
  /** The members that must round as they were written, and so are not fused with the arithmetic around them. */
  readonly exact: Node[];
  readonly position: number;
}

/** Bounds a kernel's code, its arguments and the time to compile it. */
const MOST_MEMBERS = 64;

/**
 * A tensor of fewer 64-bit integers mostly holds sizes. It is interpreted, which takes less time than compiling a
 * kernel.
 */
const FEWEST_SCALARS = 16;

const isWhole = (dtype: DataType): boolean => dtype === 'bool' || isInteger(dtype);

function kindOfMap({ op: { fn }, inputs, dtype, dims }: Node<'map'>): GroupKind {
  const from = inputs[inputs.length - 1].dtype;
  if (canEmit(fn, from, dtype)) return 'map';
  if (fn === 'convert' && isBig(dtype) && isWhole(from) && fitsLane(from)) return 'widening';
  const isFew = isBig(from) && productOf(dims.map(nominalOf)) < FEWEST_SCALARS;
  return canEmitScalar(fn, from, dtype) && !isFew ? 'scalar' : 'interpret';
}

const reaches = new WeakMap<Node, number>();

/** The length that an axis must have for these constant indices to be in range. It is infinite if one is negative. */
function reachOf(indices: Node): number {
  const reach =
    reaches.get(indices) ??
    (foldConstant(indices) as Int32Array).reduce((most, index) => Math.max(most, index < 0 ? Infinity : index + 1), 0);
  reaches.set(indices, reach);
  return reach;
}

/**
 * Whether a gather's indices are constant and in range, as a resize's are. It then needs no check, and fuses like a
 * map.
 */
function isLookUp(node: Node<'gather'>): boolean {
  const [table, indices] = node.inputs;
  if (!indices.isConstant || indices.layerTrip || indices.dtype !== 'i32' || bytesOf(node.dtype) !== 4) return false;
  // Only the reach is cached, and not the comparison. A node may be compiled several times, and each compile needs its
  // own guard.
  const reach = reachOf(indices);
  return reach < Infinity && isAtLeast(table.dims[node.op.axis], reach);
}

/** Whether it reads other positions of its input than its own, so that the input must be in memory. */
const readsMemory = (node: Node): boolean => isView(node) || is(node, 'gather');

/** The kind of group that a node starts. */
export function kindOf(node: Node): GroupKind {
  const { op, inputs, dtype } = node;
  switch (op.kind) {
    case 'map':
      return kindOfMap(node as Node<'map'>);
    case 'reduce':
      return fitsLane(dtype) ? 'map' : 'scalar';
    case 'topIndices':
    case 'nonZero':
    case 'trees':
      return inputs[0].dtype === 'i32' ? 'search' : 'interpret';
    case 'suppress':
    case 'alignRegions':
      return inputs[0].dtype === 'f32' ? 'search' : 'interpret';
    case 'dot':
    case 'convolution':
    case 'pool':
    case 'winograd':
      return dtype === 'f32' || dtype === 'i32' ? 'tile' : 'interpret';
    case 'gather':
      return isLookUp(node as Node<'gather'>) ? 'map' : 'gather';
    case 'concatenate':
    case 'attention':
    case 'state':
    case 'trip':
    case 'loop':
    case 'outcome':
      return op.kind;
    case 'scatter':
      return op.fn === 'copy' || canEmit(op.fn, dtype, dtype) ? 'scatter' : 'interpret';
    default:
      return 'interpret';
  }
}

const GROUPS_PER_YIELD = 128;

const sameAxes = (a: Node<'reduce'> | undefined, b: Node<'reduce'> | undefined): boolean =>
  !a || !b || sameList(a.op.axes, b.op.axes);

/** Whether a node widens 8-bit values that have just been quantised back to 32 bits. */
const widensBytes = (node: Node): boolean =>
  isMap(node, 'convert') &&
  isMap(node.inputs[0], 'quantize') &&
  bytesOf(node.dtype) === 4 &&
  productOf(node.dims) !== 1;

/** Whether a kernel of this kind can compute a node as one of its terms. */
function canCompute(kind: GroupKind, node: Node): boolean {
  if (kind !== 'scalar') return (kind === 'map' || kind === 'tile') && kindOf(node) === 'map';
  // A scalar kernel also takes logic and integer arithmetic that vectors could do. That costs less than a separate
  // kernel.
  const isLogic =
    is(node, 'map') && isWhole(node.dtype) && node.op.fn !== 'pow' && node.inputs.every((x) => isWhole(x.dtype));
  return isLogic || kindOf(node) === 'scalar';
}

/** Whether a node can be added to a group that computes one of its inputs. */
function accepts(group: Group, node: Node): boolean {
  if (readsMemory(node) || !canCompute(group.kind, node)) return false;
  // Quantised values are stored as 8 bits, so their widening starts a new group. That may later be merged into its
  // reader.
  if (group.members.length >= MOST_MEMBERS || widensBytes(node)) return false;
  if (is(node, 'reduce'))
    return group.kind !== 'tile' && sameList(node.inputs[0].dims, group.dims) && sameAxes(group.reduction, node);
  return (
    sameList(node.dims, group.dims) || (group.reduction !== undefined && sameList(node.dims, group.reduction.dims))
  );
}

/** Whether `early` can be computed inside `late`, which is all that reads it. */
function canMerge(early: Group, late: Group): boolean {
  if (early.region !== late.region) return false;
  if (early.members.length + late.members.length > MOST_MEMBERS || !sameList(early.dims, late.dims)) return false;
  if (early.kind === late.kind && (late.kind === 'map' || late.kind === 'scalar'))
    return sameAxes(early.reduction, late.reduction);
  if (early.reduction || late.reduction) return false;
  if (early.kind === 'tile') return late.kind === 'map';
  return early.kind === 'map' && late.kind === 'tile' && !late.members[0].inputs.some((x) => early.members.includes(x));
}

/** A node joins the last group that it reads from: all else that it reads is ready by then, so no cycle can form. */
function* growGroups(nodes: readonly Node[], regions: Regions, producers: Map<Node, Group>): Generator<void, Group[]> {
  const groups: Group[] = [];
  const reducers = new Map<Node, Group>();
  for (const node of nodes) {
    if (node.isConstant || is(node, 'parameter') || isGenerated(node)) continue;
    let last: Group | undefined;
    for (const input of node.inputs) {
      const producer = producers.get(input);
      if (producer && (!last || producer.position > last.position)) last = producer;
    }
    if (isView(node)) {
      if (last) producers.set(node, last);
      continue;
    }
    const [kind, region] = [kindOf(node), regions.get(node)];
    const reduction = is(node, 'reduce') ? node : undefined;
    // Reductions of the same value, such as its minimum and its maximum, share one pass over it.
    const sibling = reduction && reducers.get(node.inputs[0]);
    if (sibling && accepts(sibling, node)) last = sibling;
    if (
      last &&
      last.region === region &&
      accepts(last, node) &&
      !node.inputs.some((x) => isView(x) && producers.get(x) === last)
    ) {
      last.members.push(node);
      last.reduction ??= reduction;
    } else {
      const { dims } = reduction?.inputs[0] ?? node;
      last = { kind, members: [node], dims, region, reduction, outputs: [], exact: [], position: groups.length };
      if (groups.push(last) % GROUPS_PER_YIELD === 0) yield;
    }
    producers.set(node, last);
    if (reduction) reducers.set(node.inputs[0], last);
  }
  return groups;
}

/** The groups of a graph, in an order in which they can run. `nodes` lists its nodes, inputs first. */
export function* formGroups(
  nodes: readonly Node[],
  results: readonly Node[],
  regions: Regions,
  isExact: (node: Node) => boolean,
): Generator<void, Group[]> {
  const producers = new Map<Node, Group>();
  const groups = yield* growGroups(nodes, regions, producers);

  // Who reads each node. `undefined` stands for a view or a gather, which needs the node in memory.
  const readers = new Map<Node, (Node | undefined)[]>();
  for (const node of nodes) {
    readers.set(node, []);
    if (!node.isConstant)
      for (const input of node.inputs) readers.get(input)?.push(readsMemory(node) ? undefined : node);
  }
  const outsideReaders = (node: Node, group: Group): (Group | undefined)[] =>
    (readers.get(node) ?? []).map((reader) => reader && producers.get(reader)).filter((reader) => reader !== group);

  for (const early of groups.toReversed()) {
    if (early.position % GROUPS_PER_YIELD === 0) yield;
    const [late, ...others] = early.members.flatMap((node) => outsideReaders(node, early));
    if (!late || others.some((other) => other !== late) || !canMerge(early, late)) continue;
    for (const node of early.members) producers.set(node, late);
    late.members = late.kind === 'tile' ? [...late.members, ...early.members] : [...early.members, ...late.members];
    if (early.kind === 'tile') late.kind = 'tile';
    late.reduction ??= early.reduction;
    early.members = [];
  }

  yield;
  const wanted = new Set(results);
  for (const group of groups) {
    group.exact.push(...group.members.filter(isExact));
    for (const node of group.members)
      if (wanted.has(node) || outsideReaders(node, group).length > 0) group.outputs.push(node);
  }
  return groups.filter((group) => group.members.length > 0);
}
