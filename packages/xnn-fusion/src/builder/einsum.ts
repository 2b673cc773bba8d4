// Einstein summation, as matrix products of transposed operands.
import { type Dim, type Dims, plus, productOf, times } from '../graph/dim.js';
import type { Value } from '../graph/node.js';
import { convert, gather, positionsUpTo, sizes, sliceAxis, transpose } from '../graph/primitives.js';
import { equal } from '../graph/scope.js';
import { invalid, range, showShape } from '../graph/shape.js';
import { dot } from './contractions.js';
import { mul } from './elementwise.js';
import { reshape } from './movement.js';
import { checkNumeric, checkValue, sameType } from './operands.js';
import { reduceSum } from './reductions.js';

const ELLIPSIS = '...';

/** The most characters of a faulty equation that its error repeats. */
const MOST_SHOWN = 80;

/** The labels of each input's axes, and of the result's. */
interface Equation {
  readonly inputs: readonly string[][];
  readonly output: readonly string[];
}

/** A value with a label for each axis. */
interface Term {
  readonly value: Value;
  readonly labels: readonly string[];
}

function parse(written: string): Equation {
  if (typeof written !== 'string') invalid('einsum: pass an equation such as "ij,jk->ik" first.');
  const shown = JSON.stringify(written.slice(0, MOST_SHOWN));
  const [left, right, extra] = written.replace(/\s/g, '').split('->');
  const labelsOf = (term: string): string[] =>
    extra === undefined && /^[a-z]*(\.{3}[a-z]*)?$/i.test(term)
      ? [...(term.match(/\.{3}|./g) ?? [])]
      : invalid(`einsum: ${shown} is not an equation such as "ij,jk->ik".`);
  const inputs = left.split(',').map(labelsOf);
  const letters = inputs.flat().filter((label) => label !== ELLIPSIS);
  const once = [...new Set(letters)].filter((label) => letters.indexOf(label) === letters.lastIndexOf(label));
  const output = right === undefined ? [ELLIPSIS, ...once.sort()] : labelsOf(right);
  if (new Set(output).size < output.length || output.some((x) => x !== ELLIPSIS && !letters.includes(x))) {
    invalid(`einsum: the output of ${shown} repeats a letter, or has one that no input has.`);
  }
  return { inputs, output };
}

/** Labels the `count` axes of an ellipsis by their distance from its end, which is how they broadcast. */
const expand = (labels: readonly string[], count: number): string[] =>
  labels.flatMap((label) => (label === ELLIPSIS ? range(count).map((i) => String(count - i)) : label));

const sizesOf = ({ value, labels }: Term, wanted: readonly string[]): Dims =>
  wanted.map((label) => value.dims[labels.indexOf(label)]);

/** Orders the axes as the groups list them, and makes each group one axis. */
function grouped(term: Term, groups: readonly (readonly string[])[]): Value {
  const order = groups.flat().map((label) => term.labels.indexOf(label));
  const shape = groups.map((group) => productOf(sizesOf(term, group)));
  return reshape(transpose(term.value, order), shape);
}

/** Takes the diagonal of each two axes that have one label. */
function withoutRepeats(term: Term): Term {
  const { value, labels } = term;
  const second = labels.findIndex((label, axis) => labels.indexOf(label) < axis);
  if (second < 0) return term;
  const first = labels.indexOf(labels[second]);
  const others = range(labels.length).filter((axis) => axis !== first && axis !== second);
  const [size, rest] = [value.dims[first], others.map((axis) => value.dims[axis])];
  const flat = reshape(transpose(value, [first, second, ...others]), [times(size, size), productOf(rest)]);
  // A slice costs nothing, but its step must be a number.
  const diagonal =
    typeof size === 'number'
      ? sliceAxis(flat, 0, 0, size, size + 1)
      : gather(flat, mul(positionsUpTo(size), sizes([plus(size, 1)], [], 'i32')), 0);
  const kept = [first, ...others].map((axis) => labels[axis]);
  return withoutRepeats({ value: reshape(diagonal, [size, ...rest]), labels: kept });
}

function summed({ value, labels }: Term, needed: readonly string[]): Term {
  const axes = range(labels.length).filter((axis) => !needed.includes(labels[axis]));
  return { value: reduceSum(value, axes), labels: labels.filter((label) => needed.includes(label)) };
}

/** The product of two terms, summed over the labels that are not needed later. */
function product(first: Term, second: Term, needed: readonly string[]): Term {
  const a = summed(first, [...needed, ...second.labels]);
  const b = summed(second, [...needed, ...first.labels]);
  const shared = a.labels.filter((label) => b.labels.includes(label));
  const batch = shared.filter((label) => needed.includes(label));
  const inner = shared.filter((label) => !needed.includes(label));
  const [rows, columns] = [a, b].map(({ labels }) => labels.filter((label) => !shared.includes(label)));
  const [left, right] = [grouped(a, [batch, rows, inner]), grouped(b, [batch, inner, columns])];
  const value = inner.length > 0 ? convert(dot(left, right), left.dtype) : mul(left, right);
  const shape = [...sizesOf(a, [...batch, ...rows]), ...sizesOf(b, columns)];
  return { value: reshape(value, shape), labels: [...batch, ...rows, ...columns] };
}

/**
 * Sums of products by NumPy's notation, such as `'bij,bjk->bik'`. Operands are multiplied from left to right, and the
 * result has their type.
 */
export function einsum<Type = never>(equation: string, ...operands: Value<Type>[]): Value<Type> {
  const { inputs, output: wanted } = parse(equation);
  if (operands.length !== inputs.length)
    invalid(`einsum: the equation has ${inputs.length} term(s) for ${operands.length} input(s).`);
  for (const x of operands) checkNumeric(checkValue(x, 'einsum').dtype, 'einsum');
  const lengths = new Map<string, Dim>();
  const terms = sameType(operands, 'einsum').map((value, i) => {
    const { dims } = value;
    const labels = expand(inputs[i], Math.max(dims.length - inputs[i].length + 1, 0));
    const misfit = (): never => invalid(`einsum: input ${i} is ${showShape(dims)}, which does not fit the equation.`);
    if (labels.length !== dims.length) misfit();
    dims.forEach((size, axis) => {
      const known = lengths.get(labels[axis]) ?? 1;
      if (known === 1) lengths.set(labels[axis], size);
      else if (size !== 1 && !equal(size, known)) misfit();
      if (!equal(size, dims[labels.indexOf(labels[axis])])) misfit();
    });
    // An axis of size 1 broadcasts, which is the same as not having it.
    const shape = dims.filter((size) => size !== 1);
    return withoutRepeats({ value: reshape(value, shape), labels: labels.filter((_, axis) => dims[axis] !== 1) });
  });
  const output = expand(wanted, [...lengths.keys()].filter(Number).length);
  const neededAfter = (i: number): string[] => [...output, ...terms.slice(i + 1).flatMap(({ labels }) => labels)];
  const all = terms.reduce((a, b, i) => product(a, b, neededAfter(i)));
  const result = summed(all, output);
  const ordered = grouped(result, [output.filter((label) => result.labels.includes(label))]);
  const shape = output.map((label) => lengths.get(label) as Dim);
  return reshape(ordered, shape);
}
