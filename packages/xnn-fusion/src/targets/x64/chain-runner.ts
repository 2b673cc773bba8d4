// The kernel that runs one band of a chain, by following its script. `runtime/chain-script.ts` has the layout.
import { ChainArgument, ScriptCall, ScriptValue } from '../../runtime/chain-script.js';
import { CHAIN_ARGUMENTS } from '../../runtime/program.js';
import type { Address } from './assembler.js';
import { r13, r14, r15, r8, rax, rcx, rdi, rdx, rsi } from './encodings.js';
import { ARGUMENTS, from, HEAP, ITEM, Routine } from './routine.js';

/** The thread's area, the current call of the script, and the offset of the field that has its first item. */
const [AREA, CALL, BEGIN] = [r13, r14, r15];

/** Marks every thread's windows as empty. `given` is where the chain's arguments start. */
export function startChain(a: Routine, given: Address): void {
  const argument = (name: keyof typeof ChainArgument): Address => from(given.base, given.offset + ChainArgument[name]);
  a.mov(rsi, argument('areas'));
  a.combine('add', rsi, HEAP);
  a.mov(rcx, argument('threads'));
  a.movImmediate(rax, -1);
  a.label('area');
  a.store(from(rsi), rax, 4);
  a.combine('add', rsi, argument('threadBytes'));
  a.combineImmediate('sub', rcx, 1);
  a.go('area', 'ne');
}

export function bandCode(): Uint8Array {
  const a = new Routine();
  const argument = (name: keyof typeof ChainArgument): Address => from(ARGUMENTS, ChainArgument[name]);
  a.beginKernel();
  // The item is the thread's number times the bands, plus the band.
  a.mov(rax, ITEM);
  a.movImmediate(rdx, 0);
  a.div(argument('bands'));
  a.imul(rax, argument('threadBytes'));
  a.combine('add', rax, argument('areas'));
  a.mov(AREA, rax);

  a.combine('add', rax, HEAP);
  a.mov32(rcx, from(rax));
  a.lea(rsi, from(rdx, 1));
  a.store(from(rax), rsi, 4);
  a.movImmediate(BEGIN, ScriptCall.beginAfresh);
  a.goIf(rcx, 'ne', rdx, 'chosen');
  a.movImmediate(BEGIN, ScriptCall.beginGoingOn);
  a.label('chosen');

  a.mov(CALL, argument('script'));
  a.combine('add', CALL, HEAP);
  a.shl(rdx, 2);
  a.combine('add', rdx, CALL);
  a.mov32(rdx, from(rdx));
  a.combine('add', CALL, rdx);

  a.label('call');
  a.mov32(rcx, from(CALL, ScriptCall.count));
  a.goIfNumber(rcx, 'eq', 0, 'return');
  a.mov(ITEM, CALL);
  a.combineImmediate('add', CALL, ScriptCall.bytes);
  a.lea(rdi, from(AREA, CHAIN_ARGUMENTS));
  a.combine('add', rdi, HEAP);
  a.mov(r8, argument('frame'));
  a.combine('add', r8, HEAP);
  a.label('value');
  a.mov32(rax, from(CALL, ScriptValue.isInArea));
  a.imul(rax, AREA);
  a.cvttsd2si(rdx, from(CALL, ScriptValue.constant));
  a.combine('add', rax, rdx);
  a.addFromFrame(r8, from(CALL, ScriptValue.slot));
  a.store(from(rdi), rax, 8);
  a.combineImmediate('add', CALL, ScriptValue.bytes);
  a.combineImmediate('add', rdi, 8);
  a.combineImmediate('sub', rcx, 1);
  a.go('value', 'ne');

  a.mov32(rdi, from(ITEM, ScriptCall.code));
  a.lea(rsi, from(AREA, CHAIN_ARGUMENTS));
  a.mov32(rcx, from(ITEM, ScriptCall.end));
  a.combine('add', ITEM, BEGIN);
  a.mov32(rdx, from(ITEM));
  a.goIf(rdx, 'ge', rcx, 'call');
  a.callKernel();
  a.go('call');
  a.label('return');
  a.plain('ret');
  return a.finish();
}
