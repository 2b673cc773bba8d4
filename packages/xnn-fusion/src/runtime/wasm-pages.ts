// The sizes that a heap can have, in WebAssembly's pages.

export const WASM_PAGE = 65536;
/** One more page than this breaks cloning. */
export const MOST_PAGES = 65535;
export const FEWEST_PAGES = 128;
