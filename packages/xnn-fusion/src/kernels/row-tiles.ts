import type { WindowAxis } from '../graph/node.js';

/** Neighbouring row tiles that share their code. */
export interface TileRun {
  /** The number of the tile after its last. */
  readonly end: number;
  readonly rows: number;
  /** Whether no tap of any of its rows falls in the padding. */
  readonly isInner: boolean;
  /** Whether a tap of a row of its tiles falls on the input. */
  readonly reads: (row: number, tap: number) => boolean;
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
