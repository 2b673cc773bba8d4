// Works out which bytes of an operand each item of a kernel touches, so that `schedule/bands.ts` can cut a chain into
// bands. Bounds may be wider than the truth, never narrower.
import { bytesOf } from '@heddle/types';
import { matrixOf } from '../graph/winograd.js';
import { mapGrid } from './map-kernel.js';
import type { FusedPlan, MapPlan, TilePlan, WinogradPlan } from './plans.js';
import { tileGrid } from './tile-kernel.js';
import { winogradGrid } from './winograd-kernel.js';

/**
 * The first item touches the bytes from `low` up to `high`. Each position along an axis of `grid` moves them by
 * `steps`.
 */
export interface Footprint {
  readonly grid: readonly number[];
  readonly steps: readonly number[];
  readonly low: number;
  readonly high: number;
}

/** `spans` are the distances from the first position to the last along each axis that an item covers. */
function footprint(grid: number[], steps: number[], spans: readonly number[], elementBytes: number): Footprint {
  const sum = (pick: (a: number, b: number) => number): number =>
    spans.reduce((total, span) => total + pick(span, 0), 0);
  return { grid, steps, low: sum(Math.min), high: sum(Math.max) + elementBytes };
}

function ofMap(plan: MapPlan<number>, operand: number, lanes: number): Footprint {
  const { kept, reduced, vector, split, strip, unroll } = plan;
  const [cut, ...inner] = [...kept.slice(split), vector];
  const length = split < kept.length ? strip : strip * unroll * lanes;
  const steps = [...kept.slice(0, split).map(({ strides }) => strides[operand]), cut.strides[operand] * length];
  const covered = [{ ...cut, size: Math.min(length, cut.size) }, ...inner, ...reduced];
  const spans = covered.map(({ size, strides }) => (size - 1) * strides[operand]);
  return footprint(mapGrid(plan, lanes) as number[], steps, spans, bytesOf(plan.operands[operand]));
}

function ofTile(plan: TilePlan<number>, operand: number, lanes: number): Footprint {
  const { outer, lines, rows, columns, tile, item, input, window } = plan;
  const [rowCount, columnCount] = [tile.rows * item.rowTiles, tile.vectors * lanes * item.columnTiles];
  const [rowStride, columnStride] = [rows.strides[operand], columns.strides[operand]];
  const steps = [
    ...[...outer, lines].map(({ strides }) => strides[operand]),
    rowCount * rowStride,
    columnCount * columnStride,
  ];
  const spans = [
    (Math.min(rowCount, rows.size) - 1) * rowStride,
    (Math.min(columnCount, columns.size) - 1) * columnStride,
  ];
  if (operand === 0) {
    const reach = ({ size, dilation, before }: TilePlan['window'][0], stride: number): number[] => [
      -before * stride,
      ((size - 1) * dilation - before) * stride,
    ];
    // With a narrow input, the kernel reads a whole 32-bit word at the last position of the depth.
    const rest = plan.core === 'contract' ? 4 - bytesOf(plan.operands[0]) : 0;
    spans.push((plan.depth - 1) * input.depthStride, rest, ...reach(window[0], input.lineStride));
    // An item that takes whole lines reads only those lines. Its window would reach further, but taps in the padding
    // are skipped.
    if (rowCount >= rows.size) spans[0] = (input.rows - 1) * input.rowStride;
    else spans.push(...reach(window[1], input.rowStride));
  }
  return footprint(tileGrid(plan, lanes) as number[], steps, spans, bytesOf(plan.operands[operand]));
}

function ofWinograd(plan: WinogradPlan, operand: number): Footprint {
  const { stage, batch, loops, channels } = plan;
  const spans = loops.flatMap(({ axis, source, positions }) => {
    const matrix = matrixOf(stage, axis);
    const [before, length] = operand === 0 ? [source.before, matrix[0].length] : [0, matrix.length];
    return [-before * positions[operand], (length - 1 - before) * positions[operand]];
  });
  spans.push((channels.size - 1) * channels.strides[operand]);
  const steps = [batch, ...loops].map(({ strides }) => strides[operand]);
  return footprint(winogradGrid(plan), steps, spans, bytesOf(plan.operands[operand]));
}

/** An operand's footprint, if it never moves backward from one item to the next. */
export function streamOf(plan: FusedPlan<number>, operand: number, lanes: number): Footprint | undefined {
  if (plan.kind === 'tile' && plan.columnsFirst) return undefined;
  // Weights are read whole by every band. A kernel without any has its input in their place.
  if (plan.kind === 'tile' && operand === 1) return plan.hasWeights ? undefined : streamOf(plan, 0, lanes);
  const found =
    plan.kind === 'map'
      ? ofMap(plan, operand, lanes)
      : plan.kind === 'tile'
        ? ofTile(plan, operand, lanes)
        : ofWinograd(plan, operand);
  for (let axis = found.grid.length - 1, travelled = 0; axis >= 0; axis--) {
    if (found.grid[axis] > 1 && found.steps[axis] < travelled) return undefined;
    travelled += (found.grid[axis] - 1) * found.steps[axis];
  }
  return found;
}

/** How far an item's bytes lie from the first item's. */
export function shiftOf({ grid, steps }: Footprint, item: number): number {
  let shift = 0;
  for (let axis = grid.length - 1; axis >= 0; axis--) {
    shift += (item % grid[axis]) * steps[axis];
    item = Math.floor(item / grid[axis]);
  }
  return shift;
}
