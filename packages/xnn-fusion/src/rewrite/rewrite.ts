import type { Node } from '../graph/node.js';
import { layoutRules } from './layout-rules.js';
import { loweringRules } from './lowering-rules.js';
import { type Rule, runPass } from './pass.js';
import { scaleRules } from './scale-rules.js';

export const passes: readonly (readonly Rule[])[] = [layoutRules, [...scaleRules, ...loweringRules]];

/** An equivalent graph that is cheaper to run. */
export const rewrite = (results: readonly Node[]): readonly Node[] =>
  passes.reduce((graph, rules) => runPass(rules, graph), results);
