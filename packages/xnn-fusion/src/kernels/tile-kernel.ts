// The skeleton that dot, convolution and pooling share. For each tile, it starts the accumulators, has a core
// (`tile-cores.ts`) add each line of the window to them, applies the epilogue, and stores the results. An item is a
// strip of rows by a strip of columns, each a whole number of tiles.
import { ceilDiv, type Dims, isSize, leastOf, minus, plus, productOf, times } from '../graph/dim.js';
import type { IrOperand, Register } from '../ir/instructions.js';
import type { Int, KernelBuilder } from '../ir/kernel-builder.js';
import { advance, locateItem, pickRun, repeat, scaleAll, seek, stripLength, walkStrip } from '../ir/loops.js';
import { identityLanes } from './elementwise.js';
import { ExpressionEmitter, type Site } from './expression.js';
import { headerAt, layOutPanels, weightOffset, WORDS } from './formats.js';
import { store, vectorsAcross } from './lanes.js';
import type { TilePlan } from './plans.js';
import { widenPanel } from './quantized-cores.js';
import { type PickTile, type Tile, tileRuns, walkChangingRows } from './row-tiles.js';
import { cores, loadInputZero } from './tile-cores.js';
import { startPrefetch } from './tile-prefetch.js';

/** How many of the outermost axes have other weights at each position. */
export function countWeightAxes({ outer }: Pick<TilePlan, 'outer'>): number {
  const shared = outer.findIndex(({ strides }) => strides[1] === 0);
  return shared < 0 ? outer.length : shared;
}

/** Where the columns stand among the axes of the grid. */
const columnAxisOf = (plan: TilePlan): number => (plan.columnsFirst ? countWeightAxes(plan) : plan.outer.length + 2);

/** The items along each axis that they divide: the outer axes, lines and rows, with the columns among or after them. */
export function tileGrid(plan: TilePlan, lanes: number): Dims {
  const { outer, lines, rows, columns, tile, item } = plan;
  const columnStrips = ceilDiv(columns.size, tile.vectors * lanes * item.columnTiles);
  const others = [...outer.map((axis) => axis.size), lines.size, ceilDiv(rows.size, tile.rows * item.rowTiles)];
  return others.toSpliced(columnAxisOf(plan), 0, columnStrips);
}

/** Runs the core for each line of the window that falls on the input. */
function fillTile(k: KernelBuilder, plan: TilePlan, line: Int, tile: Tile): void {
  const [{ size, stride, dilation, before }, taps] = plan.window;
  const { lines, lineStride } = plan.input;
  const input = k.add(tile.input, times(lineStride, -before));
  const weights = k.add(tile.weights, plan.weights.headerBytes);
  const lastRead = plus(times(minus(plan.lines.size, 1), stride), (size - 1) * dilation);
  const isPadded = before > 0 || leastOf(minus(lines, lastRead)) <= 0;
  const source = isPadded && (typeof line === 'number' ? k.set(-before) : k.add(k.scale(line, stride), -before));
  const fill = (): void => cores[plan.core](k, plan, { ...tile, input, weights });
  repeat(k, size, () => {
    if (source) k.when(source, 'below', lines, fill);
    else fill();
    if (size === 1) return;
    if (source) k.add(source, dilation, source);
    advance(
      k,
      [input, weights],
      [times(lineStride, dilation), productOf([taps.size, plan.depth, plan.weights.depthStride])],
    );
  });
}

/** The f32 panels that an item widens its weights to, and the bytes that they take. */
export function stagedLayout({ weights, depth, tile }: Pick<TilePlan, 'weights' | 'depth' | 'tile'>, lanes: number) {
  const layout = layOutPanels(WORDS, weights.panel, 1, depth as number);
  const panels = Math.ceil((tile.vectors * lanes) / weights.panel);
  return { layout, panels, bytes: 64 * Math.ceil((panels * layout.panelStride) / 64) };
}

/** Widens the weights of one strip of columns to f32, into the thread's workspace. */
function stageWeights(k: KernelBuilder, plan: TilePlan, packed: Register, columnStrip: Int, workspace: Register): void {
  const { layout, panels } = stagedLayout(plan, k.machine.lanes);
  const pointers = [k.set(packed), k.set(workspace)];
  repeat(k, stripLength(k, columnStrip, panels, ceilDiv(plan.columns.size, layout.panel)), () => {
    widenPanel(k, plan.weights, plan.depth as number, k.set(pointers[0]), k.set(pointers[1]));
    advance(k, pointers, [plan.weights.panelStride, layout.panelStride]);
  });
}

