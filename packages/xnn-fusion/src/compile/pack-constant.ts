// Packs constant weights. Each is packed only once, so a kernel made for its sizes would take longer to compile than to
// run. All sizes are arguments instead, and a few kernels serve a whole model.
import { sizeOf } from '@heddle/types';
import { behindViews } from '../graph/affine.js';
import { type Dim, symbol } from '../graph/dim.js';
import { type Axis, isDense } from '../graph/layout.js';
import { is, type Node } from '../graph/node.js';
import type { Packing } from '../graph/packing.js';
import type { PackPlan } from '../kernels/plans.js';
import { getHeap } from '../runtime/heap.js';
import { type PackSource, panelsFor, planPack } from '../schedule/pack.js';
import { byteOffsetOf } from '../schedule/steps.js';
import type { Target } from '../targets/targets.js';
import { type KernelCall, runKernel, type Sharing } from './fold.js';

/** The target whose kernels pack weights, and the threads that they may use. */
export interface Packer extends Sharing {
  readonly target: Target;
}

interface Source {
  /** The constant to read, and the byte to start at. */
  readonly base: Node;
  readonly start: number;
  readonly strided: PackSource;
}

function locate(node: Node): Source {
  const { base, layout } = behindViews(node);
  const strided = { dtype: node.dtype, dims: node.dims, ...layout };
  return { base, start: byteOffsetOf(strided) as number, strided };
}

/**
 * Like `locate`. But 4-bit codes that come two to a byte along the depth are read from those bytes, without being
 * unpacked.
 */
function locateCodes(node: Node, { format }: Packing): Source {
  const plain = locate(node);
  const { base, strided } = plain;
  const [depthStride, columnStride] = strided.strides as number[];
  if (format !== 'blocks4' || !is(base, 'unpack') || base.op.bits !== 4) return plain;
  if (depthStride !== 1 || columnStride % 2 !== 0 || plain.start % 2 !== 0) return plain;
  const bytes = locate(base.inputs[0]);
  const from = isDense(bytes.strided.dims, bytes.strided.strides) ? bytes : { base: base.inputs[0], start: 0 };
  return { base: from.base, start: from.start + plain.start / 2, strided: { ...strided, fields: base.op } };
}

/** The same plan with symbols for its sizes, and their values. */
function generalise(plan: PackPlan): Pick<KernelCall, 'plan' | 'symbols'> {
  const symbols: number[] = [];
  const free = (x: Dim): Dim => symbol(symbols.push(x as number) - 1);
  const freeAxis = ({ size, strides }: Axis): Axis => ({ size: free(size), strides: strides.map(free) });
  // A small stride along the columns stays a number, because it decides which load instruction the kernel uses.
  const strides = plan.columns.strides.map((stride) =>
    (stride as number) >= 0 && (stride as number) <= 4 ? stride : free(stride),
  );
  const [batch, taps, [depth, blocks]] = [plan.batch, plan.taps, [plan.depth, plan.blocks]].map((axes) =>
    axes.map(freeAxis),
  );
  const columns = { size: free(plan.columns.size), strides };
  return { plan: { ...plan, batch, taps, depth, blocks, columns, panelStride: free(plan.panelStride) }, symbols };
}

/** @param stage Gives the address of a constant's elements. */
export function* packConstant(
  { op: { batchRank, packing }, inputs: [codes, ...parameters], shape }: Node<'pack'>,
  address: number,
  stage: (node: Node) => Generator<void, number>,
  { target, ...sharing }: Packer,
): Generator<void, void> {
  // With a depth of 0 the panels hold only headers. The one header that is then read is the sum of the weights, which
  // is 0.
  if (sizeOf(codes.shape) === 0) return void getHeap().bytes(address, sizeOf(shape)).fill(0);
  const given = parameters.map(locate);
  const hasZerosAlone = packing.headers[0] === 'zero';
  const sources = [locateCodes(codes, packing), ...(hasZerosAlone ? [undefined, given[0]] : [given[0], given[1]])];
  const addresses: number[] = [];
  for (const source of sources) addresses.push(source ? (yield* stage(source.base)) + source.start : 0);
  const [layout] = panelsFor(packing, codes.dims, batchRank, target.machine);
  const plan = planPack(layout, batchRank, (sources[0] as Source).strided, sources[1]?.strided, sources[2]?.strided);
  yield* runKernel({ ...generalise(plan), addresses: [...addresses, address], cycles: sizeOf(shape), sharing }, target);
}
