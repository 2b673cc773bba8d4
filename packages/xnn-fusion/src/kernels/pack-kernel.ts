// Packs the right side of a product into panels, as `formats.ts` describes them. An item writes one panel, in order.
import { bytesOf, type DataType } from '@heddle/types';
import { ceilDiv, type Dims, times } from '../graph/dim.js';
import type { Axis } from '../graph/layout.js';
import { range } from '../graph/shape.js';
import type { IrOperand, MemoryRef, Register } from '../ir/instructions.js';
import { at, bits, KernelBuilder } from '../ir/kernel-builder.js';
import { advance, locateItem, repeat, scaleAll, seek, stripLength, walk } from '../ir/loops.js';
import { formats } from './formats.js';
import { laneOffsets, lanesFrom, load, store, wrap } from './lanes.js';
import type { PackPlan } from './plans.js';

export const packGrid = ({ batch, columns, panel }: PackPlan): Dims => [
  ...batch.map(({ size }) => size),
  ceilDiv(columns.size, panel),
];

// Positions among the kernel's operands.
const SOURCE = 0;
const SCALES = 1;
const ZEROS = 2;
const RESULT = 3;

/** One vector of a panel's columns. */
interface Columns {
  /** Pointers to its first column in the source, the scales and the zeros. */
  readonly pointers: readonly Register[];
  /** A mask of the lanes that are past the matrix's last column. */
  readonly isSpare: Register;
  /** The elements at a pointer, of one of those operands. Spare lanes hold anything. */
  read(operand: number, from: MemoryRef, dtype: DataType): IrOperand;
}

function locateColumns(
  k: KernelBuilder,
  { columns, fields, source }: PackPlan,
  starts: readonly Register[],
  width: Register,
  first: number,
): Columns {
  const pointers = starts.map((start) => k.set(start));
  // A vector that lies wholly past the last column reads that column, and is then cleared like any other spare lane.
  seek(k, pointers, columns.strides, k.atMost(k.add(width, -1), first));
  const count = k.add(width, -first);
  const stride = columns.strides[SOURCE];
  const offsets = !fields && stride === bytesOf(source) ? undefined : k.hold(laneOffsets(k, stride, count));
  return {
    pointers,
    isSpare: k.hold(lanesFrom(k, count)),
    read: (operand, from, dtype) =>
      operand === SOURCE && offsets ? k.gather(from, offsets) : load(k, from, dtype, columns.strides[operand], count),
  };
}

/**
 * Packs one depth step of a vector of columns. `left` is the depth that remains. The weights are added to `sum`, if
 * given.
 */
function packStep(
  k: KernelBuilder,
  plan: PackPlan,
  { pointers: [start], read }: Columns,
  left: Register,
  sum?: Register,
): IrOperand {
  const { stepBytes, stepDepth, fieldOf = (depth: number) => depth, multiplyAdd } = formats[plan.format];
  if (stepDepth === 1) return read(SOURCE, at(start), plan.source);
  const width = (8 * stepBytes) / stepDepth;
  const together = plan.fields && k.hold(read(SOURCE, at(start), 'i32'));
  const word = k.move(0);
  for (let depth = 0; depth < stepDepth; depth++) {
    k.when(left, 'ge', depth + 1, () => {
      let code = together
        ? k.shift('shr', together, width * (plan.fields?.highFirst ? depth ^ 1 : depth))
        : read(SOURCE, k.at(start, times(plan.depth.strides[SOURCE], depth)), plan.source);
      // The integer formats hold signed weights, so 128 is taken from u8 ones. `rewrite/integer-rules.ts` makes up for
      // that.
      if (multiplyAdd && plan.source === 'u8') code = k.binary('xor', code, bits(0x80));
      if (sum) k.binary('iadd', sum, wrap(k, code, 'i8'), sum);
      k.binary('or', word, k.shift('shl', k.binary('and', code, bits(2 ** width - 1)), width * fieldOf(depth)), word);
    });
  }
  return word;
}

export function emitPackKernel(k: KernelBuilder, plan: PackPlan): void {
  const { batch, columns, panel, headers } = plan;
  const { lanes } = k.machine;
  const { stepBytes, stepDepth } = formats[plan.format];
  const starts = [SOURCE, SCALES, ZEROS].map((operand) => k.argument(operand));
  const position = locateItem(k, packGrid(plan));
  batch.forEach(({ strides }, axis) => seek(k, starts, strides, position[axis]));
  seek(k, starts, scaleAll(columns.strides, panel), position[batch.length]);
  const to = k.add(k.argument(RESULT), k.scale(k.item(), plan.panelStride));
  const width = k.set(stripLength(k, position[batch.length], panel, columns.size));
  const vectors = range(panel / lanes).map((v) => locateColumns(k, plan, starts, width, v * lanes));
  /** Writes one row of the panel, with `bytes` for each column. */
  const write = (row: Register, bytes: number, valueOf: (vector: Columns, v: number) => IrOperand): void => {
    const dtype = bytes === 4 ? 'i32' : bytes === 2 ? 'u16' : 'u8';
    vectors.forEach((vector, v) =>
      store(k, at(row, bytes * lanes * v), k.select(vector.isSpare, 0, valueOf(vector, v)), dtype, bytes, lanes),
    );
    k.add(row, bytes * panel, row);
  };

  const sums = headers.includes('sum') ? { row: k.set(to), totals: vectors.map(() => k.move(0)) } : undefined;
  if (sums) k.add(to, 4 * panel, to);
  else if (headers.length > 0) {
    repeat(k, plan.blocks.size, () => {
      for (const operand of headers.map((header) => (header === 'scale' ? SCALES : ZEROS))) {
        write(to, 4, ({ pointers, read }) => read(operand, at(pointers[operand]), 'f32'));
      }
      for (const { pointers } of vectors) advance(k, pointers, plan.blocks.strides);
    });
  }

  const scales = vectors.map(
    ({ pointers, read }) => plan.isScaled && k.hold(read(SCALES, at(pointers[SCALES]), 'f32')),
  );
  const sources = vectors.map(({ pointers }) => pointers[SOURCE]);
  const stepStrides = sources.map(() => times(plan.depth.strides[SOURCE], plan.fields ? 1 : stepDepth));
  const packTaps = ([axis, ...inner]: readonly Axis[]): void => {
    if (axis)
      return walk(
        k,
        axis.size,
        sources,
        sources.map(() => axis.strides[SOURCE]),
        () => packTaps(inner),
      );
    const left = k.set(plan.depth.size);
    walk(k, ceilDiv(plan.depth.size, stepDepth), sources, stepStrides, () => {
      write(to, stepBytes, (vector, v) => {
        const [step, scale] = [packStep(k, plan, vector, left, sums?.totals[v]), scales[v]];
        return scale ? k.binary('fmul', step, scale) : step;
      });
      k.add(left, -stepDepth, left);
    });
  };
  packTaps(plan.taps);
  if (sums) write(sums.row, 4, (_, v) => sums.totals[v]);
}
