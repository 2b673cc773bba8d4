// Chooses how the right side of a dot or convolution is laid out. The kernel reads it in *panels* of a few columns,
// each from its first row to its last. Constant weights are packed into panels once, when the program is loaded.
// Another right side is packed by a step of each run, or read in place if that would not pay.
import { bytesOf, type DataType, sameList, sizeOf } from '@heddle/types';
import { asAffine, asBlocks, isUniformAlong, packedBlockOf } from '../graph/affine.js';
import { areNumbers, ceilDiv, type Dim, type Dims, nominalOf, productOf, times } from '../graph/dim.js';
import { axesOf, mergeAxes } from '../graph/layout.js';
import { isMap, makeNode, type Node } from '../graph/node.js';
import type { OpOf } from '../graph/ops.js';
import type { FormatName, Packing } from '../graph/packing.js';
import { reshape, swapLast } from '../graph/primitives.js';
import { range } from '../graph/shape.js';
import type { Machine } from '../ir/instructions.js';
import { formats, layOutPanels, type PanelLayout, WORDS } from '../kernels/formats.js';
import type { PackPlan } from '../kernels/plans.js';
import { byteStrides, type PlanContext, readIf } from './expression.js';
import { scratchView, type StridedType, type View } from './steps.js';

/** The columns of a panel. It depends only on the machine, so one packing serves every tile and every size of input. */
const panelWidth = ({ lanes }: Machine): number => (lanes >= 16 ? lanes : 2 * lanes);

export interface Panels {
  /** Its leading axes are the batch axes of what was packed. */
  readonly view: View;
  readonly layout: PanelLayout;
  readonly isPacked: boolean;
}

/** A right side of up to this many bytes is not packed: it stays in the first-level cache whatever its layout. */
const SMALL_BYTES = 32 * 1024;
/** With up to this many rows on the left, the right side is read too few times to repay a copy. */
const FEW_ROWS = 24;

/** Describes a right side that is read in place, without packing, as if it were panels of `panel` columns. */
export const unpackedPanels = (view: View, panel: number, depthStride: Dim): Panels => ({
  view,
  layout: { packing: WORDS, panel, panelStride: panel * 4, headerBytes: 0, depthStride },
  isPacked: false,
});

/**
 * Picks the format of constant weights, which keeps them as narrow as they were given, and the inputs of their `pack`
 * node: the narrow elements, with the depth and the columns as their last axes, and then one input for each `scale` or
 * `zero` header. For a float product, `weights` is the f32 expression that widens the elements. One that is not
 * recognised here is computed and packed as f32.
 * @param input The type of the product's left side.
 */
function choosePacking(weights: Node, batchRank: number, input: DataType): [Packing, Node[]] {
  if (weights.dtype === 'i16') return [{ format: 'i16', headers: [] }, [weights]];
  if (bytesOf(weights.dtype) === 1)
    return [bytesOf(input) === 1 ? { format: 'quads', headers: ['sum'] } : { format: 'pairs', headers: [] }, [weights]];
  if (weights.dtype !== 'f32') return [WORDS, [weights]];

  const blocks = asBlocks(weights);
  if (blocks) {
    const { bits, zero, levels } = blocks.op;
    const headers = (['scale', 'zero'] as const).slice(0, blocks.inputs.length - 1);
    const packed = { bits, block: packedBlockOf(blocks), zero, levels };
    return [{ format: bits <= 4 ? 'blocks4' : 'blocks8', headers, blocks: packed }, blocks.inputs.map(swapLast)];
  }
  const affine = asAffine(weights);
  const headers = (['scale', 'zero'] as const).filter((header) => affine?.[header]);
  const parameters = headers.map((header) => affine?.[header] as Node);
  const depthAxes = range(weights.dims.length - 1).slice(batchRank);
  if (affine && parameters.every((x) => isUniformAlong(x, depthAxes))) {
    // f16, bf16, i8 and u8 each have a format of the same name.
    return [{ format: affine.source.dtype as FormatName, headers }, [affine.view(affine.source), ...parameters]];
  }
  // If a rewrite has folded a scale into the weights, the pack kernel applies it, which saves a pass over them.
  const [unscaled, scale] = weights.inputs;
  const isScaled = isMap(weights, 'mul') && scale.shape.length <= 1 && sameList(unscaled.shape, weights.shape);
  return [WORDS, isScaled ? [unscaled, scale] : [weights]];
}

