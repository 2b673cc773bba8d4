// The list of passes that every graph goes through.
import { bytesOf } from '@heddle/types';
import { type Node, sortNodes } from '../graph/node.js';
import type { Machine } from '../ir/instructions.js';
import { accuracyRules } from './accuracy-rules.js';
import { attentionRules } from './attention-rules.js';
import { integerRules } from './integer-rules.js';
import { internNodes } from './intern.js';
import { layoutRules } from './layout-rules.js';
import { loweringRules } from './lowering-rules.js';
import { narrowingRules } from './narrowing-rules.js';
import { type Rule, runPass } from './pass.js';
import { quantizedRules } from './quantized-rules.js';
import { scaleRules } from './scale-rules.js';
import { scanWeights } from './small-weights.js';
import { verifyGraph } from './verify.js';
import { winogradRules } from './winograd-rules.js';

interface RewriteOptions {
  readonly machine: Machine;
  readonly useWinograd: boolean;
  readonly exactResults?: boolean;
}

/** The rules of each pass, in order. */
export const passesFor = ({ machine, useWinograd }: RewriteOptions): Record<string, readonly Rule[]> => ({
  // These match what an exporter wrote, so they run before other rules have moved anything.
  patterns: [...attentionRules, ...accuracyRules, ...narrowingRules],
  layout: layoutRules,
  quantized: quantizedRules,
  lowering: [...scaleRules, ...loweringRules],
  winograd: useWinograd ? winogradRules : [],
  integer: integerRules(machine),
});

/** Turns a graph into an equivalent one that is more accurate, or cheaper to run. It yields now and then. */
export function* rewrite(results: readonly Node[], options: RewriteOptions): Generator<void, readonly Node[]> {
  const verified = (graph: Node[], pass: string): Node[] => {
    if (process.env.HEDDLE_VERIFY) verifyGraph(graph, results, pass);
    return graph;
  };
  yield;
  let graph = verified(yield* internNodes(results), 'intern');
  const hasNarrowData = sortNodes(graph, () => false).some(({ dtype }) => bytesOf(dtype) < 4 && dtype !== 'bool');
  for (const [pass, rules] of Object.entries(passesFor(options))) {
    if (!hasNarrowData && (pass === 'quantized' || pass === 'integer')) continue;
    if (pass === 'integer' && options.machine.hasMaddBytes && !options.machine.hasDots) yield* scanWeights(graph);
    yield;
    graph = verified(yield* runPass(rules, graph, options.exactResults), pass);
  }
  yield;
  // Products that read the same input have each made their own 8-bit form of it. Interning makes those one.
  return hasNarrowData ? verified(yield* internNodes(graph), 'intern') : graph;
}
