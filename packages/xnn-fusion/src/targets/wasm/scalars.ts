// The scalar ops of the IR in WebAssembly. They mean what `interpreter/scalar-fns.ts` says.
import { bytesOf, type DataType } from '@heddle/types';
import { familyOf, rangeOf } from '../../graph/dtype.js';
import type { IntegerMapFn, MapFn } from '../../graph/map-fns.js';
import type { Details } from '../../ir/instructions.js';
import type { WasmWriter } from './module.js';

// prettier-ignore
const instructions = {
  select: [0x1b], 'i32.or': [0x72], 'i32.wrap_i64': [0xa7], 'i64.extend_i32_u': [0xad],
  'i64.eqz': [0x50], 'i64.eq': [0x51], 'i64.ne': [0x52],
  'i64.lt_s': [0x53], 'i64.lt_u': [0x54], 'i64.le_s': [0x57], 'i64.le_u': [0x58],
  'i64.add': [0x7c], 'i64.sub': [0x7d], 'i64.mul': [0x7e],
  'i64.div_s': [0x7f], 'i64.div_u': [0x80], 'i64.rem_s': [0x81], 'i64.rem_u': [0x82],
  'i64.and': [0x83], 'i64.or': [0x84], 'i64.xor': [0x85], 'i64.shl': [0x86], 'i64.shr_s': [0x87], 'i64.shr_u': [0x88],
  'i64.trunc_sat_f64_s': [0xfc, 6], 'i64.trunc_sat_f64_u': [0xfc, 7],
  'f64.eq': [0x61], 'f64.ne': [0x62], 'f64.lt': [0x63], 'f64.le': [0x65],
  'f64.abs': [0x99], 'f64.neg': [0x9a], 'f64.ceil': [0x9b], 'f64.floor': [0x9c], 'f64.trunc': [0x9d],
  'f64.nearest': [0x9e], 'f64.sqrt': [0x9f], 'f64.add': [0xa0], 'f64.sub': [0xa1], 'f64.mul': [0xa2],
  'f64.div': [0xa3], 'f64.min': [0xa4], 'f64.max': [0xa5],
  'f64.convert_i64_s': [0xb9], 'f64.convert_i64_u': [0xba], 'f32.demote_f64': [0xb6], 'f64.promote_f32': [0xbb],
} as const;

/** Code for the stack machine: instructions, operands by their letters, and constants, of which a bigint is a `long`. */
type Recipe = readonly (keyof typeof instructions | 'a' | 'b' | 'c' | number | bigint)[];

/** The opcodes that load and store each type. Those that are narrower than a `long` are extended by their sign. */
// prettier-ignore
const accesses: Record<DataType, readonly [load: number, store: number]> = {
  f32: [0x2a, 0x38], f64: [0x2b, 0x39], i64: [0x29, 0x37], u64: [0x29, 0x37], i32: [0x34, 0x3e], u32: [0x35, 0x3e],
  i16: [0x32, 0x3d], u16: [0x33, 0x3d], f16: [0x33, 0x3d], bf16: [0x33, 0x3d],
  i8: [0x30, 0x3c], u8: [0x31, 0x3c], bool: [0x31, 0x3c],
};

const AS_BOOL = 'i64.extend_i32_u';

/** A function that is not listed calls the interpreter's, which the module imports as a function of two doubles. */
const onFloats: Partial<Record<MapFn, Recipe>> = {
  neg: ['a', 'f64.neg'],
  abs: ['a', 'f64.abs'],
  sqrt: ['a', 'f64.sqrt'],
  floor: ['a', 'f64.floor'],
  ceil: ['a', 'f64.ceil'],
  round: ['a', 'f64.nearest'],
  trunc: ['a', 'f64.trunc'],
  add: ['a', 'b', 'f64.add'],
  sub: ['a', 'b', 'f64.sub'],
  mul: ['a', 'b', 'f64.mul'],
  div: ['a', 'b', 'f64.div'],
  min: ['a', 'b', 'f64.min'],
  max: ['a', 'b', 'f64.max'],
  equal: ['a', 'b', 'f64.eq', AS_BOOL],
  less: ['a', 'b', 'f64.lt', AS_BOOL],
  lessEqual: ['a', 'b', 'f64.le', AS_BOOL],
};

const signOf = (dtype: DataType): 's' | 'u' => (familyOf(dtype) === 'signed' ? 's' : 'u');

/**
 * An import takes only doubles, so each function of integers needs a recipe. The exceptions are those that `recipeFor`
 * handles itself, `quantize`, which always has vector code, and `pow`, which is interpreted.
 */
type IntegerRecipes = Partial<Record<MapFn, Recipe>> &
  Record<Exclude<IntegerMapFn, 'copy' | 'select' | 'convert' | 'quantize' | 'pow'>, Recipe>;

