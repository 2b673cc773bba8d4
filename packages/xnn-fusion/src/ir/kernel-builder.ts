import type { DataType } from '@heddle/types';
import { type Dim, isSize, type Size } from '../graph/dim.js';
import { familyOf } from '../graph/dtype.js';
import type {
  Bank,
  BinaryOp,
  CacheLevel,
  Comparison,
  Details,
  Instruction,
  IrOperand,
  Kernel,
  Literal,
  Machine,
  MemoryRef,
  Narrow,
  Opcode,
  Register,
  ShiftOp,
  StoreShape,
  UnaryOp,
} from './instructions.js';

/** A vector operand. A plain number stands for that float in every lane. */
export type Vector = IrOperand | number;
export type Int = Register | number;

const floatView = new Float32Array(1);
const intView = new Int32Array(floatView.buffer);

export function floatBits(value: number): number {
  floatView[0] = value;
  return intView[0];
}

/** The same integer, or bit pattern, in every lane. */
export const bits = (value: number): Literal => ({ kind: 'literal', lanes: [value | 0] });
/**
 * The `| 0` turns an offset of -0 into 0. V8 would store -0 as a double, change these objects' layout, and deoptimise.
 */
const inMemory = (base: Register, offset: number, splat: boolean): MemoryRef => ({
  kind: 'memory',
  base,
  offset: offset | 0,
  splat,
});
/** The vector at `base` plus `offset` bytes. */
export const at = (base: Register, offset = 0): MemoryRef => inMemory(base, offset, false);
/** The 32 bits at `base` plus `offset` bytes, in every lane. */
export const splatAt = (base: Register, offset = 0): MemoryRef => inMemory(base, offset, true);

const commutative = new Set<BinaryOp>([
  'fadd',
  'fmul',
  'feq',
  'fne',
  'iadd',
  'imul',
  'imin',
  'imax',
  'ieq',
  'and',
  'or',
  'xor',
]);
const bankOf = (dtype: DataType): Bank => (familyOf(dtype) === 'float' ? 'double' : 'long');

const isRegister = (x: Vector): x is Register => typeof x !== 'number' && x.kind === 'register';

/** Whether each part is straight code that neither reads nor writes a register that another writes. */
function areIndependent(parts: readonly (readonly Instruction[])[]): boolean {
  const writers = new Map<Register, number>();
  for (let i = 0; i < parts.length; i++) {
    for (const { op, target } of parts[i]) {
      if (op === 'if' || op === 'loop' || (target && (writers.get(target) ?? i) !== i)) return false;
      if (target) writers.set(target, i);
    }
  }
  const isOwn = (x: IrOperand, i: number): boolean =>
    x.kind === 'literal' || (writers.get(x.kind === 'memory' ? x.base : x) ?? i) === i;
  return parts.every((part, i) => part.every(({ sources }) => sources.every((x) => isOwn(x, i))));
}

/**
 * Writes a kernel. An op puts its result in `into`, or in a new register. A register must be made before, and outside
 * of, any loop or branch that it outlives.
 */
export class KernelBuilder implements Kernel {
  readonly machine: Machine;
  readonly code: Instruction[] = [];
  readonly registers: Register[] = [];
  /** The sizes that the kernel reads. They follow the addresses in its list of arguments. */
  readonly sizes: Size[] = [];
  readonly #addresses: number;

  /** @param addresses How many of the arguments are addresses. It matters only to a kernel that reads sizes. */
  constructor(machine: Machine, addresses = 0) {
    this.machine = machine;
    this.#addresses = addresses;
  }

  item(): Register {
    return this.#define('int', 'item', [], undefined);
  }

  argument(position: number): Register {
    return this.#define('int', 'argument', [], position);
  }

  set(value: Int | Size, into?: Register): Register {
    return this.#define('int', 'set', [this.#int(value)], undefined, into);
  }

  add(a: Register, b: Int | Size, into?: Register): Register {
    return b === 0 && into === a ? a : this.#define('int', 'add', [a, this.#int(b)], undefined, into);
  }

  scale(a: Register, factor: Dim): Register {
    if (isSize(factor)) return this.#define('int', 'multiply', [a, this.#int(factor)], undefined);
    return this.#define('int', 'scale', [a], factor);
  }

