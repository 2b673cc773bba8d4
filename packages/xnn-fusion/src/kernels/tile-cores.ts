// The *cores* of the tile kernel: the inner loops that add one line of the window to a tile's accumulators.
// `tile-kernel.ts` has the code around them.
import { bytesOf } from '@heddle/types';
import { areNumbers, type Dim, isSize, plus, times } from '../graph/dim.js';
import { range } from '../graph/shape.js';
import type { IrOperand, Machine, MemoryRef, Register } from '../ir/instructions.js';
import { at, type KernelBuilder, splatAt } from '../ir/kernel-builder.js';
import { sweep, walk } from '../ir/loops.js';
import { accumulate } from './elementwise.js';
import { formats, laneOpOf, loadWeights, weightOffset } from './formats.js';
import { addLaneProducts } from './lane-products.js';
import { load } from './lanes.js';
import type { Core, TilePlan } from './plans.js';
import { contractBlocks } from './quantized-cores.js';
import type { Tile, TileRows } from './row-tiles.js';

/** How many of a step's weight vectors a contraction keeps in registers. The rest are read again for each row. */
export function heldWeights({ registers }: Machine, rows: number, vectors: number): number {
  return rows === 1 ? 0 : Math.min(vectors, registers - rows * vectors - 1);
}

function multiplyAdd(k: KernelBuilder, plan: TilePlan, total: Register, input: IrOperand, weights: IrOperand): void {
  const own = formats[plan.weights.packing.format].multiplyAdd;
  if (own) own(k, total, input, weights);
  else if (plan.dtype === 'f32') k.fma(input, weights, total, total);
  else k.binary('iadd', total, k.binary('imul', input, weights), total);
}

/** The distance from `input` to what a tap of a row reads. */
function inputOffset({ window: [, { stride, dilation, before }], input }: TilePlan, row: number, tap: number): Dim {
  return times(input.rowStride, row * stride - before + tap * dilation);
}

const ifReads = ({ ifReads }: TileRows, tap: number, body: () => void): void => (ifReads ? ifReads(tap, body) : body());

function contract(k: KernelBuilder, plan: TilePlan, { run, totals, input, weights, headers, prefetch }: Tile): void {
  const { lanes, foldsSplats } = k.machine;
  const { depth } = plan;
  const taps = plan.window[1];
  const strides = [plan.input.depthStride, plan.weights.depthStride];
  const vectors = totals[0].length;
  const held = heldWeights(k.machine, run.rows, vectors);
  const laneOp = laneOpOf(k.machine, plan.weights.packing.format, plan.dtype);
  const tileSize = (plan.smallTiles.length > 0 ? plan.tile.rows : run.rows) * vectors;
  const unroll = laneOp ? lanes : Math.min(k.machine.unroll, Math.ceil(plan.tripSize / tileSize));

  const innerProduct = (tap: number, length: Dim): void => {
    const rows = range(run.rows).filter((row) => run.reads(row, tap));
    if (rows.length === 0) return;
    // The loop reads all rows at constant offsets from one pointer. If the distance between rows changes, each gets its
    // own.
    const starts = rows.map((row) => k.at(input, inputOffset(plan, row, tap)));
    const first = k.at(weights, times(times(depth, tap), strides[1]));
    const inputs = [...new Set(starts.map(({ base }) => base))];
    // A short product is written out whole: a loop of two or three trips costs more than it saves.
    const width = !areNumbers(strides) ? 1 : !isSize(length) && length < 3 * unroll ? length : unroll;
    const pointerStrides = [strides[1], ...inputs.map(() => strides[0])];
    sweep(k, { total: length, width }, [first.base, ...inputs], pointerStrides, (steps) => {
      const columnAt = (step: number, v: number): IrOperand => {
        const offset = first.offset + (times(strides[1], step) as number) + weightOffset(plan.weights, v * lanes);
        return loadWeights(k, plan.weights, at(first.base, offset), headers, v * lanes);
      };
      const offsetOf = (i: number, step: number): number => starts[i].offset + (times(strides[0], step) as number);
      prefetch(steps as number);
      if (laneOp) {
        return addLaneProducts(k, {
          op: laneOp,
          totals: rows.map((row) => totals[row]),
          steps: steps as number,
          isContiguous: strides[0] === 4,
          inputAt: (i, step) => at(starts[i].base, offsetOf(i, step)),
          columnsAt: columnAt,
        });
      }
      for (let step = 0; step < (steps as number); step++) {
        const columns: IrOperand[] = [];
        for (let v = 0; v < held; v++) columns.push(k.hold(columnAt(step, v)));
        rows.forEach((row, i) => {
          const element = splatAt(starts[i].base, offsetOf(i, step));
          const x = foldsSplats && vectors === 1 && held === 1 ? element : k.move(element);
          for (let v = 0; v < vectors; v++) multiplyAdd(k, plan, totals[row][v], x, (columns[v] ??= columnAt(step, v)));
        });
      }
    });
  };

  const tapStride = times(plan.input.rowStride, taps.dilation);
  // If neighbouring taps read neighbouring memory, all of them make one long inner product.
  if (run.isInner && tapStride === times(depth, strides[0])) innerProduct(0, times(depth, taps.size));
  else if (run.isInner && taps.size > 3)
    walk(k, taps.size, [input, weights], [tapStride, times(depth, strides[1])], () => innerProduct(0, depth));
  else for (let tap = 0; tap < taps.size; tap++) ifReads(run, tap, () => innerProduct(tap, depth));
}

