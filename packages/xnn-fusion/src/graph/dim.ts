// Sizes that are only known when a program runs, and their arithmetic.
//
// A `Size` is a polynomial with its terms in one fixed order. Equal polynomials are one object, so `===` tells that two
// sizes are equal on every run. Nothing here knows a size's value: questions about that go to a `Scope`.
import { HeddleError } from '@heddle/types';

/** A size along an axis: a number, or a `Size` that may differ from run to run. */
export type Dim = number | Size;
/** The sizes of a value's axes. */
export type Dims = readonly Dim[];

/** A variable of a polynomial. A symbol stands for the size of an input's axis. */
export type Atom = { readonly key: string } & (
  | { readonly kind: 'symbol'; readonly index: number }
  /** Rounded down. */
  | { readonly kind: 'quotient'; readonly dividend: Size; readonly divisor: number }
  | { readonly kind: 'max'; readonly of: Dims }
);

/** A factor times a product of atoms, which are sorted by their keys. */
export interface Monomial {
  readonly factor: number;
  readonly atoms: readonly Atom[];
}

/** A size that may differ from run to run of one program. Compute with it through `dim`. */
export class Size {
  /** @internal */
  readonly terms: readonly Monomial[];
  /** @internal Its sums and products with numbers and sizes, which are asked for again and again. */
  readonly sums = new Map<Dim, Dim>();
  /** @internal */
  readonly products = new Map<Dim, Dim>();
  readonly #text: string;

  /** @internal */
  constructor(terms: readonly Monomial[], text: string) {
    this.terms = terms;
    this.#text = text;
  }

  /** Its formula, such as `n0+1`. */
  toString(): string {
    return this.#text;
  }

  /** The same as `toString()`. */
  toJSON(): string {
    return this.#text;
  }

  /** Throws, so that JavaScript's operators cannot turn a size into NaN unnoticed. */
  valueOf(): never {
    throw new HeddleError('INVALID_ARGUMENT', `The size ${this.#text} is not a number. Use dim.toNumber(), or shape.`);
  }
}

export const isSize = (x: unknown): x is Size => x instanceof Size;

export function areNumbers(dims: Dims): dims is readonly number[] {
  for (let i = 0; i < dims.length; i++) if (dims[i] instanceof Size) return false;
  return true;
}

const interned = new Map<string, WeakRef<Size>>();
const collected = new FinalizationRegistry<string>((text) => interned.get(text)?.deref() || interned.delete(text));

/** Higher degrees first. Multiplying two terms by a third keeps their order, which long division needs. */
function compareTerms({ atoms: a }: Monomial, { atoms: b }: Monomial): number {
  if (a.length !== b.length) return b.length - a.length;
  for (let i = 0; i < a.length; i++) if (a[i].key !== b[i].key) return a[i].key < b[i].key ? -1 : 1;
  return 0;
}

function showTerm({ factor, atoms }: Monomial): string {
  let text = factor === 1 && atoms.length > 0 ? '' : String(factor);
  for (const { key } of atoms) text += text ? `*${key}` : key;
  return text;
}

export function fromTerms(unsorted: Monomial[]): Dim {
  const joined: Monomial[] = [];
  for (const term of unsorted.sort(compareTerms)) {
    const last = joined.at(-1);
    if (!last || compareTerms(last, term) !== 0) joined.push(term);
    else joined[joined.length - 1] = { factor: last.factor + term.factor, atoms: term.atoms };
  }
  const terms = joined.filter(({ factor }) => factor !== 0);
  if (!terms[0]?.atoms.length) return terms[0]?.factor ?? 0;
  const text = terms.map(showTerm).join('+').replaceAll('+-', '-');
  let size = interned.get(text)?.deref();
  if (!size) {
    interned.set(text, new WeakRef((size = new Size(terms, text))));
    collected.register(size, text);
  }
  return size;
}

const termsOf = (x: Dim): readonly Monomial[] => (typeof x === 'number' ? [{ factor: x, atoms: [] }] : x.terms);
const fromAtom = (atom: Atom): Size => fromTerms([{ factor: 1, atoms: [atom] }]) as Size;

const symbols = new Map<number, Size>();

export function symbol(index: number): Size {
  if (!symbols.has(index)) symbols.set(index, fromAtom({ kind: 'symbol', index, key: `n${index}` }));
  return symbols.get(index) as Size;
}

