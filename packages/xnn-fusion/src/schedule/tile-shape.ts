// The cost model that picks a tile kernel's register tile: how many rows, by how many vectors of columns, it
// accumulates at once. It estimates the cycles of every tile that fits the registers, and takes the cheapest. A size
// that changes counts as its nominal value (`nominalOf`). The choice never changes the order of a sum.
import { sizeOf } from '@heddle/types';
import { type Dim, exactDiv, isSize, nominalOf } from '../graph/dim.js';
import type { Axis } from '../graph/layout.js';
import type { Machine } from '../ir/instructions.js';
import { decodeCost, formats, hasVnni, laneOpOf } from '../kernels/formats.js';
import type { TilePlan } from '../kernels/plans.js';
import { hasPadding } from '../kernels/row-tiles.js';
import { heldWeights } from '../kernels/tile-cores.js';

/** A tile plan before its tile and its items have been chosen. */
export type Untiled<D extends Dim = Dim> = Omit<
  TilePlan<D>,
  'tile' | 'tripSize' | 'smallTiles' | 'item' | 'columnsFirst' | 'stripPrefetch' | 'prefetchesRows' | 'spillTo'
>;

/** Every core that the targets are meant for starts this many loads in a cycle. */
const LOADS_PER_CYCLE = 2;

/** The bytes that a core reads in a cycle from the second-level cache. */
const L2_BANDWIDTH = 32;

/** Data of up to this size is taken to stay in the first-level cache. */
const L1_BYTES = 24 * 1024;

/** Data of up to this size is taken to stay in the second-level cache. */
export const L2_BYTES = 384 * 1024;

const TILE_SETUP_CYCLES = 12;

/** The most rows in a tile. Each row is a stream of input, and the hardware's prefetchers follow only so many. */
const MOST_ROWS = 14;

const MOST_VECTORS = 8;

/**
 * The widest tile for a single row with large or narrow weights. Reading those limits its speed whatever the tile, and
 * narrow tiles divide more evenly among threads.
 */
const MOST_STREAMED_VECTORS = 4;

/** From this many vectors of columns on, wide tiles divide evenly enough, and a machine may take them for their streams. */
const MANY_VECTORS = 96;

/** Rows that are a multiple of this many bytes apart compete for one set of the first-level cache. */
const CACHE_SET_SPAN = 4096;

/** The most rows in a tile whose rows compete so. With 14 of them, a product lost up to a third of its speed. */
const MOST_ALIASED_ROWS = 9;

/** The most rows of a tile when their total changes. */
const MOST_CHANGING_ROWS = 8;

/** From this many rows on, one size of small tile is enough for the rows that whole tiles leave over. */
const MANY_ROWS = 128;

/**
 * A contraction of fewer multiply-adds is *minor*: it would need hundreds of runs to repay compiling its fastest code.
 */
const MINOR_MULTIPLY_ADDS = 3e6;

/** How much slower a minor kernel may be for the sake of less code. */
const NEARLY_AS_FAST = 1.1;

/**
 * The most rows in a tile if the distance between rows changes, since each row then takes a register for its pointer.
 */
const MOST_POINTED_ROWS = 6;

const ROW_UNITS = [24, 12, 8, 6, 4, 3, 2];

/** What the cost model knows of a plan, with a nominal number for each size. */
type Nominal = Pick<
  Untiled<number>,
  'core' | 'dtype' | 'window' | 'depth' | 'outer' | 'lines' | 'rows' | 'columns' | 'terms'
> & {
  readonly panel: number;
  readonly costs: DepthCosts;
  readonly mostRows: number;
  readonly hasChangingRows: boolean;
  /** Whether it takes so little of a run, in a program for changing sizes, that the time to compile it counts. */
  readonly isMinor: boolean;
  /** What the number of rows is always a multiple of, as far as tiles can use that. */
  readonly rowUnit: number;
};

/** What one unit of a plan's depth costs. */
interface DepthCosts {
  /** Bytes of a column's weights. */
  readonly bytes: number;
  /** The instructions that decode one vector of weights. */
  readonly decode: number;
  /** The instructions that add one product to an accumulator. */
  readonly product: number;
  /** Loads, for each row and for each vector. */
  readonly loads: number;
  /** The registers for each accumulator. */
  readonly sums: number;
  /** The registers that decoding and multiplying need beside those. */
  readonly temporaries: number;
  /** Whether each row's input stays in a register, and not each vector's weights. */
  readonly isByLane: boolean;
}

