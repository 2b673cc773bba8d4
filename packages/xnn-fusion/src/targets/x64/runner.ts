// The native runner: two kernels that go through a program's steps with no return to JavaScript between them. Their
// argument is the control block, whose protocol is in `runtime/step-table.ts`, and their item is the thread's number.
import { FAULT_SIZE, GRAIN_CYCLES, PARALLEL_CYCLES } from '../../runtime/program.js';
import { Control, Header, RANGE_BYTES, StepKind, ValueField } from '../../runtime/step-table.js';
import type { Address } from './assembler.js';
import { startChain } from './chain-runner.js';
import { r13, r14, r15, r8, rax, rcx, rdi, rdx, rsi } from './encodings.js';
import { ARGUMENTS, from, HEAP, ITEM, Routine } from './routine.js';

/** The leader returns after about this much work, so that a thread can be stopped, and its helpers can take other tasks. */
const STRETCH_CYCLES = 1e7;
/** It returns sooner if a helper is missing, so that it can be called. */
const SHORT_STRETCH_CYCLES = 6e5;
/** What a step counts for beside its own cycles. */
const STEP_CYCLES = 200;
/** A thread's range has about this many tiles at most. More would only add claims. */
const TILES_PER_THREAD = 32;
/** Clock ticks of waiting after which a thread offers its CPU to others, and after which a helper leaves. */
const [YIELD_TICKS, IDLE_TICKS] = [4e4, 1.5e6];

/** These outlive the call of a kernel. `COUNT` and `CURSOR` have a use in each part of the code. */
const [CONTROL, THREAD, HEADER, COUNT, CURSOR] = [ARGUMENTS, ITEM, r13, r14, r15];

const control = (field: keyof typeof Control): Address => from(CONTROL, Control[field]);
const header = (field: keyof typeof Header): Address => from(HEADER, Header[field]);

class Runner extends Routine {
  constructor() {
    super();
    this.beginKernel();
  }

  /** One trip of a wait that began at the time in `CURSOR`. It goes on at `again`, or at `giveUp` after a long wait. */
  wait(again: string, giveUp?: string): void {
    this.plain('pause');
    this.readClock();
    this.combine('sub', rax, CURSOR);
    this.goIfNumber(rax, 'below', YIELD_TICKS, again);
    if (giveUp) this.goIfNumber(rax, 'ge', IDLE_TICKS, giveUp);
    this.movImmediate(rax, 24);
    this.plain('syscall');
    this.go(again);
  }

  /** Puts the address of a thread's range in rcx, and the range in rax. */
  loadRange(thread: number): void {
    this.imulImmediate(rcx, thread, RANGE_BYTES);
    this.combine('add', rcx, CONTROL);
    this.lea(rcx, from(rcx, Control.ranges));
    this.mov(rax, from(rcx));
  }

  /** Leaves the next tile of the range in rax there, and jumps if there is none. */
  goIfEmpty(name: string): void {
    this.mov(rdx, rax);
    this.shr(rdx, 32);
    this.mov32(rax, rax);
    this.goIf(rax, 'ge', rdx, name);
  }

  /** Runs tiles until none is left in any range. */
  runTiles(): void {
    this.movImmediate(COUNT, 0);
    this.mov(CURSOR, THREAD);
    this.label('claim');
    this.loadRange(CURSOR);
    this.goIfEmpty('next range');
    this.addAtomically(from(rcx), 1);
    this.goIfEmpty('next range');
    this.combineImmediate('add', COUNT, 1);
    this.imul(rax, control('grain'));
    this.mov(rdx, rax);
    this.mov(rcx, rax);
    this.combine('add', rcx, control('grain'));
    this.limit(rcx, 'le', control('items'));
    this.mov(rax, control('stride'));
    this.imul(rax, THREAD);
    for (const bound of [rdx, rcx]) this.combine('add', bound, rax);
    this.mov(rdi, control('code'));
    this.mov(rsi, control('arguments'));
    this.callKernel();
    this.go('claim');

    this.label('next range');
    this.combineImmediate('add', CURSOR, 1);
    this.goIf(CURSOR, 'lt', control('sharers'), 'no wrap');
    this.movImmediate(CURSOR, 0);
    this.label('no wrap');
    this.goIf(CURSOR, 'ne', THREAD, 'claim');
    this.lockXadd(control('done'), COUNT);
  }
}

