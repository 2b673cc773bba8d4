import { mapFns } from '../graph/map-fns.js';
import { isView, type Node, type Op, setOrigin, sortGraph, withInputs } from '../graph/node.js';

/** What a rule may ask of the pass that runs it. */
export interface Context {
  /** Applies the pass's rules to a node that the rule has made inside its result. */
  rewrite(node: Node): Node;
  /** Whether something else reads this node too, so that absorbing it would compute it twice. */
  isShared(node: Node): boolean;
  /** Whether the node being rewritten feeds a rounding or a comparison, where its last bit matters. */
  readonly isExact: boolean;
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
  exact: boolean;
  replacement: Node;
}

function gatherFacts(nodes: readonly Node[], results: readonly Node[]): Map<Node, Facts> {
  const facts = new Map<Node, Facts>();
  for (const node of nodes) facts.set(node, { uses: 0, exact: false, replacement: node });
  for (const result of results) (facts.get(result) as Facts).uses++;
  for (let i = nodes.length - 1; i >= 0; i--) {
    const node = nodes[i];
    if (node.isConstant) continue;
    const { exact } = facts.get(node) as Facts;
    const passesOn = node.op.kind === 'map' ? exact || mapFns[node.op.fn].jumps === true : exact && isView(node);
    for (const input of node.inputs) {
      const known = facts.get(input) as Facts;
      known.uses++;
      known.exact ||= passesOn;
    }
  }
  return facts;
}

/** Rebuilds a graph from its inputs up, applying the first rule that fits to each node until none does. */
export function runPass(rules: readonly Rule[], results: readonly Node[]): Node[] {
  const byKind: Partial<Record<Op['kind'], Rule[]>> = {};
  for (const each of rules) for (const kind of each.on) (byKind[kind] ??= []).push(each);
  const nodes = sortGraph(results);
  if (!nodes.some((node) => byKind[node.op.kind])) return [...results];
  const facts = gatherFacts(nodes, results);
  const replacementOf = (node: Node): Node => (facts.get(node) as Facts).replacement;
  const shared = new Set<Node>();

  const context = {
    isExact: false,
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

  for (const node of nodes) {
    if (node.isConstant) continue;
    const known = facts.get(node) as Facts;
    const changed = node.inputs.some((input) => replacementOf(input) !== input);
    context.isExact = known.exact;
    known.replacement = context.rewrite(changed ? withInputs(node, node.inputs.map(replacementOf)) : node);
    if (node.origin !== undefined) setOrigin(known.replacement, node.origin);
    if (known.uses > 1) shared.add(known.replacement);
  }
  return results.map(replacementOf);
}
