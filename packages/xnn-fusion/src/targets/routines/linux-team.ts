// The code of a team's threads, around the native runner. The protocol is in `runtime/team-layout.ts`.
import { HELP_ADDRESS, LEAD_ADDRESS, THREAD_ADDRESS } from '../../runtime/fixed-addresses.js';
import { FAULT_SIZE } from '../../runtime/program.js';
import { Control, Header, StepKind } from '../../runtime/step-table.js';
import { CPU_SET_BYTES, FUTEX_WAIT_PRIVATE, FUTEX_WAKE_PRIVATE, type Syscall } from '../../runtime/system/syscalls.js';
import { MOST_TEAM_THREADS, TeamField } from '../../runtime/team-layout.js';
import { A0, A1, A2, A3, ACC, type Address, from, HEAP, ITEM, type Routine, S0 } from './routine.js';

const team = (field: keyof typeof TeamField): Address => from(HEAP, TeamField[field]);
const control = (field: keyof typeof Control): Address => from(HEAP, TeamField.control + Control[field]);

/** A number is passed as it is, and an address as a pointer. An argument that is left out is in its register already. */
function syscall(a: Routine, name: Syscall, ...args: (number | Address | undefined)[]): void {
  args.forEach((argument, i) => {
    const register = [A0, A1, A2, A3][i];
    if (typeof argument === 'number') a.set(register, argument);
    else if (argument) a.lea(register, argument);
  });
  a.syscall(name);
}

/** Calls one of the runner's two kernels, as the thread whose number is in `ITEM`. */
function callRunner(a: Routine, kernel: number): void {
  a.set(A0, kernel);
  a.set(A1, TeamField.control);
  a.mov(A2, ITEM);
  a.lea(A3, from(ITEM, 1));
  a.callKernel();
}

/**
 * Bars the helpers from the leader's CPU. Linux tends to wake a thread on its waker's CPU, where it would wait for
 * milliseconds.
 */
function keepHelpersAway(a: Routine): void {
  syscall(a, 'getcpu', team('leaderCpu'), 0, 0);
  a.mov(S0, team('leaderCpu'));
  a.goIf(S0, 'eq', team('avoidedCpu'), 'placed');
  a.store(team('avoidedCpu'), S0, 8);
  a.goIfNumber(S0, 'ge', 8 * CPU_SET_BYTES, 'placed');
  syscall(a, 'getAffinity', 0, CPU_SET_BYTES, team('cpuSet'));
  a.clearBit(team('cpuSet'), S0);
  a.set(S0, 1);
  a.label('helper');
  a.scale(A0, S0, 4);
  a.combine('add', A0, HEAP);
  a.mov32(A0, from(A0, TeamField.threadIds));
  a.goIfNumber(A0, 'eq', 0, 'next helper');
  syscall(a, 'setAffinity', undefined, CPU_SET_BYTES, team('cpuSet'));
  a.label('next helper');
  a.addNumber(S0, 1);
  a.goIfNumber(S0, 'lt', MOST_TEAM_THREADS, 'helper');
  a.label('placed');
}

/**
 * A kernel that calls the leader for one time slice after another, up to an `exit` or a fault. It wakes any helper that
 * sleeps.
 */
export function writeLeadTeam(a: Routine): void {
  a.beginKernel();
  a.label('time slice');
  a.goIfNumber(control('threads'), 'eq', 1, 'lead');
  keepHelpersAway(a);
  a.mov(ACC, control('helpers'));
  a.addNumber(ACC, 1);
  a.goIf(ACC, 'ge', control('threads'), 'lead');
  a.addAtomically(team('generation'), 1);
  syscall(a, 'futex', team('generation'), FUTEX_WAKE_PRIVATE, MOST_TEAM_THREADS);

  a.label('lead');
  a.set(ACC, 0);
  a.store(control('spent'), ACC, 8);
  callRunner(a, LEAD_ADDRESS);
  a.scale(ACC, control('step'), Header.bytes);
  for (const part of [control('table'), HEAP]) a.combine('add', ACC, part);
  a.mov32(ACC, from(ACC, Header.kind));
  a.goIfNumber(ACC, 'eq', StepKind.exit, 'return');
  a.mov(ACC, control('frame'));
  a.combine('add', ACC, HEAP);
  a.mov32(ACC, from(ACC, FAULT_SIZE));
  a.goIfNumber(ACC, 'eq', 0, 'time slice');
  a.label('return');
  a.endKernel();
}

/** What a helper thread starts at. Its one argument is its number, and it returns when the team is closed. */
export function writeThread(a: Routine): void {
  a.beginFunction(THREAD_ADDRESS);
  a.mov32(ITEM, A0);
  syscall(a, 'gettid');
  a.scale(A3, ITEM, 4);
  a.combine('add', A3, HEAP);
  a.store(from(A3, TeamField.threadIds), ACC, 4);
  a.set(ACC, -1);
  a.store(team('avoidedCpu'), ACC, 8);

  a.label('woken');
  a.mov32(S0, team('generation'));
  // Without this fence, an old `isClosed` could be read with a new `generation`, and the thread would sleep for ever.
  a.fence();
  a.goIfNumber(team('isClosed'), 'ne', 0, 'return');
  a.addAtomically(team('awake'), 1);
  a.goIf(ITEM, 'ge', team('admitted'), 'sleep');
  callRunner(a, HELP_ADDRESS);
  a.label('sleep');
  a.addAtomically(team('awake'), -1);
  a.mov(A2, S0);
  syscall(a, 'futex', team('generation'), FUTEX_WAIT_PRIVATE, undefined, 0);
  a.go('woken');

  a.label('return');
  a.endFunction();
}
