// The vector code of each elementwise function, and of each reduction.
import { bytesOf, type DataType } from '@heddle/types';
import { familyOf } from '../graph/dtype.js';
import type { MapFn } from '../graph/map-fns.js';
import type { ReduceFn } from '../graph/ops.js';
import { identityOf } from '../interpreter/reductions.js';
import type { BinaryOp, IrOperand, Literal, Register, UnaryOp } from '../ir/instructions.js';
import { bits, floatBits, type KernelBuilder } from '../ir/kernel-builder.js';
import { convert, fitsLane, quantize, wrap } from './lanes.js';
import * as math from './math.js';
import { cos, sin } from './trigonometry.js';

type Emit = (k: KernelBuilder, a: IrOperand, b: IrOperand) => IrOperand;

/**
 * How a function is computed on vectors, by the type of its operands. Without an entry for that type, and for every type
 * that does not fit a lane, it takes a scalar kernel: see `targets/wasm/scalars.ts`.
 */
interface Lowering {
  readonly f32?: Emit;
  /** For all integer types. `emitMap` wraps its result to the width of the type. */
  readonly integer?: Emit;
  readonly bool?: Emit;
  /** About how many instructions it takes, if not one. */
  readonly cost?: number;
}

const binary =
  (op: BinaryOp): Emit =>
  (k, a, b) =>
    k.binary(op, a, b);
const unary =
  (op: UnaryOp): Emit =>
  (k, a) =>
    k.unary(op, a);
const invert: Emit = (k, a) => k.binary('xor', a, bits(-1));
const logical = (op: BinaryOp): Lowering => ({ integer: binary(op), bool: binary(op) });

function orderKey(k: KernelBuilder, value: IrOperand): IrOperand {
  // Adding 0 turns -0 into 0. The bits of a negative float count the wrong way.
  const x = k.binary('fadd', value, 0);
  const key = k.binary('xor', x, k.shift('shr', k.shift('sar', x, 31), 1));
  return k.select(k.binary('fne', x, x), math.MAGNITUDE, key);
}

const lowerings: Record<Exclude<MapFn, 'copy' | 'select' | 'convert'>, Lowering> = {
  neg: { f32: (k, a) => k.binary('xor', a, math.SIGN), integer: (k, a) => k.binary('isub', bits(0), a) },
  abs: {
    f32: (k, a) => k.binary('and', a, math.MAGNITUDE),
    integer: (k, a) => k.binary('imax', k.binary('isub', bits(0), a), a),
  },
  add: { f32: binary('fadd'), integer: binary('iadd') },
  sub: { f32: binary('fsub'), integer: binary('isub') },
  mul: { f32: binary('fmul'), integer: binary('imul') },
  div: { f32: binary('fdiv'), cost: 8 },
  rem: {},
  pow: { f32: math.pow, cost: 100 },
  min: { f32: (k, a, b) => math.extreme(k, 'fmin', a, b), integer: binary('imin') },
  max: { f32: (k, a, b) => math.extreme(k, 'fmax', a, b), integer: binary('imax') },
  finite: { f32: (k, a) => k.binary('and', k.binary('flt', k.binary('and', a, math.MAGNITUDE), Infinity), a), cost: 3 },
  orderKey: { f32: orderKey, cost: 6 },
  sqrt: { f32: unary('sqrt'), cost: 10 },
  exp: { f32: math.exp, cost: 14 },
  log: { f32: math.log, cost: 32 },
  sin: { f32: sin, cost: 24 },
  cos: { f32: cos, cost: 24 },
  erf: { f32: math.erf, cost: 20 },
  tanh: { f32: math.tanh, cost: 18 },
  sigmoid: { f32: math.sigmoid, cost: 18 },
  // `emitMap` has its code, which needs the result's type.
  quantize: { cost: 4 },
  floor: { f32: unary('floor') },
  ceil: { f32: unary('ceil') },
  round: { f32: unary('round') },
  trunc: { f32: unary('trunc') },
  equal: { f32: binary('feq'), integer: binary('ieq'), bool: binary('ieq') },
  // True is -1 in a lane, so bools compare the other way round.
  less: { f32: binary('flt'), integer: (k, a, b) => k.binary('igt', b, a), bool: binary('igt') },
  lessEqual: {
    f32: binary('fle'),
    integer: (k, a, b) => invert(k, k.binary('igt', a, b), b),
    bool: (k, a, b) => k.binary('or', invert(k, a, a), b),
  },
  not: { integer: invert, bool: invert },
  and: logical('and'),
  or: logical('or'),
  xor: logical('xor'),
  shiftLeft: {},
  shiftRight: {},
};

const kindOf = (dtype: DataType): 'f32' | 'bool' | 'integer' =>
  dtype === 'f32' || dtype === 'bool' ? dtype : 'integer';

/** Whether a kernel can compute `fn` from operands of one type to a result of another. */
export function canEmit(fn: MapFn, from: DataType, to: DataType): boolean {
  if (fn === 'copy' || fn === 'select') return bytesOf(to) <= 4;
  if (fn === 'quantize') return true;
  // The scheduler splits an i64 into its two 32-bit words (`fromWords` in `schedule/expression.ts`), so vectors can
  // convert it.
  if (fn === 'convert' && from === 'i64') return fitsLane(to);
  return fitsLane(from) && fitsLane(to) && (fn === 'convert' || lowerings[fn][kindOf(from)] !== undefined);
}

/** The same for a scalar kernel. */
export const canEmitScalar = (fn: MapFn, from: DataType, to: DataType): boolean =>
  ![from, to].some((dtype) => familyOf(dtype) === 'half') && (fn !== 'pow' || familyOf(from) === 'float');

/** About how many vector instructions a function takes. */
export const costOf = (fn: MapFn): number => (lowerings as Partial<Record<MapFn, Lowering>>)[fn]?.cost ?? 1;

export function emitMap(
  k: KernelBuilder,
  fn: MapFn,
  from: DataType,
  to: DataType,
  [a, b, c]: readonly IrOperand[],
): IrOperand {
  if (fn === 'copy') return a;
  if (fn === 'select') return k.select(a, b, c);
  if (fn === 'convert') return convert(k, a, from, to);
  if (fn === 'quantize') return quantize(k, a, b, to);
  const result = (lowerings[fn][kindOf(from)] as Emit)(k, a, b);
  return to === 'bool' ? result : wrap(k, result, to);
}

export function identityLanes(fn: ReduceFn, dtype: DataType): Literal {
  const identity = Number(identityOf(fn, dtype));
  return bits(dtype === 'f32' ? floatBits(identity) : identity);
}

const floatReducers = { sum: 'fadd', product: 'fmul', max: 'fmax', min: 'fmin' } as const;
const integerReducers = { sum: 'iadd', product: 'imul', max: 'imax', min: 'imin' } as const;

/** Folds `x` into `total`. A narrow integer total must be wrapped when it is complete. */
export function accumulate(k: KernelBuilder, fn: ReduceFn, dtype: DataType, total: Register, x: IrOperand): void {
  const op = dtype === 'f32' ? floatReducers[fn] : integerReducers[fn];
  if (op === 'fmax' || op === 'fmin') math.extreme(k, op, total, x, total);
  else k.binary(op, total, x, total);
}