export function emitTileKernel(k: KernelBuilder, plan: TilePlan): void {
  const { rows, columns, tile, item, columnsFirst, staging, spillTo } = plan;
  const { lanes } = k.machine;
  const tileWidth = tile.vectors * lanes;
  const rowTiles = ceilDiv(rows.size, tile.rows);
  const expression = new ExpressionEmitter(k, plan, columns.strides);
  const coreTerm = plan.terms.findIndex((term) => term.kind === 'core');
  const stripBytes = weightOffset(plan.weights, tileWidth);
  const columnTileStrides = scaleAll(columns.strides, tileWidth).with(1, staging ? 0 : stripBytes);

  const [thread, ...position] = locateItem(k, [staging?.threads ?? 1, ...tileGrid(plan, lanes)]);
  const [columnStrip] = position.splice(columnAxisOf(plan), 1);
  const rowStrip = position.pop() as Int;
  const line = position[position.length - 1];
  const axes = [...plan.outer, plan.lines];
  const starts = plan.operands.map((_, operand) => k.argument(operand));
  axes.forEach((axis, i) => seek(k, starts, axis.strides, position[i]));

  const packed = starts[1];
  const multiplied = staging ? { ...plan, weights: stagedLayout(plan, lanes).layout } : plan;
  if (staging) {
    seek(k, [packed], [stripBytes], columnStrip);
    seek(k, [(starts[1] = starts[staging.operand])], [stagedLayout(plan, lanes).bytes], thread);
    stageWeights(k, plan, packed, columnStrip, starts[1]);
  }

  /** The axes along which tiles use the same strip of weights. */
  const sharing = [...axes.map((axis) => axis.size), rowTiles].slice(columnAxisOf(plan));

  /**
   * Writes one tile. `height` is its number of rows, in a register, for the loop over them that `plan.spillTo` asks
   * for.
   */
  const computeTile = (
    pick: PickTile,
    pointers: readonly Register[],
    width: Int,
    rowTile: Register,
    height?: Register,
  ): void => {
    const counts = vectorsAcross(width, lanes);
    const vectors = [...counts.keys()];
    const siteAt = (row: number, v: number): Site => ({
      address: (operand) =>
        k.at(pointers[operand], plus(times(rows.strides[operand], row), times(columns.strides[operand], v * lanes))),
      count: counts[v],
      values: [],
    });
    const finish = (site: Site, total: IrOperand): void => {
      site.values[coreTerm] = total;
      expression.store(site, plan.stores);
    };
    const spills = height !== undefined && spillTo !== undefined;
    const identity = identityLanes(plan.core === 'max' ? 'max' : 'sum', plan.dtype);
    const start = (v: number): IrOperand => {
      const initial = plan.initial === undefined ? identity : expression.load(siteAt(0, v), plan.initial);
      // The sum of (x - zero) * w is that of x * w, less the zero times that of w.
      const sums = plan.inputZero === undefined ? undefined : headerAt(plan.weights, pointers[1], 'sum', v * lanes);
      return sums ? k.binary('isub', initial, k.binary('imul', loadInputZero(k, plan, pointers), sums)) : initial;
    };
    const prefetch = startPrefetch(k, plan, {
      input: pointers[0],
      strip: staging ? packed : pointers[1],
      sharing,
      position: [...position, rowTile].slice(columnAxisOf(plan)),
    });
    pick((run) => {
      const totals: Register[][] = [];
      for (let row = 0; row < run.rows; row++)
        totals.push(vectors.map((v) => k.move(row > 0 ? totals[0][v] : start(v))));
      fillTile(k, multiplied, line, {
        run,
        totals,
        input: pointers[0],
        weights: pointers[1],
        headers: pointers[1],
        pointers,
        prefetch,
      });
      for (let row = 0; row < run.rows; row++) {
        for (const v of vectors) {
          if (spills) store(k, siteAt(row, v).address(spillTo), totals[row][v], plan.dtype, 4, counts[v]);
          else finish(siteAt(row, v), totals[row][v]);
        }
      }
    });
    if (!spills) return;
    const [moving, strides] = [pointers.slice(2), rows.strides.slice(2)];
    repeat(k, height, () => {
      for (const v of vectors) finish(siteAt(0, v), k.move(siteAt(0, v).address(spillTo)));
      advance(k, moving, strides);
    });
    seek(k, moving, scaleAll(strides, -1), height);
  };

  /**
   * Writes the tiles of some rows, across the item's columns. The first of those rows is `index` times `strides` from
   * `starts`.
   */
  const computeRowTile = (
    pick: PickTile,
    strides: Dims,
    index: Register,
    rowTile: Register,
    height?: Register,
  ): void => {
    const pointers = starts.map((start) => k.set(start));
    seek(k, pointers, strides, index);
    const strips = { total: columns.size, width: tileWidth, unit: lanes, steps: item.columnTiles };
    walkStrip(k, strips, columnStrip, pointers, columnTileStrides, (width) =>
      computeTile(pick, pointers, width, rowTile, height),
    );
  };

  const [inputRows, window] = [plan.input.rows, plan.window[1]];
  if (isSize(rows.size) || isSize(inputRows)) {
    const changing = {
      rows: rows.size,
      inputRows,
      window,
      tiles: [tile.rows, ...plan.smallTiles],
      stripRows: tile.rows * item.rowTiles,
    };
    return walkChangingRows(k, changing, rowStrip, (first, height, pick) =>
      computeRowTile(pick, rows.strides, first, columnsFirst ? k.divide(first, tile.rows) : first, height),
    );
  }
  const runs = tileRuns(rows.size, tile.rows, inputRows, window);
  const tileStrides = scaleAll(rows.strides, rowTiles === 1 ? 0 : tile.rows);
  const rowTile = typeof rowStrip === 'number' ? k.set(0) : k.scale(rowStrip, item.rowTiles);
  repeat(k, stripLength(k, rowStrip, item.rowTiles, rowTiles), () => {
    const pick: PickTile = (write) => pickRun(k, rowTile, runs, write);
    if (spillTo !== undefined) {
      const height = k.set(tile.rows);
      pick((run) => k.set(run.rows, height));
      computeRowTile(pick, tileStrides, rowTile, rowTile, height);
    } else pick((run) => computeRowTile((write) => write(run), tileStrides, rowTile, rowTile));
    k.add(rowTile, 1, rowTile);
  });
}
