// The routines' language in x86-64 instructions.
import { type Syscall, syscalls } from '../../runtime/system/syscalls.js';
import { type Address, type Place, Routine } from '../routines/routine.js';
import { Assembler } from './assembler.js';
import { conditions, r10, r12, r13, r14, r15, r8, rax, rbp, rbx, rcx, rdi, rdx, rsi, rsp } from './encodings.js';
import { frame } from './entry.js';

/** In the order of the language's registers. */
const real = [rax, rdi, rsi, rdx, rcx, r8, rbx, rbp, r12, r13, r14, r15];
const address = ({ base, offset }: Address): Address => ({ base: real[base], offset });
const place = (x: Place): Place => (typeof x === 'number' ? real[x] : address(x));

/** Windows gives a function 32 bytes above its return address. 8 more align the stack to 16. */
const SHADOW_SPACE_BYTES = 40;
const savedByFunctions = [rbp, r12, r13];

export class X64Routine extends Routine {
  protected readonly a = new Assembler();
  protected readonly conditions = conditions;

  mov(to: number, source: Place): void {
    this.a.mov(real[to], place(source));
  }

  mov32(to: number, source: Place): void {
    this.a.mov32(real[to], place(source));
  }

  set(to: number, value: number): void {
    this.a.movImmediate(real[to], value);
  }

  loadByte(to: number, source: Address): void {
    this.mov32(to, source);
    this.a.combineImmediate('and', real[to], 0xff);
  }

  loadDouble(to: number, source: Address): void {
    this.a.cvttsd2si(real[to], address(source));
  }

  store(to: Address, source: number, bytes: 4 | 8): void {
    this.a.store(address(to), real[source], bytes);
  }

  lea(to: number, of: Address): void {
    this.a.lea(real[to], address(of));
  }

  combine(op: 'add' | 'sub' | 'mul', to: number, source: Place): void {
    if (op === 'mul') this.a.imul(real[to], place(source));
    else this.a.combine(op, real[to], place(source));
  }

  addNumber(to: Place, value: number): void {
    this.a.combineImmediate('add', place(to), value);
  }

  scale(to: number, source: Place, factor: number): void {
    this.a.imulImmediate(real[to], place(source), factor);
  }

  shift(direction: 'left' | 'right', to: number, count: number): void {
    this.a[direction === 'left' ? 'shl' : 'shr'](real[to], count);
  }

  divide(divisor: Place): void {
    this.a.movImmediate(rdx, 0);
    this.a.div(place(divisor));
  }

  fetchAdd(to: Address, register: number): void {
    this.a.lockXadd(address(to), real[register]);
  }

  /** An x86 CPU never reorders those loads and stores, so this needs no instruction. */
  fence(): void {}

  clearBit(bits: Address, register: number): void {
    this.a.btr(address(bits), real[register]);
  }

  readClock(): void {
    this.a.plain('rdtsc');
    this.a.shl(rdx, 32);
    this.a.combine('add', rax, rdx);
  }

  pause(): void {
    this.a.plain('pause');
  }

  callSystem(pointer: Address): void {
    this.a.combineImmediate('sub', rsp, SHADOW_SPACE_BYTES);
    this.a.call(address(pointer));
    this.a.combineImmediate('add', rsp, SHADOW_SPACE_BYTES);
  }

  syscall(name: Syscall): void {
    this.a.mov(r10, rcx);
    this.a.movImmediate(rax, syscalls.x64[name]);
    this.a.plain('syscall');
  }

  beginKernel(): void {
    const given = (name: keyof typeof frame): Address => ({ base: rsp, offset: 8 + frame[name] });
    this.a.mov(rbx, given('arguments'));
    this.a.mov(rbp, given('heap'));
    this.a.mov(r12, given('item'));
  }

  endKernel(): void {
    this.a.plain('ret');
  }

  callKernel(): void {
    this.a.call(rbp);
  }

  beginFunction(at: number): void {
    for (const register of savedByFunctions) this.a.push(register);
    this.a.leaStart(rbp);
    this.a.combineImmediate('sub', rbp, at);
  }

  endFunction(): void {
    for (const register of savedByFunctions.toReversed()) this.a.pop(register);
    this.a.plain('ret');
  }

  protected compare(register: number, other: Place): void {
    this.a.combine('cmp', real[register], place(other));
  }

  protected compareNumber(x: Place, value: number): void {
    this.a.combineImmediate('cmp', place(x), value);
  }
}
