// What lies at the start of every heap, which the allocators leave alone.
import { inPages } from './system/system.js';

/** Code: the entry, through which every kernel is called, and the routines that are written by hand. */
export const ENTRY_ADDRESS = 0;
/** The entry as JavaScript calls it, in the system's calling convention. */
export const OUTER_ENTRY_ADDRESS = 256;
export const LEAD_ADDRESS = 512;
export const HELP_ADDRESS = 3072;
export const PROBE_ADDRESS = 4096;
export const BAND_ADDRESS = 4352;
export const LEAD_TEAM_ADDRESS = 5120;
export const THREAD_ADDRESS = 6144;
/** The last 8 bytes of the routines hold the system's `yieldFunction`. */
export const YIELD_ADDRESS = 8184;
export const CODE_END = 8192;

/** Data starts on the page after the code. */
export const GATE_ADDRESS = inPages(CODE_END);
export const TEAM_ADDRESS = GATE_ADDRESS + 4096;
/** Where the allocators start. */
export const FIXED_BYTES = inPages(TEAM_ADDRESS + 32768, 65536);
