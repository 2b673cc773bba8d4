import type { Kernel, Machine } from '../ir/instructions.js';
import type { Engine } from '../runtime/program.js';

export interface Target {
  /** The machine without its optional extensions. `targetNamed` adds those that the CPU has. */
  readonly machine: Machine;
  readonly engine: Engine;
  /** The kind of CPU that a native target is for, as `process.arch` names it. */
  readonly arch?: string;
  /** Why it cannot run here, if it cannot. */
  obstacle(): string | undefined;
  /** Whether this CPU has the dot products of bytes, which are an optional extension. */
  hasDots?(): boolean;
  /** Whether `maddBytes` is there, for a target whose machine need not have it. */
  hasMaddBytes?(): boolean;
  /** Whether this CPU is one that `Machine.likesManyStreams` describes. */
  likesManyStreams?(): boolean;
  lower(kernel: Kernel): Uint8Array;
}

export function once<T>(make: () => T): () => T {
  let made: { value: T } | undefined;
  return () => (made ??= { value: make() }).value;
}