  divide(a: Register, divisor: Dim): Register {
    if (isSize(divisor)) return this.#define('int', 'quotient', [a, this.#int(divisor)], undefined);
    return this.#define('int', 'divide', [a], divisor);
  }

  /** Lowers `a`, in place, to `limit` if it is above it. */
  atMost(a: Register, limit: Int | Size): Register {
    this.when(a, 'ge', limit, () => this.set(limit, a));
    return a;
  }

  /** Raises `a`, in place, to `limit` if it is below it. */
  atLeast(a: Register, limit: Int | Size): Register {
    this.when(a, 'lt', limit, () => this.set(limit, a));
    return a;
  }

  /** The vector at an offset that may change from run to run, and then costs an addition. */
  at(base: Register, offset: Dim): MemoryRef {
    return isSize(offset) ? at(this.add(base, offset)) : at(base, offset);
  }

  /** An integer in every lane. */
  splat(x: Int | Size): IrOperand {
    if (isSize(x)) return splatAt(this.#define('int', 'arguments', [], undefined), 8 * this.#positionOf(x));
    return typeof x === 'number' ? bits(x) : this.#define('vector', 'splat', [x], undefined);
  }

  /** Sets `into` to `value` if the comparison holds. Unlike `when`, it costs the same whether that can be foreseen or not. */
  choose(a: Register, comparison: Comparison, b: Int, value: Register, into: Register): void {
    this.#define('int', 'choose', [into, value, a, this.#int(b)], comparison, into);
  }

  firstLane(x: Register): Register {
    return this.#define('int', 'firstLane', [x], undefined);
  }

  loadInt(from: MemoryRef): Register {
    return this.#define('int', 'loadInt', [from], undefined);
  }

  storeInt(to: MemoryRef, value: Register): void {
    this.#emit('storeInt', undefined, [value, to], undefined);
  }

  prefetch(address: MemoryRef, level: CacheLevel = 2): void {
    this.#emit('prefetch', undefined, [address], level);
  }

  /** Runs `body`, and again for as long as the comparison then holds. */
  doWhile(body: () => void, a: Register, comparison: Comparison, b: Int | Size): void {
    this.#emit('loop', undefined, [], undefined);
    body();
    this.#emit('repeat', undefined, [a, this.#int(b)], comparison);
  }

  when(a: Register, comparison: Comparison, b: Int | Size, then: () => void, otherwise?: () => void): void {
    this.#emit('if', undefined, [a, this.#int(b)], comparison);
    then();
    if (otherwise) {
      this.#emit('else', undefined, [], undefined);
      otherwise();
    }
    this.#emit('end', undefined, [], undefined);
  }

  /**
   * Writes `part` for each item, and then interleaves their instructions. A core looks only so far ahead, so long
   * chains of dependent instructions, one after another, would leave it waiting. The parts must not touch the same
   * memory.
   */
  interleave<T>(items: readonly T[], part: (item: T) => void): void {
    const start = this.code.length;
    const parts = items.map((item) => (part(item), this.code.splice(start)));
    if (!areIndependent(parts)) return void this.code.push(...parts.flat());
    const longest = Math.max(...parts.map(({ length }) => length));
    for (let i = 0; i < longest; i++) for (const each of parts) if (i < each.length) this.code.push(each[i]);
  }

  any(mask: Register): Register {
    return this.#define('int', 'any', [mask], undefined);
  }

  /** Always a copy, so the result may be changed. */
  move(x: Vector, into?: Register): Register {
    return this.#define('vector', 'move', [typeof x === 'number' ? bits(floatBits(x)) : x], undefined, into);
  }

  /** `x` itself if it is a register already. */
  hold(x: Vector): Register {
    return isRegister(x) ? x : this.move(x);
  }

  widen(from: MemoryRef, type: Narrow): Register {
    return this.#define('vector', 'widen', [from], type);
  }

  /** Loads 32 bits for each lane, from `from` plus that lane of `byteOffsets`. */
  gather(from: MemoryRef, byteOffsets: Vector): Register {
    const result = this.move(0);
    return this.#define(
      'vector',
      'gather',
      [result, this.hold(byteOffsets), this.move(bits(-1)), from],
      undefined,
      result,
    );
  }

