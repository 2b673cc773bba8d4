import type { DataType } from '@heddle/types';
import { type Dim, type Dims, isSize } from '../graph/dim.js';
import { familyOf } from '../graph/dtype.js';
import { isNode, type Node, type Value } from '../graph/node.js';
import { convert, scalar } from '../graph/primitives.js';
import { asAxisSize, exampleOf, resolve } from '../graph/scope.js';
import { invalid, showType } from '../graph/shape.js';

/** A value, or a plain number that takes the type of the value beside it. */
export type Operand<Type = never> = Value<Type> | number | bigint | boolean;

export function checkValue(x: unknown, what: string): Node {
  if (isNode(x)) return x;
  const got = x === null || typeof x !== 'object' ? String(x) : `an object (${x.constructor?.name})`;
  return invalid(`${what}: expected a value of the subgraph, and got ${got}. Pass tensors to run(), or to constant().`);
}

/** Turns plain numbers into scalars, and checks that all operands have one type. */
export function sameType(operands: readonly Operand[], what: string): Node[] {
  const dtype = operands.find(isNode)?.dtype ?? (typeof operands[0] === 'boolean' ? 'bool' : 'f32');
  const nodes = operands.map((x) =>
    typeof x === 'number' || typeof x === 'bigint' || typeof x === 'boolean'
      ? scalar(x, dtype, what)
      : checkValue(x, what),
  );
  if (nodes.some((node) => node.dtype !== dtype)) {
    invalid(`${what}: the types of ${nodes.map(showType).join(' and ')} differ. Use convert() on one.`);
  }
  return nodes;
}

/** Runs `compute` in f32 if the operands are 16-bit floats, and rounds its result back. */
export function widened(operands: Node[], compute: (...operands: Node[]) => Node): Node {
  const { dtype } = operands[0];
  if (familyOf(dtype) !== 'half') return compute(...operands);
  const result = compute(...operands.map((x) => convert(x, 'f32')));
  return result.dtype === 'f32' ? convert(result, dtype) : result;
}

export function checkNumeric(dtype: DataType, what: string): void {
  if (dtype === 'bool') invalid(`${what}: bool has no arithmetic. Use convert() first.`);
}

export function checkFloat(x: unknown, what: string): Node {
  const node = checkValue(x, what);
  const family = familyOf(node.dtype);
  return family === 'float' || family === 'half' ? node : invalid(`${what}: takes floats, not ${showType(node)}.`);
}

/** Checks `x`, and runs all of `compute` in f32 if `x` is a 16-bit float. */
export const onFloats = (x: Value, what: string, compute: (x: Value) => Value): Value =>
  widened([checkFloat(x, what)], compute);

/** Checks a list that has one whole number, at least `least`, for each of `length` axes. */
export function checkList(list: readonly number[], length: number, least: number, what: string): readonly number[] {
  if (Array.isArray(list) && list.length === length && list.every((n) => Number.isInteger(n) && n >= least))
    return list;
  const bound = least === -Infinity ? '' : ` of at least ${least}`;
  return invalid(`${what} must be ${length} whole numbers${bound}, not ${JSON.stringify(list)}.`);
}

/** The size of one axis, which may change. */
export function checkSize(size: Dim, what: string): Dim {
  const example = exampleOf(size);
  if (!Number.isInteger(example) || example < 0) invalid(`${what} must be a whole number, 0 or more, not ${example}.`);
  return asAxisSize(size);
}

/** Like `checkList`, for a list that may hold sizes that change. */
export function checkDims(list: Dims, length: number, least: number, what: string): Dims {
  if (!Array.isArray(list) || !list.some(isSize)) return [...checkList(list as number[], length, least, what)];
  checkList(
    list.map((x) => (isSize(x) ? exampleOf(x) : x)),
    length,
    least,
    what,
  );
  // A size of 0 or 1 becomes a number, and any other is guarded to stay above those.
  return list.map(least === -Infinity ? resolve : asAxisSize);
}
