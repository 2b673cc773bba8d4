// The kernel IR: structured loops over mutable registers. An `int` register holds a counter or an address, and a
// `vector` register holds 32-bit lanes: floats, integers, or masks that are all ones or all zeros.
// Scalar kernels, which only WebAssembly runs, hold any one float in a `double` and any one integer in a `long`.
import type { DataType } from '@heddle/types';
import type { MapFn } from '../graph/map-fns.js';

export type Bank = 'int' | 'vector' | 'double' | 'long';

export interface Register {
  readonly kind: 'register';
  readonly bank: Bank;
  readonly id: number;
}

/**
 * A vector in memory, or with `splat` one 32-bit element for every lane. `base` must hold a real address, because
 * WebAssembly does not wrap when it adds the offset. A load may read one whole vector past the elements it needs.
 */
export interface MemoryRef {
  readonly kind: 'memory';
  readonly base: Register;
  readonly offset: number;
  readonly splat: boolean;
}

/** The bits of each lane, or of all lanes if there is one entry. To an `int` op, a plain number. */
export interface Literal {
  readonly kind: 'literal';
  readonly lanes: readonly number[];
}

export type IrOperand = Register | MemoryRef | Literal;

/**
 * `fmin` and `fmax` give their second operand if either is NaN. Comparisons give masks. `ldexp` takes a whole float.
 *
 * The last four take no splat and no literal of one lane. `maddPairs` sums the products of a lane's two signed halves.
 * `maddBytes` does so for the two bytes of each half, unsigned by signed, and saturates. `shuffle`
 * picks from each 16 bytes of its first operand, and gives 0 for a negative index. `permute` picks lanes of its second
 * operand by the low bits of the first. Only x86 has `maddBytes`, also through WebAssembly, and `permute`.
 */
export type BinaryOp =
  | 'fadd'
  | 'fsub'
  | 'fmul'
  | 'fdiv'
  | 'fmin'
  | 'fmax'
  | 'feq'
  | 'fne'
  | 'flt'
  | 'fle'
  | 'ldexp'
  | 'iadd'
  | 'isub'
  | 'imul'
  | 'imin'
  | 'imax'
  | 'ieq'
  | 'igt'
  | 'and'
  | 'or'
  | 'xor'
  | 'maddPairs'
  | 'maddBytes'
  | 'shuffle'
  | 'permute';

/** `toInt` truncates, and is undefined outside the range of i32. */
export type UnaryOp = 'sqrt' | 'floor' | 'ceil' | 'round' | 'trunc' | 'toFloat' | 'toInt';

export type ShiftOp = 'shl' | 'shr' | 'sar';

/** How `int`s compare. `below` is unsigned, so it tests both ends of a range. Addresses are never compared. */
export type Comparison = 'eq' | 'ne' | 'lt' | 'ge' | 'below';

/** A narrow element that is widened to a lane. `f16` becomes f32, and `i8x2` is two bytes that become its two halves. */
export type Narrow = 'i8' | 'u8' | 'i16' | 'u16' | 'f16' | 'i8x2';

/** Which lanes a store writes: the low `bytes` of the first `count`, `stride` bytes apart. */
export interface StoreShape {
  readonly count: number;
  readonly bytes: number;
  readonly stride: number;
}

/** Each op's fixed detail. The comments list the sources; only the last may be something other than a register. */
export interface Details extends Record<BinaryOp | UnaryOp, undefined>, Record<ShiftOp, number> {
  /** The index of the work item. */
  item: undefined;
  /** The address in this position of the argument list, whose entries are 64-bit and signed. */
  argument: number;
  /** The number in this position of the argument list. */
  size: number;
  /** The address of the argument list itself. */
  arguments: undefined;
  /** (int or literal) */
  set: undefined;
  /** (int, int or literal) */
  add: undefined;
  /** (int) times this. */
  scale: number;
  /** (int that is not negative) over this, rounded down. */
  divide: number;
  /** (int, int) */
  multiply: undefined;
  /** (int that is not negative, positive int), rounded down. It is slow. */
  quotient: undefined;
  /** (the target itself, a value, int, int or literal): takes the value if the last two compare so. It does not branch. */
  choose: Comparison;
  /** (vector): its first lane, as a signed integer. */
  firstLane: undefined;
  /** (memory): a signed 32-bit integer. */
  loadInt: undefined;
  /** (int, memory) */
  storeInt: undefined;
  /** (memory): a hint to bring the line into this level of the cache. It never faults. */
  prefetch: CacheLevel;

