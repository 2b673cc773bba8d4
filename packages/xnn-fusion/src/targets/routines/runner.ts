// The native runner: two kernels, a leader and a helper, that go through a program's steps with no return to JavaScript
// between them. Their argument is the control block, whose protocol is in `runtime/step-table.ts`, and their item is
// the thread's number.
import { YIELD_ADDRESS } from '../../runtime/fixed-addresses.js';
import { FAULT_SIZE, GRAIN_CYCLES, PARALLEL_CYCLES } from '../../runtime/program.js';
import { Control, Header, RANGE_BYTES, StepKind, ValueField } from '../../runtime/step-table.js';
import { startChain } from './chain-runner.js';
import {
  A0,
  A1,
  A2,
  A3,
  ACC,
  type Address,
  ARGUMENTS,
  from,
  HEAP,
  ITEM,
  type Routine,
  S0,
  S1,
  S2,
  T0,
} from './routine.js';

/**
 * The leader returns after about this much work, so that its thread can be stopped, and a pool's workers can take other
 * tasks.
 */
const TIME_SLICE_CYCLES = 1e7;
/** If a helper is missing, the leader returns after this much, so that its caller can wake that helper. */
const SHORT_TIME_SLICE_CYCLES = 6e5;
/** What a step counts for beside its own cycles. */
const STEP_CYCLES = 200;
/** A thread's range has about this many chunks at most. More would only add atomic claims. */
const CHUNKS_PER_THREAD = 32;
/** After this many clock ticks of waiting, a thread offers its CPU to others. A nanosecond has about three. */
const YIELD_TICKS = 4e4;
/** After this many, a helper leaves the runner. */
const IDLE_TICKS = 1.5e6;

/**
 * These name the registers that a kernel's call keeps. `COUNT` and `CURSOR` hold different things in each function
 * below.
 */
const CONTROL = ARGUMENTS;
const THREAD = ITEM;
const HEADER = S0;
const COUNT = S1;
const CURSOR = S2;

const control = (field: keyof typeof Control): Address => from(CONTROL, Control[field]);
const header = (field: keyof typeof Header): Address => from(HEADER, Header[field]);

/** One trip of a wait that began at the time in `CURSOR`. It goes on at `again`, or at `giveUp` after a long wait. */
function wait(a: Routine, again: string, giveUp?: string): void {
  a.pause();
  a.readClock();
  a.combine('sub', ACC, CURSOR);
  a.goIfNumber(ACC, 'below', YIELD_TICKS, again);
  if (giveUp) a.goIfNumber(ACC, 'ge', IDLE_TICKS, giveUp);
  a.callSystem(from(HEAP, YIELD_ADDRESS));
  a.go(again);
}

/** Puts the address of a thread's range in A3, and the range in ACC. */
function loadRange(a: Routine, thread: number): void {
  a.scale(A3, thread, RANGE_BYTES);
  a.combine('add', A3, CONTROL);
  a.lea(A3, from(A3, Control.ranges));
  a.mov(ACC, from(A3));
}

/** Splits the range in ACC, leaves its next chunk there, and jumps if the range is empty. */
function goIfEmpty(a: Routine, name: string): void {
  a.mov(A2, ACC);
  a.shift('right', A2, 32);
  a.mov32(ACC, ACC);
  a.goIf(ACC, 'ge', A2, name);
}

/** Claims and runs chunks until none is left in any range. */
function runChunks(a: Routine): void {
  a.set(COUNT, 0);
  a.mov(CURSOR, THREAD);
  a.label('claim');
  loadRange(a, CURSOR);
  goIfEmpty(a, 'next range');
  a.addAtomically(from(A3), 1);
  goIfEmpty(a, 'next range');
  a.addNumber(COUNT, 1);
  a.combine('mul', ACC, control('grain'));
  a.mov(A2, ACC);
  a.mov(A3, ACC);
  a.combine('add', A3, control('grain'));
  a.limit(A3, 'le', control('items'));
  a.mov(ACC, control('stride'));
  a.combine('mul', ACC, THREAD);
  for (const bound of [A2, A3]) a.combine('add', bound, ACC);
  a.mov(A0, control('code'));
  a.mov(A1, control('arguments'));
  a.callKernel();
  a.go('claim');

  a.label('next range');
  a.addNumber(CURSOR, 1);
  a.goIf(CURSOR, 'lt', control('sharers'), 'no wrap');
  a.set(CURSOR, 0);
  a.label('no wrap');
  a.goIf(CURSOR, 'ne', THREAD, 'claim');
  a.fetchAdd(control('done'), COUNT);
}

