// What each core adds to a tile's accumulators for one line of its window.
import { range } from '../graph/shape.js';
import type { Machine, Memory, Operand, Register } from '../ir/instructions.js';
import { at, type KernelBuilder, splatAt } from '../ir/kernel-builder.js';
import { sweep, walk } from '../ir/loops.js';
import { accumulate } from './elementwise.js';
import type { Core, TilePlan } from './plans.js';
import type { TileRun } from './row-tiles.js';

export interface Tile {
  readonly run: TileRun;
  /** By row, then by vector. */
  readonly totals: readonly (readonly Register[])[];
  /** The input under the first row, before padding, and this line's weights. A core leaves both as they were. */
  readonly input: Register;
  readonly weights: Register;
  /** Called for every few steps of the inner product. */
  readonly prefetch: (steps: number) => void;
}

const CACHE_LINE = 64;
/** Enough to hide a loop's own instructions. More only takes longer to compile. */
const TRIP_MULTIPLY_ADDS = 40;

/** How many of a step's weight vectors a contraction keeps in registers. The rest are read again for each row. */
export function heldWeights({ registers }: Machine, rows: number, vectors: number): number {
  return rows === 1 ? 0 : Math.min(vectors, registers - rows * vectors - 1);
}

/** The distance from a tile's first weights to those of one of its vectors. */
export function weightOffset({ weights: { panel, panelStride } }: TilePlan, column: number): number {
  return Math.floor(column / panel) * panelStride + (column % panel) * 4;
}

/** Prefetches `bytesPerStep` for each step of the inner product, from a pointer that it moves along. */
export function prefetcher(k: KernelBuilder, ahead: Register, bytesPerStep: number): Tile['prefetch'] {
  return (steps) => {
    const bytes = Math.ceil(steps * bytesPerStep);
    for (let offset = 0; offset < bytes; offset += CACHE_LINE) k.prefetch(at(ahead, offset));
    k.add(ahead, bytes, ahead);
  };
}

function multiplyAdd(k: KernelBuilder, { dtype }: TilePlan, total: Register, a: Operand, b: Operand): void {
  if (dtype === 'f32') k.fma(a, b, total, total);
  else k.binary('iadd', total, k.binary('imul', a, b), total);
}

/** The distance from `input` to what a tap of a row reads. */
function inputOffset({ window: [, { stride, dilation, before }], input }: TilePlan, row: number, tap: number): number {
  return (row * stride - before + tap * dilation) * input.rowStride;
}

function contract(k: KernelBuilder, plan: TilePlan, { run, totals, input, weights, prefetch }: Tile): void {
  const { lanes, foldsSplats } = k.machine;
  const { depth } = plan;
  const taps = plan.window[1];
  const strides = [plan.input.depthStride, plan.weights.depthStride];
  const vectors = totals[0].length;
  const held = heldWeights(k.machine, run.rows, vectors);
  const unroll = Math.min(k.machine.unroll, Math.ceil(TRIP_MULTIPLY_ADDS / (run.rows * vectors)));

  const innerProduct = (tap: number, length: number): void => {
    const rows = range(run.rows).filter((row) => run.reads(row, tap));
    if (rows.length === 0) return;
    // A short product is written out whole: a loop of two or three trips costs more than it saves.
    sweep(k, length, length < 3 * unroll ? length : unroll, [input, weights], strides, (steps) => {
      prefetch(steps);
      for (let step = 0; step < steps; step++) {
        const columns: Operand[] = [];
        for (let v = 0; v < vectors; v++) {
          const column = at(weights, (tap * depth + step) * strides[1] + weightOffset(plan, v * lanes));
          columns.push(v < held ? k.move(column) : column);
        }
        for (const row of rows) {
          const element = splatAt(input, inputOffset(plan, row, tap) + step * strides[0]);
          const x = foldsSplats && vectors === 1 && held === 1 ? element : k.move(element);
          for (let v = 0; v < vectors; v++) multiplyAdd(k, plan, totals[row][v], x, columns[v]);
        }
      }
    });
  };

  const tapStride = taps.dilation * plan.input.rowStride;
  if (run.isInner && tapStride === depth * strides[0]) innerProduct(0, taps.size * depth);
  else if (run.isInner && taps.size > 3)
    walk(k, taps.size, [input, weights], [tapStride, depth * strides[1]], () => innerProduct(0, depth));
  else for (let tap = 0; tap < taps.size; tap++) innerProduct(tap, depth);
}

/** Calls `visit` for each input vector that a group of taps reads, with the rows and taps that read it. */
function forEachInput(
  plan: TilePlan,
  { run, input }: Tile,
  taps: readonly number[],
  columnOffset: number,
  visit: (from: Memory, readers: readonly (readonly [row: number, tap: number])[]) => void,
): void {
  const readers = new Map<number, [number, number][]>();
  for (let row = 0; row < run.rows; row++) {
    for (const tap of taps) {
      if (!run.reads(row, tap)) continue;
      const offset = inputOffset(plan, row, tap);
      readers.set(offset, [...(readers.get(offset) ?? []), [row, tap]]);
    }
  }
  for (const [offset, list] of readers) visit(at(input, offset + columnOffset), list);
}

function depthwise(k: KernelBuilder, plan: TilePlan, tile: Tile): void {
  const { lanes, registers } = k.machine;
  const { totals } = tile;
  const { size } = plan.window[1];
  // Each input is loaded once for as many taps as there are registers to hold the weights of.
  const group = Math.max(1, registers - totals.length * totals[0].length - 1);
  for (let v = 0; v < totals[0].length; v++) {
    for (let first = 0; first < size; first += group) {
      const taps = range(Math.min(group, size - first)).map((i) => first + i);
      const weights = taps.map((tap) =>
        k.move(at(tile.weights, tap * plan.weights.depthStride + weightOffset(plan, v * lanes))),
      );
      forEachInput(plan, tile, taps, v * lanes * 4, (from, readers) => {
        const x = readers.length > 1 ? k.move(from) : from;
        for (const [row, tap] of readers) multiplyAdd(k, plan, totals[row][v], weights[tap - first], x);
      });
    }
  }
}

function pooling(fn: 'max' | 'sum') {
  return (k: KernelBuilder, plan: TilePlan, tile: Tile): void => {
    for (let v = 0; v < tile.totals[0].length; v++) {
      forEachInput(plan, tile, range(plan.window[1].size), v * k.machine.lanes * 4, (from, readers) => {
        const x = k.move(from);
        for (const [row] of readers) accumulate(k, fn, plan.dtype, tile.totals[row][v], x);
      });
    }
  };
}

export const cores: Record<Core, (k: KernelBuilder, plan: TilePlan, tile: Tile) => void> = {
  contract,
  depthwise,
  max: pooling('max'),
  sum: pooling('sum'),
};
