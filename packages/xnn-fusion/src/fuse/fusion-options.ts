// The options that fused functions and thunks share, and the checks of their values.
import { invalid } from '../graph/shape.js';

/** How a graph is compiled and run. */
export interface FusionOptions {
  /** `avx512`, `avx2`, `neon` or `wasm`. The default is `HEDDLE_TARGET`, or else the best that can run here. */
  readonly target?: string;
  /** Whether more than one thread takes part. The default is true. The results are the same either way. */
  readonly useThreadPool?: boolean;
  /** The most threads that take part, the one that drives included. The default is the pool's size. */
  readonly threads?: number;
  /**
   * Whether chains of kernels run tile by tile, with intermediates the size of a tile. True does so wherever that saves
   * scratch, and false never does. Left out, it does so only where the compiler expects it to be faster.
   */
  readonly useSlinky?: boolean;
  /**
   * Whether large convolutions may run in Winograd blocks. The default is true, unless `useSlinky` is. Blocks are
   * faster, but take more memory, round even sums of whole numbers, and spread a NaN or an infinity to their other pixels.
   */
  readonly useWinograd?: boolean;
  /**
   * Set this if the caller rounds, compares or indexes with the results. What leads to them is then spared the
   * optimisations that change rounding, as it is where the graph itself does so.
   */
  readonly exactResults?: boolean;
}

export const FUSION_OPTIONS = {
  target: true,
  useThreadPool: true,
  threads: true,
  useSlinky: true,
  useWinograd: true,
  exactResults: true,
} as const;

export function checkCount(value: number | undefined, name: string): number | undefined {
  if (value === undefined || (Number.isSafeInteger(value) && value >= 1)) return value;
  return invalid(`${name} must be a whole number, 1 or more, not ${String(value)}.`);
}

export function checkFlag(value: boolean | undefined, name: string): boolean | undefined {
  if (value === undefined || typeof value === 'boolean') return value;
  return invalid(`${name} must be true or false, not ${JSON.stringify(value)}.`);
}
