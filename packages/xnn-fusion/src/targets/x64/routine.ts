// What the routines that are written by hand, and not compiled from IR, have in common.
import { type Address, Assembler, type Place } from './assembler.js';
import { conditions, r12, rax, rbp, rbx, rdx, rsp } from './encodings.js';
import { frame } from './system-v.js';

type Condition = keyof typeof conditions;

/** These outlive a call: the address of the arguments, the start of the heap, and the number of the item. */
export const [ARGUMENTS, HEAP, ITEM] = [rbx, rbp, r12];

export const from = (base: number, offset = 0): Address => ({ base, offset });

/** An assembler with named jumps. */
export class Routine extends Assembler {
  readonly #labels = new Map<string, number>();
  readonly #pending = new Map<string, number[]>();

  label(name: string): void {
    this.#labels.set(name, this.position);
    for (const jump of this.#pending.get(name) ?? []) this.land(jump);
  }

  go(name: string, condition?: Condition): void {
    const jump = this.jump(condition && conditions[condition], this.#labels.get(name));
    if (!this.#labels.has(name)) this.#pending.set(name, [...(this.#pending.get(name) ?? []), jump]);
  }

  /** Jumps if a register compares so with a place. */
  goIf(register: number, condition: Condition, other: Place, name: string): void {
    this.combine('cmp', register, other);
    this.go(name, condition);
  }

  /** Jumps if a place compares so with a number. */
  goIfNumber(place: Place, condition: Condition, value: number, name: string): void {
    this.combineImmediate('cmp', place, value);
    this.go(name, condition);
  }

  /** Lowers a register to a place's value if it is above it, or with `ge` raises it. */
  limit(register: number, keepsIf: 'le' | 'ge', bound: Place): void {
    this.combine('cmp', register, bound);
    const kept = this.jump(conditions[keepsIf]);
    this.mov(register, bound);
    this.land(kept);
  }

  /** Divides rax, rounding up. It overwrites rdx. */
  divideUp(divisor: Place): void {
    this.combine('add', rax, divisor);
    this.combineImmediate('sub', rax, 1);
    this.movImmediate(rdx, 0);
    this.div(divisor);
  }

  addAtomically(to: Address, value: number): void {
    this.movImmediate(rax, value);
    this.lockXadd(to, rax);
  }

  /** Adds to rax the double in a run's frame whose offset is at `offset`. It overwrites rdx. */
  addFromFrame(runFrame: number, offset: Address): void {
    this.mov32(rdx, offset);
    this.combine('add', rdx, runFrame);
    this.cvttsd2si(rdx, from(rdx));
    this.combine('add', rax, rdx);
  }

  /** Puts the clock in rax. It overwrites rdx. */
  readClock(): void {
    this.plain('rdtsc');
    this.shl(rdx, 32);
    this.combine('add', rax, rdx);
  }

  /** Loads what the entry gives a kernel into `ARGUMENTS`, `HEAP` and `ITEM`. */
  beginKernel(): void {
    const given = (name: keyof typeof frame): Address => from(rsp, 8 + frame[name]);
    this.mov(ARGUMENTS, given('arguments'));
    this.mov(HEAP, given('heap'));
    this.mov(ITEM, given('item'));
  }

  /** Runs the kernel at rdi on the arguments at rsi, for the items from rdx up to rcx. The entry starts the heap. */
  callKernel(): void {
    this.call(HEAP);
  }
}