  /** Starts a loop, whose body runs at least once. */
  loop: undefined;
  /** (int, int or literal): ends a loop, and goes round again if the comparison holds. */
  repeat: Comparison;
  /** (int, int or literal) */
  if: Comparison;
  else: undefined;
  end: undefined;

  /** (mask): an `int` that is not 0 if any lane is set. */
  any: undefined;
  /** (int): its low 32 bits, in every lane. */
  splat: undefined;
  /** (any vector) */
  move: undefined;
  /** (memory) */
  widen: Narrow;
  /** (the target itself, byte offsets, a mask of all ones that is used up, memory) */
  gather: undefined;
  /** (vector, memory) */
  store: StoreShape;
  /** (a, b, c): a * b + c, rounded once or twice. Either of `b` and `c` may be the one that is not a register. */
  fma: undefined;
  /** (the target itself, a, b): adds the products of a lane's four bytes, unsigned in `a` and signed in `b`. */
  dotQuads: undefined;
  /** (the target itself, a, b): adds the products of a lane's two signed halves. */
  dotPairs: undefined;
  /** (the target itself, a, b): adds `a` times this lane of `b`, rounded once. */
  fmaLane: number;
  /** (the target itself, a, b): adds the products of a lane's four bytes with those of this lane of `b`, all signed. */
  dotLane: number;
  /** (mask, where clear, where set) */
  select: undefined;
  /** (vector): lane i takes lane i xor this power of two. */
  swap: number;
  /** The `double` or `long` that this spells. */
  scalar: number | bigint;
  /** (memory): one element of this type. */
  loadScalar: DataType;
  /** (scalar, memory) */
  storeScalar: DataType;
  /** (its operands) */
  mapScalars: { readonly fn: MapFn; readonly from: DataType; readonly to: DataType };
}

export type Opcode = keyof Details;

export type Instruction<Op extends Opcode = Opcode> = {
  [Name in Op]: {
    readonly op: Name;
    readonly target: Register | undefined;
    readonly sources: readonly IrOperand[];
    readonly detail: Details[Name];
  };
}[Op];

/** The work of one item. A target wraps it in the loop over a range of items. */
export interface Kernel {
  readonly code: readonly Instruction[];
  readonly registers: readonly Register[];
}

export type CacheLevel = 1 | 2;

/** All that a kernel knows of a target. */
export interface Machine {
  readonly name: string;
  /** 32-bit lanes in a vector. */
  readonly lanes: number;
  /** Vector registers that a kernel can keep busy without spilling. */
  readonly registers: number;
  /** Steps of an inner product to put in one trip of its loop. */
  readonly unroll: number;
  /** Vector operations that a core starts in a cycle. */
  readonly pipes: number;
  /** Cycles until a multiply-add's result is ready. */
  readonly latency: number;
  /** Whether arithmetic can take a splat straight from memory. */
  readonly foldsSplats: boolean;
  /** Whether `fmaLane` exists. */
  readonly multipliesByLane: boolean;
  /** Whether `ldexp` exists. */
  readonly hasLdexp: boolean;
  /** Whether `dotLane` exists, on a machine that multiplies by lane, or else `dotQuads` and `dotPairs`. */
  readonly hasDots: boolean;
  readonly hasMaddBytes: boolean;
  readonly hasPermute: boolean;
  readonly widensF16: boolean;
  /** Whether one instruction stores a whole vector of narrow elements. */
  readonly storesNarrow: boolean;
  /**
   * Whether a core reads memory faster the more streams it follows, as Intel's do. On an Ice Lake Xeon, two cores read
   * 20 GB/s as one stream each, 26 as four and 28 as eight.
   */
  readonly likesManyStreams: boolean;
}
