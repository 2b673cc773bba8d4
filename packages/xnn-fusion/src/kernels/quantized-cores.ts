// The inner loops of a tile kernel for block-quantised weights: codes of a few bits, with a scale for each block of
// them along the depth. `floatRow` takes one row of f32, `integerRows` takes an input that has been quantised to i8,
// and `widenPanel` stages weights for many rows of f32.
import type { BlockQuantization } from '../graph/packing.js';
import { range } from '../graph/shape.js';
import type { IrOperand, MemoryRef, Register } from '../ir/instructions.js';
import { at, bits, floatBits, KernelBuilder, splatAt } from '../ir/kernel-builder.js';
import { advance, repeat, sweep } from '../ir/loops.js';
import {
  addQuads,
  blockHeaderBytes,
  formats,
  headerAt,
  loadWeights,
  type PanelLayout,
  weightOffset,
} from './formats.js';
import { addLaneProducts } from './lane-products.js';
import { store } from './lanes.js';
import type { TilePlan } from './plans.js';
import type { Tile } from './row-tiles.js';

/** The most steps of a block that are written out in one trip of its loop. */
const UNROLLED_STEPS = 4;

const blocksOf = ({ packing }: PanelLayout): BlockQuantization => packing.blocks as BlockQuantization;

/** The entries of a table of 16 that the low 4 bits of each lane pick. */
function lookUp(k: KernelBuilder, indices: Register, table: readonly number[]): Register {
  const { lanes, hasPermute } = k.machine;
  const pick = (first: number, count: number): Register => {
    if (count > lanes) {
      const isHigh = k.binary('igt', k.binary('and', indices, bits(count / 2)), bits(0));
      return k.select(isHigh, pick(first + count / 2, count / 2), pick(first, count / 2));
    }
    const part = k.lanes((lane) => floatBits(table[first + lane]));
    if (hasPermute) return k.binary('permute', indices, part);
    const bytes = k.binary('imul', k.binary('and', indices, bits(3)), bits(0x04040404));
    return k.binary('shuffle', part, k.binary('iadd', bytes, bits(0x03020100)));
  };
  return pick(0, 16);
}

/** The lowest bit of the code at one depth of a step. */
function placeOf({ packing }: PanelLayout, depth: number): number {
  const { stepDepth, fieldOf } = formats[packing.format];
  return (32 / stepDepth) * (fieldOf?.(depth) ?? depth);
}

/** Whether codes are decoded by a table. With 16 lanes, one instruction then masks, converts and subtracts. */
const looksUp = ({ machine }: KernelBuilder, layout: PanelLayout): boolean =>
  blocksOf(layout).levels !== undefined || (layout.packing.format === 'blocks4' && machine.lanes === 16);

/** The weights at one depth of a step, less their zeros and before their scales. */
function decode(
  k: KernelBuilder,
  layout: PanelLayout,
  word: Register,
  depth: number,
  zeros: MemoryRef | undefined,
): IrOperand {
  const { bits: used, zero, levels } = blocksOf(layout);
  const shift = placeOf(layout, depth);
  const shifted = shift > 0 ? k.shift('shr', word, shift) : word;
  const fixedZero = zeros ? 0 : zero;
  if (looksUp(k, layout)) {
    const level = lookUp(
      k,
      shifted,
      range(16).map((code) => (levels?.[code] ?? code % 2 ** used) - fixedZero),
    );
    return zeros ? k.binary('fsub', level, zeros) : level;
  }
  const level = k.unary('toFloat', k.binary('and', shifted, bits(2 ** used - 1)));
  return zeros || zero !== 0 ? k.binary('fsub', level, zeros ?? zero) : level;
}

interface BlockWalk {
  readonly depth: number;
  /** Pointers to the first block's headers and to its first depth step. These and `along` hold anything afterwards. */
  readonly headers: Register;
  readonly steps: Register;
  /** Pointers that move with the depth, each with its stride. */
  readonly along: readonly (readonly [Register, number])[];
}

/**
 * Loops over the blocks. `body` writes the code for one, and is called again if the last is shorter. It calls
 * `forSteps` with the work for one depth step, which is `offset` bytes past `steps` and covers `count` weights from
 * number `first`.
 */
