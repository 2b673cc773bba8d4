import { HeddleError } from '@heddle/types';
import type { Comparison, IrOperand, Kernel, MemoryRef } from '../../ir/instructions.js';
import { type AllocatedInstruction, allocateRegisters, type Allocation } from '../common/allocate-registers.js';
import { legalize } from '../common/legalize.js';
import { type Address, Assembler, NEAR_BYTES } from './assembler.js';
import { conditions, PLDL2KEEP, SCRATCH, SP } from './encodings.js';
import { given } from './entry.js';
import { extreme, fma, gather, maddPairs, select, SPARE, store, widen } from './vector-unit.js';

/** The ops that are one instruction on their sources, in order. */
const binaries = {
  fadd: 'fadd',
  fsub: 'fsub',
  fmul: 'fmul',
  fdiv: 'fdiv',
  feq: 'fcmeq',
  iadd: 'add',
  isub: 'sub',
  imul: 'mul',
  imin: 'smin',
  imax: 'smax',
  ieq: 'cmeq',
  igt: 'cmgt',
  and: 'and',
  or: 'orr',
  xor: 'eor',
  shuffle: 'tbl',
} as const;
const unaries = {
  sqrt: 'fsqrt',
  round: 'frintn',
  floor: 'frintm',
  ceil: 'frintp',
  trunc: 'frintz',
  toFloat: 'scvtf',
  toInt: 'fcvtzs',
  splat: 'dup',
} as const;
const shifts = { shl: 'shl', shr: 'ushr', sar: 'sshr' } as const;

const numbers = (count: number): number[] => [...Array(count).keys()];
/** x16 and x17 are the assembler's, x18 is the system's, and those from x26 up are the entry's. */
const available = { int: numbers(given.heap).filter((x) => x < 16 || x > 18), vector: numbers(SPARE) };
const SLOT_BYTES = 16;
const PAGE_BYTES = 4096;

class Lowering {
  readonly #a: Assembler;
  readonly #assigned: Int32Array;
  /** For each open loop its start, and for each open branch the jump over it. */
  readonly #open: number[] = [];

  constructor(assembler: Assembler, assigned: Int32Array) {
    this.#a = assembler;
    this.#assigned = assigned;
  }

