// The sizes that a heap can have, in WebAssembly's pages.

export const WASM_PAGE = 65536;
/** The largest heap is one page short of 4 GiB, because a memory of the full size cannot be cloned to a worker. */
export const MOST_PAGES = 65535;
export const FEWEST_PAGES = 128;