function walkBlocks(
  k: KernelBuilder,
  layout: PanelLayout,
  { depth, headers, steps, along }: BlockWalk,
  body: (forSteps: (work: (offset: number, first: number, count: number) => void) => void) => void,
): void {
  const { stepDepth } = formats[layout.packing.format];
  const { block } = blocksOf(layout);
  const stepStride = layout.depthStride as number;
  const pointers = [steps, ...along.map(([pointer]) => pointer)];
  const strides = [stepStride, ...along.map(([, stride]) => stride * stepDepth)];
  const oneBlock = (length: number): void => {
    body((work) => {
      const run = (count: number): void => {
        for (let first = 0; first < count; first += stepDepth)
          work((first / stepDepth) * stepStride, first, Math.min(stepDepth, count - first));
        advance(k, pointers, strides, Math.ceil(count / stepDepth));
      };
      const trip = UNROLLED_STEPS * stepDepth;
      repeat(k, Math.floor(length / trip), () => run(trip));
      run(length % trip);
    });
    k.add(headers, blockHeaderBytes(layout), headers);
  };
  repeat(k, Math.floor(depth / block), () => oneBlock(block));
  if (depth % block > 0) oneBlock(depth % block);
}

/**
 * One row of f32 by block-quantised weights. Each block's products are summed apart, so its scale is applied only once.
 *
 * Unless a table decodes the codes, each is only masked, and not shifted down. That leaves it 2^place times too large,
 * so the input is scaled down instead, once for all columns. The zero point is taken off at the end, times the sum of
 * the inputs.
 */
function floatRow(k: KernelBuilder, plan: TilePlan, tile: Tile): void {
  const [layout, [totals], { lanes }] = [plan.weights, tile.totals, k.machine];
  const [input, steps, headers] = [tile.input, tile.weights, tile.headers].map((pointer) => k.set(pointer));
  const stride = plan.input.depthStride as number;
  const { bits: used, zero } = blocksOf(layout);
  const zerosOf = (v: number): MemoryRef | undefined => headerAt(layout, headers, 'zero', v * lanes);
  walkBlocks(k, layout, { depth: plan.depth as number, headers, steps, along: [[input, stride]] }, (forSteps) => {
    const sums = totals.map(() => k.move(0));
    const negatedInputs = looksUp(k, layout) ? undefined : k.move(0);
    forSteps((offset, first, count) => {
      tile.prefetch(count);
      const words = sums.map((_, v) => k.move(at(steps, offset + weightOffset(layout, v * lanes))));
      for (let depth = 0; depth < count; depth++) {
        const x = k.move(splatAt(input, (first + depth) * stride));
        if (!negatedInputs) {
          sums.forEach((sum, v) => k.fma(x, decode(k, layout, words[v], depth, zerosOf(v)), sum, sum));
          continue;
        }
        k.binary('fsub', negatedInputs, x, negatedInputs);
        const place = placeOf(layout, depth);
        // The top code must be shifted down after all, because `toFloat` would take its highest bit for a sign.
        const isLast = place + used === 32;
        const factor = isLast || place === 0 ? x : k.binary('fmul', x, 2 ** -place);
        sums.forEach((sum, v) => {
          const code = isLast
            ? k.shift('shr', words[v], place)
            : k.binary('and', words[v], bits((2 ** used - 1) << place));
          k.fma(factor, k.unary('toFloat', code), sum, sum);
        });
      }
    });
    sums.forEach((sum, v) => {
      const centred = negatedInputs ? k.fma(negatedInputs, zerosOf(v) ?? zero, sum) : sum;
      k.fma(centred, headerAt(layout, headers, 'scale', v * lanes) as MemoryRef, totals[v], totals[v]);
    });
  });
}

/** One block's integer sums, by row and vector, and where its factors lie. */
interface BlockSums {
  readonly sums: readonly (readonly Register[])[];
  inputScale(row: number): MemoryRef;
  inputOffset(row: number): MemoryRef;
  header(name: 'scale' | 'zero', vector: number): MemoryRef | undefined;
}

/** total += (sum * inputScale + inputOffset * zero) * scale */
function scaleBySplat(k: KernelBuilder, totals: Tile['totals'], block: BlockSums): void {
  block.sums.forEach((row, i) => {
    const [scale, offset] = [block.inputScale(i), block.inputOffset(i)].map((x) => k.move(splatAt(x.base, x.offset)));
    row.forEach((sum, v) => {
      const zeros = block.header('zero', v);
      const centred = k.fma(k.unary('toFloat', sum), scale, zeros ? k.binary('fmul', offset, zeros) : offset);
      k.fma(centred, block.header('scale', v) as MemoryRef, totals[i][v], totals[i][v]);
    });
  });
}

/** The same as two products by lane, which need no splat and no copy of the offset. */
function scaleByLane(k: KernelBuilder, totals: Tile['totals'], block: BlockSums): void {
  totals[0].forEach((_, v) => {
    const [scales, zeros] = [k.move(block.header('scale', v) as MemoryRef), block.header('zero', v)];
    const scaledZeros = zeros ? k.binary('fmul', scales, zeros) : scales;
    totals.forEach((row, i) => {
      const scaled = k.binary('fmul', k.unary('toFloat', block.sums[i][v]), scales);
      k.addByLane('fmaLane', row[v], scaled, k.move(block.inputScale(i)), 0);
      k.addByLane('fmaLane', row[v], scaledZeros, k.move(block.inputOffset(i)), 0);
    });
  });
}

