// Runs one step from JavaScript. On a native target, most steps are left to the native runner instead.
import type { Pool } from '@heddle/tasking';
import { bytesOf } from '@heddle/types';
import { computeOp } from '../interpreter/ops.js';
import { asStrided, copyStrided } from '../interpreter/strided.js';
import { startChain } from './chain.js';
import { HeapClient } from './heap-client.js';
import { runInParallel } from './pool-loop.js';
import {
  type ChainStep,
  frameArguments,
  type InterpretedStep,
  type KernelStep,
  type LoopStep,
  type ProgramStep,
  setArgument,
  type SignedQuantity,
  slotOffset,
} from './program.js';
import { readQuantity, type Run } from './run.js';

function interpret(client: HeapClient, { program, frame }: Run, { op, types, values }: InterpretedStep): void {
  const args = frame + frameArguments(program);
  const signed = (x: SignedQuantity): number =>
    typeof x === 'number' ? x : readQuantity(client, program, frame, x[0]);
  const operands = types.map(({ dtype, shape, strides }, i) => ({
    dtype,
    shape: shape.map(signed),
    data: client.arrayOf(dtype),
    offset: client.words[args / 4 + 2 * i] / bytesOf(dtype),
    strides: strides.map(signed),
  }));
  const output = operands[operands.length - 1];
  const sized = values ? ({ kind: 'sizes', values: values.map(signed) } as const) : op;
  copyStrided(output, asStrided(computeOp(sized, operands.slice(0, -1), output)));
}

function setOperands(client: HeapClient, { program, frame }: Run, { operands }: ProgramStep): void {
  const { words, doubles } = client;
  const slots = (frame + slotOffset(0)) / 8;
  const args = frame + frameArguments(program);
  for (let i = 0; i < operands.length; i += 2)
    setArgument(
      words,
      args,
      i / 2,
      doubles[slots + operands[i]] + readQuantity(client, program, frame, operands[i + 1]),
    );
}

/** Writes a step's arguments, or empties a chain's windows. It gives the most threads that may share its items. */
export function setUpItems(client: HeapClient, run: Run, step: KernelStep | ChainStep): number {
  const { program, frame, threads } = run;
  if (step.kind === 'chain') {
    startChain(client, (frame + slotOffset(0)) / 8, step);
    return Math.min(threads, step.threads);
  }
  setOperands(client, run, step);
  const { words } = client;
  const { operands, sizes, faultsAs, workspaces } = step;
  const args = frame + frameArguments(program);
  let position = operands.length / 2;
  if (faultsAs) setArgument(words, args, position++, frame);
  for (let i = 0; i < sizes.length; i++)
    setArgument(words, args, position++, readQuantity(client, program, frame, sizes[i]));
  return workspaces > 0 ? Math.min(threads, workspaces) : threads;
}

/**
 * Runs the start or the end of a loop: resets or raises the count of trips, and gives the position of the next step.
 */
function followLoop(client: HeapClient, { program, frame }: Run, step: LoopStep, index: number): number {
  const { words } = client;
  const args = (frame + frameArguments(program)) / 4;
  const counter = words[args] / 4;
  words[counter] = step.kind === 'loop' ? 0 : words[counter] + 1;
  const isAllowed = step.operands.length === 2 || client.arrayOf('bool')[words[args + 2]] !== 0;
  const goesOn = isAllowed && words[counter] < readQuantity(client, program, frame, step.limit);
  return (goesOn ? Math.min : Math.max)(index, step.partner) + 1;
}

/** Runs the step at `index`, and gives the position of the next. */
export function runStep(client: HeapClient, run: Run, index: number, pool: Pool | undefined): number {
  const step = run.program.steps[index];
  if (step.kind === 'kernel' || step.kind === 'chain') {
    runInParallel(client, run, index, setUpItems(client, run, step), pool);
    return index + 1;
  }
  setOperands(client, run, step);
  if (step.kind !== 'interpreted') return followLoop(client, run, step, index);
  interpret(client, run, step);
  return index + 1;
}