function costsOf({ weights: { packing }, staging, dtype, inputScales }: Untiled, machine: Machine): DepthCosts {
  const plain = {
    bytes: 4,
    decode: 0,
    product: 1,
    loads: 1,
    sums: 1,
    temporaries: 0,
    isByLane: machine.multipliesByLane,
  };
  if (staging) return plain;
  const { stepBytes, stepDepth, multiplyAdd } = formats[packing.format];
  if (packing.blocks) {
    const { block } = packing.blocks;
    const bytes = stepBytes / stepDepth + (4 * packing.headers.length) / block;
    if (inputScales === undefined)
      return { ...plain, bytes, decode: machine.lanes === 16 ? 2 : 4, sums: 2, temporaries: 4 };
    return {
      bytes,
      decode: 3 / 8,
      product: (machine.hasDots ? 1 : 3) / 4 + 3 / block,
      loads: 1 / 4,
      sums: 2,
      temporaries: 4,
      isByLane: machine.multipliesByLane,
    };
  }
  const isByLane = laneOpOf(machine, packing.format, dtype) !== undefined;
  const isFused = isByLane || (multiplyAdd ? hasVnni(machine) : dtype === 'f32');
  const temporaries = Number(packing.format !== 'words' && (isFused || packing.format !== 'quads')) + Number(!isFused);
  return {
    ...plain,
    bytes: stepBytes,
    decode: decodeCost(packing, machine),
    product: multiplyAdd && !isFused ? 1 + stepDepth / 2 : 1,
    temporaries,
    isByLane,
  };
}

export function toNominal(plan: Untiled, machine: Machine): Nominal {
  const axis = ({ size, strides }: Axis): Axis<number> => ({ size: nominalOf(size), strides: strides.map(nominalOf) });
  const [lines, rows, columns, ...outer] = [plan.lines, plan.rows, plan.columns, ...plan.outer].map(axis);
  const hasChangingRows = isSize(plan.rows.size) || isSize(plan.input.rows);
  const isPadded = hasPadding(plan.rows.size, plan.input.rows, plan.window[1]);
  const rowUnit = isPadded ? 1 : (ROW_UNITS.find((unit) => exactDiv(plan.rows.size, unit) !== undefined) ?? 1);
  const mostRows = Math.min(
    plan.core === 'contract' && rows.strides[0] % CACHE_SET_SPAN === 0 ? MOST_ALIASED_ROWS : MOST_ROWS,
    hasChangingRows ? MOST_CHANGING_ROWS : Infinity,
    isSize(plan.input.rowStride) ? MOST_POINTED_ROWS : Infinity,
    rows.size,
  );
  const { multiplyAdd, stepDepth } = formats[plan.weights.packing.format];
  const depth = nominalOf(plan.depth) * (multiplyAdd ? stepDepth : 1);
  const multiplyAdds = sizeOf([...outer, lines, rows, columns, ...plan.window].map(({ size }) => size)) * depth;
  return {
    ...plan,
    depth: nominalOf(plan.depth),
    outer,
    lines,
    rows,
    columns,
    panel: plan.weights.panel,
    costs: costsOf(plan, machine),
    mostRows,
    hasChangingRows,
    isMinor: hasChangingRows && (plan.core !== 'contract' || multiplyAdds < MINOR_MULTIPLY_ADDS),
    rowUnit,
  };
}

export const tapsOf = ({ window: [lines, rows] }: Nominal): number => lines.size * rows.size;

/**
 * The estimated cycles of one tile: the largest of its arithmetic, its loads and its latency, for each unit of depth.
 */
function tileCycles(plan: Nominal, machine: Machine, rows: number, vectors: number, streamsWeights: boolean): number {
  const totals = rows * vectors;
  if (plan.core !== 'contract') {
    const [lines, { size, stride }] = plan.window;
    const loads = (Math.min(rows * size, (rows - 1) * stride + size) + size) * vectors;
    return (
      lines.size *
        (Math.max((totals * size) / machine.pipes, loads / LOADS_PER_CYCLE, size * machine.latency) + loads / 2 + 2) +
      TILE_SETUP_CYCLES
    );
  }
  const held = heldWeights(machine, rows, vectors);
  const { bytes, decode, product, isByLane } = plan.costs;
  const loads = (isByLane ? rows / machine.lanes + vectors : rows + held + (vectors - held) * rows) * plan.costs.loads;
  const streaming = streamsWeights ? (vectors * machine.lanes * bytes) / L2_BANDWIDTH : 0;
  // The last two terms are there because loads never hide entirely behind arithmetic. They also break ties for squarer
  // tiles.
  const step =
    Math.max(
      (totals * product + vectors * decode) / machine.pipes,
      loads / LOADS_PER_CYCLE,
      machine.latency * plan.costs.loads,
      streaming,
    ) +
    loads / 16 +
    streaming / 8;
  return step * tapsOf(plan) * plan.depth + TILE_SETUP_CYCLES;
}