/** Calls `visit` for each input vector that a group of taps reads, with the rows and taps that read it. */
function forEachInput(
  k: KernelBuilder,
  plan: TilePlan,
  { run, input }: Tile,
  taps: readonly number[],
  v: number,
  visit: (loaded: IrOperand, readers: readonly (readonly [row: number, tap: number])[]) => void,
): void {
  const { stride, dilation } = plan.window[1];
  const [{ lanes }, bytes] = [k.machine, bytesOf(plan.operands[0])];
  const readers = new Map<number, [number, number][]>();
  for (let row = 0; row < run.rows; row++) {
    for (const tap of taps) {
      if (!run.reads(row, tap)) continue;
      const position = row * stride + tap * dilation;
      readers.set(position, [...(readers.get(position) ?? []), [row, tap]]);
    }
  }
  // In the order of the input, so that every row sums its taps in order, whatever the tile's size.
  for (const [, list] of [...readers].sort(([a], [b]) => a - b)) {
    const [[row, tap]] = list;
    const from = (): MemoryRef => k.at(input, plus(inputOffset(plan, row, tap), v * lanes * bytes));
    ifReads(run, tap, () => visit(load(k, from(), plan.operands[0], bytes, lanes), list));
  }
}

export const loadInputZero = (
  k: KernelBuilder,
  { inputZero = 0, operands }: TilePlan,
  pointers: readonly Register[],
): IrOperand => load(k, at(pointers[inputZero]), operands[inputZero], 0, 1);

function depthwise(k: KernelBuilder, plan: TilePlan, tile: Tile): void {
  const { lanes, registers } = k.machine;
  const { totals } = tile;
  const { size } = plan.window[1];
  const zero = plan.inputZero === undefined ? undefined : k.hold(loadInputZero(k, plan, tile.pointers));
  // Each input is loaded once for as many taps as there are registers to hold the weights of.
  const group = Math.max(1, registers - totals.length * totals[0].length - (zero ? 3 : 1));
  for (let v = 0; v < totals[0].length; v++) {
    for (let first = 0; first < size; first += group) {
      const taps = range(Math.min(group, size - first)).map((i) => first + i);
      const weights = taps.map((tap) =>
        k.hold(
          loadWeights(
            k,
            plan.weights,
            k.at(tile.weights, plus(times(plan.weights.depthStride, tap), weightOffset(plan.weights, v * lanes))),
            tile.headers,
            v * lanes,
          ),
        ),
      );
      forEachInput(k, plan, tile, taps, v, (loaded, readers) => {
        const x = zero ? k.binary('isub', loaded, zero) : readers.length > 1 ? k.hold(loaded) : loaded;
        for (const [row, tap] of readers) multiplyAdd(k, plan, totals[row][v], x, weights[tap - first]);
      });
    }
  }
}

function pooling(fn: 'max' | 'sum') {
  return (k: KernelBuilder, plan: TilePlan, tile: Tile): void => {
    for (let v = 0; v < tile.totals[0].length; v++) {
      forEachInput(k, plan, tile, range(plan.window[1].size), v, (loaded, readers) => {
        const x = k.hold(loaded);
        for (const [row] of readers) accumulate(k, fn, plan.dtype, tile.totals[row][v], x);
      });
    }
  };
}

export const cores: Record<Core, (k: KernelBuilder, plan: TilePlan, tile: Tile) => void> = {
  contract: (k, plan, tile) => (plan.weights.packing.blocks ? contractBlocks : contract)(k, plan, tile),
  depthwise,
  max: pooling('max'),
  sum: pooling('sum'),
};
