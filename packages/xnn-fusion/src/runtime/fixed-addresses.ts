// What lies in the first 64 KiB of every heap, which the allocators leave alone.

/** Code: the entry, through which every kernel is called, and the routines that are written by hand. */
export const ENTRY_ADDRESS = 0;
export const LEAD_ADDRESS = 256;
export const HELP_ADDRESS = 2560;
export const PROBE_ADDRESS = 4096;
export const BAND_ADDRESS = 4352;
export const CONDUCT_ADDRESS = 5120;
export const THREAD_ADDRESS = 6144;
export const CODE_END = 8192;

/** Data starts where the code ends. @alias */
export const GATE_ADDRESS = CODE_END;
export const TEAM_ADDRESS = 12288;
