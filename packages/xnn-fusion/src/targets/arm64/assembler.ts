import {
  type Access,
  accessEncodings,
  atomicEncodings,
  binaryEncodings,
  generalEncodings,
  laneEncodings,
  plainEncodings,
  SCRATCH,
  shiftEncodings,
  SP,
  systemRegisters,
  unaryEncodings,
} from './encodings.js';

export interface Address {
  readonly base: number;
  readonly offset: number;
}

/** How far a conditional jump, or a load of a constant, reaches. */
export const NEAR_BYTES = 2 ** 20;

const ADD_IMMEDIATE = 0x91000000;
const SUB_IMMEDIATE = 0xd1000000;
const SETS_FLAGS = 1 << 29;
const TIMES_4096 = 1 << 22;
const JUMP = 0x14000000;
const JUMP_IF = 0x54000000;
const LOAD_NEAR = 0x9c000000;
const ZERO = 31;
/** The bit of a load or a store that makes its offset unsigned, and a count of elements. */
const SCALED = 1 << 24;

/** Encodes arm64 instructions, with operands in Arm's order. General registers are 64-bit unless a name says not. */
export class Assembler {
  readonly #words: number[] = [];
  readonly #isFar: boolean;
  readonly #pool: number[] = [];
  readonly #pooled = new Map<number | string, number>();
  /** Pairs: where the load of a constant starts, and the constant's offset in the pool. */
  readonly #poolUses: number[] = [];

  /** @param isFar Whether the code may outgrow `NEAR_BYTES`. Jumps and constants then take more instructions. */
  constructor(isFar = false) {
    this.#isFar = isFar;
  }

  get position(): number {
    return 4 * this.#words.length;
  }

  plain(mnemonic: keyof typeof plainEncodings): void {
    this.#emit(plainEncodings[mnemonic]);
  }

  general(mnemonic: keyof typeof generalEncodings, to: number, a: number, b: number): void {
    this.#emit(generalEncodings[mnemonic], to, a, b);
  }

  mov(to: number, from: number): void {
    if (to !== from) this.#emit(0xaa000000, to, ZERO, from);
  }

  /** Copies 32 bits, and clears the upper half. */
  mov32(to: number, from: number): void {
    this.#emit(0x2a000000, to, ZERO, from);
  }

  /** Any safe integer. */
  set(to: number, value: number): void {
    const MOVN = 0x92800000;
    const MOVZ = 0xd2800000;
    const MOVK = 0xf2800000;
    const fill = value < 0 ? 0xffff : 0;
    let isFirst = true;
    for (let part = 0; part < 4; part++) {
      const bits = Math.floor(value / 2 ** (16 * part)) & 0xffff;
      if (bits === fill && !(part === 0 && (value === 0 || value === -1))) continue;
      const word = isFirst ? (value < 0 ? MOVN : MOVZ) | ((bits ^ fill) << 5) : MOVK | (bits << 5);
      this.#emit(word | (part << 21), to);
      isFirst = false;
    }
  }

  /** `from` may be `SCRATCH` only if the number has 24 bits at most. */
  addNumber(to: number, from: number, value: number): void {
    const size = Math.abs(value);
    if (size >= 2 ** 24) {
      this.set(SCRATCH, value);
      // The form with an extended register, which is the one that takes the stack pointer.
      return this.#emit(0x8b206000, to, from, SCRATCH);
    }
    const op = value < 0 ? SUB_IMMEDIATE : ADD_IMMEDIATE;
    const [high, low] = [size >> 12, size & 0xfff];
    if (high > 0) this.#emit(op | TIMES_4096 | (high << 10), to, from);
    if (low > 0 || (high === 0 && to !== from)) this.#emit(op | (low << 10), to, high > 0 ? to : from);
  }

  compare(a: number, b: number): void {
    this.#emit(generalEncodings.sub | SETS_FLAGS, ZERO, a, b);
  }

  compareNumber(a: number, value: number): void {
    if (Math.abs(value) < 4096)
      return this.#emit((value < 0 ? ADD_IMMEDIATE : SUB_IMMEDIATE) | SETS_FLAGS | (Math.abs(value) << 10), ZERO, a);
    this.set(SCRATCH, value);
    this.compare(a, SCRATCH);
  }

  /** `a` if the condition holds, or else `b`. */
  csel(to: number, a: number, b: number, condition: number): void {
    this.#emit(0x9a800000 | (condition << 12), to, a, b);
  }

  /** Left if `count` is positive, or else right, with zeros coming in. */
  shiftGeneral(to: number, from: number, count: number): void {
    this.#emit(0xd3400000 | ((count > 0 ? 63 - count : 63) << 10), to, from, -count & 63);
  }

  /** A load or a store at any offset. */
  access(mnemonic: Access, register: number, { base, offset }: Address): void {
    const [word, bytes] = accessEncodings[mnemonic];
    if (offset >= 0 && offset % bytes === 0 && offset < 4096 * bytes)
      return this.#emit(word | SCALED | ((offset / bytes) << 10), register, base);
    if (offset >= -256 && offset < 256) return this.#emit(word | ((offset & 0x1ff) << 12), register, base);
    const rest = offset % bytes === 0 ? offset & 0xfff : 0;
    this.addNumber(SCRATCH, base, offset - rest);
    this.access(mnemonic, register, { base: SCRATCH, offset: rest });
  }

