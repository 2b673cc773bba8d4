// Picks a tile kernel's loop order and the size of its items, around the register tile from `tile-shape.ts`. A size
// that changes counts as its nominal value. None of these choices changes the order of a sum.
import { Lru, sizeOf } from '@heddle/types';
import { type Dim, growingWith } from '../graph/dim.js';
import type { Machine } from '../ir/instructions.js';
import type { TilePlan } from '../kernels/plans.js';
import { countWeightAxes } from '../kernels/tile-kernel.js';
import { PREFETCHING_TILES } from '../kernels/tile-prefetch.js';
import { costOfTerms } from './expression.js';
import type { Panels } from './pack.js';
import { chooseTile, L2_BYTES, smallTilesFor, tapsOf, type TileChoice, toNominal, type Untiled } from './tile-shape.js';

export type Tiling = Pick<
  TilePlan,
  'tile' | 'tripSize' | 'smallTiles' | 'item' | 'columnsFirst' | 'stripPrefetch' | 'prefetchesRows'
>;

/** The bytes that a core reads in a cycle from the last-level cache or from memory. */
const DISTANT_BANDWIDTH = 8;
/** About how many cycles one item should take. */
const ITEM_CYCLES = 2048;
/** Each item stages its weights anew, so it takes this many rows to make up for that. */
const STAGED_ITEM_ROWS = 256;
/** An input that is read again and again, and is this large, comes from far enough away to be worth prefetching. */
const DISTANT_BYTES = 2 * 2 ** 20;

/**
 * The multiply-adds in one trip of the inner loop. `fast` hides the loop's own instructions, and `short` nearly does.
 */
const TRIP_SIZE = { fast: 40, short: 8 };

/**
 * A thread's last strip prefetches one that it will not use. From this many strips on, the gain outweighs that waste.
 * Blocks gain more, because memory would stand idle while they are decoded.
 */
const MANY_STRIPS = { blocks: 8, others: 20 };
/** Two strips of up to this size fit in the second-level cache. Prefetching a larger one only pushes weights out. */
const MOST_STRIP_BYTES = 300_000;

interface Strips {
  readonly count: number;
  readonly bytes: number;
  /** How many tiles use each. */
  readonly tiles: number;
}

/** How the next strip of weights is prefetched, if the columns come first. */
function chooseStripPrefetch({ rows, weights }: Untiled, machine: Machine, strips: Strips): Tiling['stripPrefetch'] {
  if (machine.likesManyStreams && rows.size === 1 && strips.tiles === 1) {
    // For a single row on such a CPU, prefetching into the second level is 15% slower than not prefetching at all.
    const pays =
      strips.count >= MANY_STRIPS[weights.packing.blocks ? 'blocks' : 'others'] && strips.bytes <= MOST_STRIP_BYTES;
    return pays ? { level: 1, isByPanel: true } : undefined;
  }
  // A single row uses f32 weights as fast as memory gives them. Prefetching the next strip, which may be another
  // thread's, slows it.
  if (rows.size === 1 && weights.packing.format === 'words') return undefined;
  // Where many tiles share the prefetching, one stream keeps up, and takes fewer instructions.
  return { level: 2, isByPanel: machine.likesManyStreams && strips.tiles <= PREFETCHING_TILES };
}

const CACHED_TILES = 1024;
const chosenTiles = new Lru<string, TileChoice>(CACHED_TILES);

export function chooseTiling(given: Untiled, machine: Machine, { isPacked, view }: Panels): Tiling & { cycles: Dim } {
  const plan = toNominal(given, machine);
  const { lanes } = machine;
  const allVectors = Math.ceil(plan.columns.size / lanes);
  const isContraction = plan.core === 'contract';
  const weightBytes = isContraction ? tapsOf(plan) * plan.depth * allVectors * lanes * plan.costs.bytes : 0;
  const [{ size }, taps] = plan.window;
  const shape = [size, taps.size, taps.stride, plan.depth, plan.rows.size, plan.mostRows, allVectors, plan.panel];
  const key = [
    machine.name,
    machine.likesManyStreams,
    plan.core,
    plan.dtype,
    plan.hasChangingRows,
    plan.isMinor,
    plan.rowUnit,
    ...Object.values(plan.costs),
    ...shape,
  ].join();
  const best = chosenTiles.get(key) ?? chosenTiles.add(key, chooseTile(plan, machine, allVectors, weightBytes));

  const lines = sizeOf(plan.outer.map((axis) => axis.size)) * plan.lines.size;
  const lineCycles = best.cycles + (plan.rows.size * allVectors * costOfTerms(plan.terms)) / machine.pipes;
  const rowTiles = Math.ceil(plan.rows.size / best.rows);
  const columnTiles = Math.ceil(allVectors / best.vectors);
  // With `columnsFirst`, all rows pass by one strip of columns before the next. The weights are then read once, and the
  // input once for each strip. That is better for weights that outgrow the cache, and for few rows, which would
  // otherwise give the threads too few items.
  const hasFewRows = lines * rowTiles < Math.min(8, columnTiles);
  const matrices = view.buffer.kind === 'weights' ? plan.outer.slice(0, countWeightAxes(plan)) : [];
  const isDistant = weightBytes * sizeOf(matrices.map((axis) => axis.size)) > L2_BYTES;
  const columnsFirst =
    given.staging !== undefined || (isContraction && isPacked && columnTiles > 1 && (isDistant || hasFewRows));
  const itemColumns = columnsFirst
    ? 1
    : hasFewRows
      ? Math.min(columnTiles, Math.ceil((ITEM_CYCLES * rowTiles * columnTiles) / lineCycles))
      : columnTiles;
  const wanted = Math.ceil(
    given.staging ? STAGED_ITEM_ROWS / best.rows : (ITEM_CYCLES * rowTiles * columnTiles) / (lineCycles * itemColumns),
  );
  const strips = {
    count: columnTiles,
    bytes: weightBytes / columnTiles,
    tiles: (lines * rowTiles) / sizeOf(matrices.map((axis) => axis.size)),
  };
  return {
    tile: { rows: best.rows, vectors: best.vectors },
    tripSize: plan.isMinor ? TRIP_SIZE.short : TRIP_SIZE.fast,
    smallTiles: plan.hasChangingRows ? smallTilesFor(plan, best.rows) : [],
    item: {
      rowTiles: plan.hasChangingRows ? wanted : Math.ceil(rowTiles / Math.ceil(rowTiles / wanted)),
      columnTiles: itemColumns,
    },
    columnsFirst,
    stripPrefetch: columnsFirst ? chooseStripPrefetch(given, machine, strips) : undefined,
    prefetchesRows:
      columnsFirst &&
      plan.rows.strides[0] === plan.depth * 4 &&
      lines * plan.rows.size * plan.depth * 4 > DISTANT_BYTES,
    cycles: growingWith(
      [...[...given.outer, given.lines, given.rows, given.columns].map((axis) => axis.size), given.depth],
      Math.max(lines * lineCycles, isDistant ? weightBytes / DISTANT_BANDWIDTH : 0),
    ),
  };
}
