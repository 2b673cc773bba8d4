// Linear-scan register allocation for the native targets. A register lives from its first write to its last use, or
// to the end of any loop that uses it and began after it did. When too many live at once, the least used moves to the
// stack for its whole life, and the scan runs again; inner loops weigh most, so they keep their registers.
import { HeddleError } from '@heddle/types';
import type { Instruction, IrOperand, Kernel, Register } from '../../ir/instructions.js';

/** Moves a register to or from the stack slot with this number. */
interface StackMove {
  readonly op: 'spill' | 'reload';
  readonly target: Register | undefined;
  readonly sources: readonly IrOperand[];
  readonly detail: number;
}

export type AllocatedInstruction = Instruction | StackMove;

export interface Allocation {
  readonly code: readonly AllocatedInstruction[];
  /** The machine register of each IR register, by id. */
  readonly assigned: Int32Array;
  readonly stackSlots: number;
}

const registerIn = (operand: IrOperand): Register | undefined =>
  operand.kind === 'register' ? operand : operand.kind === 'memory' ? operand.base : undefined;

interface Lives {
  readonly starts: Int32Array;
  readonly ends: Int32Array;
  readonly weights: Float64Array;
}

/** It runs for every operand of every kernel, mostly before V8 has optimised it, so it is one flat loop. */
function measureLives(code: readonly AllocatedInstruction[], count: number): Lives {
  const [starts, ends, weights] = [new Int32Array(count).fill(-1), new Int32Array(count), new Float64Array(count)];
  // Where the innermost open loop starts, and the registers from before it that it uses. Outer loops wait in a stack.
  const loops: { start: number; used: number[] }[] = [];
  let [loopStart, weight] = [-1, 1];
  let used: number[] = [];
  for (let position = 0; position < code.length; position++) {
    const { op, target, sources } = code[position];
    for (let i = target ? -1 : 0; i < sources.length; i++) {
      const operand = i < 0 ? (target as Register) : sources[i];
      if (operand.kind === 'literal') continue;
      const { id } = operand.kind === 'register' ? operand : operand.base;
      if (starts[id] < 0) starts[id] = position;
      else if (ends[id] < loopStart) used.push(id);
      ends[id] = position;
      weights[id] += weight;
    }
    if (op === 'loop') {
      loops.push({ start: loopStart, used });
      [loopStart, used] = [position, []];
    } else if (op === 'repeat') {
      const outer = loops.pop() as (typeof loops)[number];
      for (const id of used) {
        ends[id] = position;
        if (starts[id] < outer.start) outer.used.push(id);
      }
      ({ start: loopStart, used } = outer);
    } else continue;
    weight = 1 << Math.min(4 * loops.length, 28);
  }
  return { starts, ends, weights };
}

/** A machine register that is free at `position`, or -1. `held` is the IR register that each one last held. */
function findFree(
  sources: readonly IrOperand[],
  position: number,
  held: Int32Array,
  all: readonly number[],
  ends: Int32Array,
  assigned: Int32Array,
): number {
  // Taking over a dying source saves a copy on a machine whose instructions overwrite one.
  for (let i = sources.length - 1; i >= 0; i--) {
    const source = sources[i];
    if (source.kind === 'register' && ends[source.id] === position && held[assigned[source.id]] === source.id)
      return assigned[source.id];
  }
  // From the top, because what lives longest was made first and has filled the bottom.
  for (let i = all.length - 1; i >= 0; i--) {
    if (held[all[i]] >= 0 && ends[held[all[i]]] <= position) return all[i];
  }
  for (let i = 0; i < all.length; i++) if (held[all[i]] < 0) return all[i];
  return -1;
}

/**
 * The machine register whose value is cheapest to spill. Ids from `spillable` up are reloads, and cannot be spilled
 * again.
 */
