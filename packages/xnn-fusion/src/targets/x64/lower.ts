import { HeddleError } from '@heddle/types';
import type {
  BinaryOp,
  Comparison,
  IrOperand,
  Kernel,
  Machine,
  Narrow,
  ShiftOp,
  UnaryOp,
} from '../../ir/instructions.js';
import { type AllocatedInstruction, allocateRegisters } from '../common/allocate-registers.js';
import { type Address, Assembler, type Place } from './assembler.js';
import { conditions, type Mnemonic, rax, rdx, rsp } from './encodings.js';
import { frame } from './entry.js';
import { Avx2Unit, Avx512Unit, type VectorUnit } from './vector-unit.js';

type Form = readonly [mnemonic: Mnemonic, immediate?: number];
type CompareOp = 'feq' | 'fne' | 'flt' | 'fle' | 'ieq' | 'igt';

const binaries: Record<Exclude<BinaryOp, CompareOp>, Mnemonic> = {
  fadd: 'vaddps',
  fsub: 'vsubps',
  fmul: 'vmulps',
  fdiv: 'vdivps',
  fmin: 'vminps',
  fmax: 'vmaxps',
  ldexp: 'vscalefps',
  iadd: 'vpaddd',
  isub: 'vpsubd',
  imul: 'vpmulld',
  imin: 'vpminsd',
  imax: 'vpmaxsd',
  and: 'vandps',
  or: 'vorps',
  xor: 'vxorps',
  maddPairs: 'vpmaddwd',
  maddBytes: 'vpmaddubsw',
  shuffle: 'vpshufb',
  permute: 'vpermps',
};
const compares: Record<CompareOp, Form> = {
  feq: ['vcmpps', 0],
  flt: ['vcmpps', 1],
  fle: ['vcmpps', 2],
  fne: ['vcmpps', 4],
  ieq: ['vpcmpeqd'],
  igt: ['vpcmpgtd'],
};
const unaries: Record<UnaryOp, Form> = {
  sqrt: ['vsqrtps'],
  round: ['vroundps', 8],
  floor: ['vroundps', 9],
  ceil: ['vroundps', 10],
  trunc: ['vroundps', 11],
  toFloat: ['vcvtdq2ps'],
  toInt: ['vcvttps2dq'],
};
const shifts: Record<ShiftOp, number> = { shr: 2, sar: 4, shl: 6 };
const widenings: Record<Narrow, Mnemonic> = {
  i8: 'vpmovsxbd',
  u8: 'vpmovzxbd',
  i16: 'vpmovsxwd',
  u16: 'vpmovzxwd',
  f16: 'vcvtph2ps',
  i8x2: 'vpmovsxbw',
};

const numbers = (count: number): number[] => [...Array(count).keys()];
const generalRegisters = numbers(16).filter((register) => register !== rax && register !== rsp);
const SLOT_BYTES = 64;
const PAGE_BYTES = 4096;
const fits32 = (value: number): boolean => value === (value | 0);

class Lowering {
  readonly #a = new Assembler();
  readonly #unit: VectorUnit;
  readonly #assigned: Int32Array;
  /** A scratch slot, then the spill slots, then what keeps the stack aligned below the return address. */
  readonly #frameBytes: number;
  /** For each open loop its start, and for each open branch the jump over it. */
  readonly #open: number[] = [];

  constructor(machine: Machine, assigned: Int32Array, stackSlots: number) {
    this.#unit = new (machine.lanes === 16 ? Avx512Unit : Avx2Unit)(this.#a, machine);
    this.#assigned = assigned;
    this.#frameBytes = (stackSlots + 2) * SLOT_BYTES - 8;
  }