/** Works out the current step's values. It leaves the address of the first in `COUNT`. */
function resolveValues(a: Runner): void {
  a.mov32(rsi, header('values'));
  for (const part of [control('table'), HEAP]) a.combine('add', rsi, part);
  for (const [register, field] of [
    [r8, 'frame'],
    [COUNT, 'values'],
  ] as const) {
    a.mov(register, control(field));
    a.combine('add', register, HEAP);
  }
  a.mov(rdi, COUNT);
  a.mov32(rcx, header('count'));
  a.label('value');
  a.cvttsd2si(rax, from(rsi, ValueField.constant));
  for (const offset of [ValueField.first, ValueField.second]) a.addFromFrame(r8, from(rsi, offset));
  a.store(from(rdi), rax, 8);
  a.combineImmediate('add', rsi, ValueField.bytes);
  a.combineImmediate('add', rdi, 8);
  a.combineImmediate('sub', rcx, 1);
  a.go('value', 'ne');
}

const [ITEMS, LIMIT, CYCLES, COUNTER, FLAG] = [0, 0, 8, 16, 24].map((offset) => from(COUNT, offset));
const FIRST_ARGUMENT = 16;

/** Starts or counts a trip. It goes on after the earlier of the loop's ends to take the trip, or else after the later. */
function followLoop(a: Runner): void {
  a.mov(rsi, COUNTER);
  a.combine('add', rsi, HEAP);
  a.mov32(rax, from(rsi));
  a.combineImmediate('add', rax, 1);
  a.mov32(rdx, header('kind'));
  a.goIfNumber(rdx, 'eq', StepKind.repeat, 'counted');
  a.movImmediate(rax, 0);
  a.label('counted');
  a.store(from(rsi), rax, 4);
  a.mov32(rcx, header('partner'));
  a.goIf(rax, 'ge', LIMIT, 'leave loop');
  a.mov32(rdx, header('count'));
  a.goIfNumber(rdx, 'eq', FLAG.offset / 8, 'take trip');
  a.mov(rsi, FLAG);
  a.combine('add', rsi, HEAP);
  a.mov32(rax, from(rsi));
  a.combineImmediate('and', rax, 0xff);
  a.go('leave loop', 'eq');
  for (const [name, keepsIf] of [
    ['take trip', 'le'],
    ['leave loop', 'ge'],
  ] as const) {
    a.label(name);
    a.limit(rcx, keepsIf, control('step'));
    a.store(control('step'), rcx, 8);
    a.go('finished');
  }
}

/** Describes the step to the helpers, takes part in it, and waits for all its tiles. The grain is in rax. */
function shareStep(a: Runner): void {
  a.store(control('grain'), rax, 8);
  a.mov32(rax, header('code'));
  a.store(control('code'), rax, 8);
  a.mov(rax, control('values'));
  a.combineImmediate('add', rax, FIRST_ARGUMENT);
  a.store(control('arguments'), rax, 8);
  a.mov32(rdx, header('hasAreas'));
  a.mov(rax, ITEMS);
  a.store(control('items'), rax, 8);
  a.imul(rdx, rax);
  a.store(control('stride'), rdx, 8);

  // rdi is the number of tiles, and r8 that of each range.
  a.divideUp(control('grain'));
  a.mov(rdi, rax);
  a.mov(rdx, control('due'));
  a.combine('add', rdx, rdi);
  a.store(control('due'), rdx, 8);
  a.divideUp(control('threads'));
  a.mov(r8, rax);
  a.lea(rsi, control('ranges'));
  a.movImmediate(rcx, 0);
  a.label('range');
  a.mov(rax, rcx);
  a.combine('add', rcx, r8);
  a.limit(rcx, 'le', rdi);
  a.mov(rdx, rcx);
  a.shl(rdx, 32);
  a.combine('add', rax, rdx);
  a.store(from(rsi), rax, 8);
  a.combineImmediate('add', rsi, RANGE_BYTES);
  a.goIf(rcx, 'lt', rdi, 'range');

  a.runTiles();
  a.readClock();
  a.mov(CURSOR, rax);
  a.label('join');
  a.mov(rax, control('done'));
  a.goIf(rax, 'eq', control('due'), 'finished');
  a.wait('join');
}