export function plus(a: number, b: number): number;
export function plus(a: Dim, b: Dim): Dim;
export function plus(a: Dim, b: Dim): Dim {
  if (typeof a === 'number' && typeof b === 'number') return a + b;
  if (a === 0 || b === 0) return a === 0 ? b : a;
  const [size, other] = typeof a === 'number' ? [b as Size, a] : [a, b];
  return size.sums.get(other) ?? remember(size.sums, other, fromTerms([...size.terms, ...termsOf(other)]));
}

/** A size caches at most this many sums and products. Symbols are never freed, so their caches must be bounded. */
const MOST_REMEMBERED = 256;

function remember(results: Map<Dim, Dim>, operand: Dim, result: Dim): Dim {
  if (results.size >= MOST_REMEMBERED) results.clear();
  results.set(operand, result);
  return result;
}

const multiplyTerms = (a: Monomial, b: Monomial): Monomial => ({
  factor: a.factor * b.factor,
  atoms: b.atoms.length === 0 ? a.atoms : [...a.atoms, ...b.atoms].sort((x, y) => (x.key < y.key ? -1 : 1)),
});

export function times(a: number, b: number): number;
export function times(a: Dim, b: Dim): Dim;
export function times(a: Dim, b: Dim): Dim {
  if (typeof a === 'number' && typeof b === 'number') return a * b;
  if (a === 1 || b === 0) return b;
  if (b === 1 || a === 0) return a;
  return typeof a === 'number' ? multiply(b as Size, a) : multiply(a, b);
}

const multiply = (a: Size, b: Dim): Dim =>
  a.products.get(b) ??
  remember(a.products, b, fromTerms(a.terms.flatMap((x) => termsOf(b).map((y) => multiplyTerms(x, y)))));

export function minus(a: number, b: number): number;
export function minus(a: Dim, b: Dim): Dim;
export function minus(a: Dim, b: Dim): Dim {
  return a === b ? 0 : plus(a, times(b, -1));
}

export function sumOf(dims: Dims): Dim {
  // A model's layers repeat, so a long list holds few distinct sizes.
  const counts = new Map<Size, number>();
  let constant = 0;
  for (const x of dims) {
    if (typeof x === 'number') constant += x;
    else counts.set(x, (counts.get(x) ?? 0) + 1);
  }
  if (counts.size === 0) return constant;
  const terms = [...counts].flatMap(([x, count]) =>
    x.terms.map(({ factor, atoms }) => ({ factor: factor * count, atoms })),
  );
  return fromTerms([...terms, { factor: constant, atoms: [] }]);
}

export function productOf(dims: readonly number[]): number;
export function productOf(dims: Dims): Dim;
export function productOf(dims: Dims): Dim {
  let factor = 1;
  let rest: Dim = 1;
  for (let i = 0; i < dims.length; i++) {
    const size = dims[i];
    if (typeof size === 'number') factor *= size;
    else rest = times(rest, size);
  }
  return times(rest, factor);
}

/** The quotient by a positive whole number, rounded down. */
export function floorDiv(x: number, divisor: number): number;
export function floorDiv(x: Dim, divisor: number): Dim;
export function floorDiv(x: Dim, divisor: number): Dim {
  if (typeof x === 'number') return Math.floor(x / divisor);
  if (divisor === 1) return x;
  // Multiples of the divisor come out of the quotient, so (8 * n + 3) / 4 is 2 * n.
  const wholePart = ({ factor, atoms }: Monomial): number =>
    atoms.length === 0 || factor % divisor === 0 ? Math.floor(factor / divisor) : 0;
  const whole = fromTerms(x.terms.map((term) => ({ factor: wholePart(term), atoms: term.atoms })));
  const dividend = minus(x, times(whole, divisor));
  if (typeof dividend === 'number') return whole;
  // A quotient of a quotient is one quotient, so that ways of halving twice give the same size.
  const [{ factor, atoms }] = dividend.terms;
  const added = minus(dividend, fromTerms([{ factor, atoms }]));
  if (factor === 1 && atoms.length === 1 && atoms[0].kind === 'quotient' && typeof added === 'number') {
    const inner = atoms[0];
    return plus(whole, floorDiv(plus(inner.dividend, added * inner.divisor), inner.divisor * divisor));
  }
  return plus(whole, fromAtom({ kind: 'quotient', dividend, divisor, key: `((${dividend})/${divisor})` }));
}

export function ceilDiv(x: number, divisor: number): number;
export function ceilDiv(x: Dim, divisor: number): Dim;
export function ceilDiv(x: Dim, divisor: number): Dim {
  return typeof x === 'number' ? Math.ceil(x / divisor) : floorDiv(plus(x, divisor - 1), divisor);
}

