// The table of weight formats: how packed weights are laid out, and how a kernel loads and multiplies them. The pack
// kernel, the tile kernel and the cost model all read it. A format's name is declared in `graph/packing.ts`.
//
// The right side of a product, [depth, columns], is cut into *panels* of a few columns. A panel starts with its
// *headers*, such as the scales: 32 bits for each column, and again for each block if the weights are block-quantised.
// Then come its *depth steps*. In one of those, each column has `stepBytes` bytes, which hold its next `stepDepth`
// weights:
//
//   format   headers       depth step 0                              depth step 1
//   f16                    w[0][0] w[0][1] ... w[0][15]              w[1][0] ...        for a panel of 16 columns
//   quads    sums[0..15]   w[0..3][0] w[0..3][1] ... w[0..3][15]     w[4..7][0] ...
import type { Dim } from '../graph/dim.js';
import type { FormatName, Packing } from '../graph/packing.js';
import type { IrOperand, Machine, MemoryRef, Register } from '../ir/instructions.js';
import { at, type KernelBuilder } from '../ir/kernel-builder.js';
import { convert } from './lanes.js';

type MultiplyAdd = (k: KernelBuilder, total: Register, input: IrOperand, weights: IrOperand) => void;

interface Format {
  /** The bytes that one column has in a depth step. */
  readonly stepBytes: number;
  /** How many weights those bytes hold. */
  readonly stepDepth: number;
  /**
   * Loads one depth step for a vector of columns, with each column in its 32-bit lane. For an input of f32 it gives f32,
   * except in the formats of blocks, whose codes `quantized-cores.ts` takes apart.
   */
  load(k: KernelBuilder, from: MemoryRef): IrOperand;
  /** About how many vector instructions `load` takes. It is 0 if the product can read the weights from memory as they are. */
  loadCost(machine: Machine): number;
  /**
   * How an integer format multiplies. Each lane of its input holds `stepDepth` elements too. Other formats use a plain
   * product.
   */
  readonly multiplyAdd?: MultiplyAdd;
  /** Which bit field of a depth step holds its weight number `depth`. By default the fields are in order. */
  readonly fieldOf?: (depth: number) => number;
}

/** Whether the machine has x86's dot products, and not those by lane. */
export const hasVnni = ({ hasDots, multipliesByLane }: Machine): boolean => hasDots && !multipliesByLane;

const addPairs: MultiplyAdd = (k, total, input, weights) =>
  hasVnni(k.machine)
    ? k.dot('dotPairs', total, weights, input)
    : k.binary('iadd', total, k.binary('maddPairs', k.hold(input), k.hold(weights)), total);

/**
 * Adds the four products of each lane's bytes to `total`. Without VNNI, pairs of products are first summed in 16 bits,
 * so one side must be small enough for that not to saturate.
 */
export function addQuads(k: KernelBuilder, total: Register, unsigned: IrOperand, signed: IrOperand): void {
  if (k.machine.hasDots) return k.dot('dotQuads', total, unsigned, signed);
  const pairs = k.binary('maddBytes', k.hold(unsigned), k.hold(signed));
  const ones = k.lanes(() => 0x10001);
  k.binary('iadd', total, k.binary('maddPairs', pairs, ones), total);
}

const wholeWords = { stepBytes: 4, load: (_: KernelBuilder, from: MemoryRef) => from, loadCost: () => 0 };
const byteAsFloat = (type: 'i8' | 'u8'): Format => ({
  stepBytes: 1,
  stepDepth: 1,
  load: (k, from) => k.unary('toFloat', k.widen(from, type)),
  loadCost: () => 2,
});