/** Runs steps from `step` on, up to a `stop`, a fault or the end of a stretch. It runs at least one that is no `stop`. */
export function leadCode(): Uint8Array {
  const a = new Runner();
  a.label('step');
  a.imulImmediate(HEADER, control('step'), Header.bytes);
  for (const part of [control('table'), HEAP]) a.combine('add', HEADER, part);
  a.mov32(CURSOR, header('kind'));
  a.goIfNumber(CURSOR, 'eq', StepKind.stop, 'return');
  resolveValues(a);
  a.goIfNumber(CURSOR, 'eq', StepKind.kernel, 'kernel');
  a.goIfNumber(CURSOR, 'ne', StepKind.chain, 'loop');
  startChain(a, from(COUNT, FIRST_ARGUMENT));
  a.label('kernel');
  a.goIfNumber(control('threads'), 'eq', 1, 'alone');
  a.goIfNumber(CYCLES, 'lt', PARALLEL_CYCLES, 'alone');
  a.goIfNumber(ITEMS, 'le', 1, 'alone');

  a.mov(rax, control('helpers'));
  a.combineImmediate('add', rax, 1);
  a.goIf(rax, 'ge', control('threads'), 'share');
  a.goIfNumber(control('spent'), 'ge', SHORT_STRETCH_CYCLES, 'return');
  a.label('share');
  spend(a);
  a.imulImmediate(rax, ITEMS, GRAIN_CYCLES);
  a.divideUp(CYCLES);
  a.mov(rdi, rax);
  a.imulImmediate(rsi, control('threads'), TILES_PER_THREAD);
  a.mov(rax, ITEMS);
  a.divideUp(rsi);
  a.limit(rax, 'ge', rdi);
  shareStep(a);

  a.label('loop');
  followLoop(a);

  a.label('alone');
  spend(a);
  a.mov32(rdi, header('code'));
  a.mov(rsi, control('values'));
  a.combineImmediate('add', rsi, FIRST_ARGUMENT);
  a.movImmediate(rdx, 0);
  a.mov(rcx, ITEMS);
  a.callKernel();

  a.label('finished');
  a.combineImmediate('add', control('step'), 1);
  a.combineImmediate('add', control('spent'), STEP_CYCLES);
  a.mov(rax, control('frame'));
  a.combine('add', rax, HEAP);
  a.mov32(rax, from(rax, FAULT_SIZE));
  a.goIfNumber(rax, 'ne', 0, 'return');
  a.goIfNumber(control('spent'), 'lt', STRETCH_CYCLES, 'step');
  a.label('return');
  a.mov(rax, control('dismisses'));
  a.lockXadd(control('isOver'), rax);
  a.plain('ret');
  return a.finish();
}

function spend(a: Runner): void {
  a.mov(rax, control('spent'));
  a.combine('add', rax, CYCLES);
  a.store(control('spent'), rax, 8);
}

/** Helps with the leader's steps, until its stretch is over or it has shared nothing for long. */
export function helpCode(): Uint8Array {
  const a = new Runner();
  a.addAtomically(control('helpers'), 1);
  a.label('work');
  a.runTiles();
  a.readClock();
  a.mov(CURSOR, rax);
  a.label('watch');
  a.loadRange(THREAD);
  a.goIfEmpty('idle');
  a.go('work');
  a.label('idle');
  a.goIfNumber(control('isOver'), 'ne', 0, 'return');
  a.wait('watch', 'return');
  a.label('return');
  a.addAtomically(control('helpers'), -1);
  a.plain('ret');
  return a.finish();
}
