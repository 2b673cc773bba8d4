import { ByteWriter } from '../common/byte-writer.js';
import { arithmetic, type Mnemonic, plainEncodings, rsp, vectorEncodings } from './encodings.js';

/** The `base` of an address in the constant pool, which follows the code. */
const POOL = -1;

export interface Address {
  readonly base: number;
  readonly offset: number;
  /** EVEX only: one element for every lane. */
  readonly broadcast?: boolean;
  /** For a gather: the vector register of byte offsets. */
  readonly index?: number;
}

/** A register's number, or memory. */
export type Place = number | Address;

export interface VectorOptions {
  /** 16, 32 or 64 bytes. */
  readonly width: number;
  readonly evex: boolean;
  /** EVEX only: the mask register. Lanes that it leaves out keep their value. */
  readonly mask?: number;
}

const isByte = (value: number): boolean => value >= -128 && value <= 127;
const baseOf = (place: Place): number => (typeof place === 'number' ? place : Math.max(place.base, 0));

/** Encodes x86-64 instructions, with operands in Intel's order. General registers are 64-bit unless a name says not. */
export class Assembler {
  readonly #out = new ByteWriter();
  readonly #pool: number[] = [];
  readonly #pooled = new Map<number | string, number>();
  /** Triples: where a displacement lies, where its instruction ends, and its offset in the pool. */
  readonly #poolUses: number[] = [];

  get position(): number {
    return this.#out.length;
  }

