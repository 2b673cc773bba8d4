// *Rolls* a graph: replaces its repeated layers with a loop whose body is one layer, so that they are rewritten and
// planned once. `schedule/unroll-layers.ts` later writes the steps out again for each layer.
import { sameList, sizeOf } from '@heddle/types';
import { keyOf, SMALL_CONSTANT } from '../graph/constant-keys.js';
import { LayeredConstant, type Layers } from '../graph/layers.js';
import { is, makeNode, type Node, sortGraph, withInputs } from '../graph/node.js';
import type { Append } from '../graph/signature.js';
import { findLayers, savingOf, type Stack } from './find-layers.js';

/** Rolling must take out at least this many nodes. With fewer, finding the layers takes as long as it saves. */
const LEAST_SAVING = 200;

interface RollOptions {
  readonly parameters: number;
  readonly appends?: readonly Append[];
}

export interface Rolled {
  /** The results. Where an earlier layer computes one, its place holds the matching node of the loop's body. */
  readonly graph: readonly Node[];
  readonly layers: Layers;
}

/** One constant expression that stands for these, one from each layer, which differ in their leaves at most. */
function joinConstants(members: readonly Node[], trip: Node): Node {
  const node = members[members.length - 1];
  if (members.every((member) => member === node)) return node;
  if (!is(node, 'constant')) {
    const inputs = node.inputs.map((_, i) =>
      joinConstants(
        members.map(({ inputs }) => inputs[i]),
        trip,
      ),
    );
    return sameList(inputs, node.inputs) ? node : withInputs(node, inputs);
  }
  const key = sizeOf(node.shape) <= SMALL_CONSTANT && keyOf(node);
  if (key && members.every((member) => keyOf(member) === key)) return node;
  return makeNode({ kind: 'constant', source: new LayeredConstant(trip, members) }, [], node.dtype, node.dims);
}

/**
 * Whether these externals, one from each layer, have the same strides: all are appended to in the same way, or none is.
 */
function liesAlike(indices: readonly number[], { parameters, appends = [] }: RollOptions): boolean {
  const [first, ...others] = indices.map((index) =>
    appends.find(({ parameter, result }) => index === parameter || index === parameters + result),
  );
  return others.every((other) => other?.axis === first?.axis && other?.capacity === first?.capacity);
}

function roll(
  results: readonly Node[],
  { body, output, layers }: Stack,
  { parameters }: RollOptions,
  nodes: readonly Node[],
): Rolled {
  const last = layers[layers.length - 1];
  const trip = makeNode({ kind: 'trip', loop: 0, limit: layers.length }, [], 'i32', []);
  const state = makeNode({ kind: 'state', index: 0 }, [trip, layers[0].input], output.dtype, output.dims);
  const externals = new Map<number, readonly number[]>();
  const origins = new Map<string, (string | undefined)[]>();

  const inLoop = new Map([[last.input, state]]);
  body.forEach((node, at) => {
    const twins = layers.map(({ twins }) => twins[at]);
    if (node.origin !== undefined && !origins.has(node.origin))
      origins.set(
        node.origin,
        twins.map(({ origin }) => origin),
      );
    if (is(node, 'parameter')) {
      externals.set(
        node.op.index,
        (twins as Node<'parameter'>[]).map(({ op }) => op.index),
      );
      // With the trip as an input, the parameter and all that reads it count as inside the loop.
      return void inLoop.set(node, withInputs(node, [trip]));
    }
    const inputs = node.inputs.map((x, i) =>
      x.isConstant
        ? joinConstants(
            twins.map(({ inputs }) => inputs[i]),
            trip,
          )
        : (inLoop.get(x) ?? x),
    );
    inLoop.set(node, withInputs(node, inputs));
  });

  const loop = makeNode({ kind: 'loop', condition: undefined }, [trip, state, inLoop.get(output) as Node], 'i32', []);
  state.origin = loop.origin = output.origin;
  const after = new Map([[output, makeNode({ kind: 'outcome', index: 0 }, [loop], output.dtype, output.dims)]]);
  for (const node of nodes.slice(nodes.indexOf(output) + 1)) {
    if (node.isConstant) continue;
    const inputs = node.inputs.map((x) => after.get(x) ?? x);
    if (!sameList(inputs, node.inputs)) after.set(node, withInputs(node, inputs));
  }

  const graph = results.map((node) => after.get(node) ?? node);
  last.results.forEach((result, i) => {
    const all = layers.map((layer) => layer.results[i]);
    for (const index of all) graph[index] = inLoop.get(results[result]) as Node;
    externals.set(
      parameters + result,
      all.map((index) => parameters + index),
    );
  });
  return { graph, layers: { trip, count: layers.length, externals, origins } };
}

/** The graph with its layers rolled, if it has enough of them. */
export function* rollLayers(results: readonly Node[], options: RollOptions): Generator<void, Rolled | undefined> {
  const nodes = sortGraph(results);
  if (nodes.length < LEAST_SAVING || nodes.some((node) => is(node, 'trip'))) return undefined;
  yield;
  const stack = yield* findLayers(nodes, results);
  if (!stack || savingOf(stack) < LEAST_SAVING) return undefined;
  // The layout rules move an image's transposes from layer to layer, and could not move them through a loop's state.
  if (stack.body.some((node) => is(node, 'convolution') || is(node, 'pool'))) return undefined;
  yield;
  const rolled = roll(results, stack, options, nodes);
  if (![...rolled.layers.externals.values()].every((indices) => liesAlike(indices, options))) return undefined;
  // If anything outside the loop reads a layer's inner values, that layer would be computed twice. The graph is then
  // not rolled.
  const inside = new Set<Node>(stack.layers.flatMap(({ twins }) => twins.filter((node) => is(node, 'dot'))));
  return sortGraph(rolled.graph).some((node) => inside.has(node)) ? undefined : rolled;
}