/** The panels of a right side of this shape, and the shape of their bytes. */
export function panelsFor(packing: Packing, dims: Dims, batchRank: number, machine: Machine): [PanelLayout, Dims] {
  const [depth, columns] = dims.slice(-2) as number[];
  const layout = layOutPanels(packing, panelWidth(machine), productOf(dims.slice(batchRank, -2)) as number, depth);
  return [layout, [...dims.slice(0, batchRank), Math.ceil(columns / layout.panel), layout.panelStride]];
}

interface LeftSide {
  readonly rows: Dim;
  readonly input: DataType;
}

/** Lays out `weights`, of shape [...batch, ...taps, depth, columns]. */
export function packMatrix(
  weights: Node,
  batchRank: number,
  { rows, input }: LeftSide,
  context: PlanContext,
  machine: Machine,
): Panels {
  if (weights.isConstant) {
    const [packing, inputs] = choosePacking(weights, batchRank, input);
    const [layout, dims] = panelsFor(packing, weights.dims, batchRank, machine);
    return {
      view: context.read(makeNode({ kind: 'pack', batchRank, packing }, inputs, 'u8', dims)),
      layout,
      isPacked: true,
    };
  }
  const sizes = [productOf(weights.dims.slice(batchRank, -1)), weights.dims[weights.dims.length - 1]];
  const matrix = reshape(weights, [...weights.dims.slice(0, batchRank), ...sizes]);
  const hasWholeRows = ({ strides }: View): boolean => strides.at(-1) === 1 || sizes[1] === 1;
  const unpacked = (view: View): Panels => unpackedPanels(view, panelWidth(machine), times(view.strides[batchRank], 4));
  // The distance between panels is a constant in the inner loop's code, so a matrix whose size changes is not packed.
  if (!areNumbers(sizes)) return unpacked(readIf(matrix, context, hasWholeRows));

  const source = context.read(matrix);
  if (sizes.includes(0) || (hasWholeRows(source) && (nominalOf(rows) <= FEW_ROWS || sizeOf(sizes) * 4 <= SMALL_BYTES)))
    return unpacked(source);
  const [layout, dims] = panelsFor(WORDS, matrix.dims, batchRank, machine);
  const view = scratchView({ dtype: 'u8', dims });
  const work = planPack(layout, batchRank, source);
  context.add({
    work,
    operands: [source, source, source, view],
    nodes: [matrix],
    flops: 0,
    cycles: productOf(matrix.dims),
  });
  return { view, layout, isPacked: true };
}

/**
 * What the pack kernel reads. If `fields` is set, each byte holds several elements, which the offset and strides count.
 */
export interface PackSource extends StridedType {
  readonly fields?: OpOf<'unpack'>;
}

/**
 * The plan of a pack kernel. `scales` and `zeros` broadcast against `source`, except that their depth axis counts
 * blocks.
 */
export function planPack(
  layout: PanelLayout,
  batchRank: number,
  source: PackSource,
  scales?: StridedType,
  zeros?: StridedType,
): PackPlan {
  const { packing, panel, panelStride } = layout;
  const { stepBytes, stepDepth } = formats[packing.format];
  const rank = source.dims.length;
  const strides = [source, scales, zeros].map((x) => (x ? byteStrides(x, rank) : source.dims.map(() => 0)));
  const { fields } = source;
  const isTogether = stepDepth > 1 && strides[0][rank - 2] === 1 && (fields !== undefined || stepBytes === stepDepth);
  if (fields) strides[0] = strides[0].map((stride) => ((stride as number) * fields.bits) / 8);
  const axes = axesOf(source.dims, strides);
  const {
    size,
    strides: [stride, ...blockStrides],
  } = axes[rank - 2];
  return {
    kind: 'pack',
    format: packing.format,
    headers: packing.headers,
    panel,
    panelStride,
    batch: mergeAxes(axes.slice(0, batchRank)),
    taps: mergeAxes(axes.slice(batchRank, -2)),
    depth: { size, strides: [isTogether ? stepBytes : stride] },
    blocks: { size: packing.blocks ? ceilDiv(size, packing.blocks.block) : 1, strides: [0, ...blockStrides] },
    columns: axes[rank - 1],
    source: source.dtype,
    fields: isTogether ? { highFirst: fields?.highFirst ?? false } : undefined,
    isScaled: packing.format === 'words' && scales !== undefined,
  };
}