export const remainder = (x: Dim, divisor: number): Dim => minus(x, times(floorDiv(x, divisor), divisor));
export const roundUp = (x: Dim, unit: number): Dim => times(ceilDiv(x, unit), unit);

/** The quotient, if the division is known to leave no remainder on any run. */
export function exactDiv(x: Dim, divisor: Dim): Dim | undefined {
  if (typeof x === 'number' && typeof divisor === 'number') return x % divisor === 0 ? x / divisor : undefined;
  if (x === divisor) return 1;
  const [leading] = termsOf(divisor);
  let quotient: Dim = 0;
  for (let rest = x; rest !== 0;) {
    const [{ factor, atoms }] = termsOf(rest);
    const left = [...atoms];
    for (const { key } of leading.atoms) {
      const at = left.findIndex((atom) => atom.key === key);
      if (at < 0) return undefined;
      left.splice(at, 1);
    }
    if (factor % leading.factor !== 0) return undefined;
    const part = fromTerms([{ factor: factor / leading.factor, atoms: left }]);
    quotient = plus(quotient, part);
    rest = minus(rest, times(part, divisor));
  }
  return quotient;
}

/** A symbol is never below this. Sizes of 0 and 1 broadcast and vanish, so they get programs of their own. */
export const LEAST_SYMBOL = 2;

/** A number that `x` is never below. It is negative infinity if no simple one is found. */
export function leastOf(x: Dim): number {
  if (typeof x === 'number') return x;
  let sum = 0;
  for (const { factor, atoms } of x.terms) {
    let product = factor;
    for (const atom of atoms) {
      const least =
        atom.kind === 'symbol'
          ? LEAST_SYMBOL
          : atom.kind === 'max'
            ? Math.max(...atom.of.map(leastOf))
            : Math.floor(leastOf(atom.dividend) / atom.divisor);
      if (factor < 0 || least < 0) return -Infinity;
      product *= least;
    }
    sum += product;
  }
  return sum;
}

export function maxOf(dims: Dims): Dim {
  const distinct = [...new Set(dims)];
  const of = distinct.filter((x) => !distinct.some((y) => y !== x && leastOf(minus(y, x)) >= 0));
  return of.length === 1 ? of[0] : fromAtom({ kind: 'max', of, key: `max(${of.join()})` });
}

/** The value of `x`, given that of each symbol. */
export function valueOf(x: Dim, symbols: readonly number[]): number {
  if (typeof x === 'number') return x;
  let sum = 0;
  for (let t = 0; t < x.terms.length; t++) {
    const { factor, atoms } = x.terms[t];
    let product = factor;
    for (let i = 0; i < atoms.length; i++) {
      const atom = atoms[i];
      if (atom.kind === 'symbol') product *= symbols === NOMINALS ? NOMINAL : symbols[atom.index];
      else if (atom.kind === 'quotient') product *= Math.floor(valueOf(atom.dividend, symbols) / atom.divisor);
      else product *= atom.of.reduce<number>((most, each) => Math.max(most, valueOf(each, symbols)), -Infinity);
    }
    sum += product;
  }
  return sum;
}

/** `x` with each symbol replaced by what `replace` gives for its index. */
export function substitute(x: Dim, replace: (index: number) => Dim): Dim {
  if (typeof x === 'number') return x;
  const inAtom = (atom: Atom): Dim => {
    if (atom.kind === 'symbol') return replace(atom.index);
    if (atom.kind === 'quotient') return floorDiv(substitute(atom.dividend, replace), atom.divisor);
    return maxOf(atom.of.map((each) => substitute(each, replace)));
  };
  return sumOf(x.terms.map(({ factor, atoms }) => productOf([factor, ...atoms.map(inAtom)])));
}

/** The indices of the symbols that `x` depends on. */
export function symbolsOf(x: Dim): number[] {
  const found = new Set<number>();
  substitute(x, (index) => (found.add(index), LEAST_SYMBOL));
  return [...found];
}

/** The *nominal* value of a symbol, which cost models use in its place. It is about the length of a long sentence. */
const NOMINAL = 64;
const NOMINALS: readonly number[] = [];

/** The value that a kernel is tuned for. It does not depend on the example, so neither does the code. */
export const nominalOf = (x: Dim): number => (typeof x === 'number' ? x : Math.max(valueOf(x, NOMINALS), NOMINAL));

/** Turns a cost that was worked out for the nominal values of some sizes into one that grows with them. */
export const growingWith = (dims: Dims, nominalCost: number): Dim =>
  areNumbers(dims) ? nominalCost : times(productOf(dims), nominalCost / productOf(dims.map(nominalOf)));
