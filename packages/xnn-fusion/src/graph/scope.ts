// Questions about sizes. A graph is built and compiled for one example of its symbols' values, and a question is
// answered for that example. The answer is recorded as a *guard*, and the program serves every later run whose sizes
// meet all its guards. Asking for a size's number *pins* its symbols, so that the program serves that size alone.
import { HeddleError } from '@heddle/types';
import {
  type Dim,
  type Dims,
  exactDiv,
  isSize,
  LEAST_SYMBOL,
  leastOf,
  minus,
  type Size,
  substitute,
  symbol,
  symbolsOf,
  times,
  valueOf,
} from './dim.js';

/** The example and the guards of one call of a builder, or of one compile. It is unrelated to the public `scope()`. */
export class Scope {
  /** The example's value of each symbol. */
  readonly example: readonly number[];
  /** Called when a symbol has been pinned, or found to follow from others. */
  onSolved: (() => void) | undefined;
  readonly #zero = new Set<Size>();
  readonly #notZero = new Set<Size>();
  readonly #notNegative = new Set<Size>();
  readonly #solved = new Map<number, Dim>();
  readonly #resolved = new Map<Size, Dim>();

  constructor(example: readonly number[]) {
    this.example = example;
  }

  /** A scope that admits what another's `guards` do. */
  static guardedBy(example: readonly number[], guards: readonly Dims[]): Scope {
    const scope = new Scope(example);
    [scope.#zero, scope.#notZero, scope.#notNegative].forEach((set, i) => guards[i].forEach((x) => set.add(x as Size)));
    return scope;
  }

  /** The sizes that must be zero, those that must not be, and those that must not be negative. */
  get guards(): Dims[] {
    return [[...this.#zero], [...this.#notZero], [...this.#notNegative]];
  }

  get hasSolved(): boolean {
    return this.#solved.size > 0;
  }

  /** Whether these values of the symbols would have given every answer that the example gave. */
  admits(symbols: readonly number[]): boolean {
    for (const guard of this.#zero) if (valueOf(guard, symbols) !== 0) return false;
    for (const guard of this.#notZero) if (valueOf(guard, symbols) === 0) return false;
    for (const guard of this.#notNegative) if (valueOf(guard, symbols) < 0) return false;
    return true;
  }

  /** `x` without the symbols that have been solved. */
  resolve(x: Dim): Dim {
    if (typeof x === 'number' || this.#solved.size === 0) return x;
    let resolved = this.#resolved.get(x);
    if (resolved === undefined) {
      resolved = substitute(x, (i) => (this.#solved.has(i) ? this.resolve(this.#solved.get(i) as Dim) : symbol(i)));
      this.#resolved.set(x, resolved);
    }
    return resolved;
  }

  isNotNegative(given: Dim): boolean {
    const x = this.resolve(given);
    const holds = valueOf(x, this.example) >= 0;
    const guard = holds ? x : minus(-1, x);
    if (isSize(guard) && leastOf(guard) < 0) this.#notNegative.add(guard);
    return holds;
  }

  /**
   * Whether a size is 0 in the example. If so, one of its symbols is solved for, so that equal sizes resolve to one
   * object.
   */
  isZero(given: Dim): boolean {
    const x = this.resolve(given);
    if (typeof x === 'number') return x === 0;
    if (valueOf(x, this.example) !== 0) {
      if (leastOf(x) <= 0 && leastOf(times(x, -1)) <= 0) this.#notZero.add(x);
      return false;
    }
    const solutions = symbolsOf(x).flatMap((index) => solveFor(index, x) ?? []);
    // It prefers a solution that is plainly not negative: `total = past + new`, and not `past = total - new`.
    const best = solutions.find(([, value]) => leastOf(value) >= 0) ?? solutions[0];
    if (best) this.#solve([best]);
    else this.pin(x);
    return true;
  }

  /** The example's value of a size. Its symbols are fixed at their example values from now on. */
  pin(given: Dim): number {
    const x = this.resolve(given);
    if (isSize(x)) this.#solve(symbolsOf(x).map((index) => [index, this.example[index]]));
    return valueOf(x, this.example);
  }

  /**
   * The example's value of a size, with a guard on that value alone. Unlike `pin`, it leaves the symbols free, which
   * suits a remainder.
   */
  decide(given: Dim): number {
    const x = this.resolve(given);
    const value = valueOf(x, this.example);
    if (isSize(x)) this.#zero.add(minus(x, value) as Size);
    return value;
  }

  #solve(solutions: readonly (readonly [number, Dim])[]): void {
    for (const [index, value] of solutions) {
      this.#zero.add(minus(symbol(index), value) as Size);
      this.#solved.set(index, value);
    }
    this.#resolved.clear();
    this.onSolved?.();
  }
}

/** What a symbol must be for `x` to be zero, if `x` is linear in it. */
function solveFor(index: number, x: Size): [readonly [number, Dim]] | undefined {
  const others = substitute(x, (i) => (i === index ? 0 : symbol(i)));
  const slope = exactDiv(minus(x, others), symbol(index));
  const value = typeof slope === 'number' ? exactDiv(others, -slope) : undefined;
  return value === undefined ? undefined : [[index, value]];
}

let current: Scope | undefined;

/** Calls `work`, whose questions about sizes go to `scope`. */
export function withScope<T>(scope: Scope | undefined, work: () => T): T {
  const outer = current;
  current = scope;
  try {
    return work();
  } finally {
    current = outer;
  }
}

/** Runs a generator in a scope. Other work may come between its steps, in other scopes. */
export function* resumeInScope<T>(scope: Scope | undefined, steps: Generator<void, T>): Generator<void, T> {
  try {
    for (;;) {
      const { done, value } = withScope(scope, () => steps.next());
      if (done) return value;
      yield;
    }
  } finally {
    steps.return(undefined as never);
  }
}

export function currentScope(fallback?: Scope): Scope {
  const scope = current ?? fallback;
  if (scope) return scope;
  throw new HeddleError('FAILED_PRECONDITION', 'A size that can change is only usable inside the builder that got it.');
}

export const equal = (a: Dim, b: Dim): boolean =>
  a === b || ((isSize(a) || isSize(b)) && currentScope().isZero(minus(a, b)));

export const equalLists = (a: Dims, b: Dims): boolean => a.length === b.length && a.every((x, i) => equal(x, b[i]));

export const isAtLeast = (a: Dim, b: Dim): boolean =>
  typeof a === 'number' && typeof b === 'number' ? a >= b : currentScope().isNotNegative(minus(a, b));

export const pin = (x: Dim): number => (typeof x === 'number' ? x : currentScope().pin(x));
export const decide = (x: Dim): number => (typeof x === 'number' ? x : currentScope().decide(x));
export const resolve = (x: Dim): Dim => (typeof x === 'number' ? x : currentScope().resolve(x));

/** The example's value, with no guard. It is for messages, and for answers that are the same on every run. */
export const exampleOf = (x: Dim): number => (isSize(x) ? valueOf(x, currentScope().example) : x);

/** `x` as the size of an axis: a number if it is 0 or 1, so that code which looks for those need not ask. */
export function asAxisSize(x: Dim): Dim {
  if (isSize(x) && !isAtLeast(x, LEAST_SYMBOL)) equal(x, exampleOf(x));
  return resolve(x);
}
