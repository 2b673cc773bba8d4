// Finds the repeated layers of a graph, by what they compute and not by the order or the names of their nodes.
//
// A *cut* is a residual sum through which everything before it reaches the result. The nodes between two cuts are a
// *sublayer*, and a layer is a few sublayers:
//
//   x -> [attention] + x -> [feed-forward] + . -> [attention] + . -> [feed-forward] + . -> result
//                    ^ cut                 ^ cut              ^ cut                 ^ cut
//
// Two layers are alike if each node of one has a *twin* in the other with the same op and type, and they read the same
// nodes from further back.
import { sameList } from '@heddle/types';
import { isSize } from '../graph/dim.js';
import { is, isMap, type Node, sortGraph, sortNodes } from '../graph/node.js';

const MOST_SUBLAYERS_IN_LAYER = 6;
/** How many sublayers may follow the last repeated layer, such as those of a model's head. */
const MOST_SUBLAYERS_AFTER = 3;
/** Constant expressions are compared as trees, so a deep one is given up on. */
const MOST_CONSTANT_DEPTH = 10;

interface Layer {
  readonly input: Node;
  /** The indices of the graph's results that it computes. */
  readonly results: readonly number[];
  /** The twin of each node of the body. */
  readonly twins: readonly Node[];
}

/** A run of layers that are alike. */
export interface Stack {
  /** The nodes of the last layer but for its constants, inputs first. */
  readonly body: readonly Node[];
  readonly output: Node;
  /** First to last. */
  readonly layers: readonly Layer[];
}

const isProduct = (node: Node): boolean => is(node, 'dot') && node.inputs[1].isConstant;
const isResidualSum = (node: Node): boolean =>
  isMap(node, 'add') && node.inputs.every((x) => !x.isKnown && !is(x, 'transpose') && sameList(x.dims, node.dims));

/**
 * The cuts, in order, on the way to the result that has the longest path of products with constant weights behind it.
 */
function findCuts(nodes: readonly Node[], results: readonly Node[]): Node[] {
  const depths = new Map<Node, number>();
  const depthOf = (node: Node): number => depths.get(node) ?? 0;
  const deepest = (list: readonly Node[]): Node => list.reduce((a, b) => (depthOf(b) > depthOf(a) ? b : a));
  for (const node of nodes) {
    if (node.isKnown || node.inputs.length === 0) continue;
    depths.set(node, depthOf(deepest(node.inputs)) + Number(isProduct(node)));
  }
  const last = deepest(results);
  let first = last;
  while (depthOf(first) > 0 && depthOf(deepest(first.inputs)) > 0) first = deepest(first.inputs);

  // For each node that depends on the first product, the position of its last reader. A sum is a cut if no earlier one
  // of those nodes is read after it.
  const order = last === results[0] ? nodes.slice(0, nodes.indexOf(last) + 1) : sortGraph([last]);
  const lastReads = new Map([[first, 0]]);
  order.forEach((node, at) => {
    if (node.isConstant) return;
    for (const x of node.inputs) if (lastReads.has(x)) lastReads.set(x, at).set(node, at);
  });
  const cuts: Node[] = [];
  let reach = 0;
  order.forEach((node, at) => {
    if (!lastReads.has(node)) return;
    if (reach <= at && isResidualSum(node)) cuts.push(node);
    reach = Math.max(reach, lastReads.get(node) as number);
  });
  return cuts;
}

/**
 * The sublayer of each node: the number of the first cut that needs it. A node that no cut needs follows its latest
 * input.
 */
function findSublayers(nodes: readonly Node[], cuts: readonly Node[]): Map<Node, number> {
  const sublayers = new Map<Node, number>();
  cuts.forEach((cut, sublayer) => {
    const pending = [cut];
    for (let node = pending.pop(); node; node = pending.pop()) {
      if (node.isConstant || sublayers.has(node)) continue;
      sublayers.set(node, sublayer);
      pending.push(...node.inputs);
    }
  });
  const after = (x: Node): number => (sublayers.get(x) ?? 0) + Number(cuts[sublayers.get(x) ?? 0] === x);
  for (const node of nodes) {
    if (!node.isConstant && !sublayers.has(node)) sublayers.set(node, Math.max(0, ...node.inputs.map(after)));
  }
  return sublayers;
}

function sameData(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (typeof a !== 'object' || typeof b !== 'object' || isSize(a) || isSize(b)) return false;
  if (Array.isArray(a) && Array.isArray(b) && sameList(a, b)) return true;
  const [first, second] = [a, b] as Record<string, unknown>[];
  for (const key in first) if (!sameData(first[key], second[key])) return false;
  return Object.keys(first).length === Object.keys(second).length;
}

