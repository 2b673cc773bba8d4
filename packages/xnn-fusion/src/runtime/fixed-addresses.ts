// The addresses of the machine code and shared words at the start of every tensor heap. The allocators leave that part
// alone. `targets/routines/fixed-code.ts` writes the code.
import { inPages } from './system/system.js';

/** The entry, through which every native kernel is called. It loops over a range of items. */
export const ENTRY_ADDRESS = 0;
/** The entry as JavaScript calls it, in the system's calling convention. */
export const OUTER_ENTRY_ADDRESS = 256;
/** The native runner's leader, which goes through a program's steps. */
export const LEAD_ADDRESS = 512;
/** The native runner's helper, which takes some of each step's items. */
export const HELP_ADDRESS = 3072;
/** Reads the features of an x86 CPU. */
export const PROBE_ADDRESS = 4096;
/** Runs one band of a chain. */
export const BAND_ADDRESS = 4352;
/** Wakes a team's threads, and calls the leader for one time slice after another. */
export const LEAD_TEAM_ADDRESS = 5120;
/** Where each of a team's threads starts. */
export const THREAD_ADDRESS = 6144;
/** The last 8 bytes of the routines hold the system's `yieldFunction`. */
export const YIELD_ADDRESS = 8184;
export const CODE_END = 8192;

/** The words of `loading-gate.ts`. They are on the page after the code, since a page of code cannot be written. */
export const GATE_ADDRESS = inPages(CODE_END);
export const TEAM_ADDRESS = GATE_ADDRESS + 4096;
/** Where the allocators start. */
export const FIXED_BYTES = inPages(TEAM_ADDRESS + 32768, 65536);
