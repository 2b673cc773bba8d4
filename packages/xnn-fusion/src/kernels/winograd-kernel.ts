// One of Winograd's transforms (`graph/winograd.ts`). An item is one Winograd block. For each vector of channels, it
// applies one matrix across the block and another down it, and puts the results through the epilogue.
import { range } from '../graph/shape.js';
import { extentOf, type Matrix, matrixOf, type Side } from '../graph/winograd.js';
import type { IrOperand, Register } from '../ir/instructions.js';
import { at, bits, type Int, type KernelBuilder } from '../ir/kernel-builder.js';
import { locateItem, pickRun, seek, sweep } from '../ir/loops.js';
import { ExpressionEmitter, type Site } from './expression.js';
import type { WinogradLoop, WinogradPlan } from './plans.js';

/** Neighbouring Winograd blocks that share their code, because the same positions of them fall inside the image. */
interface BlockRun {
  /** The number of the block after its last. */
  end: number;
  readonly sources: readonly number[];
  readonly targets: readonly number[];
}

export const winogradGrid = ({ batch, loops }: WinogradPlan): number[] => [
  batch.size,
  ...loops.map(({ size }) => size),
];

function blockRuns({ size, source, target }: WinogradLoop, matrix: Matrix): BlockRun[] {
  const between = ([first, end]: readonly number[]): number[] => range(end).slice(first);
  const runs: BlockRun[] = [];
  for (let block = 0, last = ''; block < size; block++) {
    const extents = [extentOf(source, block, matrix[0].length), extentOf(target, block, matrix.length)];
    if (extents.join() !== last) runs.push({ end: 0, sources: between(extents[0]), targets: between(extents[1]) });
    runs[runs.length - 1].end = block + 1;
    last = extents.join();
  }
  return runs;
}

/** The sum of the values at these positions, each times its factor in `row`. */
function weightedSum(
  k: KernelBuilder,
  row: readonly number[],
  positions: readonly number[],
  values: readonly IrOperand[],
): IrOperand {
  const terms = positions
    .map((position, i) => ({ factor: row[position], value: values[i] }))
    .filter(({ factor }) => factor !== 0);
  // Starting from a factor of 1 saves a multiplication.
  const [first, ...others] = terms.sort((a, b) => Number(b.factor === 1) - Number(a.factor === 1));
  let sum = !first ? bits(0) : first.factor === 1 ? first.value : k.binary('fmul', first.value, first.factor);
  for (const { factor, value } of others) {
    if (Math.abs(factor) === 1) sum = k.binary(factor > 0 ? 'fadd' : 'fsub', sum, value);
    else sum = k.fma(value, factor, sum);
  }
  return sum;
}

export function emitWinogradKernel(k: KernelBuilder, plan: WinogradPlan): void {
  const { stage, batch, loops, channels } = plan;
  const [down, across] = loops;
  const [downMatrix, acrossMatrix] = loops.map(({ axis }) => matrixOf(stage, axis));
  const expression = new ExpressionEmitter(k, plan, channels.strides);
  const coreTerm = plan.terms.findIndex((term) => term.kind === 'core');
  const pointers = plan.operands.map((_, operand) => k.argument(operand));
  const position = locateItem(k, winogradGrid(plan));
  [batch, down, across].forEach(({ strides }, i) => seek(k, pointers, strides, position[i]));

  /**
   * Whether a line of a block is inside the image for every block. Any other line is tested at run time: separate code
   * for the top and the bottom of the image would make the kernel up to three times as long.
   */
  const isAlways = (side: Side, line: number): boolean =>
    line >= side.before && (down.size - 1) * side.step - side.before + line < side.size;
  const ifLineExists = (side: Side, line: number, body: () => void): void => {
    if (isAlways(side, line)) body();
    else if (down.size > 1)
      k.when(k.add(k.scale(position[1] as Register, side.step), line - side.before), 'below', side.size, body);
  };
  const lines = range(downMatrix[0].length);

  const transform = ({ sources, targets }: BlockRun, count: Int): void => {
    const siteAt = (line: number, row: number): Site => ({
      address: (operand) => at(pointers[operand], line * down.positions[operand] + row * across.positions[operand]),
      count,
      values: [],
    });
    const transformLine = (line: number): IrOperand[] => {
      const values = sources.map((row) =>
        k.hold(expression.load(siteAt(line - down.source.before, row - across.source.before), 0)),
      );
      return targets.map((row) => weightedSum(k, acrossMatrix[row], sources, values));
    };
    const halfway = lines.map((line) => {
      if (isAlways(down.source, line)) return transformLine(line);
      const results = targets.map(() => k.move(0));
      ifLineExists(down.source, line, () => transformLine(line).forEach((value, i) => k.move(value, results[i])));
      return results;
    });
    targets.forEach((row, i) => {
      // Most of `halfway` has been spilled to the stack. Copying a value reloads it once, and not once for each use.
      const values = halfway.map((results) => (targets.length > 1 ? k.move(results[i]) : results[i]));
      downMatrix.forEach((factors, line) =>
        ifLineExists(down.target, line, () => {
          const site = siteAt(line, row);
          site.values[coreTerm] = weightedSum(k, factors, lines, values);
          expression.store(site, plan.stores);
        }),
      );
    });
  };

  pickRun(k, position[2], blockRuns(across, acrossMatrix), (run) =>
    sweep(k, { total: channels.size, width: k.machine.lanes }, pointers, channels.strides, (count) =>
      transform(run, count),
    ),
  );
}
