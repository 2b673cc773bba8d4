export { HipError } from './error.js';
export type { KernelArgument } from './kernel-arguments.js';
export type { HipOp } from './library.js';
export { loadHip } from './runtime.js';
export type { Hip, HipOptions, LaunchOptions } from './types.js';