  /** 0 for what is no register. */
  #register(operand: IrOperand | undefined): number {
    return operand?.kind === 'register' ? this.#assigned[operand.id] : 0;
  }

  #address(operand: IrOperand): Address {
    const { base, offset } = operand as MemoryRef;
    return { base: this.#assigned[base.id], offset };
  }

  #compare([a, b]: readonly IrOperand[], comparison: Comparison): number {
    if (b.kind === 'literal') this.#a.compareNumber(this.#register(a), b.lanes[0]);
    else this.#a.compare(this.#register(a), this.#register(b));
    return conditions[comparison];
  }

  #move(to: number, from: IrOperand): void {
    const a = this.#a;
    if (from.kind === 'register') a.movVector(to, this.#register(from));
    else if (from.kind === 'literal') a.constant(to, from.lanes);
    else if (from.splat) a.unary('ld1r', to, a.pointerTo(this.#address(from)));
    else a.access('ldr.q', to, this.#address(from));
  }

  lower({ op, target, sources, detail }: AllocatedInstruction): void {
    const a = this.#a;
    const to = this.#register(target);
    const x = this.#register(sources[0]);
    const y = this.#register(sources[1]);
    const z = this.#register(sources[2]);
    switch (op) {
      case 'fmaLane':
      case 'dotLane':
        return a.byLane(op === 'fmaLane' ? 'fmla' : 'sdot', to, y, z, detail);
      case 'fma':
        return fma(a, to, x, y, z);
      case 'move':
        return this.#move(to, sources[0]);
      case 'store':
        return store(a, this.#address(sources[1]), x, detail);
      case 'widen':
        return widen(a, to, this.#address(sources[0]), detail);
      case 'gather':
        return gather(a, to, this.#address(sources[3]), y);
      case 'select':
        return select(a, to, x, y, z);
      case 'fmin':
      case 'fmax':
        return extreme(a, op, to, x, y);
      case 'maddPairs':
        return maddPairs(a, to, x, y);
      case 'fne':
        a.binary('fcmeq', to, x, y);
        return a.unary('mvn', to, to);
      case 'flt':
      case 'fle':
        return a.binary(op === 'flt' ? 'fcmgt' : 'fcmge', to, y, x);
      case 'any':
        a.unary('umaxv', SPARE, x);
        return a.smov(to, SPARE, 0);
      case 'firstLane':
        return a.smov(to, x, 0);
      case 'swap':
        return detail === 1 ? a.unary('rev64', to, x) : a.binary('ext', to, x, x);
      case 'shl':
      case 'shr':
      case 'sar':
        return a.shift(shifts[op], to, x, detail);
      case 'sqrt':
      case 'round':
      case 'floor':
      case 'ceil':
      case 'trunc':
      case 'toFloat':
      case 'toInt':
      case 'splat':
        return a.unary(unaries[op], to, x);

      case 'item':
      case 'arguments':
        return a.mov(to, given[op]);
      case 'argument':
      case 'size':
        a.access('ldr.x', to, { base: given.arguments, offset: 8 * detail });
        return op === 'size' ? undefined : a.general('add', to, to, given.heap);
      case 'set':
        return sources[0].kind === 'literal' ? a.set(to, sources[0].lanes[0]) : a.mov(to, x);
      case 'add':
        return sources[1].kind === 'literal' ? a.addNumber(to, x, sources[1].lanes[0]) : a.general('add', to, x, y);
      case 'scale':
      case 'divide':
        a.set(SCRATCH, detail);
        return a.general(op === 'scale' ? 'mul' : 'udiv', to, x, SCRATCH);
      case 'multiply':
      case 'quotient':
        return a.general(op === 'multiply' ? 'mul' : 'udiv', to, x, y);
      case 'choose':
        return a.csel(to, y, x, this.#compare(sources.slice(2), detail));
      case 'loadInt':
        return a.access('ldrsw.x', to, this.#address(sources[0]));
      case 'storeInt':
        return a.access('str.w', x, this.#address(sources[1]));
      case 'prefetch':
        // No plan for this machine asks for the first level.
        return a.access('prfm', PLDL2KEEP, this.#address(sources[0]));

      case 'loop':
        return void this.#open.push(a.position);
      case 'repeat':
        return void a.jump(this.#compare(sources, detail), this.#open.pop());
      case 'if':
        return void this.#open.push(a.jump(this.#compare(sources, detail) ^ 1));
      case 'else':
      case 'end': {
        const over = this.#open.pop() as number;
        if (op === 'else') this.#open.push(a.jump(undefined));
        return a.land(over);
      }

      case 'spill':
      case 'reload': {
        const slot = { base: SP, offset: detail * SLOT_BYTES };
        if (target) return a.access(target.bank === 'int' ? 'ldr.x' : 'ldr.q', to, slot);
        return a.access(sources[0].kind === 'register' && sources[0].bank === 'int' ? 'str.x' : 'str.q', x, slot);
      }

      case 'ldexp':
      case 'maddBytes':
      case 'permute':
      case 'dotQuads':
      case 'dotPairs':
      case 'scalar':
      case 'loadScalar':
      case 'storeScalar':
      case 'mapScalars':
        throw new HeddleError('INTERNAL', `NEON has no ${op}.`);
      default:
        return a.binary(binaries[op], to, x, y);
    }
  }
}

function assemble({ code, assigned, stackSlots }: Allocation, isFar: boolean): Uint8Array {
  const a = new Assembler(isFar);
  const frameBytes = stackSlots * SLOT_BYTES;
  // A frame larger than a page is touched page by page, so that it cannot step over the stack's guard page.
  for (let depth = PAGE_BYTES; depth < frameBytes; depth += PAGE_BYTES)
    a.access('ldr.x', SCRATCH, { base: SP, offset: -depth });
  a.addNumber(SP, SP, -frameBytes);
  const lowering = new Lowering(a, assigned);
  for (const instruction of code) lowering.lower(instruction);
  a.addNumber(SP, SP, frameBytes);
  a.plain('ret');
  return a.finish();
}

/** Machine code for one item of a kernel, to be called by `entryCode`. */
export function lowerToArm64(kernel: Kernel): Uint8Array {
  const allocation = allocateRegisters(legalize(kernel), available);
  const near = assemble(allocation, false);
  return near.length < NEAR_BYTES ? near : assemble(allocation, true);
}
