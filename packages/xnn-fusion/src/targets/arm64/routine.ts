// The routines' language in arm64 instructions.
import { type Syscall, syscalls } from '../../runtime/system/syscalls.js';
import { A2, ACC, type Address, type Place, Routine } from '../routines/routine.js';
import { Assembler } from './assembler.js';
import { conditions, FRAME_POINTER, SCRATCH, SECOND_SCRATCH, SP } from './encodings.js';
import { given } from './entry.js';

/** In the order of the language's registers. */
const real = [9, 0, 1, 2, 3, 4, given.arguments, given.heap, given.item, 19, 20, 21];
const address = ({ base, offset }: Address): Address => ({ base: real[base], offset });

/** These hold what an instruction of the language has loaded or is working out. */
const LOADED = 10;
const WORKED = 11;
const STATUS = 12;
const SYSCALL_NUMBER = 8;
const TICKS_PER_SECOND = 3e9;
/** The first of each pair of registers that a kernel or a function saves. */
const [savedByKernels, savedByFunctions] = [[FRAME_POINTER], [FRAME_POINTER, 19, 25, 27]];

export class Arm64Routine extends Routine {
  protected readonly a = new Assembler();
  protected readonly conditions = conditions;
  readonly #hasAtomics: boolean;

  /** @param hasAtomics Whether the CPU has `ldadd`. */
  constructor(hasAtomics: boolean) {
    super();
    this.#hasAtomics = hasAtomics;
  }

  mov(to: number, source: Place): void {
    this.a.mov(real[to], this.#read(source, real[to]));
  }

  mov32(to: number, source: Place): void {
    if (typeof source === 'number') this.a.mov32(real[to], real[source]);
    else this.a.access('ldr.w', real[to], address(source));
  }

  set(to: number, value: number): void {
    this.a.set(real[to], value);
  }

  loadByte(to: number, source: Address): void {
    this.a.access('ldrb.w', real[to], address(source));
  }

  loadDouble(to: number, source: Address): void {
    this.a.access('ldr.d', 0, address(source));
    this.a.unary('fcvtzs.d', real[to], 0);
  }

  store(to: Address, source: number, bytes: 4 | 8): void {
    this.a.access(bytes === 8 ? 'str.x' : 'str.w', real[source], address(to));
  }

  lea(to: number, { base, offset }: Address): void {
    this.a.addNumber(real[to], real[base], offset);
  }

  combine(op: 'add' | 'sub' | 'mul', to: number, source: Place): void {
    this.a.general(op, real[to], real[to], this.#read(source));
  }

  addNumber(to: Place, value: number): void {
    const register = this.#read(to);
    this.a.addNumber(register, register, value);
    if (typeof to !== 'number') this.a.access('str.x', register, address(to));
  }

  scale(to: number, source: Place, factor: number): void {
    this.a.set(WORKED, factor);
    this.a.general('mul', real[to], this.#read(source), WORKED);
  }

  shift(direction: 'left' | 'right', to: number, count: number): void {
    this.a.shiftGeneral(real[to], real[to], direction === 'left' ? count : -count);
  }

  divide(divisor: Place): void {
    const by = this.#read(divisor);
    this.a.general('udiv', WORKED, real[ACC], by);
    this.a.general('mul', SCRATCH, WORKED, by);
    this.a.general('sub', real[A2], real[ACC], SCRATCH);
    this.a.mov(real[ACC], WORKED);
  }

  fetchAdd(to: Address, register: number): void {
    const { a } = this;
    const pointer = a.pointerTo(address(to), SECOND_SCRATCH);
    if (this.#hasAtomics) return a.atomic('ldaddal', real[register], real[register], pointer);
    const again = a.position;
    a.atomic('ldxr', 0, LOADED, pointer);
    a.general('add', WORKED, LOADED, real[register]);
    a.atomic('stlxr', STATUS, WORKED, pointer);
    a.compareNumber(STATUS, 0);
    a.jump(conditions.ne, again);
    this.fence();
    a.mov(real[register], LOADED);
  }

  fence(): void {
    this.a.plain('dmb ish');
  }

  clearBit(bits: Address, register: number): void {
    const { a } = this;
    const word = { base: real[ACC], offset: bits.offset };
    a.shiftGeneral(word.base, real[register], -6);
    a.shiftGeneral(word.base, word.base, 3);
    a.general('add', word.base, word.base, real[bits.base]);
    // A shift by a register takes its low 6 bits.
    a.set(WORKED, 1);
    a.general('lsl', WORKED, WORKED, real[register]);
    a.access('ldr.x', LOADED, word);
    a.general('bic', LOADED, LOADED, WORKED);
    a.access('str.x', LOADED, word);
  }

  /** Scales the system's counter, which runs at anything from 24 MHz to 1 GHz, to about three ticks in a nanosecond. */
  readClock(): void {
    const { a } = this;
    a.mrs(LOADED, 'cntfrq_el0');
    a.set(WORKED, TICKS_PER_SECOND);
    a.general('udiv', WORKED, WORKED, LOADED);
    a.mrs(LOADED, 'cntvct_el0');
    a.general('mul', real[ACC], LOADED, WORKED);
  }

  /**
   * It does not use `yield`, which takes no time on a core that runs one thread. This takes about as long as x86's
   * `pause`.
   */
  pause(): void {
    this.a.plain('isb');
  }

  callSystem(pointer: Address): void {
    this.a.call(this.#read(pointer));
  }

  syscall(name: Syscall): void {
    this.a.set(SYSCALL_NUMBER, syscalls.arm64[name]);
    this.a.plain('svc 0');
    this.a.mov(real[ACC], 0);
  }

  beginKernel(): void {
    this.#save(savedByKernels);
  }

  endKernel(): void {
    this.#return(savedByKernels);
  }

  callKernel(): void {
    this.a.call(given.heap);
  }

  beginFunction(at: number): void {
    this.#save(savedByFunctions);
    this.a.adr(given.heap, -at);
  }

  endFunction(): void {
    this.#return(savedByFunctions);
  }

  protected compare(register: number, other: Place): void {
    this.a.compare(real[register], this.#read(other));
  }

  protected compareNumber(place: Place, value: number): void {
    this.a.compareNumber(this.#read(place), value);
  }

  /** The register that holds a place's value. */
  #read(place: Place, spare = LOADED): number {
    if (typeof place === 'number') return real[place];
    this.a.access('ldr.x', spare, address(place));
    return spare;
  }

  #save(pairs: readonly number[]): void {
    this.a.addNumber(SP, SP, -16 * pairs.length);
    pairs.forEach((first, i) => this.a.pair('stp', 'x', first, 16 * i));
    this.a.addNumber(FRAME_POINTER, SP, 0);
  }

  #return(pairs: readonly number[]): void {
    pairs.forEach((first, i) => this.a.pair('ldp', 'x', first, 16 * i));
    this.a.addNumber(SP, SP, 16 * pairs.length);
    this.a.plain('ret');
  }
}