  /** Stores or loads two neighbouring registers, general or the low halves of vectors, near the stack pointer. */
  pair(mnemonic: 'stp' | 'ldp', bank: 'x' | 'd', first: number, offset: number): void {
    const word = (bank === 'x' ? 0xa9000000 : 0x6d000000) | (mnemonic === 'ldp' ? 1 << 22 : 0);
    this.#emit(word | ((offset / 8) << 15) | ((first + 1) << 10), first, SP);
  }

  /** The register that holds an address, for an instruction that takes no offset. */
  pointerTo({ base, offset }: Address, spare = SCRATCH): number {
    if (offset === 0) return base;
    this.addNumber(spare, base, offset);
    return spare;
  }

  atomic(mnemonic: keyof typeof atomicEncodings, s: number, t: number, pointer: number): void {
    this.#emit(atomicEncodings[mnemonic], t, pointer, s);
  }

  mrs(to: number, name: keyof typeof systemRegisters): void {
    this.#emit(systemRegisters[name], to);
  }

  /** Loads the address of the byte at this position of the code, which may be before its start. */
  adr(to: number, position: number): void {
    this.#emit(0x10000000 | this.#near(position - this.position), to);
  }

  call(register: number): void {
    this.#emit(0xd63f0000, 0, register);
  }

  binary(mnemonic: keyof typeof binaryEncodings, to: number, a: number, b: number): void {
    this.#emit(binaryEncodings[mnemonic], to, a, b);
  }

  unary(mnemonic: keyof typeof unaryEncodings, to: number, from: number): void {
    this.#emit(unaryEncodings[mnemonic], to, from);
  }

  byLane(mnemonic: keyof typeof laneEncodings, to: number, a: number, b: number, lane: number): void {
    this.#emit(laneEncodings[mnemonic] | ((lane & 1) << 21) | ((lane >> 1) << 11), to, a, b);
  }

  movVector(to: number, from: number): void {
    if (to !== from) this.binary('orr', to, from, from);
  }

  shift(mnemonic: keyof typeof shiftEncodings, to: number, from: number, count: number): void {
    if (count === 0) return this.movVector(to, from);
    this.#emit(shiftEncodings[mnemonic] | ((mnemonic === 'shl' ? 32 + count : 64 - count) << 16), to, from);
  }

  /** Copies a 32-bit lane to a general register, with its sign. */
  smov(to: number, from: number, lane: number): void {
    this.#emit(0x4e042c00 | (lane << 19), to, from);
  }

  /** Loads or stores the low 1, 2 or 4 bytes of one 32-bit lane. */
  accessLane(mnemonic: 'ld1' | 'st1', register: number, lane: number, bytes: number, pointer: number): void {
    const word = 0x0d000000 | (mnemonic === 'ld1' ? 1 << 22 : 0) | ((bytes >> 1) << 14);
    this.#emit(word | ((lane >> 1) << 30) | ((lane & 1) << 12), register, pointer);
  }

  /** Loads four 32-bit words. A single word is repeated. */
  constant(to: number, words: readonly number[]): void {
    if (words.every((word) => word === 0)) return this.#emit(0x6f00e400, to);
    if (words.every((word) => word === -1)) return this.#emit(0x6f07e7e0, to);
    const key = words.length === 1 ? words[0] : words.join();
    let offset = this.#pooled.get(key);
    if (offset === undefined) {
      this.#pooled.set(key, (offset = 4 * this.#pool.length));
      for (let i = 0; i < 4; i++) this.#pool.push(words[i] ?? words[0]);
    }
    this.#poolUses.push(this.position, offset);
    if (!this.#isFar) return this.#emit(LOAD_NEAR, to);
    this.adr(SCRATCH, this.position);
    this.#emit(ADD_IMMEDIATE | TIMES_4096, SCRATCH, SCRATCH);
    this.#emit(ADD_IMMEDIATE, SCRATCH, SCRATCH);
    this.access('ldr.q', to, { base: SCRATCH, offset: 0 });
  }

  /** Jumps if the condition holds, or always, to a position or to where `land` is later called with the result. */
  jump(condition: number | undefined, target?: number): number {
    if (condition !== undefined && this.#isFar) this.#emit(JUMP_IF | this.#near(8) | (condition ^ 1));
    const jump = this.position;
    this.#emit(condition === undefined || this.#isFar ? JUMP : JUMP_IF | condition);
    if (target !== undefined) this.#aim(jump, target);
    return jump;
  }

  land(jump: number): void {
    this.#aim(jump, this.position);
  }

  /** The code and then its constants, to be placed at a multiple of 16. */
  finish(): Uint8Array {
    const [words, uses] = [this.#words, this.#poolUses];
    while (this.#pool.length > 0 && words.length % 4 !== 0) words.push(0);
    for (let i = 0; i < uses.length; i += 2) {
      const [at, distance] = [uses[i] / 4, this.position + uses[i + 1] - uses[i]];
      if (!this.#isFar) words[at] |= this.#near(distance);
      else [distance >> 12, distance & 0xfff].forEach((part, j) => (words[at + 1 + j] |= part << 10));
    }
    return new Uint8Array(new Int32Array(words.concat(this.#pool)).buffer);
  }

  #near(distance: number): number {
    return ((distance >> 2) & 0x7ffff) << 5;
  }

  #aim(jump: number, target: number): void {
    const distance = target - jump;
    this.#words[jump / 4] |= this.#words[jump / 4] === JUMP ? (distance >> 2) & 0x3ffffff : this.#near(distance);
  }

  #emit(word: number, d = 0, n = 0, m = 0): void {
    this.#words.push(word | d | (n << 5) | (m << 16));
  }
}
