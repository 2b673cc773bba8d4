import { HeddleError } from '@heddle/types';
import type {
  BinaryOp,
  Instruction,
  IrOperand,
  Kernel,
  MemoryRef,
  Narrow,
  ShiftOp,
  StoreShape,
  UnaryOp,
} from '../../ir/instructions.js';
import { kernelModule, type SimdOpcode, types, type WasmWriter } from './module.js';
import { isImported, writeScalar, writeScalarAccess, writeScalarMap } from './scalars.js';

/** The ops that are one instruction on their sources, in order. */
const direct: Record<Exclude<BinaryOp, 'fmin' | 'fmax' | 'ldexp' | 'maddBytes' | 'permute'> | UnaryOp, SimdOpcode> = {
  fadd: 'f32x4.add',
  fsub: 'f32x4.sub',
  fmul: 'f32x4.mul',
  fdiv: 'f32x4.div',
  feq: 'f32x4.eq',
  fne: 'f32x4.ne',
  flt: 'f32x4.lt',
  fle: 'f32x4.le',
  iadd: 'i32x4.add',
  isub: 'i32x4.sub',
  imul: 'i32x4.mul',
  imin: 'i32x4.min_s',
  imax: 'i32x4.max_s',
  ieq: 'i32x4.eq',
  igt: 'i32x4.gt_s',
  and: 'v128.and',
  or: 'v128.or',
  xor: 'v128.xor',
  maddPairs: 'i32x4.dot_i16x8_s',
  shuffle: 'i8x16.swizzle',
  sqrt: 'f32x4.sqrt',
  floor: 'f32x4.floor',
  ceil: 'f32x4.ceil',
  round: 'f32x4.nearest',
  trunc: 'f32x4.trunc',
  toFloat: 'f32x4.convert_i32x4_s',
  toInt: 'i32x4.trunc_sat_f32x4_s',
};
const shifts: Record<ShiftOp, SimdOpcode> = { shl: 'i32x4.shl', shr: 'i32x4.shr_u', sar: 'i32x4.shr_s' };
const widenings: Record<Exclude<Narrow, 'f16'>, SimdOpcode> = {
  i8x2: 'v128.load8x8_s',
  i8: 'v128.load8x8_s',
  u8: 'v128.load8x8_u',
  i16: 'v128.load16x4_s',
  u16: 'v128.load16x4_u',
};
const comparisons = { eq: 'i32.eq', ne: 'i32.ne', lt: 'i32.lt_s', ge: 'i32.ge_s', below: 'i32.lt_u' } as const;

// Indices of the locals of a module's `item` function: its two parameters, and then the first of the IR's registers.
const ARGUMENTS = 0;
const ITEM = 1;
const FIRST_LOCAL = 2;
const LANES = 4;
const BANKS = ['int', 'vector', 'double', 'long'] as const;

function lack(op: string): never {
  throw new HeddleError('INTERNAL', `WebAssembly has no ${op}.`);
}

/** Every IR register is a local, and the engine allocates the real ones. */
class Lowering {
  readonly #w: WasmWriter;
  readonly #relaxed: boolean;
  readonly #locals: Int32Array;
  readonly #imports: readonly string[];

  constructor(w: WasmWriter, { registers }: Kernel, relaxed: boolean, imports: readonly string[]) {
    this.#w = w;
    this.#imports = imports;
    this.#relaxed = relaxed;
    this.#locals = new Int32Array(registers.length);
    let next = FIRST_LOCAL;
    w.byte(BANKS.length);
    for (const bank of BANKS) {
      const first = next;
      for (const register of registers) if (register.bank === bank) this.#locals[register.id] = next++;
      w.unsigned(next - first);
      w.byte(types[bank]);
    }
  }

  lower(instruction: Instruction): void {
    this.#compute(instruction);
    if (instruction.target) this.#w.op('local.set', this.#locals[instruction.target.id]);
  }