/** Works out the current step's values. It leaves the address of the first in `COUNT`. */
function resolveValues(a: Routine): void {
  a.mov32(A1, header('values'));
  for (const part of [control('table'), HEAP]) a.combine('add', A1, part);
  for (const [register, field] of [
    [T0, 'frame'],
    [COUNT, 'values'],
  ] as const) {
    a.mov(register, control(field));
    a.combine('add', register, HEAP);
  }
  a.mov(A0, COUNT);
  a.mov32(A3, header('count'));
  a.label('value');
  a.loadDouble(ACC, from(A1, ValueField.constant));
  for (const offset of [ValueField.first, ValueField.second]) a.addFromFrame(T0, from(A1, offset));
  a.store(from(A0), ACC, 8);
  a.addNumber(A1, ValueField.bytes);
  a.addNumber(A0, 8);
  a.countDown(A3, 'value');
}

// Where a step's values are, once `resolveValues` has put their address in `COUNT`. A loop has its limit in the place
// of a kernel's items, and then the addresses of its counter and its condition.
const ITEMS = from(COUNT, 0);
const LIMIT = from(COUNT, 0);
const CYCLES = from(COUNT, 8);
const COUNTER = from(COUNT, 16);
const FLAG = from(COUNT, 24);
const FIRST_ARGUMENT = 16;

/** Starts or counts a trip. It goes on after the earlier of the loop's ends to take the trip, or else after the later. */
function followLoop(a: Routine): void {
  a.mov(A1, COUNTER);
  a.combine('add', A1, HEAP);
  a.mov32(ACC, from(A1));
  a.addNumber(ACC, 1);
  a.mov32(A2, header('kind'));
  a.goIfNumber(A2, 'eq', StepKind.repeat, 'counted');
  a.set(ACC, 0);
  a.label('counted');
  a.store(from(A1), ACC, 4);
  a.mov32(A3, header('partner'));
  a.goIf(ACC, 'ge', LIMIT, 'leave loop');
  a.mov32(A2, header('count'));
  a.goIfNumber(A2, 'eq', FLAG.offset / 8, 'take trip');
  a.mov(A1, FLAG);
  a.combine('add', A1, HEAP);
  a.loadByte(ACC, from(A1));
  a.goIfNumber(ACC, 'eq', 0, 'leave loop');
  for (const [name, keepsIf] of [
    ['take trip', 'le'],
    ['leave loop', 'ge'],
  ] as const) {
    a.label(name);
    a.limit(A3, keepsIf, control('step'));
    a.store(control('step'), A3, 8);
    a.go('finished');
  }
}

/** Describes the step to the helpers, takes part in it, and waits for all its chunks. The grain is in ACC. */
function shareStep(a: Routine): void {
  a.store(control('grain'), ACC, 8);
  a.mov32(ACC, header('code'));
  a.store(control('code'), ACC, 8);
  a.mov(ACC, control('values'));
  a.addNumber(ACC, FIRST_ARGUMENT);
  a.store(control('arguments'), ACC, 8);
  a.mov32(A2, header('hasWorkspaces'));
  a.mov(ACC, ITEMS);
  a.store(control('items'), ACC, 8);
  a.combine('mul', A2, ACC);
  a.store(control('stride'), A2, 8);

  // A0 becomes the number of chunks, and T0 the number in each range.
  a.divideUp(control('grain'));
  a.mov(A0, ACC);
  a.mov(A2, control('due'));
  a.combine('add', A2, A0);
  a.store(control('due'), A2, 8);
  a.divideUp(control('threads'));
  a.mov(T0, ACC);
  a.lea(A1, control('ranges'));
  a.set(A3, 0);
  // A helper that sees a range must also see the description, and what earlier steps wrote.
  a.fence();
  a.label('range');
  a.mov(ACC, A3);
  a.combine('add', A3, T0);
  a.limit(A3, 'le', A0);
  a.mov(A2, A3);
  a.shift('left', A2, 32);
  a.combine('add', ACC, A2);
  a.store(from(A1), ACC, 8);
  a.addNumber(A1, RANGE_BYTES);
  a.goIf(A3, 'lt', A0, 'range');

  runChunks(a);
  a.readClock();
  a.mov(CURSOR, ACC);
  a.label('join');
  a.mov(ACC, control('done'));
  a.goIf(ACC, 'eq', control('due'), 'joined');
  wait(a, 'join');
  a.label('joined');
  // The next step must see what the helpers wrote.
  a.fence();
  a.go('finished');
}

