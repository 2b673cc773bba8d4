// Cuts a line of output rows into tiles. Near the ends of a line, some taps of a convolution's window fall in the
// padding. Tiles there get code that leaves those taps out, so the padding never exists in memory.
import { type Dim, floorDiv, minus, plus } from '../graph/dim.js';
import type { WindowAxis } from '../graph/ops.js';
import type { Register } from '../ir/instructions.js';
import type { Int, KernelBuilder } from '../ir/kernel-builder.js';

/** The rows of one tile. */
export interface TileRows {
  readonly rows: number;
  /** Whether no tap of any of its rows falls in the padding. */
  readonly isInner: boolean;
  /** Whether a tap of a row of its tiles falls on the input. */
  readonly reads: (row: number, tap: number) => boolean;
  /**
   * Set if `reads` is only known at run time, which happens only for a tile of one row. It runs `body` if the tap is on
   * the input.
   */
  readonly ifReads?: (tap: number, body: () => void) => void;
}

/** Neighbouring row tiles that share their code. */
interface TileRun extends TileRows {
  /** The number of the tile after its last. */
  readonly end: number;
}

/** Cuts `rows` outputs into tiles. Those that reach into the padding each get code of their own, without those taps. */
export function tileRuns(rows: number, tileRows: number, inputRows: number, window: WindowAxis): TileRun[] {
  const { size, stride, dilation, before } = window;
  const sourceOf = (row: number, tap: number): number => row * stride - before + tap * dilation;
  const innerRows = Math.min(rows, Math.floor((inputRows - 1 - sourceOf(0, size - 1)) / stride) + 1);
  const runs: TileRun[] = [];
  for (let tile = 0; tile * tileRows < rows; tile = runs[runs.length - 1].end) {
    const first = tile * tileRows;
    const count = Math.min(tileRows, rows - first);
    const isInner = sourceOf(first, 0) >= 0 && first + count <= innerRows;
    runs.push({
      end: isInner && count === tileRows ? Math.floor(innerRows / tileRows) : tile + 1,
      rows: count,
      isInner,
      reads: (row, tap) => sourceOf(first + row, tap) >= 0 && sourceOf(first + row, tap) < inputRows,
    });
  }
  return runs;
}

/** The end of the rows whose last tap falls on the input. */
const innerEndOf = (inputRows: Dim, { size, stride, dilation, before }: WindowAxis): Dim =>
  plus(floorDiv(minus(inputRows, (size - 1) * dilation + 1 - before), stride), 1);

export const hasPadding = (rows: Dim, inputRows: Dim, window: WindowAxis): boolean =>
  window.before > 0 || innerEndOf(inputRows, window) !== rows;

/** Writes `body` once for each kind of tile, with branches that pick one at run time. */
export type PickTile = (body: (tile: TileRows) => void) => void;

interface ChangingRows {
  readonly rows: Dim;
  readonly inputRows: Dim;
  readonly window: WindowAxis;
  /** The rows of each tile, largest first. */
  readonly tiles: readonly number[];
  /** The rows of one item. */
  readonly stripRows: number;
}

/**
 * Walks one item's strip of rows, when their total changes from run to run. Each trip takes the largest tile that fits
 * and stays clear of the padding. A row that reaches the padding is a tile of its own, whose taps are checked one by
 * one.
 */
export function walkChangingRows(
  k: KernelBuilder,
  { rows, inputRows, window, tiles, stripRows }: ChangingRows,
  strip: Int,
  body: (first: Register, count: Register, pick: PickTile) => void,
): void {
  const { stride, dilation, before } = window;
  const firstInner = Math.ceil(before / stride);
  const innerEnd = innerEndOf(inputRows, window);
  const isPadded = hasPadding(rows, inputRows, window);
  // Strips start at the first row that is clear of the padding, so that all but the last hold whole tiles. The first
  // strip also takes the rows before that one.
  const row = k.add(k.scale(k.set(strip), stripRows), firstInner);
  const end = k.atMost(k.add(row, stripRows), rows);
  if (firstInner > 0) k.when(row, 'eq', firstInner, () => k.set(0, row));

  const ifReads = (tap: number, then: () => void): void =>
    k.when(k.add(k.scale(row, stride), tap * dilation - before), 'below', inputRows, then);
  const tileOf = (count: number): TileRows => {
    const isInner = count > 1 || !isPadded;
    return { rows: count, isInner, reads: () => true, ifReads: isInner ? undefined : ifReads };
  };
  const choose = (available: Register, take: (count: number) => void, [count, ...smaller] = tiles): void =>
    smaller.length === 0
      ? take(count)
      : k.when(
          available,
          'ge',
          count,
          () => take(count),
          () => choose(available, take, smaller),
        );
  const step = (): void => {
    const height = k.add(isPadded ? k.atMost(k.set(end), innerEnd) : end, k.scale(row, -1));
    if (firstInner > 0) k.when(row, 'lt', firstInner, () => k.set(0, height));
    choose(height, (count) => k.set(count, height));
    body(row, height, (write) => choose(height, (count) => write(tileOf(count))));
    k.add(row, height, row);
  };
  k.when(row, 'lt', end, () => k.doWhile(step, row, 'lt', end));
}

/** One tile, as a core (`tile-cores.ts`) gets it. */
export interface Tile {
  readonly run: TileRows;
  /** By row, then by vector. */
  readonly totals: readonly (readonly Register[])[];
  /**
   * Pointers to the input of the first row, as if there were no padding, and to this line's weights. A core must
   * restore both.
   */
  readonly input: Register;
  readonly weights: Register;
  /** The start of the tile's first panel. */
  readonly headers: Register;
  /** Every operand, at the tile's first row and column. */
  readonly pointers: readonly Register[];
  /** A core calls this once for every `steps` of the depth that it writes, to spread prefetches through its loop. */
  readonly prefetch: (steps: number) => void;
}
