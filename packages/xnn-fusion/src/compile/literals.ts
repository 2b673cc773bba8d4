// Layers of one shape often differ only in a few learnt numbers, such as a scale. Those become arguments of the kernel,
// so that the layers share its code.
import { type Dim, symbol } from '../graph/dim.js';
import type { MapFn } from '../graph/map-fns.js';
import { argsOf, type Plan, type Term } from '../kernels/plans.js';

/** Lifted numbers are passed like sizes, as symbols. Theirs start here, far above those that stand for real sizes. */
const FIRST_SYMBOL = 2 ** 20;

/** The functions whose code is the same whatever their operands are. */
const ARITHMETIC: readonly MapFn[] = ['add', 'sub', 'mul', 'div'];
const isArithmetic = (term: Term): boolean =>
  term.kind === 'fma' || (term.kind === 'map' && term.from === 'f32' && ARITHMETIC.includes(term.fn));

/**
 * Whether a float uses its low 12 bits, as a learnt one does. One that does not, such as 0.5 or 6, is the same in every
 * layer.
 */
const isLong = (bits: number): boolean => (bits & 0xfff) !== 0;

/** The plan with a symbol in the place of each learnt number, and the bits that each of those symbols stands for. */
export function liftLiterals(plan: Plan): { plan: Plan; literals: ReadonlyMap<Dim, number> } {
  const literals = new Map<Dim, number>();
  if (!('stores' in plan)) return { plan, literals };
  const terms = plan.terms.map((term, index): Term => {
    if (term.kind !== 'literal' || !isLong(term.bits)) return term;
    if (!plan.terms.every((user) => isArithmetic(user) || !argsOf(user).includes(index))) return term;
    const value = symbol(FIRST_SYMBOL + literals.size);
    literals.set(value, term.bits >>> 0);
    return { kind: 'size', value, dtype: 'i32' };
  });
  return { plan: literals.size > 0 ? { ...plan, terms } : plan, literals };
}