/**
 * The leader. It runs steps from `step` on, up to an `exit`, a fault or the end of its time slice, which is never
 * before the first.
 */
export function writeLead(a: Routine): void {
  a.beginKernel();
  a.label('step');
  a.scale(HEADER, control('step'), Header.bytes);
  for (const part of [control('table'), HEAP]) a.combine('add', HEADER, part);
  a.mov32(CURSOR, header('kind'));
  a.goIfNumber(CURSOR, 'eq', StepKind.exit, 'return');
  resolveValues(a);
  a.goIfNumber(CURSOR, 'eq', StepKind.kernel, 'kernel');
  a.goIfNumber(CURSOR, 'ne', StepKind.chain, 'loop');
  startChain(a, from(COUNT, FIRST_ARGUMENT));
  a.label('kernel');
  a.goIfNumber(control('threads'), 'eq', 1, 'alone');
  a.goIfNumber(CYCLES, 'lt', PARALLEL_CYCLES, 'alone');
  a.goIfNumber(ITEMS, 'le', 1, 'alone');

  a.mov(ACC, control('helpers'));
  a.addNumber(ACC, 1);
  a.goIf(ACC, 'ge', control('threads'), 'share');
  a.goIfNumber(control('spent'), 'ge', SHORT_TIME_SLICE_CYCLES, 'return');
  a.label('share');
  spend(a);
  a.scale(ACC, ITEMS, GRAIN_CYCLES);
  a.divideUp(CYCLES);
  a.mov(A0, ACC);
  a.scale(A1, control('threads'), CHUNKS_PER_THREAD);
  a.mov(ACC, ITEMS);
  a.divideUp(A1);
  a.limit(ACC, 'ge', A0);
  shareStep(a);

  a.label('loop');
  followLoop(a);

  a.label('alone');
  spend(a);
  a.mov32(A0, header('code'));
  a.mov(A1, control('values'));
  a.addNumber(A1, FIRST_ARGUMENT);
  a.set(A2, 0);
  a.mov(A3, ITEMS);
  a.callKernel();

  a.label('finished');
  a.addNumber(control('step'), 1);
  a.addNumber(control('spent'), STEP_CYCLES);
  a.mov(ACC, control('frame'));
  a.combine('add', ACC, HEAP);
  a.mov32(ACC, from(ACC, FAULT_SIZE));
  a.goIfNumber(ACC, 'ne', 0, 'return');
  a.goIfNumber(control('spent'), 'lt', TIME_SLICE_CYCLES, 'step');
  a.label('return');
  a.mov(ACC, control('releasesHelpers'));
  a.fetchAdd(control('isOver'), ACC);
  a.endKernel();
}

function spend(a: Routine): void {
  a.mov(ACC, control('spent'));
  a.combine('add', ACC, CYCLES);
  a.store(control('spent'), ACC, 8);
}

/** A helper. It takes chunks of the leader's steps, until `isOver` is set or the leader has shared nothing for long. */
export function writeHelp(a: Routine): void {
  a.beginKernel();
  a.addAtomically(control('helpers'), 1);
  a.label('work');
  runChunks(a);
  a.readClock();
  a.mov(CURSOR, ACC);
  a.label('watch');
  loadRange(a, THREAD);
  goIfEmpty(a, 'idle');
  a.go('work');
  a.label('idle');
  a.goIfNumber(control('isOver'), 'ne', 0, 'return');
  wait(a, 'watch', 'return');
  a.label('return');
  a.addAtomically(control('helpers'), -1);
  a.endKernel();
}