function findVictim(
  sources: readonly IrOperand[],
  position: number,
  held: Int32Array,
  all: readonly number[],
  lives: Lives,
  spillable: number,
): number {
  const cost = (id: number): number =>
    id >= spillable || sources.some((source) => registerIn(source)?.id === id)
      ? Infinity
      : lives.weights[id] + 1 / (lives.ends[id] - position);
  const cheapest = all.reduce((best, next) => (cost(held[next]) < cost(held[best]) ? next : best));
  if (cost(held[cheapest]) < Infinity) return cheapest;
  throw new HeddleError('INTERNAL', 'An instruction needs more registers than exist.');
}

/** One pass. It gives the registers to spill; if there are none, `assigned` is complete. */
function scan(
  code: readonly AllocatedInstruction[],
  count: number,
  spillable: number,
  available: Record<'int' | 'vector', readonly number[]>,
) {
  const lives = measureLives(code, count);
  const assigned = new Int32Array(count);
  const victims: number[] = [];
  const [ints, vectors] = [new Int32Array(32).fill(-1), new Int32Array(32).fill(-1)];
  for (let position = 0; position < code.length; position++) {
    const { target, sources } = code[position];
    if (!target || lives.starts[target.id] !== position) continue;
    const held = target.bank === 'int' ? ints : vectors;
    const all = target.bank === 'int' ? available.int : available.vector;
    let register = findFree(sources, position, held, all, lives.ends, assigned);
    if (register < 0) victims.push(held[(register = findVictim(sources, position, held, all, lives, spillable))]);
    assigned[target.id] = register;
    held[register] = target.id;
  }
  return { assigned, victims };
}

/** Gives each spilled register that an instruction names a stand-in that lives only around it. */
function addStackMoves(
  instruction: AllocatedInstruction,
  slots: Int32Array,
  newId: () => number,
  code: AllocatedInstruction[],
): void {
  const standIns = new Map<number, Register>();
  const standIn = ({ bank }: Register): Register => ({ kind: 'register', bank, id: newId() });
  const read = (register: Register): Register => {
    if (!(slots[register.id] >= 0)) return register;
    if (!standIns.has(register.id)) {
      standIns.set(register.id, standIn(register));
      code.push({ op: 'reload', target: standIns.get(register.id), sources: [], detail: slots[register.id] });
    }
    return standIns.get(register.id) as Register;
  };
  const { op, target, detail } = instruction;
  // A loop, and not `map`: V8 gives the arrays of `map` another internal type, and would have to optimise `scan` again.
  const sources: IrOperand[] = [];
  for (const source of instruction.sources) {
    if (source.kind === 'memory')
      sources.push({ kind: 'memory', base: read(source.base), offset: source.offset, splat: source.splat });
    else sources.push(source.kind === 'register' ? read(source) : source);
  }
  const written = target && slots[target.id] >= 0 ? (standIns.get(target.id) ?? standIn(target)) : target;
  code.push({ op, target: written, sources, detail } as AllocatedInstruction);
  if (target && written !== target)
    code.push({ op: 'spill', target: undefined, sources: [written as Register], detail: slots[target.id] });
}

export function allocateRegisters(kernel: Kernel, available: Record<'int' | 'vector', readonly number[]>): Allocation {
  const spillable = kernel.registers.length;
  let code: readonly AllocatedInstruction[] = kernel.code;
  let count = spillable;
  let stackSlots = 0;
  const slots = new Int32Array(spillable).fill(-1);
  const isSpilled = (operand: IrOperand | undefined): boolean => {
    const register = operand && registerIn(operand);
    return register !== undefined && register.id < spillable && slots[register.id] >= 0;
  };
  for (;;) {
    const { assigned, victims } = scan(code, count, spillable, available);
    if (victims.length === 0) return { code, assigned, stackSlots };
    for (const id of victims) slots[id] = stackSlots++;
    const rewritten: AllocatedInstruction[] = [];
    for (const instruction of code) {
      if (isSpilled(instruction.target) || instruction.sources.some(isSpilled))
        addStackMoves(instruction, slots, () => count++, rewritten);
      else rewritten.push(instruction);
    }
    code = rewritten;
  }
}
