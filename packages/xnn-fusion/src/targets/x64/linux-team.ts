// The code of a team's threads, around the native runner. The protocol is in `runtime/team-layout.ts`.
import { HELP_ADDRESS, LEAD_ADDRESS, THREAD_ADDRESS } from '../../runtime/fixed-addresses.js';
import { FAULT_SIZE } from '../../runtime/program.js';
import { Control, Header, StepKind } from '../../runtime/step-table.js';
import { FUTEX_WAIT_PRIVATE, FUTEX_WAKE_PRIVATE, type Syscall, syscalls } from '../../runtime/system/syscalls.js';
import { CPU_SET_BYTES, MOST_TEAM_THREADS, TeamField } from '../../runtime/team-layout.js';
import type { Address } from './assembler.js';
import { r10, r13, rax, rcx, rdi, rdx, rsi } from './encodings.js';
import { from, HEAP, ITEM, Routine } from './routine.js';

const team = (field: keyof typeof TeamField): Address => from(HEAP, TeamField[field]);
const control = (field: keyof typeof Control): Address => from(HEAP, TeamField.control + Control[field]);

/** A number is passed as it is, and an address as a pointer. An argument that is left out is in its register already. */
function syscall(a: Routine, name: Syscall, ...args: (number | Address | undefined)[]): void {
  args.forEach((argument, i) => {
    const register = [rdi, rsi, rdx, r10][i];
    if (typeof argument === 'number') a.movImmediate(register, argument);
    else if (argument) a.lea(register, argument);
  });
  a.movImmediate(rax, syscalls.x64[name]);
  a.plain('syscall');
}

/** Calls one of the runner's two kernels, as the thread whose number is in `ITEM`. */
function callRunner(a: Routine, kernel: number): void {
  a.movImmediate(rdi, kernel);
  a.movImmediate(rsi, TeamField.control);
  a.mov(rdx, ITEM);
  a.lea(rcx, from(ITEM, 1));
  a.callKernel();
}

/** Linux tends to wake a thread on its waker's CPU, where it would wait for milliseconds. So helpers may use any other. */
function keepHelpersAway(a: Routine): void {
  syscall(a, 'getcpu', team('leaderCpu'), 0, 0);
  a.mov(r13, team('leaderCpu'));
  a.goIf(r13, 'eq', team('avoidedCpu'), 'placed');
  a.store(team('avoidedCpu'), r13, 8);
  a.goIfNumber(r13, 'ge', 8 * CPU_SET_BYTES, 'placed');
  syscall(a, 'getAffinity', 0, CPU_SET_BYTES, team('cpuSet'));
  a.btr(team('cpuSet'), r13);
  a.movImmediate(r13, 1);
  a.label('helper');
  a.imulImmediate(rdi, r13, 4);
  a.combine('add', rdi, HEAP);
  a.mov32(rdi, from(rdi, TeamField.threadIds));
  a.goIfNumber(rdi, 'eq', 0, 'next helper');
  syscall(a, 'setAffinity', undefined, CPU_SET_BYTES, team('cpuSet'));
  a.label('next helper');
  a.combineImmediate('add', r13, 1);
  a.goIfNumber(r13, 'lt', MOST_TEAM_THREADS, 'helper');
  a.label('placed');
}

/** A kernel that leads stretch after stretch, up to a `stop` or a fault, and wakes the helpers whenever one is missing. */
export function conductCode(): Uint8Array {
  const a = new Routine();
  a.beginKernel();
  a.label('stretch');
  a.goIfNumber(control('threads'), 'eq', 1, 'lead');
  keepHelpersAway(a);
  a.mov(rax, control('helpers'));
  a.combineImmediate('add', rax, 1);
  a.goIf(rax, 'ge', control('threads'), 'lead');
  a.addAtomically(team('generation'), 1);
  syscall(a, 'futex', team('generation'), FUTEX_WAKE_PRIVATE, MOST_TEAM_THREADS);

  a.label('lead');
  a.movImmediate(rax, 0);
  a.store(control('spent'), rax, 8);
  callRunner(a, LEAD_ADDRESS);
  a.imulImmediate(rax, control('step'), Header.bytes);
  for (const part of [control('table'), HEAP]) a.combine('add', rax, part);
  a.mov32(rax, from(rax, Header.kind));
  a.goIfNumber(rax, 'eq', StepKind.stop, 'return');
  a.mov(rax, control('frame'));
  a.combine('add', rax, HEAP);
  a.mov32(rax, from(rax, FAULT_SIZE));
  a.goIfNumber(rax, 'eq', 0, 'stretch');
  a.label('return');
  a.plain('ret');
  return a.finish();
}

/** What a helper thread starts at. Its one argument is its number, and it returns when the team is closed. */
export function threadCode(): Uint8Array {
  const a = new Routine();
  const saved = [HEAP, ITEM, r13];
  for (const register of saved) a.push(register);
  a.mov32(ITEM, rdi);
  a.leaStart(HEAP);
  a.combineImmediate('sub', HEAP, THREAD_ADDRESS);
  syscall(a, 'gettid');
  a.imulImmediate(rcx, ITEM, 4);
  a.combine('add', rcx, HEAP);
  a.store(from(rcx, TeamField.threadIds), rax, 4);
  a.movImmediate(rax, -1);
  a.store(team('avoidedCpu'), rax, 8);

  a.label('woken');
  a.mov32(r13, team('generation'));
  a.goIfNumber(team('isClosed'), 'ne', 0, 'return');
  a.addAtomically(team('awake'), 1);
  a.goIf(ITEM, 'ge', team('admitted'), 'sleep');
  callRunner(a, HELP_ADDRESS);
  a.label('sleep');
  a.addAtomically(team('awake'), -1);
  a.mov(rdx, r13);
  syscall(a, 'futex', team('generation'), FUTEX_WAIT_PRIVATE, undefined, 0);
  a.go('woken');

  a.label('return');
  for (const register of saved.toReversed()) a.pop(register);
  a.plain('ret');
  return a.finish();
}
