// A *rule* replaces one node with an equivalent expression. A *pass* applies a list of rules to a whole graph.
import { type Node, setOrigin, sortGraph, withInputs } from '../graph/node.js';
import type { Op } from '../graph/ops.js';
import { findDemands } from './precision.js';

/** What a rule may ask of the pass that runs it. */
export interface Context {
  /** Applies the pass's rules to a node that the rule has made inside its result. */
  rewrite(node: Node): Node;
  /** Whether something else reads this node too, so that absorbing it would compute it twice. */
  isShared(node: Node): boolean;
  /**
   * Whether the node being rewritten has any of these `Demand` flags (`precision.ts`). A rule that changes rounding
   * must ask.
   */
  isDemanded(flags: number): boolean;
  /**
   * Calls `question` on the pass's graph, once, and then gives the same answer. Rules also use it to keep state for a
   * pass.
   */
  ofGraph<T>(question: (nodes: readonly Node[]) => T): T;
}

export interface Rule {
  readonly name: string;
  readonly on: readonly Op['kind'][];
  /** The replacement, or `undefined` if the rule does not apply. The node's inputs have been rewritten already. */
  apply(node: Node, context: Context): Node | undefined;
}

export function rule<Kind extends Op['kind']>(
  name: string,
  on: readonly Kind[],
  apply: (node: Node<Kind>, context: Context) => Node | undefined,
): Rule {
  return { name, on, apply };
}

/** What the pass knows of a node of the graph that it was given. */
interface Facts {
  uses: number;
  replacement: Node;
}

function gatherFacts(nodes: readonly Node[], results: readonly Node[]): Map<Node, Facts> {
  const facts = new Map<Node, Facts>();
  for (const node of nodes) facts.set(node, { uses: 0, replacement: node });
  for (const result of results) (facts.get(result) as Facts).uses++;
  for (const node of nodes) {
    if (!node.isConstant) for (const input of node.inputs) (facts.get(input) as Facts).uses++;
  }
  return facts;
}

/** How many nodes are rewritten between two yields. */
const NODES_PER_YIELD = 128;

/** Rebuilds a graph from its inputs up, applying the first rule that fits to each node until none does. */
export function* runPass(
  rules: readonly Rule[],
  results: readonly Node[],
  exactResults = false,
): Generator<void, Node[]> {
  const byKind: Partial<Record<Op['kind'], Rule[]>> = {};
  for (const each of rules) for (const kind of each.on) (byKind[kind] ??= []).push(each);
  const nodes = sortGraph(results);
  if (!nodes.some((node) => byKind[node.op.kind])) return [...results];
  const facts = gatherFacts(nodes, results);
  const replacementOf = (node: Node): Node => (facts.get(node) as Facts).replacement;
  const shared = new Set<Node>();

  const demands = new Map<number, Map<Node, number>>();
  const answers = new Map<unknown, unknown>();
  let current: Node;

  const context = {
    isDemanded(flags: number): boolean {
      if (!demands.has(flags)) demands.set(flags, findDemands(nodes, results, exactResults, flags));
      return Boolean(demands.get(flags)?.get(current));
    },
    ofGraph<T>(question: (nodes: readonly Node[]) => T): T {
      if (!answers.has(question)) answers.set(question, question(nodes));
      return answers.get(question) as T;
    },
    isShared: (node: Node): boolean => shared.has(node),
    rewrite(node: Node): Node {
      const candidates = node.isConstant ? undefined : byKind[node.op.kind];
      for (let i = 0; candidates && i < candidates.length; i++) {
        const replacement = candidates[i].apply(node, context);
        if (replacement) return context.rewrite(replacement);
      }
      return node;
    },
  };

  for (let at = 0; at < nodes.length; at++) {
    const node = nodes[at];
    if (at % NODES_PER_YIELD === 0) yield;
    if (node.isConstant) continue;
    const known = facts.get(node) as Facts;
    const changed = node.inputs.some((input) => replacementOf(input) !== input);
    current = node;
    known.replacement = context.rewrite(changed ? withInputs(node, node.inputs.map(replacementOf)) : node);
    if (node.origin !== undefined) setOrigin(known.replacement, node.origin);
    if (known.uses > 1) shared.add(known.replacement);
  }
  return results.map(replacementOf);
}