/**
 * Rows of i8 by block-quantised weights. The input is quantised in the same blocks, each with a scale and with an
 * offset that makes up for the weights' zero point. Without VNNI the codes must have 7 bits at most.
 */
function integerRows(k: KernelBuilder, plan: TilePlan, { totals, pointers, prefetch, ...tile }: Tile): void {
  const [layout, { lanes }] = [plan.weights, k.machine];
  const operand = plan.inputScales as number;
  const [input, steps, headers, scales, offsets] = [
    tile.input,
    tile.weights,
    tile.headers,
    pointers[operand],
    pointers[operand + 1],
  ].map((pointer) => k.set(pointer));
  const rowOffset = (of: number, row: number): number => (plan.rows.strides[of] as number) * row;
  const { block, bits: used } = blocksOf(layout);
  const bitsOfCodes = bits((2 ** used - 1) * 0x01010101);
  const mask = k.machine.multipliesByLane ? k.move(bitsOfCodes) : bitsOfCodes;
  const codesOf = (word: Register, quad: number): Register =>
    used === 8 ? word : k.binary('and', quad > 0 ? k.shift('shr', word, 4) : word, mask);
  const depth = Math.ceil((plan.depth as number) / block) * block;
  walkBlocks(k, layout, { depth, headers, steps, along: [[input, 1]] }, (forSteps) => {
    const sums = totals.map((row) => row.map(() => k.move(0)));
    forSteps((offset, first, count) => {
      prefetch(count);
      const words = sums[0].map((_, v) => k.move(at(steps, offset + weightOffset(layout, v * lanes))));
      if (k.machine.multipliesByLane) {
        return addLaneProducts(k, {
          op: 'dotLane',
          totals: sums,
          steps: count / 4,
          isContiguous: true,
          inputAt: (row) => at(input, rowOffset(0, row) + first),
          columnsAt: (quad, v) => codesOf(words[v], quad),
        });
      }
      for (let quad = 0; quad < count / 4; quad++) {
        const codes = words.map((word) => codesOf(word, quad));
        sums.forEach((row, i) => {
          const x = k.move(splatAt(input, rowOffset(0, i) + first + 4 * quad));
          row.forEach((sum, v) => addQuads(k, sum, codes[v], x));
        });
      }
    });
    (k.machine.multipliesByLane ? scaleByLane : scaleBySplat)(k, totals, {
      sums,
      inputScale: (row) => at(scales, rowOffset(operand, row)),
      inputOffset: (row) => at(offsets, rowOffset(operand + 1, row)),
      header: (name, v) => headerAt(layout, headers, name, v * lanes),
    });
    advance(k, [scales, offsets], [4, 4]);
  });
}

/**
 * The core for block-quantised weights. A float input has one row here, because a plan with more rows stages its
 * weights.
 */
export const contractBlocks = (k: KernelBuilder, plan: TilePlan, tile: Tile): void =>
  (plan.inputScales === undefined ? floatRow : integerRows)(k, plan, tile);

/** Widens one panel of a matrix to f32. `from` and `to` are left anywhere. */
export function widenPanel(k: KernelBuilder, layout: PanelLayout, depth: number, from: Register, to: Register): void {
  const { lanes } = k.machine;
  const { panel } = layout;
  const columns = range(panel / lanes).map((v) => v * lanes);
  const steps = k.add(from, layout.headerBytes);
  const put = (row: number, column: number, x: IrOperand): void =>
    store(k, at(to, 4 * (row * panel + column)), x, 'f32', 4, lanes);
  if (!layout.packing.blocks) {
    const stride = layout.depthStride as number;
    return sweep(k, { total: depth, width: UNROLLED_STEPS }, [steps, to], [stride, 4 * panel], (count) => {
      for (let row = 0; row < (count as number); row++) {
        for (const column of columns)
          put(
            row,
            column,
            loadWeights(k, layout, at(steps, row * stride + weightOffset(layout, column)), from, column),
          );
      }
    });
  }
  walkBlocks(k, layout, { depth, headers: from, steps, along: [[to, 4 * panel]] }, (forSteps) => {
    const scales = columns.map((column) => k.move(headerAt(layout, from, 'scale', column) as MemoryRef));
    forSteps((offset, first, count) =>
      columns.forEach((column, v) => {
        const [word, zeros] = [
          k.move(at(steps, offset + weightOffset(layout, column))),
          headerAt(layout, from, 'zero', column),
        ];
        for (let i = 0; i < count; i++)
          put(first + i, column, k.binary('fmul', decode(k, layout, word, i, zeros), scales[v]));
      }),
    );
  });
}
