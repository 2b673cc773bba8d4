// The skeleton that dot, convolution and pooling share: a tile of accumulators is started, filled by a core line by
// line of the window, put through the fused expression, and stored.
import { range, sizeOf } from '../graph/shape.js';
import type { Register } from '../ir/instructions.js';
import { at, type Int, type KernelBuilder } from '../ir/kernel-builder.js';
import { advance, blockLength, locateItem, pickRun, repeat, seek, walkBlock } from '../ir/loops.js';
import { identityLanes } from './elementwise.js';
import { ExpressionEmitter, type Site } from './expression.js';
import type { TilePlan } from './plans.js';
import { type TileRun, tileRuns } from './row-tiles.js';
import { cores, prefetcher, type Tile, weightOffset } from './tile-cores.js';

/** How many of the outermost axes have other weights at each position. */
export function countWeightAxes({ outer }: Pick<TilePlan, 'outer'>): number {
  const shared = outer.findIndex(({ strides }) => strides[1] === 0);
  return shared < 0 ? outer.length : shared;
}

/** Where the columns stand among the axes of the grid. */
const columnAxisOf = (plan: TilePlan): number => (plan.columnsFirst ? countWeightAxes(plan) : plan.outer.length + 2);

/** The items along each axis that they divide: the outer axes, lines and rows, with the columns among or after them. */
export function tileGrid(plan: TilePlan, lanes: number): number[] {
  const { outer, lines, rows, columns, tile, item } = plan;
  const columnBlocks = Math.ceil(columns.size / (tile.vectors * lanes * item.columnTiles));
  const others = [...outer.map((axis) => axis.size), lines.size, Math.ceil(rows.size / (tile.rows * item.rowTiles))];
  return others.toSpliced(columnAxisOf(plan), 0, columnBlocks);
}

/** Runs the core for each line of the window that falls on the input. */
function fillTile(k: KernelBuilder, plan: TilePlan, line: Int, tile: Tile): void {
  const [{ size, stride, dilation, before }, taps] = plan.window;
  const { lines, lineStride } = plan.input;
  const input = k.add(tile.input, -before * lineStride);
  const weights = k.set(tile.weights);
  const isPadded = before > 0 || (plan.lines.size - 1) * stride + (size - 1) * dilation >= lines;
  const source = isPadded && (typeof line === 'number' ? k.set(-before) : k.add(k.scale(line, stride), -before));
  const fill = (): void => cores[plan.core](k, plan, { ...tile, input, weights });
  repeat(k, size, () => {
    if (source) k.when(source, 'below', lines, fill);
    else fill();
    if (size === 1) return;
    if (source) k.add(source, dilation, source);
    advance(k, [input, weights], [dilation * lineStride, taps.size * plan.depth * plan.weights.depthStride]);
  });
}

export function emitTileKernel(k: KernelBuilder, plan: TilePlan): void {
  const { rows, columns, tile, item, columnsFirst } = plan;
  const { lanes } = k.machine;
  const tileWidth = tile.vectors * lanes;
  const rowTiles = Math.ceil(rows.size / tile.rows);
  const expression = new ExpressionEmitter(k, plan, columns.strides);
  const coreTerm = plan.terms.findIndex((term) => term.kind === 'core');
  const columnTileStrides = columns.strides.map((stride) => stride * tileWidth).with(1, weightOffset(plan, tileWidth));

  const position = locateItem(k, tileGrid(plan, lanes));
  const [columnBlock] = position.splice(columnAxisOf(plan), 1);
  const rowBlock = position.pop() as Int;
  const line = position[position.length - 1];
  const axes = [...plan.outer, plan.lines];
  const starts = plan.operands.map((_, operand) => k.argument(operand));
  axes.forEach((axis, i) => seek(k, starts, axis.strides, position[i]));
  const rowTile = typeof rowBlock === 'number' ? k.set(0) : k.scale(rowBlock, item.rowTiles);

  /** The tiles that use one block of weights each prefetch an equal share of the next block. */
  const startPrefetch = ([input, weights]: readonly Register[]): Tile['prefetch'] => {
    if (!columnsFirst) return () => {};
    const counts = [...axes.map((axis) => axis.size), rowTiles].slice(columnAxisOf(plan));
    const share = columnTileStrides[1] / sizeOf(counts);
    const ahead = k.add(weights, columnTileStrides[1]);
    [...position, rowTile]
      .slice(columnAxisOf(plan))
      .forEach((index, i) => seek(k, [ahead], [Math.floor(share * sizeOf(counts.slice(i + 1)))], index));
    const prefetchers = [prefetcher(k, ahead, (tileWidth * 4) / sizeOf(counts))];
    if (plan.prefetchesRows) prefetchers.push(prefetcher(k, k.add(input, tile.rows * rows.strides[0]), tile.rows * 4));
    return (steps) => prefetchers.forEach((prefetch) => prefetch(steps));
  };

  const computeTile = (run: TileRun, pointers: readonly Register[], width: number): void => {
    const siteAt = (row: number, v: number): Site => ({
      address: (operand) => at(pointers[operand], row * rows.strides[operand] + v * lanes * columns.strides[operand]),
      count: Math.min(lanes, width - v * lanes),
      values: [],
    });
    const identity = identityLanes(plan.core === 'max' ? 'max' : 'sum', plan.dtype);
    const vectors = range(Math.ceil(width / lanes));
    const totals: Register[][] = [];
    for (let row = 0; row < run.rows; row++) {
      const start = (v: number) =>
        plan.initial === undefined ? identity : expression.load(siteAt(0, v), plan.initial);
      totals.push(vectors.map((v) => k.move(row > 0 ? totals[0][v] : start(v))));
    }
    fillTile(k, plan, line, {
      run,
      totals,
      input: pointers[0],
      weights: pointers[1],
      prefetch: startPrefetch(pointers),
    });
    for (let row = 0; row < run.rows; row++) {
      for (const v of vectors) {
        const site = siteAt(row, v);
        site.values[coreTerm] = totals[row][v];
        expression.store(site, plan.stores);
      }
    }
  };

  const computeRowTile = (run: TileRun): void => {
    const pointers = starts.map((start) => k.set(start));
    seek(
      k,
      pointers,
      rows.strides.map((stride) => (rowTiles > 1 ? stride * tile.rows : 0)),
      rowTile,
    );
    const blocks = { total: columns.size, width: tileWidth, steps: item.columnTiles };
    walkBlock(k, blocks, columnBlock, pointers, columnTileStrides, (width) => computeTile(run, pointers, width));
  };

  repeat(k, blockLength(k, rowBlock, item.rowTiles, rowTiles), () => {
    pickRun(k, rowTile, tileRuns(rows.size, tile.rows, plan.input.rows, plan.window[1]), computeRowTile);
    k.add(rowTile, 1, rowTile);
  });
}
