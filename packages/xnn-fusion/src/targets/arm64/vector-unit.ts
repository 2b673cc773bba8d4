// The vector ops of the IR that take several NEON instructions. A target may share its register with any source.
import type { Narrow, StoreShape } from '../../ir/instructions.js';
import type { Address, Assembler } from './assembler.js';
import { type Access, SCRATCH, SECOND_SCRATCH, type unaryEncodings } from './encodings.js';

/** The one vector register that no kernel is given. */
export const SPARE = 31;

const widenings: Record<Narrow, readonly [Access, ...(keyof typeof unaryEncodings)[]]> = {
  i8: ['ldr.s', 'sxtl.b', 'sxtl.h'],
  u8: ['ldr.s', 'uxtl.b', 'uxtl.h'],
  i16: ['ldr.d', 'sxtl.h'],
  u16: ['ldr.d', 'uxtl.h'],
  f16: ['ldr.d', 'fcvtl'],
  i8x2: ['ldr.d', 'sxtl.b'],
};
const stores: Record<number, Access> = { 1: 'str.b', 2: 'str.h', 4: 'str.s', 8: 'str.d', 16: 'str.q' };

export function widen(a: Assembler, to: number, from: Address, type: Narrow): void {
  const [load, ...steps] = widenings[type];
  a.access(load, to, from);
  for (const step of steps) a.unary(step, to, to);
}

export function fma(a: Assembler, to: number, x: number, y: number, addend: number): void {
  const sum = to !== addend && (to === x || to === y) ? SPARE : to;
  a.movVector(sum, addend);
  a.binary('fmla', sum, x, y);
  a.movVector(to, sum);
}

/** Each of the three instructions overwrites another operand. */
export function select(a: Assembler, to: number, mask: number, clear: number, set: number): void {
  if (to === clear) return a.binary('bit', to, set, mask);
  if (to === set) return a.binary('bif', to, clear, mask);
  a.movVector(to, mask);
  a.binary('bsl', to, set, clear);
}

/** NEON's own `fmin` and `fmax` give NaN if either operand is one, and the IR's give the second operand. */
export function extreme(a: Assembler, op: 'fmin' | 'fmax', to: number, x: number, y: number): void {
  if (op === 'fmax') a.binary('fcmgt', SPARE, x, y);
  else a.binary('fcmgt', SPARE, y, x);
  select(a, to, SPARE, y, x);
}

export function maddPairs(a: Assembler, to: number, x: number, y: number): void {
  a.binary('smull', SPARE, x, y);
  a.binary('smull2', to, x, y);
  a.binary('addp', to, SPARE, to);
}

export function gather(a: Assembler, to: number, from: Address, offsets: number): void {
  const start = a.pointerTo(from, SECOND_SCRATCH);
  for (let lane = 0; lane < 4; lane++) {
    a.smov(SCRATCH, offsets, lane);
    a.general('add', SCRATCH, SCRATCH, start);
    a.accessLane('ld1', to, lane, 4, SCRATCH);
  }
}

export function store(a: Assembler, to: Address, from: number, { count, bytes, stride }: StoreShape): void {
  const together = bytes === 4 && stride === 4 ? (count === 3 ? 2 : count) : 1;
  a.access(stores[together * bytes], from, to);
  for (let lane = together; lane < count; lane++)
    a.accessLane('st1', from, lane, bytes, a.pointerTo({ base: to.base, offset: to.offset + lane * stride }));
}
