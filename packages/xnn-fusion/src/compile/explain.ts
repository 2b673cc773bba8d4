import { bytesOf } from '@heddle/types';
import { type Dim, productOf, sumOf, times, valueOf } from '../graph/dim.js';
import { bytesIn } from '../graph/shape.js';
import type { Step, View } from '../schedule/steps.js';
import { type Compiled, packedBytes } from './compile.js';
import { nameStep, originsOf } from './names.js';

/** One step of a compiled function. */
export interface KernelReport {
  /** Its op, fused functions, type, shape, tile and instruction set, as a profile shows it. */
  readonly name: string;
  /** The names given with `g.name()` to what it computes. */
  readonly origins: string;
  /** Whether it runs in JavaScript. */
  readonly interpreted: boolean;
  readonly flops: number;
  /** The bytes of its operands. */
  readonly bytes: number;
  /** The ranges of the scratch block that it reads or writes. */
  readonly scratch: readonly { readonly offset: number; readonly bytes: number }[];
}

/** What a function was compiled to, and the memory that it will take. It prints as a table. */
export interface Explanation {
  readonly target: string;
  readonly kernels: readonly KernelReport[];
  /** Packed weights, which are held from the first run on, and shared with other shapes. */
  readonly weightBytes: number;
  /** Intermediate tensors, which are held during a run. */
  readonly scratchBytes: number;
  toString(): string;
}

/** The bytes that a step moves if it touches each distinct element of its operands once. */
export function trafficOf({ work, operands }: Step): Dim {
  if (work.kind === 'gather' || work.kind === 'scatter') return times(bytesIn(operands[2]), 2);
  const distinct = ({ dtype, dims, strides }: View): Dim =>
    times(productOf(dims.filter((_, axis) => strides[axis] !== 0)), bytesOf(dtype));
  return sumOf([...new Set(operands)].map(distinct));
}

function describe({ name, origins, scratch }: KernelReport, i: number): string {
  const ranges = scratch.map(({ offset, bytes }) => `${offset}..${offset + bytes}`).join(' ');
  return `${String(i + 1).padStart(4)}  ${name}${ranges && `  scratch ${ranges}`}${origins && `  (${origins})`}`;
}

/**
 * This is not inside `explain`, because its closure would then keep the whole graph alive for as long as the result.
 */
function report(
  name: string,
  target: string,
  kernels: KernelReport[],
  weightBytes: number,
  scratchBytes: number,
): Explanation {
  const summary = `${name}: ${kernels.length} kernel(s), ${weightBytes} bytes of packed weights, ${scratchBytes} bytes of scratch`;
  return { target, kernels, weightBytes, scratchBytes, toString: () => [summary, ...kernels.map(describe)].join('\n') };
}

/** Describes a compiled graph, with its sizes worked out for these values of the symbols. */
export function explain(compiled: Compiled, symbols: readonly number[]): Explanation {
  const value = (size: Dim): number => valueOf(size, symbols);
  const { name, target, steps, arena } = compiled;
  const kernels = steps.map((step) => ({
    name: nameStep(step, target.machine, value),
    origins: originsOf(step),
    interpreted: step.work.kind === 'interpret',
    flops: value(step.flops),
    bytes: value(trafficOf(step)),
    scratch: [...new Set(step.operands.map((view) => view.buffer))]
      .filter((buffer) => buffer.kind === 'scratch')
      .map((buffer) => ({ offset: value(arena.offsets.get(buffer) as Dim), bytes: value(buffer.bytes) })),
  }));
  return report(name, target.machine.name, kernels, packedBytes(compiled), value(arena.bytes));
}
