// All that depends on the System V calling convention: the two functions that JavaScript calls.
import { Assembler } from './assembler.js';
import { conditions, r8, r12, r13, r14, r15, rax, rbp, rbx, rcx, rdi, rdx, rsi, rsp } from './encodings.js';

/**
 * What a kernel finds above its return address, by byte offset. The stack is aligned to 64 before the call, and a
 * kernel may overwrite every register but rsp.
 */
export const frame = { heap: 0, arguments: 8, item: 16, end: 24, kernel: 32, callerStack: 40 } as const;

const preserved = [rbx, rbp, r12, r13, r14, r15];

/** `enter(kernel, arguments, begin, end)`: runs a kernel for each of one or more items. It must lie at heap address 0. */
export function entryCode(address = 0): Uint8Array {
  const a = new Assembler();
  const slot = (name: keyof typeof frame) => ({ base: rsp, offset: frame[name] });
  for (const register of preserved) a.push(register);
  a.mov(r8, rsp);
  a.combineImmediate('sub', rsp, 64);
  a.combineImmediate('and', rsp, -64);
  a.store(slot('callerStack'), r8, 8);
  a.leaStart(rax);
  if (address > 0) a.combineImmediate('sub', rax, address);
  a.store(slot('heap'), rax, 8);
  for (const [name, register] of [
    ['kernel', rdi],
    ['arguments', rsi],
    ['item', rdx],
    ['end', rcx],
  ] as const) {
    a.mov32(register, register);
    if (name === 'kernel' || name === 'arguments') a.combine('add', register, rax);
    a.store(slot(name), register, 8);
  }

  const nextItem = a.position;
  a.call(slot('kernel'));
  a.combineImmediate('add', slot('item'), 1);
  a.mov(rax, slot('item'));
  a.combine('cmp', rax, slot('end'));
  a.jump(conditions.lt, nextItem);

  a.mov(rsp, slot('callerStack'));
  for (const register of preserved.toReversed()) a.pop(register);
  a.plain('vzeroupper');
  a.plain('ret');
  return a.finish();
}

/** `probe(leaf, out, subleaf)`: stores eax, ebx, ecx and edx after CPUID, or after XGETBV if `leaf` is -1. */
export function probeCode(): Uint8Array {
  const a = new Assembler();
  a.push(rbx);
  a.movsxd(rax, rdi);
  a.mov32(rcx, rdx);
  a.combineImmediate('cmp', rax, -1);
  const toState = a.jump(conditions.eq);
  a.plain('cpuid');
  const toStore = a.jump(undefined);
  a.land(toState);
  a.plain('xgetbv');
  a.land(toStore);
  [rax, rbx, rcx, rdx].forEach((register, i) => a.store({ base: rsi, offset: 4 * i }, register, 4));
  a.pop(rbx);
  a.plain('ret');
  return a.finish();
}
