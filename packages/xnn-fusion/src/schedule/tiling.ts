// Picks a tile kernel's loop order and the size of its items, around the register tile from `tile-shape.ts`. A size
// that changes counts as its nominal value. None of these choices changes the order of a sum.
import { Lru, sizeOf } from '@heddle/types';
import { type Dim, growingWith } from '../graph/dim.js';
import type { Machine } from '../ir/instructions.js';
import type { TilePlan } from '../kernels/plans.js';
import { countWeightAxes } from '../kernels/tile-kernel.js';
import { costOfTerms } from './expression.js';
import type { Panels } from './pack.js';
import { chooseTile, L2_BYTES, smallTilesFor, tapsOf, type TileChoice, toNominal, type Untiled } from './tile-shape.js';

export type Tiling = Pick<TilePlan, 'tile' | 'tripSize' | 'smallTiles' | 'item' | 'columnsFirst' | 'prefetchesRows'>;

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
  return {
    tile: { rows: best.rows, vectors: best.vectors },
    tripSize: plan.isMinor ? TRIP_SIZE.short : TRIP_SIZE.fast,
    smallTiles: plan.hasChangingRows ? smallTilesFor(plan, best.rows) : [],
    item: {
      rowTiles: plan.hasChangingRows ? wanted : Math.ceil(rowTiles / Math.ceil(rowTiles / wanted)),
      columnTiles: itemColumns,
    },
    columnsFirst,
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