function sameKind(a: Node, b: Node): boolean {
  if (a.dtype !== b.dtype || a.inputs.length !== b.inputs.length || !sameList(a.dims, b.dims)) return false;
  const { kind } = a.op;
  if (a.isConstant !== b.isConstant || kind !== b.op.kind) return false;
  return a.op === b.op || kind === 'constant' || kind === 'parameter' || kind === 'reshape' || sameData(a.op, b.op);
}

const sameExpression = (a: Node, b: Node, depth = MOST_CONSTANT_DEPTH): boolean =>
  a === b || (depth > 0 && sameKind(a, b) && a.inputs.every((x, i) => sameExpression(x, b.inputs[i], depth - 1)));

/** The layers of `length` sublayers each, going back from the cut `end` for as long as they are alike. */
function* stackAt(
  results: readonly Node[],
  cuts: readonly Node[],
  sublayers: ReadonlyMap<Node, number>,
  end: number,
  length: number,
): Generator<void, Stack | undefined> {
  const isIn = (node: Node, last: number): boolean => {
    const sublayer = sublayers.get(node);
    return sublayer !== undefined && sublayer > last - length && sublayer <= last;
  };
  const resultsIn = (last: number): number[] =>
    results.flatMap((node, i) => (isIn(node, last) && node !== cuts[last] ? i : []));
  const rootsOf = (last: number): Node[] => [cuts[last], ...resultsIn(last).map((i) => results[i])];

  const roots = rootsOf(end);
  const body = sortNodes(roots, (node) => !isIn(node, end)).filter((node) => isIn(node, end));
  const positions = new Map(body.map((node, at) => [node, at]));

  function match(last: number): Layer | undefined {
    const twins = body.map((): Node | undefined => undefined);
    function pair(nodes: readonly Node[], others: readonly Node[]): boolean {
      for (let i = 0; i < nodes.length; i++) {
        const node = nodes[i];
        const at = node.isConstant ? undefined : positions.get(node);
        if (at !== undefined) twins[at] ??= others[i];
        const expected = at !== undefined ? twins[at] : node === cuts[end - length] ? cuts[last - length] : node;
        if (others[i] !== expected && !(node.isConstant && sameExpression(node, others[i]))) return false;
      }
      return true;
    }
    const own = rootsOf(last);
    if (own.length !== roots.length || !pair(roots, own)) return undefined;
    for (let at = body.length - 1; at >= 0; at--) {
      const twin = twins[at] as Node;
      if (!sameKind(body[at], twin) || !pair(body[at].inputs, twin.inputs)) return undefined;
    }
    const input = cuts[last - length];
    return sameKind(input, cuts[end]) ? { input, results: resultsIn(last), twins: twins as Node[] } : undefined;
  }

  const layers: Layer[] = [];
  for (let last = end, layer; last >= length && (layer = match(last)); last -= length) yield void layers.unshift(layer);
  return layers.length > 1 ? { body, output: cuts[end], layers } : undefined;
}

/**
 * How many nodes rolling a stack takes out of its graph. Nodes that depend only on sizes do not count: with fixed sizes
 * they are constants, and a graph must be rolled, and so round, alike whether its sizes are fixed or not.
 */
export const savingOf = (stack: Stack | undefined): number =>
  stack ? stack.body.filter(({ isKnown }) => !isKnown).length * (stack.layers.length - 1) : 0;

/** A graph's longest run of layers that are alike, if it has one. `nodes` lists it, inputs first. */
export function* findLayers(nodes: readonly Node[], results: readonly Node[]): Generator<void, Stack | undefined> {
  const cuts = findCuts(nodes, results);
  if (cuts.length < 3) return undefined;
  yield;
  const sublayers = findSublayers(nodes, cuts);
  let best: Stack | undefined;
  for (let length = 1; length <= MOST_SUBLAYERS_IN_LAYER; length++) {
    for (let after = 0; after <= MOST_SUBLAYERS_AFTER && cuts.length - after > 2 * length; after++) {
      const stack = yield* stackAt(results, cuts, sublayers, cuts.length - 1 - after, length);
      if (savingOf(stack) > savingOf(best)) best = stack;
      // The cuts that are left over are too few for another layer, so no other stack can be longer.
      if (stack && cuts.length - stack.layers.length * length <= length) return best;
    }
  }
  return best;
}