function onIntegers(dtype: DataType): IntegerRecipes {
  const sign = signOf(dtype);
  const isLess: Recipe = ['a', 'b', `i64.lt_${sign}`];
  const isShort: Recipe = ['b', 64n, 'i64.lt_u'];
  // Dividing by 0 traps, and so does dividing the least integer by -1. For those two, a * b is the quotient.
  const traps: Recipe = sign === 's' ? ['b', 'i64.eqz', 'b', -1n, 'i64.eq', 'i32.or'] : ['b', 'i64.eqz'];
  const divisor: Recipe = [1n, 'b', ...traps, 'select'];
  return {
    neg: [0n, 'a', 'i64.sub'],
    abs: [0n, 'a', 'i64.sub', 'a', 'a', 0n, `i64.lt_${sign}`, 'select'],
    add: ['a', 'b', 'i64.add'],
    sub: ['a', 'b', 'i64.sub'],
    mul: ['a', 'b', 'i64.mul'],
    div: ['a', 'b', 'i64.mul', 'a', ...divisor, `i64.div_${sign}`, ...traps, 'select'],
    rem: ['a', ...divisor, `i64.rem_${sign}`],
    min: ['a', 'b', ...isLess, 'select'],
    max: ['b', 'a', ...isLess, 'select'],
    equal: ['a', 'b', 'i64.eq', AS_BOOL],
    less: [...isLess, AS_BOOL],
    lessEqual: ['a', 'b', `i64.le_${sign}`, AS_BOOL],
    not: ['a', dtype === 'bool' ? 1n : -1n, 'i64.xor'],
    and: ['a', 'b', 'i64.and'],
    or: ['a', 'b', 'i64.or'],
    xor: ['a', 'b', 'i64.xor'],
    shiftLeft: ['a', 'b', 'i64.shl', 0n, ...isShort, 'select'],
    shiftRight:
      sign === 's'
        ? ['a', 'b', 63n, ...isShort, 'select', 'i64.shr_s']
        : ['a', 'b', 'i64.shr_u', 0n, ...isShort, 'select'],
  };
}

function conversion(from: DataType, to: DataType): Recipe {
  const [wasFloat, isFloat] = [from, to].map((dtype) => familyOf(dtype) === 'float');
  if (to === 'bool') return wasFloat ? ['a', 0, 'f64.ne', AS_BOOL] : ['a', 0n, 'i64.ne', AS_BOOL];
  if (wasFloat === isFloat) return ['a'];
  if (isFloat) return ['a', `f64.convert_i64_${signOf(from)}`];
  const [low, high] = rangeOf(to).map(Number);
  return ['a', low, 'f64.max', high, 'f64.min', `i64.trunc_sat_f64_${signOf(to)}`];
}

function recipeFor({ fn, from, to }: Details['mapScalars']): Recipe | undefined {
  if (fn === 'copy') return ['a'];
  if (fn === 'select') return ['b', 'c', 'a', 'i32.wrap_i64', 'select'];
  if (fn === 'convert') return conversion(from, to);
  return familyOf(from) === 'float' ? onFloats[fn] : onIntegers(from)[fn];
}

/** Rounds or wraps the value on the stack to a type. */
function narrowing(dtype: DataType): Recipe {
  if (dtype === 'f32') return ['f32.demote_f64', 'f64.promote_f32'];
  const spare = BigInt(64 - 8 * bytesOf(dtype));
  return spare === 0n || dtype === 'bool' ? [] : [spare, 'i64.shl', spare, `i64.shr_${signOf(dtype)}`];
}

export const isImported = (detail: Details['mapScalars']): boolean => recipeFor(detail) === undefined;

export function writeScalar(w: WasmWriter, value: number | bigint): void {
  if (typeof value === 'number') return w.bytes([0x44, ...new Uint8Array(Float64Array.of(value).buffer)]);
  w.byte(0x42);
  for (value = BigInt.asIntN(64, value); value < -64n || value > 63n; value >>= 7n) w.byte(Number(value & 127n) | 128);
  w.byte(Number(value & 127n));
}

function write(w: WasmWriter, recipe: Recipe, push?: (operand: number) => void): void {
  for (const part of recipe) {
    if (typeof part !== 'string') writeScalar(w, part);
    else if (part === 'a' || part === 'b' || part === 'c') push?.('abc'.indexOf(part));
    else w.bytes(instructions[part]);
  }
}

/** @param push Puts an operand on the stack. */
export function writeScalarMap(
  w: WasmWriter,
  detail: Details['mapScalars'],
  imports: readonly string[],
  push: (operand: number) => void,
): void {
  write(w, recipeFor(detail) ?? ['a', 'b'], push);
  if (isImported(detail)) w.op('call', imports.indexOf(detail.fn));
  write(w, narrowing(detail.to));
}

/** The address is on the stack, and for a store the value too. */
export function writeScalarAccess(w: WasmWriter, kind: 'load' | 'store', dtype: DataType, offset: number): void {
  if (kind === 'store' && dtype === 'f32') write(w, ['f32.demote_f64']);
  w.bytes([accesses[dtype][kind === 'load' ? 0 : 1], 0]);
  w.unsigned(offset);
  if (kind === 'load' && dtype === 'f32') write(w, ['f64.promote_f32']);
}
