// The part of the self-check (`targets/self-check.ts`) that runs in a child process. On a small memory, it makes the
// same system calls that the heap makes to run machine code, and then runs some.
import { ENTRY_ADDRESS, OUTER_ENTRY_ADDRESS } from './fixed-addresses.js';
import { loadSystem } from './system/load.js';

/** Machine code, and the number that the first kernel is given. Each later kernel gets the result of the one before. */
export interface Trial {
  readonly entry: readonly number[];
  readonly outerEntry: readonly number[];
  readonly kernels: readonly (readonly number[])[];
  readonly input: number;
}

/** One page of WebAssembly's, which is whole pages of any system. */
const PAGE = 65536;
// Addresses in the trial's memory. The entry has the first page.
const KERNEL = PAGE;
const ARGUMENTS = 2 * PAGE;
const VALUE = ARGUMENTS + 64;

/** Gives the last kernel's result as text, or the reason why the kernels could not run. */
export function runTrial({ entry, outerEntry, kernels, input }: Trial): string {
  const system = loadSystem();
  if (typeof system === 'string') throw new Error(system);
  const { buffer } = new WebAssembly.Memory({ initial: 3, maximum: 3, shared: true });
  const [fixed, code, data] = [0, KERNEL, ARGUMENTS].map((address) => new Uint8Array(buffer, address, PAGE));
  const refusal = 'the system refuses executable memory';
  fixed.set(entry, ENTRY_ADDRESS);
  fixed.set(outerEntry, OUTER_ENTRY_ADDRESS);
  if (!system.protect(fixed, 'execute')) return refusal;
  const enter = system.functionAt(fixed.subarray(OUTER_ENTRY_ADDRESS), ['uint32', 'uint32', 'int32', 'int32']);
  system.discard(data);
  new Uint32Array(buffer, ARGUMENTS, 2).set([VALUE, 0]);
  const value = new Float32Array(buffer, VALUE, 1).fill(input);
  // Each kernel overwrites the last one's page, so a CPU that kept stale instructions would give a wrong result.
  for (const kernel of kernels) {
    if (!system.protect(code, 'write')) return refusal;
    code.set(kernel);
    if (!system.protect(code, 'execute')) return refusal;
    enter(KERNEL, ARGUMENTS, 0, 1);
  }
  return String(value[0]);
}