  store(to: MemoryRef, x: Vector, shape: StoreShape): void {
    this.#emit('store', undefined, [this.hold(x), to], shape);
  }

  unary(op: UnaryOp, x: Vector): Register {
    return this.#define('vector', op, [this.hold(x)], undefined);
  }

  binary(op: BinaryOp, a: Vector, b: Vector, into?: Register): Register {
    if (!isRegister(a) && isRegister(b) && commutative.has(op)) return this.binary(op, b, a, into);
    return this.#define('vector', op, [this.hold(a), this.#last(b)], undefined, into);
  }

  shift(op: ShiftOp, x: Vector, count: number): Register {
    return this.#define('vector', op, [this.hold(x)], count);
  }

  /** `a * b + c`. */
  fma(a: Vector, b: Vector, c: Vector, into?: Register): Register {
    if (!isRegister(a) && isRegister(b)) return this.fma(b, a, c, into);
    const sources = isRegister(b) ? [this.hold(a), b, this.#last(c)] : [this.hold(a), this.#last(b), this.hold(c)];
    return this.#define('vector', 'fma', sources, undefined, into);
  }

  /** Adds to `total` in place. */
  dot(op: 'dotQuads' | 'dotPairs', total: Register, a: Vector, b: Vector): void {
    this.#define('vector', op, [total, this.hold(a), this.#last(b)], undefined, total);
  }

  /** Adds to `total` in place, with one lane of `b` for all the lanes of `a`. */
  addByLane(op: 'fmaLane' | 'dotLane', total: Register, a: Register, b: Register, lane: number): void {
    this.#define('vector', op, [total, a, b], lane, total);
  }

  /** `a` in the lanes where `mask` is set, and `b` in the others. */
  select(mask: Vector, a: Vector, b: Vector): Register {
    return this.#define('vector', 'select', [this.hold(mask), this.hold(b), this.#last(a)], undefined);
  }

  swap(x: Vector, distance: number): Register {
    return this.#define('vector', 'swap', [this.hold(x)], distance);
  }

  /** A literal with `lane(i)` in lane i. */
  lanes(lane: (index: number) => number): Literal {
    return { kind: 'literal', lanes: Array.from({ length: this.machine.lanes }, (_, i) => lane(i) | 0) };
  }

  scalar(value: number | bigint, dtype: DataType): Register {
    return this.#define(bankOf(dtype), 'scalar', [], bankOf(dtype) === 'long' ? BigInt(value) : Number(value));
  }

  loadScalar(from: MemoryRef, dtype: DataType): Register {
    return this.#define(bankOf(dtype), 'loadScalar', [from], dtype);
  }

  storeScalar(to: MemoryRef, x: IrOperand, dtype: DataType): void {
    this.#emit('storeScalar', undefined, [x, to], dtype);
  }

  mapScalars(detail: Details['mapScalars'], operands: readonly IrOperand[], into?: Register): Register {
    return this.#define(bankOf(detail.to), 'mapScalars', [...operands], detail, into);
  }

  /** A size is loaded afresh for each use, which is cheaper than the register that would hold it. */
  #int(x: Int | Size): IrOperand {
    if (!isSize(x)) return typeof x === 'number' ? { kind: 'literal', lanes: [x] } : x;
    return this.#define('int', 'size', [], this.#positionOf(x));
  }

  #positionOf(size: Size): number {
    if (!this.sizes.includes(size)) this.sizes.push(size);
    return this.#addresses + this.sizes.indexOf(size);
  }

  #last(x: Vector): IrOperand {
    if (typeof x === 'number') return bits(floatBits(x));
    return x.kind === 'memory' && x.splat && !this.machine.foldsSplats ? this.move(x) : x;
  }

  #define<Op extends Opcode>(bank: Bank, op: Op, sources: IrOperand[], detail: Details[Op], into?: Register): Register {
    const target = into ?? { kind: 'register', bank, id: this.registers.length };
    if (!into) this.registers.push(target);
    this.#emit(op, target, sources, detail);
    return target;
  }

  #emit<Op extends Opcode>(op: Op, target: Register | undefined, sources: IrOperand[], detail: Details[Op]): void {
    this.code.push({ op, target, sources, detail } as Instruction);
  }
}
