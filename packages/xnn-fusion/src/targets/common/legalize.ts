// The IR lets the last operand of vector arithmetic lie in memory or be a literal, as x86 does. This pass is for a CPU
// whose arithmetic takes registers alone:
//
//   y = fadd(x, [p + 16])   ->   t = move([p + 16]); y = fadd(x, t)
import type { Instruction, IrOperand, Kernel, Opcode, Register } from '../../ir/instructions.js';

/** The ops with a vector result whose memory or literal is what they load. */
const loads = new Set<Opcode>(['move', 'widen', 'gather']);

export function legalize(kernel: Kernel): Kernel {
  const registers = [...kernel.registers];
  const code: Instruction[] = [];
  const inRegister = (source: IrOperand): Register => {
    if (source.kind === 'register') return source;
    const target: Register = { kind: 'register', bank: 'vector', id: registers.length };
    registers.push(target);
    code.push({ op: 'move', target, sources: [source], detail: undefined });
    return target;
  };
  for (const instruction of kernel.code) {
    const { op, target, sources, detail } = instruction;
    const isLegal = target?.bank !== 'vector' || loads.has(op) || sources.every(({ kind }) => kind === 'register');
    code.push(isLegal ? instruction : ({ op, target, sources: sources.map(inRegister), detail } as Instruction));
  }
  return { code, registers };
}
