// Cuts a map kernel with reductions into *phases*, each one sweep over the reduced axes. A term that needs a
// reduction's result goes in a later phase than that reduction. A softmax has three:
//
//   0   m = max(x)
//   1   e = exp(x - m), stored in the output;  s = sum(e)
//   2   output = e * (1 / s), with e loaded from the output, and 1 / s hoisted out of the sweep
import type { DataType } from '@heddle/types';
import { range } from '../graph/shape.js';
import { costOf } from '../kernels/elementwise.js';
import { argsOf, type Phase, type Store, type Term } from '../kernels/plans.js';

export interface Phased {
  readonly terms: readonly Term[];
  readonly phases: readonly Phase[];
  readonly maySpill: boolean;
  /** The results that do not vary along the reduced axes. */
  readonly stores: readonly Store[];
}

interface Options {
  readonly operands: readonly DataType[];
  /** Whether an operand moves along the reduced axes. */
  readonly moves: (operand: number) => boolean;
  /** Whether all values stay in registers from phase to phase, so that none needs storing. */
  readonly keepsValues: boolean;
}

/** A term of fewer instructions is rematerialised: computed again in each phase that needs it. */
const WORTH_STORING = 8;

export function planPhases(
  original: readonly Term[],
  outputs: readonly Store[],
  { operands, moves, keepsValues }: Options,
): Phased {
  const terms = [...original];
  const levels: number[] = [];
  const varies: boolean[] = [];
  for (const term of terms) {
    const args = argsOf(term);
    levels.push(Math.max(0, ...args.map((arg) => levels[arg])) + (term.kind === 'reduce' ? 1 : 0));
    const reads = term.kind === 'load' ? [term.operand] : term.kind === 'lookUp' ? [term.operand, term.indices] : [];
    varies.push(reads.length > 0 ? reads.some(moves) : term.kind !== 'reduce' && args.some((arg) => varies[arg]));
  }
  const swept = outputs.filter(({ operand }) => moves(operand));
  const phaseOf = (index: number): number => levels[index] - (terms[index].kind === 'reduce' ? 1 : 0);
  const phases = range(Math.max(...levels) + 1).map((level) => ({
    hoisted: [] as number[],
    reductions: range(terms.length).filter((index) => terms[index].kind === 'reduce' && phaseOf(index) === level),
    stores: swept.filter(({ term }) => levels[term] === level),
  }));

  // One costly term that a later phase needs again, such as a softmax's exponential, is spilled to an f32 output. The
  // last phase overwrites it there.
  const last = phases.length - 1;
  const spare = phases[last].stores.find(({ operand }) => operands[operand] === 'f32');
  const costly = terms.findLastIndex(
    (term, index) =>
      term.kind === 'map' &&
      term.to === 'f32' &&
      costOf(term.fn) >= WORTH_STORING &&
      varies[index] &&
      levels[index] < last &&
      terms.some((user, at) => phaseOf(at) > levels[index] && argsOf(user).includes(index)),
  );
  if (spare && costly >= 0 && !keepsValues) {
    phases[levels[costly]].stores.push({ term: costly, operand: spare.operand });
    const reloaded = terms.length;
    terms.forEach((term, at) => {
      if ('args' in term && phaseOf(at) > levels[costly])
        terms[at] = { ...term, args: term.args.map((arg) => (arg === costly ? reloaded : arg)) };
    });
    terms.push({ kind: 'load', operand: spare.operand });
    varies.push(true);
  }

  for (const phase of phases) {
    const seen = new Set<number>();
    const visit = (index: number): void => {
      if (seen.has(index)) return;
      seen.add(index);
      if (varies[index]) argsOf(terms[index]).forEach(visit);
      else if (terms[index].kind !== 'literal') phase.hoisted.push(index);
    };
    for (const index of phase.reductions) argsOf(terms[index]).forEach(visit);
    for (const { term } of phase.stores) visit(term);
  }
  const used = phases.filter(({ reductions, stores }) => reductions.length + stores.length > 0);
  return { terms, phases: used, maySpill: used.length > 1, stores: outputs.filter(({ operand }) => !moves(operand)) };
}
