// The entry, in the standard calling convention of arm64. Linux and macOS agree on all that it uses.
import { ENTRY_ADDRESS, OUTER_ENTRY_ADDRESS } from '../../runtime/fixed-addresses.js';
import { type Address, Assembler } from './assembler.js';
import { conditions, FRAME_POINTER, SCRATCH, SP } from './encodings.js';

/**
 * The registers in which a kernel finds the start of the heap, the address of its arguments, and its item. It may
 * overwrite every register but x18, which belongs to the system, the frame pointer and the stack pointer.
 */
export const given = { heap: 26, arguments: 27, item: 28 } as const;

/** The first of each pair of registers that a function must keep. */
const preserved = [
  ...[FRAME_POINTER, 19, 21, 23, 25, 27].map((first) => ['x', first] as const),
  ...[8, 10, 12, 14].map((first) => ['d', first] as const),
];
const SAVED_BYTES = 16 * preserved.length;
const FRAME_BYTES = SAVED_BYTES + 32;

/** `enter(kernel, arguments, begin, end)`: runs a kernel for each of one or more items. It must lie at heap address 0. */
export function entryCode(): Uint8Array {
  const a = new Assembler();
  const [kernel, args, item, end] = [0, 8, 16, 24].map((at): Address => ({ base: SP, offset: SAVED_BYTES + at }));
  a.addNumber(SP, SP, -FRAME_BYTES);
  preserved.forEach(([bank, first], i) => a.pair('stp', bank, first, 16 * i));
  a.addNumber(FRAME_POINTER, SP, 0);
  // Another thread may have written the kernel, and this CPU may still hold instructions that it fetched before that.
  a.plain('isb');
  a.adr(given.heap, 0);
  [kernel, args, item, end].forEach((slot, register) => {
    a.mov32(register, register);
    if (slot === kernel || slot === args) a.general('add', register, register, given.heap);
    a.access('str.x', register, slot);
  });
  a.mov(given.item, 2);

  const nextItem = a.position;
  a.adr(given.heap, 0);
  a.access('ldr.x', given.arguments, args);
  a.access('ldr.x', SCRATCH, kernel);
  a.call(SCRATCH);
  a.access('ldr.x', given.item, item);
  a.addNumber(given.item, given.item, 1);
  a.access('str.x', given.item, item);
  a.access('ldr.x', SCRATCH, end);
  a.compare(given.item, SCRATCH);
  a.jump(conditions.lt, nextItem);

  preserved.forEach(([bank, first], i) => a.pair('ldp', bank, first, 16 * i));
  a.addNumber(SP, SP, FRAME_BYTES);
  a.plain('ret');
  return a.finish();
}

export function outerEntryCode(): Uint8Array {
  const a = new Assembler();
  a.jump(undefined, ENTRY_ADDRESS - OUTER_ENTRY_ADDRESS);
  return a.finish();
}
