// The language of the routines that are written by hand, and not compiled from IR. It has two-operand instructions on
// a few 64-bit registers, and each CPU turns it into its own.
import type { Syscall } from '../../runtime/system/syscalls.js';

/**
 * The registers. `ACC` is where divisions, the clock and system calls leave their result, `A0` to `A3` are the arguments
 * of a call, and `T0` is one more. A call overwrites those, and keeps the rest: the address of the arguments, the start
 * of the heap, the number of the item, and `S0` to `S2`.
 */
export const ACC = 0;
export const A0 = 1;
export const A1 = 2;
export const A2 = 3;
export const A3 = 4;
export const T0 = 5;
export const ARGUMENTS = 6;
export const HEAP = 7;
export const ITEM = 8;
export const S0 = 9;
export const S1 = 10;
export const S2 = 11;

export interface Address {
  readonly base: number;
  readonly offset: number;
}

/** A register's number, or 64 bits of memory. */
export type Place = number | Address;

/** `below` is unsigned. */
export type Condition = 'below' | 'eq' | 'ne' | 'lt' | 'ge' | 'le';

export const from = (base: number, offset = 0): Address => ({ base, offset });

/** What a routine needs of an assembler for its jumps. */
interface Jumps {
  readonly position: number;
  jump(condition: number | undefined, target?: number): number;
  land(jump: number): void;
  finish(): Uint8Array;
}

export abstract class Routine {
  protected abstract readonly a: Jumps;
  protected abstract readonly conditions: Record<Condition, number>;
  readonly #labels = new Map<string, number>();
  readonly #pending = new Map<string, number[]>();

  abstract mov(to: number, source: Place): void;
  /** Loads 32 bits, and clears the upper half. */
  abstract mov32(to: number, source: Place): void;
  abstract set(to: number, value: number): void;
  abstract loadByte(to: number, source: Address): void;
  /** Loads a double, truncated to an integer. */
  abstract loadDouble(to: number, source: Address): void;
  abstract store(to: Address, source: number, bytes: 4 | 8): void;
  abstract lea(to: number, address: Address): void;
  abstract combine(op: 'add' | 'sub' | 'mul', to: number, source: Place): void;
  abstract addNumber(to: Place, value: number): void;
  abstract scale(to: number, source: Place, factor: number): void;
  abstract shift(direction: 'left' | 'right', to: number, count: number): void;
  /** Divides `ACC`, unsigned, and leaves the remainder in `A2`. */
  abstract divide(divisor: Place): void;
  /** Adds a register to memory, and leaves what was there in the register. No load or store moves across this. */
  abstract fetchAdd(to: Address, register: number): void;
  /** Keeps later loads and stores after earlier loads, and later stores after earlier stores. */
  abstract fence(): void;
  /** Clears the bit whose number is in a register, in a string of bits of any length. It overwrites `ACC`. */
  abstract clearBit(bits: Address, register: number): void;
  /** Puts a clock that ticks about three times in a nanosecond in `ACC`. It overwrites `A2`. */
  abstract readClock(): void;
  /** Lets a moment pass in a busy wait. */
  abstract pause(): void;
  /** Calls the C function, without arguments, whose address lies in memory. */
  abstract callSystem(pointer: Address): void;
  /** Linux only. The arguments are in `A0` to `A3`. */
  abstract syscall(name: Syscall): void;
  /** Starts a routine that the entry calls, with what that gives a kernel in `ARGUMENTS`, `HEAP` and `ITEM`. */
  abstract beginKernel(): void;
  abstract endKernel(): void;
  /** Runs the kernel at `A0` on the arguments at `A1`, for the items from `A2` up to `A3`. The entry starts the heap. */
  abstract callKernel(): void;
  /** Starts a C function that lies at this address of the heap. It may use `HEAP`, which this sets, `ITEM` and `S0`. */
  abstract beginFunction(address: number): void;
  abstract endFunction(): void;
  protected abstract compare(register: number, other: Place): void;
  protected abstract compareNumber(place: Place, value: number): void;

  finish(): Uint8Array {
    return this.a.finish();
  }

  label(name: string): void {
    this.#labels.set(name, this.a.position);
    for (const jump of this.#pending.get(name) ?? []) this.a.land(jump);
  }

  go(name: string): void {
    this.#go(name, undefined);
  }

  /** Jumps if a register compares so with a place. */
  goIf(register: number, condition: Condition, other: Place, name: string): void {
    this.compare(register, other);
    this.#go(name, condition);
  }

  /** Jumps if a place compares so with a number. */
  goIfNumber(place: Place, condition: Condition, value: number, name: string): void {
    this.compareNumber(place, value);
    this.#go(name, condition);
  }

  /** Takes 1 from a register, and jumps unless it is then 0. */
  countDown(register: number, name: string): void {
    this.addNumber(register, -1);
    this.goIfNumber(register, 'ne', 0, name);
  }

  /** Lowers a register to a place's value if it is above it, or with `ge` raises it. */
  limit(register: number, keepsIf: 'le' | 'ge', bound: Place): void {
    this.compare(register, bound);
    const kept = this.a.jump(this.conditions[keepsIf]);
    this.mov(register, bound);
    this.a.land(kept);
  }

  /** Divides `ACC`, rounding up. It overwrites `A2`. */
  divideUp(divisor: Place): void {
    this.combine('add', ACC, divisor);
    this.addNumber(ACC, -1);
    this.divide(divisor);
  }

  /** It leaves what was there in `ACC`. */
  addAtomically(to: Address, value: number): void {
    this.set(ACC, value);
    this.fetchAdd(to, ACC);
  }

  /** Adds to `ACC` the double in a run's frame whose offset is at `offset`. It overwrites `A2`. */
  addFromFrame(runFrame: number, offset: Address): void {
    this.mov32(A2, offset);
    this.combine('add', A2, runFrame);
    this.loadDouble(A2, from(A2));
    this.combine('add', ACC, A2);
  }

  #go(name: string, condition: Condition | undefined): void {
    const jump = this.a.jump(condition && this.conditions[condition], this.#labels.get(name));
    if (!this.#labels.has(name)) this.#pending.set(name, [...(this.#pending.get(name) ?? []), jump]);
  }
}
