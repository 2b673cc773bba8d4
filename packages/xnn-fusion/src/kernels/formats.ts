// How packed weights lie, and how a kernel multiplies by them. The packer, the kernels and the cost model all read this.
//
// A right side is cut into panels of a few columns. A panel starts with its headers, each of which is 32 bits for every
// column, block by block. Then come the steps: a few bytes for every column, with its next one or more weights.
import type { Dim } from '../graph/dim.js';
import type { FormatName, Packing } from '../graph/packing.js';
import type { IrOperand, Machine, MemoryRef, Register } from '../ir/instructions.js';
import { at, type KernelBuilder } from '../ir/kernel-builder.js';
import { convert } from './lanes.js';

type MultiplyAdd = (k: KernelBuilder, total: Register, input: IrOperand, weights: IrOperand) => void;

interface Format {
  /** The bytes of one column in a step, and the weights that they hold. */
  readonly stepBytes: number;
  readonly stepDepth: number;
  /** Loads one step of a vector of columns. */
  load(k: KernelBuilder, from: MemoryRef): IrOperand;
  /** The vector instructions that this takes beside the load. */
  loadCost(machine: Machine): number;
  /** Set for the integer formats, whose input has a step's elements in each lane too. */
  readonly multiplyAdd?: MultiplyAdd;
  /** Which of a step's fields holds the weight at this depth, if not the one of that number. */
  readonly fieldOf?: (depth: number) => number;
}

/** Whether the machine has x86's dot products, and not those by lane. */
export const hasVnni = ({ hasDots, multipliesByLane }: Machine): boolean => hasDots && !multipliesByLane;

const addPairs: MultiplyAdd = (k, total, input, weights) =>
  hasVnni(k.machine)
    ? k.dot('dotPairs', total, weights, input)
    : k.binary('iadd', total, k.binary('maddPairs', k.hold(input), k.hold(weights)), total);

/** Without VNNI, two products at a time are summed in 16 bits. So either side must be small enough for that. */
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
  /** For depthwise layers. The upper half of a lane is 0, so the input's counts for nothing. */
  i16: {
    stepBytes: 2,
    stepDepth: 1,
    load: (k, from) => k.widen(from, 'u16'),
    loadCost: () => 1,
    multiplyAdd: addPairs,
  },
  /** i8, by an input of i16. Products of bytes would be faster without VNNI too, but those saturate. */
  pairs: {
    stepBytes: 2,
    stepDepth: 2,
    load: (k, from) => k.widen(from, 'i8x2'),
    loadCost: () => 1,
    multiplyAdd: addPairs,
  },
  /** i8, by an input of u8, or of i8 for `dotLane`. Without dot products it takes only small weights. */
  quads: { ...wholeWords, stepDepth: 4, multiplyAdd: addQuads },
  /** The low halves of a word's bytes are its first four codes, so that one mask makes them a quad. */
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

/** Where things lie in packed weights, in bytes. */
export interface PanelLayout {
  readonly packing: Packing;
  /** The columns of a panel. */
  readonly panel: number;
  readonly panelStride: number;
  readonly headerBytes: number;
  /** From step to step. */
  readonly depthStride: Dim;
}

/** The depth of each tap is filled up to a whole step, or a whole block. */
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

/** One header of a vector of columns, if there is such a one. `base` is at the block's headers in the tile's first panel. */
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