  /** Pushes an address, and gives the offset that the access must add: one that is not negative. */
  #address({ base, offset }: MemoryRef, extra = 0): number {
    this.#vector(base);
    if (offset + extra >= 0) return offset + extra;
    this.#w.constant(offset + extra);
    this.#w.op('i32.add');
    return 0;
  }

  #access(opcode: SimdOpcode | 'i32.load' | 'i32.store', offset: number): void {
    if (opcode === 'i32.load' || opcode === 'i32.store') this.#w.op(opcode);
    else this.#w.simd(opcode);
    this.#w.byte(0); // no alignment is promised
    this.#w.unsigned(offset);
  }

  #int(operand: IrOperand): void {
    if (operand.kind === 'literal') this.#w.constant(operand.lanes[0]);
    else this.#vector(operand);
  }

  #vector(operand: IrOperand): void {
    if (operand.kind === 'register') return this.#w.op('local.get', this.#locals[operand.id]);
    if (operand.kind === 'memory')
      return this.#access(operand.splat ? 'v128.load32_splat' : 'v128.load', this.#address(operand));
    this.#w.simd('v128.const');
    for (let lane = 0; lane < LANES; lane++) this.#w.int32(operand.lanes[lane % operand.lanes.length]);
  }

  #apply(opcode: SimdOpcode, sources: readonly IrOperand[]): void {
    for (const source of sources) this.#vector(source);
    this.#w.simd(opcode);
  }

  #store(value: IrOperand, to: MemoryRef, { count, bytes, stride }: StoreShape): void {
    const whole = count === LANES && bytes === 4 && stride === 4;
    const opcode = whole
      ? 'v128.store'
      : bytes === 4
        ? 'v128.store32_lane'
        : bytes === 2
          ? 'v128.store16_lane'
          : 'v128.store8_lane';
    for (let lane = 0; lane < (whole ? 1 : count); lane++) {
      const offset = this.#address(to, lane * stride);
      this.#vector(value);
      this.#access(opcode, offset);
      if (!whole) this.#w.byte((lane * 4) / bytes);
    }
  }

  #gather([result, offsets, , from]: readonly IrOperand[]): void {
    const w = this.#w;
    // The four addresses wait on the stack, and each load takes the top one.
    for (let lane = 0; lane < LANES; lane++) {
      this.#vector((from as MemoryRef).base);
      w.constant((from as MemoryRef).offset);
      w.op('i32.add');
      this.#apply('i32x4.extract_lane', [offsets]);
      w.byte(lane);
      w.op('i32.add');
    }
    this.#vector(result);
    for (let lane = LANES - 1; lane >= 0; lane--) {
      this.#access('v128.load32_lane', 0);
      w.byte(lane);
    }
  }

  #compute({ op, sources, detail }: Instruction): void {
    const w = this.#w;
    switch (op) {
      case 'move':
        return this.#vector(sources[0]);
      case 'fma':
        if (this.#relaxed) return this.#apply('f32x4.relaxed_madd', sources);
        this.#apply('f32x4.mul', sources.slice(0, 2));
        return this.#apply('f32x4.add', sources.slice(2));
      case 'fmin':
      case 'fmax':
        return this.#apply(op === 'fmin' ? 'f32x4.pmin' : 'f32x4.pmax', sources.toReversed());
      case 'select':
        return this.#apply('v128.bitselect', sources.toReversed());
      case 'shl':
      case 'shr':
      case 'sar':
        this.#vector(sources[0]);
        w.constant(detail);
        return w.simd(shifts[op]);
      case 'any':
        return this.#apply('v128.any_true', sources);
      case 'swap':
        this.#apply('i8x16.shuffle', [sources[0], sources[0]]);
        for (let byte = 0; byte < 16; byte++) w.byte(byte ^ (4 * detail));
        return;
      case 'widen':
        if (detail === 'f16') return lack('widening of f16');
        this.#access(widenings[detail], this.#address(sources[0] as MemoryRef));
        if (detail === 'i8' || detail === 'u8') w.simd('i32x4.extend_low_i16x8_s');
        return;
      case 'gather':
        return this.#gather(sources);
      case 'store':
        return this.#store(sources[0], sources[1] as MemoryRef, detail);
      case 'maddBytes':
        return this.#apply('i16x8.relaxed_dot_i8x16_i7x16_s', sources.toReversed());
      case 'ldexp':
      case 'permute':
      case 'dotQuads':
      case 'dotPairs':
      case 'fmaLane':
      case 'dotLane':
        return lack(op);

      case 'item':
        return w.op('local.get', ITEM);
      case 'arguments':
        return w.op('local.get', ARGUMENTS);
      case 'splat':
        return this.#apply('i32x4.splat', sources);
      case 'argument':
      case 'size':
        w.op('local.get', ARGUMENTS);
        return this.#access('i32.load', 8 * detail);
      case 'set':
        return this.#int(sources[0]);
      case 'add':
        for (const source of sources) this.#int(source);
        return w.op('i32.add');
      case 'scale':
      case 'divide':
        this.#int(sources[0]);
        w.constant(detail);
        return w.op(op === 'scale' ? 'i32.mul' : 'i32.div_u');
      case 'multiply':
      case 'quotient':
        for (const source of sources) this.#int(source);
        return w.op(op === 'multiply' ? 'i32.mul' : 'i32.div_u');
      case 'choose':
        for (const source of [sources[1], sources[0], ...sources.slice(2)]) this.#int(source);
        w.op(comparisons[detail]);
        return w.op('select');
      case 'firstLane':
        this.#apply('i32x4.extract_lane', sources);
        return w.byte(0);
      case 'scalar':
        return writeScalar(w, detail);
      case 'loadScalar':
        return writeScalarAccess(w, 'load', detail, this.#address(sources[0] as MemoryRef));
      case 'storeScalar': {
        const offset = this.#address(sources[1] as MemoryRef);
        this.#vector(sources[0]);
        return writeScalarAccess(w, 'store', detail, offset);
      }
      case 'mapScalars':
        return writeScalarMap(w, detail, this.#imports, (operand) => this.#vector(sources[operand] ?? sources[0]));
      case 'loadInt':
        return this.#access('i32.load', this.#address(sources[0] as MemoryRef));
      case 'storeInt': {
        const offset = this.#address(sources[1] as MemoryRef);
        this.#int(sources[0]);
        return this.#access('i32.store', offset);
      }
      case 'prefetch':
        return;

      case 'loop':
        return w.op('loop', types.none);
      case 'repeat':
      case 'if':
        for (const source of sources) this.#int(source);
        w.op(comparisons[detail]);
        if (op === 'if') return w.op('if', types.none);
        w.op('br_if', 0);
        return w.op('end');
      case 'else':
      case 'end':
        return w.op(op);
      default:
        return this.#apply(direct[op], sources);
    }
  }
}

/** A WebAssembly module for a kernel. With `relaxed`, it uses the fused multiply-add of relaxed SIMD. */
export function lowerToWasm(kernel: Kernel, relaxed: boolean): Uint8Array {
  const imports = [
    ...new Set(kernel.code.flatMap(({ op, detail }) => (op === 'mapScalars' && isImported(detail) ? detail.fn : []))),
  ];
  return kernelModule((w) => {
    const lowering = new Lowering(w, kernel, relaxed, imports);
    for (const instruction of kernel.code) lowering.lower(instruction);
    w.op('end');
  }, imports);
}
