// All that depends on a calling convention: the entry, and the two functions that JavaScript calls.
import { ENTRY_ADDRESS, OUTER_ENTRY_ADDRESS } from '../../runtime/fixed-addresses.js';
import { Assembler } from './assembler.js';
import { conditions, r10, r12, r13, r14, r15, r8, r9, rax, rbp, rbx, rcx, rdi, rdx, rsi, rsp } from './encodings.js';

/**
 * What a kernel finds above its return address, by byte offset. The stack is aligned to 64 before the call, and a
 * kernel may overwrite every register but rsp.
 */
export const frame = { heap: 0, arguments: 8, item: 16, end: 24, kernel: 32, callerStack: 40 } as const;

/** System V's is that of Linux and macOS. */
export type Convention = 'system-v' | 'windows';

const argumentRegisters: Record<Convention, readonly number[]> = {
  'system-v': [rdi, rsi, rdx, rcx],
  windows: [rcx, rdx, r8, r9],
};

const preserved = [rbx, rbp, r12, r13, r14, r15];

/**
 * `enter(kernel, arguments, begin, end)`, in System V's convention on every system: runs a kernel for each of one or more
 * items. It must lie at heap address 0.
 */
export function entryCode(): Uint8Array {
  const a = new Assembler();
  const slot = (name: keyof typeof frame) => ({ base: rsp, offset: frame[name] });
  for (const register of preserved) a.push(register);
  a.mov(r8, rsp);
  a.combineImmediate('sub', rsp, 64);
  a.combineImmediate('and', rsp, -64);
  a.store(slot('callerStack'), r8, 8);
  a.leaStart(rax);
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

/** The entry as JavaScript calls it. On Windows a function must also keep rdi, rsi, and xmm6 to xmm15. */
export function outerEntryCode(convention: Convention): Uint8Array {
  const a = new Assembler();
  const entry = ENTRY_ADDRESS - OUTER_ENTRY_ADDRESS;
  if (convention === 'system-v') {
    a.jump(undefined, entry);
    return a.finish();
  }
  const FIRST_KEPT = 6;
  const moveKept = (mnemonic: 'vmovups' | 'vmovupsStore'): void => {
    for (let kept = FIRST_KEPT; kept < 16; kept++)
      a.vector(mnemonic, kept, 0, { base: rsp, offset: 16 * (kept - FIRST_KEPT) }, { width: 16, evex: false });
  };
  const savedBytes = 16 * (16 - FIRST_KEPT);
  for (const register of [rdi, rsi]) a.push(register);
  a.combineImmediate('sub', rsp, savedBytes);
  moveKept('vmovupsStore');
  argumentRegisters['system-v'].forEach((register, i) => a.mov(register, argumentRegisters.windows[i]));
  a.leaStart(rax);
  a.combineImmediate('add', rax, entry);
  a.call(rax);
  moveKept('vmovups');
  a.combineImmediate('add', rsp, savedBytes);
  for (const register of [rsi, rdi]) a.pop(register);
  a.plain('ret');
  return a.finish();
}

/** `probe(leaf, out, subleaf)`: stores eax, ebx, ecx and edx after CPUID, or after XGETBV if `leaf` is -1. */
export function probeCode(convention: Convention): Uint8Array {
  const [leaf, out, subleaf] = argumentRegisters[convention];
  const a = new Assembler();
  a.push(rbx);
  a.mov(r10, out);
  a.movsxd(rax, leaf);
  a.mov32(rcx, subleaf);
  a.combineImmediate('cmp', rax, -1);
  const toState = a.jump(conditions.eq);
  a.plain('cpuid');
  const toStore = a.jump(undefined);
  a.land(toState);
  a.plain('xgetbv');
  a.land(toStore);
  [rax, rbx, rcx, rdx].forEach((register, i) => a.store({ base: r10, offset: 4 * i }, register, 4));
  a.pop(rbx);
  a.plain('ret');
  return a.finish();
}