  /** The address of `length` 32-bit words in the constant pool, aligned to their size. A single word is repeated. */
  constant(words: readonly number[], length = words.length, broadcast = false): Address {
    const key = words.length === 1 ? 2 ** 32 * (length - 1) + words[0] : words.join();
    let offset = this.#pooled.get(key);
    if (offset === undefined) {
      while (this.#pool.length % length !== 0) this.#pool.push(0);
      this.#pooled.set(key, (offset = this.#pool.length * 4));
      for (let i = 0; i < length; i++) this.#pool.push(words[i] ?? words[0]);
    }
    return { base: POOL, offset, broadcast };
  }

  /** `second` is the extra register of a three-operand form, and 0 where there is none. */
  vector(
    mnemonic: Mnemonic,
    first: number,
    second: number,
    last: Place,
    options: VectorOptions,
    immediate?: number,
  ): void {
    const { map, prefix, opcode, touches } = vectorEncodings[mnemonic];
    const { width, evex, mask = 0 } = options;
    const out = this.#out;
    const memory = typeof last === 'number' ? undefined : last;
    const index = memory?.index ?? 0;
    const rxb =
      ((first & 8) << 4) | ((memory ? index & 8 : ((last as number) & 16) >> 1) << 3) | ((baseOf(last) & 8) << 2);
    const source = (~second & 15) << 3;
    let unit = 1;
    if (evex) {
      const broadcast = memory?.broadcast ?? false;
      out.byte(0x62);
      out.byte((~(rxb | (first & 16)) & 0xf0) | map);
      out.byte(source | 4 | prefix);
      out.byte(((width >> 5) << 5) | (broadcast ? 16 : 0) | ((~(second | index) & 16) >> 1) | mask);
      unit =
        broadcast || touches === 'element' ? 4 : touches === 'vector' ? width : width / (touches === 'half' ? 2 : 4);
    } else if (map === 1 && (rxb & 0x60) === 0) {
      out.byte(0xc5);
      out.byte((~rxb & 0x80) | source | ((width >> 5) << 2) | prefix);
    } else {
      out.byte(0xc4);
      out.byte((~rxb & 0xe0) | map);
      out.byte(source | ((width >> 5) << 2) | prefix);
    }
    out.byte(opcode);
    this.#operands(first, last, unit, immediate === undefined ? 0 : 1);
    if (immediate !== undefined) out.byte(immediate);
  }

  mov(to: number, from: Place): void {
    if (to !== from) this.#general(true, 0x8b, to, from);
  }

  /** Loads 32 bits, and clears the upper half. */
  mov32(to: number, from: Place): void {
    this.#general(false, 0x8b, to, from);
  }

  movsxd(to: number, from: Place): void {
    this.#general(true, 0x63, to, from);
  }

  /** `value` is a signed or unsigned 32-bit number. */
  movImmediate(to: number, value: number): void {
    if (value < 0) {
      this.#general(true, 0xc7, 0, to);
    } else {
      if (to > 7) this.#out.byte(0x41);
      this.#out.byte(0xb8 | (to & 7));
    }
    this.#out.int32(value);
  }

  /** Stores the low 1, 2, 4 or 8 bytes of a register. A single byte must come from one of the first four. */
  store(to: Address, from: number, bytes: number): void {
    if (bytes === 2) this.#out.byte(0x66);
    this.#general(bytes === 8, bytes === 1 ? 0x88 : 0x89, from, to);
  }

  lea(to: number, address: Address): void {
    this.#general(true, 0x8d, to, address);
  }

  /** Loads the address of the first byte of this code. */
  leaStart(to: number): void {
    this.#out.bytes([0x48 | ((to & 8) >> 1), 0x8d, ((to & 7) << 3) | 5]);
    this.#out.int32(-(this.position + 4));
  }

  combine(op: keyof typeof arithmetic, to: number, from: Place): void {
    this.#general(true, (arithmetic[op] << 3) | 3, to, from);
  }

  combineImmediate(op: keyof typeof arithmetic, to: Place, value: number): void {
    this.#general(true, isByte(value) ? 0x83 : 0x81, arithmetic[op], to);
    if (isByte(value)) this.#out.byte(value);
    else this.#out.int32(value);
  }

  /** Copies if the condition holds. */
  cmov(condition: number, to: number, from: Place): void {
    this.#general(true, 0x0f40 | condition, to, from);
  }

  imul(to: number, from: Place): void {
    this.#general(true, 0x0faf, to, from);
  }

  imulImmediate(to: number, from: Place, value: number): void {
    this.#general(true, 0x69, to, from);
    this.#out.int32(value);
  }

  /** Divides edx:eax, unsigned. The quotient goes to eax, and the remainder to edx. */
  div32(divisor: Place): void {
    this.#general(false, 0xf7, 6, divisor);
  }

  /** Divides rdx:rax, unsigned. The quotient goes to rax. */
  div(divisor: Place): void {
    this.#general(true, 0xf7, 6, divisor);
  }

  /** Adds a register to memory atomically, and leaves what was there in the register. */
  lockXadd(to: Address, register: number): void {
    this.#out.byte(0xf0);
    this.#general(true, 0x0fc1, register, to);
  }

  /** Clears the bit with this number, in a string of bits of any length. */
  btr(bits: Address, number: number): void {
    this.#general(true, 0x0fb3, number, bits);
  }

  /** Loads a double, truncated to an integer. */
  cvttsd2si(to: number, from: Address): void {
    this.#out.byte(0xf2);
    this.#general(true, 0x0f2c, to, from);
  }

  shl(to: number, count: number): void {
    this.#general(true, 0xc1, 4, to);
    this.#out.byte(count);
  }

  shr(to: number, count: number): void {
    this.#general(true, 0xc1, 5, to);
    this.#out.byte(count);
  }

  /** `prefetcht0` for the first level of the cache, and `prefetcht1` for the second. */
  prefetch(level: number, address: Address): void {
    this.#general(false, 0x0f18, level, address);
  }

  push(register: number): void {
    this.#out.bytes(register > 7 ? [0x41, 0x48 + register] : [0x50 + register]);
  }

  pop(register: number): void {
    this.#out.bytes(register > 7 ? [0x41, 0x50 + register] : [0x58 + register]);
  }

  call(target: Place): void {
    this.#general(false, 0xff, 2, target);
  }

  plain(mnemonic: keyof typeof plainEncodings): void {
    this.#out.bytes(plainEncodings[mnemonic]);
  }

  /** Jumps if the condition holds, or always, to a position or to where `land` is later called with the result. */
  jump(condition: number | undefined, target = 0): number {
    if (condition === undefined) this.#out.byte(0xe9);
    else this.#out.bytes([0x0f, 0x80 | condition]);
    this.#out.int32(target - (this.position + 4));
    return this.position;
  }

  land(jump: number): void {
    this.#out.patch32(jump - 4, this.position - jump);
  }

  /** The code and then its constants, to be placed at a multiple of 64. */
  finish(): Uint8Array {
    const out = this.#out;
    while (this.#pool.length > 0 && out.length % 64 !== 0) out.byte(0xcc);
    const uses = this.#poolUses;
    for (let i = 0; i < uses.length; i += 3) out.patch32(uses[i], out.length + uses[i + 2] - uses[i + 1]);
    for (const word of this.#pool) out.int32(word);
    return out.finish();
  }

  #general(wide: boolean, opcode: number, register: number, place: Place): void {
    const rex = (wide ? 8 : 0) | ((register & 8) >> 1) | ((baseOf(place) & 8) >> 3);
    if (rex !== 0) this.#out.byte(0x40 | rex);
    if (opcode > 0xff) this.#out.byte(opcode >> 8);
    this.#out.byte(opcode);
    this.#operands(register, place, 1, 0);
  }

  /** ModRM, SIB and displacement. `trailing` bytes follow them in the instruction. */
  #operands(register: number, place: Place, unit: number, trailing: number): void {
    const out = this.#out;
    const field = (register & 7) << 3;
    if (typeof place === 'number') return out.byte(0xc0 | field | (place & 7));
    const { base, offset, index } = place;
    if (base === POOL) {
      out.byte(field | 5);
      this.#poolUses.push(out.length, out.length + 4 + trailing, offset);
      return out.int32(0);
    }
    // With no displacement, the codes of rbp and r13 mean something else; those of rsp and r12 always ask for a SIB.
    const mode = offset === 0 && (base & 7) !== 5 ? 0 : offset % unit === 0 && isByte(offset / unit) ? 0x40 : 0x80;
    if (index !== undefined || (base & 7) === rsp) {
      out.byte(mode | field | rsp);
      out.byte((((index ?? rsp) & 7) << 3) | (base & 7));
    } else {
      out.byte(mode | field | (base & 7));
    }
    if (mode === 0x40) out.byte(offset / unit);
    else if (mode === 0x80) out.int32(offset);
  }
}
