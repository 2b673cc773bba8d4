// The options of `fuse` and of its runs, and the checks of them.
import { optionChecker } from '@heddle/types';
import { invalid } from '../graph/shape.js';
import type { RunOptions, RunSyncOptions } from './fuse-types.js';
import { checkCount, FUSION_OPTIONS, type FusionOptions } from './fusion-options.js';
import { Fusion } from './fusion.js';

/** Options of `fuse`. */
export interface FuseOptions extends FusionOptions {
  /** Names it in profiles and errors. */
  readonly name?: string;
  /** How many programs to keep compiled, each for some range of input shapes and one set of constants. The default is 32. */
  readonly maxCachedShapes?: number;
  /**
   * For each input, in the order of their array or object, the axes whose sizes will change from call to call. The first
   * program then serves other sizes too. Without this, that takes a second program, made when a size is first seen to change.
   */
  readonly varyingAxes?: readonly (readonly number[] | undefined)[];
}

export const FUSE_OPTIONS = { ...FUSION_OPTIONS, name: true, maxCachedShapes: true, varyingAxes: true } as const;

export const checkFuseOptions = optionChecker<FuseOptions>('fuse', FUSE_OPTIONS);
export const checkRunOptions = optionChecker<RunOptions>('run', { out: true, signal: true });
export const checkRunSyncOptions = optionChecker<RunSyncOptions>('runSync', { out: true });

const DEFAULT_CACHED_SHAPES = 32;

/** Checks what `fuse` and `fuseResident` are given. */
export function fusionFor(build: (...args: never[]) => unknown, options: FuseOptions): Fusion {
  if (typeof build !== 'function') invalid('fuse: pass a function such as (g, x, y) => g.add(x, y).');
  const { varyingAxes = [] } = options;
  const isList = (axes: unknown): boolean =>
    Array.isArray(axes) && axes.every((axis) => Number.isInteger(axis) && axis >= 0);
  if (!Array.isArray(varyingAxes) || !varyingAxes.every((axes) => axes === undefined || isList(axes))) {
    invalid(
      `varyingAxes must hold a list of axes for each input, such as [[0], []], not ${JSON.stringify(varyingAxes)}.`,
    );
  }
  const capacity = checkCount(options.maxCachedShapes, 'maxCachedShapes') ?? DEFAULT_CACHED_SHAPES;
  return new Fusion(options.name ?? (build.name || 'fused'), options, capacity);
}
