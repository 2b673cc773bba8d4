// The data of the *native runner*: machine code that goes through a program's steps, and shares their items among
// threads, without returning to JavaScript. Its code is in `targets/routines/runner.ts`. Here are the table of steps
// that it reads, and the control block through which its threads work together.
import { BAND_ADDRESS } from './fixed-addresses.js';
import {
  type ChainStep,
  frameScratch,
  frameTable,
  type Program,
  type ProgramStep,
  type Quantity,
  Slot,
  slotOffset,
} from './program.js';

/**
 * Byte offsets of the 32-bit fields in a step's header. The table starts with all the headers, and then one of the kind
 * `exit`.
 */
export const Header = { kind: 0, code: 4, values: 8, count: 12, hasWorkspaces: 16, partner: 20, bytes: 32 } as const;

/** At an `exit` the runner returns. It marks the end of the program, and each step that JavaScript has to run. */
export const StepKind = { kernel: 0, loop: 1, repeat: 2, exit: 3, chain: 4 } as const;

/**
 * Whether the native runner must leave a step to JavaScript. Beside what is not machine code, that is a chain of so few
 * bands that it has workspaces for fewer threads than the runner may use.
 */
export const isJavaScriptStep = (step: ProgramStep, { mostThreads }: Program): boolean =>
  step.kind === 'interpreted' ||
  (step.kind === 'kernel' && step.engine === 'wasm') ||
  (step.kind === 'chain' && step.threads < mostThreads);

/**
 * Byte offsets in one of a step's values. The value is `constant`, plus the two doubles at the offsets `first` and
 * `second` of the run's frame: a slot's base and a size. A step's values are its count of items (or a loop's limit),
 * its cycles, and then its arguments.
 */
export const ValueField = { constant: 0, first: 8, second: 12, bytes: 16 } as const;

/**
 * Byte offsets in the control block. One thread, the leader, goes through the steps, and the others help with those
 * that it shares.
 *
 * A shared step is cut into chunks of `grain` items, and each thread has a range of chunks: a 64-bit word, with the
 * next chunk in its low half and the end in its high half. A thread claims a chunk by an atomic addition to a range,
 * first its own and then the others'. When it finds none left, it adds the number that it has run to `done`.
 *
 * The leader describes a step, then writes the ranges, and moves on only when `done` has reached `due`. So the
 * description cannot change while a chunk is claimed, and a helper reads it only after a claim. A helper that comes
 * late, or never, holds nothing up. Helpers leave when `isOver` is set, or when they have been idle for long.
 */
export const Control = {
  // JavaScript sets these. `step` is where to start, and the leader leaves the next step there. `sharers`, below, is a
  // copy of `threads` on the cache line that helpers read.
  table: 0,
  frame: 8,
  values: 16,
  threads: 24,
  step: 32,
  // Only the leader uses these. `due` counts all the chunks that it has shared, and `spent` the cycles of this time
  // slice. When it returns it adds `releasesHelpers` to `isOver`: 1 lets a pool's workers go, and 0 keeps a team's
  // helpers waiting.
  due: 40,
  spent: 48,
  releasesHelpers: 56,
  // The current step. Thread `t` adds `t` times `stride` to its items' numbers.
  code: 64,
  arguments: 72,
  grain: 80,
  items: 88,
  stride: 96,
  sharers: 104,
  // What many threads write has cache lines of its own.
  done: 128,
  isOver: 192,
  helpers: 200,
  ranges: 256,
} as const;

export const RANGE_BYTES = 64;

/** Puts a chain's script in the heap, and gives its address. */
type LoadChain = (step: ChainStep) => number;

type StepValue = readonly [slot: number, Quantity, number?];

function valuesOf(step: ProgramStep, program: Program, loadChain: LoadChain): StepValue[] {
  if (step.kind === 'interpreted' || isJavaScriptStep(step, program)) return [];
  const plain = (x: Quantity) => [Slot.absolute, x] as const;
  const operands: (readonly [number, Quantity])[] = [];
  for (let i = 0; i < step.operands.length; i += 2) operands.push([step.operands[i], step.operands[i + 1]]);
  const frame = [Slot.scratch, 0, -frameScratch(program)] as const;
  if (step.kind === 'chain') {
    const counts = [step.threadBytes, step.threads, step.items].map(plain);
    return [plain(step.items), plain(step.cycles), ...operands, ...counts, frame, plain(loadChain(step))];
  }
  if (step.kind !== 'kernel') return [plain(step.limit), plain(0), ...operands];
  const fault = step.faultsAs ? [frame] : [];
  return [plain(step.items), plain(step.cycles), ...operands, ...fault, ...step.sizes.map(plain)];
}

export function encodeSteps(program: Program, loadChain: LoadChain): Uint8Array {
  const { steps } = program;
  const lists = steps.map((step) => valuesOf(step, program, loadChain));
  let at = Header.bytes * (steps.length + 1);
  const words = new Uint32Array((at + ValueField.bytes * lists.reduce((sum, { length }) => sum + length, 0)) / 4);
  const doubles = new Float64Array(words.buffer);
  const [table, zero] = [frameTable(program), slotOffset(Slot.absolute)];
  steps.forEach((step, index) => {
    const header = (Header.bytes * index) / 4;
    words[header + Header.kind / 4] =
      step.kind === 'interpreted' || isJavaScriptStep(step, program) ? StepKind.exit : StepKind[step.kind];
    words[header + Header.values / 4] = at;
    words[header + Header.count / 4] = lists[index].length;
    if (step.kind === 'kernel') {
      words[header + Header.code / 4] = step.code;
      words[header + Header.hasWorkspaces / 4] = Number(step.workspaces > 0);
    } else if (step.kind === 'chain') {
      words[header + Header.code / 4] = BAND_ADDRESS;
      words[header + Header.hasWorkspaces / 4] = 1;
    } else if ('partner' in step) words[header + Header.partner / 4] = step.partner;
    for (const value of lists[index]) {
      const quantity = value[1];
      doubles[(at + ValueField.constant) / 8] = Math.max(quantity, 0) + (value[2] ?? 0);
      words[(at + ValueField.first) / 4] = slotOffset(value[0]);
      words[(at + ValueField.second) / 4] = quantity < 0 ? table + 8 * ~quantity : zero;
      at += ValueField.bytes;
    }
  });
  words[(Header.bytes * steps.length + Header.kind) / 4] = StepKind.exit;
  return new Uint8Array(words.buffer);
}