  assemble(code: readonly AllocatedInstruction[]): Uint8Array {
    // A frame larger than a page is touched page by page, so that it cannot step over the stack's guard page.
    for (let depth = PAGE_BYTES; depth < this.#frameBytes; depth += PAGE_BYTES)
      this.#a.mov(rax, { base: rsp, offset: -depth });
    this.#a.combineImmediate('sub', rsp, this.#frameBytes);
    for (const instruction of code) this.#lower(instruction);
    this.#a.combineImmediate('add', rsp, this.#frameBytes);
    this.#a.plain('ret');
    return this.#a.finish();
  }

  #place(operand: IrOperand): Place {
    if (operand.kind === 'register') return this.#assigned[operand.id];
    if (operand.kind === 'literal') return this.#unit.literal(operand.lanes);
    return { base: this.#assigned[operand.base.id], offset: operand.offset, broadcast: operand.splat };
  }

  #fromCaller(name: keyof typeof frame): Address {
    return { base: rsp, offset: this.#frameBytes + 8 + frame[name] };
  }

  #compare([a, b]: readonly IrOperand[], comparison: Comparison): number {
    if (b.kind === 'literal') this.#a.combineImmediate('cmp', this.#place(a), b.lanes[0]);
    else this.#a.combine('cmp', this.#place(a) as number, this.#place(b));
    return conditions[comparison];
  }