/** The sum of `cost` over the pieces of `total` that are `size` long, and the rest. */
function sumOverPieces(total: number, size: number, cost: (length: number) => number): number {
  return Math.floor(total / size) * cost(size) + (total % size > 0 ? cost(total % size) : 0);
}

/**
 * The heights of the tiles that take the rows that whole tiles leave over. Each adds code, so there are as few as will
 * do.
 */
export function smallTilesFor({ isMinor, rowUnit, rows: { size } }: Nominal, rows: number): number[] {
  const least = [8, 7, 6, 5, 4, 3, 2, 1].find((unit) => rows % unit === 0 && rowUnit % unit === 0) as number;
  const sizes = !isMinor && size < MANY_ROWS ? [4 * least, 2 * least, least] : [least];
  return sizes.filter((count) => count < rows);
}

/**
 * The expected cost of a changing number of rows: that of the nominal number, plus what the small tiles waste on
 * average.
 */
function meanOverTiles(plan: Nominal, rows: number, cost: (length: number) => number): number {
  const tiles = [rows, ...smallTilesFor(plan, rows)];
  const waste = (count: number): number => cost(count) - (count * cost(rows)) / rows;
  const wastes = tiles.slice(1).map((count, i) => (waste(count) * (Math.ceil(tiles[i] / count) - 1)) / 2);
  return wastes.reduce((sum, each) => sum + each, (plan.rows.size / rows) * cost(rows));
}

export interface TileChoice {
  readonly rows: number;
  readonly vectors: number;
  /** The estimated cycles for one line of the output. */
  readonly cycles: number;
}

export function chooseTile(plan: Nominal, machine: Machine, allVectors: number, weightBytes: number): TileChoice {
  const { lanes, registers } = machine;
  const isContraction = plan.core === 'contract';
  const spare = isContraction ? 0 : Math.min(plan.window[1].size, 5) + 1;
  const { sums, temporaries, isByLane } = plan.costs;
  const panelVectors = plan.panel / lanes;

  const isStreamed = plan.rows.size === 1 && (weightBytes > L2_BYTES || plan.costs.bytes !== 4);
  // Block-quantised weights, with two sums for each vector, would run short of registers.
  const wantsStreams = machine.likesManyStreams && sums === 1 && allVectors >= MANY_VECTORS;
  const mostVectors = isStreamed && !wantsStreams ? MOST_STREAMED_VECTORS : MOST_VECTORS;

  const choices: TileChoice[] = [];
  for (let vectors = 1; vectors <= Math.min(allVectors, mostVectors); vectors++) {
    if (vectors % panelVectors !== 0 && vectors !== allVectors) continue;
    for (let rows = 1; rows <= plan.mostRows; rows++) {
      const operands = !isContraction ? spare : Math.max(isByLane ? rows + 1 : vectors, 3);
      const reserved = (rows === 1 && sums === 1 ? 2 : operands) + temporaries;
      if (rows * vectors * sums + reserved > registers && choices.length > 0) break;
      const across = (r: number): number =>
        sumOverPieces(allVectors, vectors, (v) => tileCycles(plan, machine, r, v, weightBytes > L1_BYTES));
      const cycles = plan.hasChangingRows
        ? meanOverTiles(plan, rows, across)
        : sumOverPieces(plan.rows.size, rows, across);
      choices.push({ rows, vectors, cycles });
    }
  }
  const best = choices.reduce((a, b) => (b.cycles < a.cycles ? b : a));
  if (!plan.isMinor) return best;
  const codeOf = ({ rows, vectors }: TileChoice): number => rows * (vectors + (allVectors % vectors));
  return choices.reduce((a, b) => (b.cycles <= best.cycles * NEARLY_AS_FAST && codeOf(b) < codeOf(a) ? b : a), best);
}