export const formats: Record<FormatName, Format> = {
  /** f32 or i32. */
  words: { ...wholeWords, stepDepth: 1 },
  f16: {
    stepBytes: 2,
    stepDepth: 1,
    load: (k, from) => (k.machine.widensF16 ? k.widen(from, 'f16') : convert(k, k.widen(from, 'u16'), 'f16', 'f32')),
    loadCost: ({ widensF16 }) => (widensF16 ? 1 : 9),
  },
  bf16: { stepBytes: 2, stepDepth: 1, load: (k, from) => k.shift('shl', k.widen(from, 'u16'), 16), loadCost: () => 2 },
  i8: byteAsFloat('i8'),
  u8: byteAsFloat('u8'),
  /** For depthwise layers. The upper half of each lane of weights is 0, so what the input has there does not matter. */
  i16: {
    stepBytes: 2,
    stepDepth: 1,
    load: (k, from) => k.widen(from, 'u16'),
    loadCost: () => 1,
    multiplyAdd: addPairs,
  },
  /**
   * Two i8 weights in each lane, for an input of i16. It serves where a product of bytes, which is faster, could
   * saturate.
   */
  pairs: {
    stepBytes: 2,
    stepDepth: 2,
    load: (k, from) => k.widen(from, 'i8x2'),
    loadCost: () => 1,
    multiplyAdd: addPairs,
  },
  /**
   * Four i8 weights in each lane, for an input of u8, or of i8 on arm64. Without dot products the weights must be
   * small.
   */
  quads: { ...wholeWords, stepDepth: 4, multiplyAdd: addQuads },
  /**
   * Eight 4-bit codes in each lane. The first four are the low halves of its bytes, so one mask turns them into four
   * bytes.
   */
  blocks4: { ...wholeWords, stepDepth: 8, fieldOf: (depth) => 2 * (depth % 4) + Math.floor(depth / 4) },
  blocks8: { ...wholeWords, stepDepth: 4 },
};

/** The op by which the machine multiplies weights of this format by a lane of the input, if it has one. */
export function laneOpOf(machine: Machine, format: FormatName, dtype: string): 'fmaLane' | 'dotLane' | undefined {
  if (!machine.multipliesByLane) return undefined;
  return format === 'quads' ? 'dotLane' : dtype === 'f32' ? 'fmaLane' : undefined;
}

export const WORDS: Packing = { format: 'words', headers: [] };

/** The vector instructions that turn one step of a vector into what is multiplied. */
export const decodeCost = ({ format, headers }: Packing, machine: Machine): number =>
  formats[format].loadCost(machine) + headers.filter((header) => header !== 'sum').length;

/** The layout of packed weights. Strides are in bytes. */
export interface PanelLayout {
  readonly packing: Packing;
  /** The columns of a panel. */
  readonly panel: number;
  readonly panelStride: number;
  readonly headerBytes: number;
  /** The distance from one depth step to the next. */
  readonly depthStride: Dim;
}

/**
 * The layout of a right side with `taps` matrices of this depth. Each is padded to a whole depth step, or a whole
 * block.
 */
export function layOutPanels(packing: Packing, panel: number, taps: number, depth: number): PanelLayout {
  const { stepBytes, stepDepth } = formats[packing.format];
  const blocks = packing.blocks ? Math.ceil(depth / packing.blocks.block) : 1;
  const steps = Math.ceil((packing.blocks ? blocks * packing.blocks.block : depth) / stepDepth);
  const [headerBytes, depthStride] = [blocks * blockHeaderBytes({ packing, panel }), panel * stepBytes];
  return { packing, panel, headerBytes, depthStride, panelStride: headerBytes + taps * steps * depthStride };
}

export const blockHeaderBytes = ({ packing, panel }: Pick<PanelLayout, 'packing' | 'panel'>): number =>
  4 * panel * packing.headers.length;

/** The distance from a tile's first weights to those of one of its columns. */
export const weightOffset = ({ packing, panel, panelStride }: PanelLayout, column: number): number =>
  Math.floor(column / panel) * panelStride + (column % panel) * formats[packing.format].stepBytes;

/**
 * Where a header is for the vector of columns that starts at `column`, or `undefined` if the packing lacks that header.
 * `base` points at the current block's headers in the tile's first panel.
 */
export function headerAt(
  layout: PanelLayout,
  base: Register,
  header: Packing['headers'][number],
  column: number,
): MemoryRef | undefined {
  const { packing, panel, panelStride } = layout;
  const index = packing.headers.indexOf(header);
  return index < 0
    ? undefined
    : at(base, Math.floor(column / panel) * panelStride + 4 * (index * panel + (column % panel)));
}

/** One step of a vector of columns, ready to be multiplied, in a format without blocks. */
export function loadWeights(
  k: KernelBuilder,
  layout: PanelLayout,
  from: MemoryRef,
  headers: Register,
  column: number,
): IrOperand {
  const loaded = formats[layout.packing.format].load(k, from);
  if (layout.headerBytes === 0) return loaded;
  const [zero, scale] = [headerAt(layout, headers, 'zero', column), headerAt(layout, headers, 'scale', column)];
  const centred = zero ? k.binary('fsub', loaded, zero) : loaded;
  return scale ? k.binary('fmul', centred, scale) : centred;
}
