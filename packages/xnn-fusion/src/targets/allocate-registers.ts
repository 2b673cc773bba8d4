// Linear-scan register allocation for the native targets. A register lives from its first write to its last use, or
// to the end of any loop that uses it and began after it did. When too many live at once, the least used moves to the
// stack for its whole life, and the scan runs again; inner loops weigh most, so they keep their registers.
import { HeddleError } from '@heddle/types';
import type { Bank, Instruction, Kernel, Operand, Register } from '../ir/instructions.js';

/** Moves a register to or from the stack slot with this number. */
interface StackMove {
  readonly op: 'spill' | 'reload';
  readonly target: Register | undefined;
  readonly sources: readonly Operand[];
  readonly detail: number;
}

export type AllocatedInstruction = Instruction | StackMove;

export interface Allocation {
  readonly code: readonly AllocatedInstruction[];
  /** The machine register of each IR register, by id. */
  readonly assigned: Int32Array;
  readonly stackSlots: number;
}

const registerIn = (operand: Operand): Register | undefined =>
  operand.kind === 'register' ? operand : operand.kind === 'memory' ? operand.base : undefined;

function measureLives(code: readonly AllocatedInstruction[], count: number) {
  const starts = new Int32Array(count).fill(-1);
  const ends = new Int32Array(count);
  const weights = new Float64Array(count);
  const loopEnds = new Int32Array(code.length);
  const loops: number[] = [];
  code.forEach(({ op }, position) => {
    if (op === 'loop') loops.push(position);
    else if (op === 'repeat') loopEnds[loops.pop() as number] = position;
  });
  const touch = ({ id }: Register, position: number): void => {
    if (starts[id] < 0) starts[id] = position;
    let outermost = 0;
    while (outermost < loops.length && loops[outermost] < starts[id]) outermost++;
    ends[id] = Math.max(ends[id], outermost < loops.length ? loopEnds[loops[outermost]] : position);
    weights[id] += 1 << Math.min(4 * loops.length, 30);
  };
  for (let position = 0; position < code.length; position++) {
    const { op, target, sources } = code[position];
    for (const source of sources) {
      const register = registerIn(source);
      if (register) touch(register, position);
    }
    if (target) touch(target, position);
    if (op === 'loop') loops.push(position);
    else if (op === 'repeat') loops.pop();
  }
  return { starts, ends, weights };
}

/** One pass. It gives the registers to spill; if there are none, `assigned` is complete. */
function scan(
  code: readonly AllocatedInstruction[],
  count: number,
  spillable: number,
  available: Record<Bank, readonly number[]>,
) {
  const { starts, ends, weights } = measureLives(code, count);
  const assigned = new Int32Array(count);
  const victims: number[] = [];
  const holders = { int: new Int32Array(32).fill(-1), vector: new Int32Array(32).fill(-1) };

  const choose = ({ sources }: AllocatedInstruction, { bank }: Register, position: number): number => {
    const held = holders[bank];
    // Taking over a dying source saves a copy on a machine whose instructions overwrite one.
    for (let i = sources.length - 1; i >= 0; i--) {
      const source = sources[i];
      if (source.kind !== 'register' || source.bank !== bank || ends[source.id] !== position) continue;
      if (held[assigned[source.id]] === source.id) return assigned[source.id];
    }
    for (const register of available[bank]) if (held[register] < 0 || ends[held[register]] <= position) return register;
    const cost = (id: number): number =>
      id >= spillable || sources.some((source) => registerIn(source)?.id === id)
        ? Infinity
        : weights[id] + 1 / (ends[id] - position);
    const cheapest = available[bank].reduce((best, next) => (cost(held[next]) < cost(held[best]) ? next : best));
    if (cost(held[cheapest]) === Infinity)
      throw new HeddleError('INTERNAL', 'An instruction needs more registers than exist.');
    victims.push(held[cheapest]);
    return cheapest;
  };

  for (let position = 0; position < code.length; position++) {
    const { target } = code[position];
    if (!target || starts[target.id] !== position) continue;
    assigned[target.id] = choose(code[position], target, position);
    holders[target.bank][assigned[target.id]] = target.id;
  }
  return { assigned, victims };
}

export function allocateRegisters(kernel: Kernel, available: Record<Bank, readonly number[]>): Allocation {
  let code: readonly AllocatedInstruction[] = kernel.code;
  let count = kernel.registers.length;
  const slots = new Map<number, number>();

  /** Gives each spilled register that an instruction names a stand-in that lives only around it. */
  const withStackMoves = (instruction: AllocatedInstruction): AllocatedInstruction | AllocatedInstruction[] => {
    const before: AllocatedInstruction[] = [];
    const standIns: Record<number, Register> = {};
    const read = (register: Register): Register => {
      const slot = slots.get(register.id);
      if (slot === undefined) return register;
      if (!standIns[register.id]) {
        standIns[register.id] = { ...register, id: count++ };
        before.push({ op: 'reload', target: standIns[register.id], sources: [], detail: slot });
      }
      return standIns[register.id];
    };
    const sources = instruction.sources.map((source) =>
      source.kind === 'register'
        ? read(source)
        : source.kind === 'memory'
          ? { ...source, base: read(source.base) }
          : source,
    );
    const { target } = instruction;
    const slot = target && slots.get(target.id);
    if (!target || slot === undefined)
      return before.length > 0 ? [...before, { ...instruction, sources }] : instruction;
    const written = standIns[target.id] ?? { ...target, id: count++ };
    return [
      ...before,
      { ...instruction, target: written, sources },
      { op: 'spill', target: undefined, sources: [written], detail: slot },
    ];
  };

  for (;;) {
    const { assigned, victims } = scan(code, count, kernel.registers.length, available);
    if (victims.length === 0) return { code, assigned, stackSlots: slots.size };
    for (const id of victims) slots.set(id, slots.size);
    code = code.flatMap(withStackMoves);
  }
}
