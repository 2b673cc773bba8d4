// The prefetches in a tile's inner loop. The tiles that use one strip's weights each fetch an equal share of the next
// strip's, so that memory is read while they compute. `schedule/tiling.ts` decides whether and how.
import { sizeOf } from '@heddle/types';
import { areNumbers, type Dims, times } from '../graph/dim.js';
import { range } from '../graph/shape.js';
import type { Register } from '../ir/instructions.js';
import { at, type Int, type KernelBuilder } from '../ir/kernel-builder.js';
import { seek } from '../ir/loops.js';
import { weightOffset } from './formats.js';
import type { TilePlan } from './plans.js';
import type { Tile } from './row-tiles.js';

const CACHE_LINE = 64;

/**
 * If the number of rows changes, the first this many tiles do the prefetching, since it matters most when rows are few.
 */
export const PREFETCHING_TILES = 4;

/** Where a tile is. */
interface TileSite {
  readonly input: Register;
  /** The start of its strip of packed weights. */
  readonly strip: Register;
  /** The sizes of the axes along which tiles use that strip, and its position on each. The last counts tiles of rows. */
  readonly sharing: Dims;
  readonly position: readonly Int[];
}

/**
 * Prefetches `bytesPerStep` for each step of the inner product, from a pointer that it moves along.
 * @param fetch Writes the prefetches for that many bytes at the pointer.
 */
function prefetcher(
  k: KernelBuilder,
  ahead: Register,
  bytesPerStep: number,
  fetch: (bytes: number) => void,
): Tile['prefetch'] {
  return (steps) => {
    const bytes = Math.ceil(steps * bytesPerStep);
    fetch(bytes);
    k.add(ahead, bytes, ahead);
  };
}

export function startPrefetch(
  k: KernelBuilder,
  plan: TilePlan,
  { input, strip, sharing, position }: TileSite,
): Tile['prefetch'] {
  if (!plan.stripPrefetch) return () => {};
  const { level, isByPanel } = plan.stripPrefetch;
  const { weights, tile, window } = plan;
  const fetchLines = (from: Register, count: number, offset = 0): void =>
    range(count).forEach((line) => k.prefetch(at(from, offset + line * CACHE_LINE), level));
  const fetchAll = (from: Register) => (bytes: number) => fetchLines(from, Math.ceil(bytes / CACHE_LINE));

  const [counts, indices]: [readonly number[], readonly Int[]] = areNumbers(sharing)
    ? [sharing, position]
    : [[PREFETCHING_TILES], [k.atMost(k.set(position[position.length - 1]), PREFETCHING_TILES - 1)]];
  const width = tile.vectors * k.machine.lanes;
  const stripBytes = weightOffset(weights, width);
  const streams = isByPanel ? Math.ceil(width / weights.panel) : 1;
  const share = stripBytes / streams / sizeOf(counts);
  const ahead = k.add(strip, stripBytes);
  indices.forEach((index, i) => seek(k, [ahead], [Math.floor(share * sizeOf(counts.slice(i + 1)))], index));
  // A block's headers make a step a little longer than a line. Rounding up would double the prefetches of each panel.
  const fetchPanels = (bytes: number): void =>
    range(streams).forEach((i) =>
      fetchLines(ahead, Math.max(1, Math.round(bytes / CACHE_LINE)), i * weights.panelStride),
    );
  const steps = window[0].size * window[1].size * (plan.depth as number);
  const prefetchers = [prefetcher(k, ahead, share / steps, streams > 1 ? fetchPanels : fetchAll(ahead))];
  if (plan.prefetchesRows) {
    const nextRows = k.add(input, times(plan.rows.strides[0], tile.rows));
    prefetchers.push(prefetcher(k, nextRows, tile.rows * 4, fetchAll(nextRows)));
  }
  return (count) => prefetchers.forEach((prefetch) => prefetch(count));
}
