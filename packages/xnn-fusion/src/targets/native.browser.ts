/** A browser runs only WebAssembly. */
export const nativeTargets = {};