  #add(to: number, from: number, amount: IrOperand): void {
    const a = this.#a;
    if (amount.kind !== 'literal') {
      const other = this.#place(amount);
      if (to !== other) a.mov(to, from);
      return a.combine('add', to, to === other ? from : other);
    }
    // A pointer that has walked a whole axis of a strided view may have to come back by more than 2 GiB.
    for (let rest = amount.lanes[0], base = from; rest !== 0 || base !== to; base = to) {
      const offset = fits32(rest) ? rest : Math.sign(rest) * 2 ** 30;
      a.lea(to, { base, offset });
      rest -= offset;
    }
  }

  /** Multiplies by a rounded-up reciprocal, which is exact for every dividend below 2^31. */
  #divide(to: number, from: number, divisor: number): void {
    const shift = 31 + (32 - Math.clz32(divisor - 1));
    this.#a.movImmediate(rax, Number(((1n << BigInt(shift)) + BigInt(divisor - 1)) / BigInt(divisor)));
    this.#a.imul(rax, from);
    this.#a.shr(rax, shift);
    this.#a.mov(to, rax);
  }

  /** The division overwrites rdx, which waits in the scratch slot beside the divisor. */
  #quotient(to: number, dividend: number, divisor: number): void {
    const a = this.#a;
    const [saved, stored] = [0, 8].map((offset) => ({ base: rsp, offset }));
    a.store(saved, rdx, 8);
    a.store(stored, divisor, 4);
    a.mov(rax, dividend);
    a.movImmediate(rdx, 0);
    a.div32(stored);
    a.mov(rdx, saved);
    a.mov(to, rax);
  }

  #lower(instruction: AllocatedInstruction): void {
    const a = this.#a;
    const unit = this.#unit;
    const { op, target, sources, detail } = instruction;
    const to = target ? this.#assigned[target.id] : 0;
    const first = sources[0]?.kind === 'register' ? this.#assigned[sources[0].id] : 0;
    switch (op) {
      case 'fma':
        return unit.fma(to, first, this.#place(sources[1]), this.#place(sources[2]));
      case 'dotQuads':
      case 'dotPairs':
        return unit.op(
          op === 'dotQuads' ? 'vpdpbusd' : 'vpdpwssd',
          to,
          this.#place(sources[1]) as number,
          this.#place(sources[2]),
        );
      case 'move':
        if (sources[0].kind === 'literal' && sources[0].lanes.every((lane) => lane === 0))
          return unit.op('vxorps', to, to, to);
        return unit.move(to, this.#place(sources[0]));
      case 'store':
        return unit.store(this.#place(sources[1]) as Address, first, detail);
      case 'widen':
        return unit.op(widenings[detail], to, 0, this.#place(sources[0]));
      case 'gather': {
        const from = { ...(this.#place(sources[3]) as Address), index: this.#place(sources[1]) as number };
        return unit.gather(to, from, this.#place(sources[2]) as number);
      }
      case 'select':
        return unit.select(to, first, this.#place(sources[1]) as number, this.#place(sources[2]));
      case 'any':
        return unit.any(to, first);
      case 'swap':
        return unit.swap(to, first, detail);
      case 'shl':
      case 'shr':
      case 'sar':
        return unit.op('vpshiftd', shifts[op], to, first, detail);
      case 'feq':
      case 'fne':
      case 'flt':
      case 'fle':
      case 'ieq':
      case 'igt':
        return unit.compare(compares[op][0], to, first, this.#place(sources[1]), compares[op][1]);
      case 'sqrt':
      case 'round':
      case 'floor':
      case 'ceil':
      case 'trunc':
      case 'toFloat':
      case 'toInt':
        return unit.op(unaries[op][0], to, 0, first, unaries[op][1]);

      case 'item':
        return a.mov(to, this.#fromCaller('item'));
      case 'arguments':
        return a.mov(to, this.#fromCaller('arguments'));
      case 'splat':
        a.store({ base: rsp, offset: 0 }, first, 4);
        return unit.move(to, { base: rsp, offset: 0, broadcast: true });
      case 'argument':
      case 'size':
        a.mov(to, this.#fromCaller('arguments'));
        a.mov(to, { base: to, offset: 8 * detail });
        return op === 'size' ? undefined : a.combine('add', to, this.#fromCaller('heap'));
      case 'set':
        return sources[0].kind === 'literal' ? a.movImmediate(to, sources[0].lanes[0]) : a.mov(to, first);
      case 'add':
        return this.#add(to, first, sources[1]);
      case 'scale':
        return a.imulImmediate(to, first, detail);
      case 'divide':
        return this.#divide(to, first, detail);
      case 'multiply':
        a.mov(rax, first);
        a.imul(rax, this.#place(sources[1]));
        return a.mov(to, rax);
      case 'quotient':
        return this.#quotient(to, first, this.#place(sources[1]) as number);
      case 'choose':
        return a.cmov(this.#compare(sources.slice(2), detail), to, this.#place(sources[1]));
      case 'firstLane':
        unit.store({ base: rsp, offset: 0 }, first, { count: 1, bytes: 4, stride: 4 });
        return a.movsxd(to, { base: rsp, offset: 0 });
      case 'fmaLane':
      case 'dotLane':
        throw new HeddleError('INTERNAL', `x86 has no ${op}.`);
      case 'scalar':
      case 'loadScalar':
      case 'storeScalar':
      case 'mapScalars':
        throw new HeddleError('INTERNAL', 'Scalar kernels are compiled to WebAssembly alone.');
      case 'loadInt':
        return a.movsxd(to, this.#place(sources[0]));
      case 'storeInt':
        return a.store(this.#place(sources[1]) as Address, first, 4);
      case 'prefetch':
        return a.prefetch(detail, this.#place(sources[0]) as Address);

      case 'loop':
        this.#open.push(a.position);
        return unit.forget();
      case 'repeat':
        return void a.jump(this.#compare(sources, detail), this.#open.pop());
      case 'if':
        return void this.#open.push(a.jump(this.#compare(sources, detail) ^ 1));
      case 'else':
      case 'end': {
        const over = this.#open.pop() as number;
        if (op === 'else') this.#open.push(a.jump(undefined));
        a.land(over);
        return unit.forget();
      }

      case 'spill':
      case 'reload': {
        const slot = { base: rsp, offset: (detail + 1) * SLOT_BYTES };
        if (target) return target.bank === 'int' ? a.mov(to, slot) : unit.move(to, slot);
        const isInt = sources[0].kind === 'register' && sources[0].bank === 'int';
        return isInt ? a.store(slot, first, 8) : unit.op('vmovupsStore', first, 0, slot);
      }
      default:
        return unit.op(binaries[op], to, first, this.#place(sources[1]));
    }
  }
}

/** Machine code for one item of a kernel, to be called by `entryCode`. */
export function lowerToX64(kernel: Kernel, machine: Machine): Uint8Array {
  const { code, assigned, stackSlots } = allocateRegisters(kernel, {
    int: generalRegisters,
    vector: numbers(machine.registers),
  });
  return new Lowering(machine, assigned, stackSlots).assemble(code);
}
