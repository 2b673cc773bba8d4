// The cost model that picks a tile kernel's register tile, loop order and item size. Sizes that change count as
// their nominal values. None of these choices changes the order of a sum.
import { Lru, sizeOf } from '@heddle/types';
import { type Dim, exactDiv, growingWith, isSize, nominalOf } from '../graph/dim.js';
import type { Axis } from '../graph/layout.js';
import type { Machine } from '../ir/instructions.js';
import { decodeCost, formats, hasVnni, laneOpOf } from '../kernels/formats.js';
import type { TilePlan } from '../kernels/plans.js';
import { hasPadding } from '../kernels/row-tiles.js';
import { heldWeights } from '../kernels/tile-cores.js';
import { countWeightAxes } from '../kernels/tile-kernel.js';
import { costOfTerms } from './expression.js';
import type { Panels } from './pack.js';

export type Untiled<D extends Dim = Dim> = Omit<
  TilePlan<D>,
  'tile' | 'tripSize' | 'smallTiles' | 'item' | 'columnsFirst' | 'prefetchesRows'
>;
export type Tiling = Pick<TilePlan, 'tile' | 'tripSize' | 'smallTiles' | 'item' | 'columnsFirst' | 'prefetchesRows'>;

/** Every core that the targets are meant for starts this many loads in a cycle. */
const LOADS_PER_CYCLE = 2;
/** Bytes in a cycle from the second-level cache, and the sizes of data that stay in the first two levels. */
const L2_BANDWIDTH = 32;
/** The same from the last-level cache or from memory. */
const DISTANT_BANDWIDTH = 8;
const L1_BYTES = 24 * 1024;
const L2_BYTES = 384 * 1024;
const TILE_SETUP_CYCLES = 12;
const ITEM_CYCLES = 2048;
/** An item widens its weights afresh, which this many rows make up for. */
const STAGED_ITEM_ROWS = 256;
/** More rows than this are more input streams than the prefetchers follow. */
const MOST_ROWS = 14;
const MOST_VECTORS = 8;
/** One row waits for its weights whatever its tile, and narrow tiles divide more evenly among threads. */
const MOST_STREAMED_VECTORS = 4;
/** Rows a multiple of this apart share a set of the first-level cache. With 14 of them, a product lost up to a third. */
const CACHE_SET_SPAN = 4096;
const MOST_ALIASED_ROWS = 9;
/** An input that is read again and again, and is this large, comes from far enough away to be worth prefetching. */
const DISTANT_BYTES = 2 * 2 ** 20;

/** The most rows of a tile when their total changes. */
const MOST_CHANGING_ROWS = 8;
/** With this many rows, what whole tiles leave is too little to repay the code of a second small tile. */
const MANY_ROWS = 128;
/** A contraction with fewer multiply-adds than this would need hundreds of runs to repay its fastest code. */
const MINOR_MULTIPLY_ADDS = 3e6;
/** How much slower a minor kernel may be for the sake of less code. */
const NEARLY_AS_FAST = 1.1;
/** Multiply-adds in a trip of the inner loop: enough to hide the loop's own instructions, and nearly enough. */
const TRIP_SIZE = { fast: 40, short: 8 };
/** Each row needs a pointer of its own if the distance between rows changes. */
const MOST_POINTED_ROWS = 6;

const ROW_UNITS = [24, 12, 8, 6, 4, 3, 2];

type Nominal = Pick<
  Untiled<number>,
  'core' | 'dtype' | 'window' | 'depth' | 'outer' | 'lines' | 'rows' | 'columns' | 'terms'
> & {
  readonly panel: number;
  readonly costs: StepCosts;
  readonly mostRows: number;
  readonly hasChangingRows: boolean;
  /** Whether it takes so little of a run, in a program for changing sizes, that the time to compile it counts. */
  readonly isMinor: boolean;
  /** What the number of rows is always a multiple of, as far as tiles can use that. */
  readonly rowUnit: number;
};

/** What one unit of a plan's depth takes. */
interface StepCosts {
  /** Bytes of a column's weights. */
  readonly bytes: number;
  /** Instructions for each vector of weights, and for each accumulator. */
  readonly decode: number;
  readonly product: number;
  /** Loads, for each row and for each vector. */
  readonly loads: number;
  /** Registers for each accumulator, and beside those. */
  readonly sums: number;
  readonly temporaries: number;
  /** Whether each row's input stays in a register, and not each vector's weights. */
  readonly isByLane: boolean;
}

function costsOf({ weights: { packing }, staging, dtype, inputScales }: Untiled, machine: Machine): StepCosts {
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

function toNominal(plan: Untiled, machine: Machine): Nominal {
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

const tapsOf = ({ window: [lines, rows] }: Nominal): number => lines.size * rows.size;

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
  // Loads never hide quite entirely behind arithmetic, which also settles ties in favour of squarer tiles.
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

/** Each takes as long to compile as its share of the rows, so there are as few as will do. */
function smallTilesFor({ isMinor, rowUnit, rows: { size } }: Nominal, rows: number): number[] {
  const least = [8, 7, 6, 5, 4, 3, 2, 1].find((unit) => rows % unit === 0 && rowUnit % unit === 0) as number;
  const sizes = !isMinor && size < MANY_ROWS ? [4 * least, 2 * least, least] : [least];
  return sizes.filter((count) => count < rows);
}

/** The cost of a number of rows near the nominal one, on average. */
function meanOverTiles(plan: Nominal, rows: number, cost: (length: number) => number): number {
  const tiles = [rows, ...smallTilesFor(plan, rows)];
  const waste = (count: number): number => cost(count) - (count * cost(rows)) / rows;
  const wastes = tiles.slice(1).map((count, i) => (waste(count) * (Math.ceil(tiles[i] / count) - 1)) / 2);
  return wastes.reduce((sum, each) => sum + each, (plan.rows.size / rows) * cost(rows));
}

const CACHED_TILES = 1024;
const chosenTiles = new Lru<string, TileChoice>(CACHED_TILES);

interface TileChoice {
  readonly rows: number;
  readonly vectors: number;
  /** For one line of the output. */
  readonly cycles: number;
}

function chooseTile(plan: Nominal, machine: Machine, allVectors: number, weightBytes: number): TileChoice {
  const { lanes, registers } = machine;
  const isContraction = plan.core === 'contract';
  const spare = isContraction ? 0 : Math.min(plan.window[1].size, 5) + 1;
  const { sums, temporaries, isByLane } = plan.costs;
  const panelVectors = plan.panel / lanes;

  const mostVectors =
    plan.rows.size === 1 && (weightBytes > L2_BYTES || plan.costs.bytes !== 4) ? MOST_STREAMED_VECTORS : MOST_VECTORS;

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
  // Weights that outgrow the cache are read once, while the input is read again for each block of them. So are weights
  // that few rows share, which is also how those divide among threads.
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
