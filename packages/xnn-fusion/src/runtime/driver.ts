// Runs a program's steps. This module is all that a worker imports.
import { currentTask, getThreadPool, type Loop, participantIndex, type Pool, task } from '@heddle/tasking';
import { HeddleError } from '@heddle/types';
import { threadId } from 'node:worker_threads';
import { arrayOf, bytesOf } from '../graph/dtype.js';
import { computeOp, indexOutOfRange } from '../interpreter/ops.js';
import { asStrided, copyStrided } from '../interpreter/strided.js';
import { runBands, startChain } from './chain.js';
import { clientOf, type HeapClient } from './heap-client.js';
import { loadSystem, type System } from './linux.js';
import { meet } from './loading-gate.js';
import {
  type ChainStep,
  type Engine,
  FRAME_SLOTS,
  frameArguments,
  type InterpretedStep,
  type KernelStep,
  type Program,
  type ProgramStep,
  setArgument,
} from './program.js';
import { domain } from './tracing.js';

/** This module, which the build also ships under the same name beside the package's entry. */
const MODULE = new URL('./driver.js', import.meta.url);

/** One run of a program, whose frame has its slots filled in. */
export interface Run {
  readonly program: Program;
  /** Where the program's JSON lies. */
  readonly address: number;
  readonly frame: number;
  readonly threads: number;
  readonly signal?: AbortSignal;
}

// The words of a driver's notice, which tells its helpers what the current loop runs. The driver writes it before it
// starts the loop and leaves it until the loop has ended, so the loop's own synchronisation is all that it needs.
const [PROGRAM, STEP, FRAME, CPU, DRIVER, NOTICE_WORDS] = [0, 1, 2, 3, 4, 5];

const currentCpu = ({ engine }: Program): number => (engine === 'native' ? (loadSystem() as System).currentCpu() : -1);

/** With more threads than CPUs, sharing one cannot be helped, so a thread moves only this often. */
const MOVE_EVERY_MS = 10;
let movedAt = -Infinity;

/**
 * Linux tends to wake a thread on the CPU of the one that woke it. The two then take turns there, and were seen to stay
 * so for most of a second while another CPU idled.
 */
function avoidCpu(program: Program, cpu: number): void {
  if (currentCpu(program) !== cpu || performance.now() - movedAt < MOVE_EVERY_MS) return;
  movedAt = performance.now();
  (loadSystem() as System).leaveCpu(cpu);
}

function runPart(
  client: HeapClient,
  program: Program,
  step: ProgramStep,
  frame: number,
  thread: number,
  begin: number,
  end: number,
): void {
  const call = client.caller(program.engine);
  if (step.kind === 'kernel') call(step.code, frame + frameArguments(program), begin, end);
  else if (step.kind === 'chain') runBands(client.words, (frame + FRAME_SLOTS) / 4, step, call, thread, begin, end);
}

/** The body of the parallel loop. */
export function runItems(begin: number, end: number, memory: WebAssembly.Memory, notice: Uint32Array): void {
  const client = clientOf(memory);
  const program = client.programAt(notice[PROGRAM]);
  const step = program.steps[notice[STEP]];
  const thread = participantIndex();
  // The first call loads koffi, which must be behind the gate.
  client.caller(program.engine);
  if (thread > 0) avoidCpu(program, notice[CPU]);
  else if (notice[DRIVER] !== threadId) {
    // Every thread would take the first thread's windows.
    throw new HeddleError(
      'FAILED_PRECONDITION',
      'The pool is from an incompatible version of @heddle/tasking. Leave it out, or install one version.',
    );
  }
  runPart(client, program, step, notice[FRAME], thread, begin, end);
}

/** Names a helper's part after the step. The driver's part is the step's own `kernel` call. */
runItems.describe = (memory: WebAssembly.Memory, notice: Uint32Array) => {
  if (participantIndex() === 0) return undefined;
  const { name, origins } = clientOf(memory).programAt(notice[PROGRAM]).steps[notice[STEP]];
  return { label: name, detail: origins };
};

/** Each thread that drives keeps one loop for all the kernels of a heap. */
const crews = new WeakMap<HeapClient, { pool: Pool; loop: Loop; notice: Uint32Array }>();

function crewOf(client: HeapClient, pool: Pool): { loop: Loop; notice: Uint32Array } {
  let crew = crews.get(client);
  if (crew?.pool !== pool) {
    const notice = new Uint32Array(new SharedArrayBuffer(4 * NOTICE_WORDS));
    notice[DRIVER] = threadId;
    const loop = pool.loopSync(task(MODULE, 'runItems', runItems), [client.memory, notice]);
    crews.set(client, (crew = { pool, loop, notice }));
  }
  return crew;
}

function interpret({ buffer, words }: HeapClient, { op, types }: InterpretedStep, args: number): void {
  const operands = types.map((type, i) => {
    const bytes = bytesOf(type.dtype);
    const data = new (arrayOf(type.dtype))(buffer, 0, buffer.byteLength / bytes);
    return { ...type, data, offset: words[args / 4 + 2 * i] / bytes };
  });
  const output = operands[operands.length - 1];
  copyStrided(output, asStrided(computeOp(op, operands.slice(0, -1), output)));
}

/** Runs a step's items, on as many threads as they are worth. */
function shareOut(client: HeapClient, run: Run, index: number, threads: number, pool: Pool | undefined): void {
  const step = run.program.steps[index] as KernelStep | ChainStep;
  if (threads === 1 || step.items <= step.grain) return runPart(client, run.program, step, run.frame, 0, 0, step.items);
  const { loop, notice } = crewOf(client, pool ?? getThreadPool());
  notice[PROGRAM] = run.address;
  notice[STEP] = index;
  notice[CPU] = currentCpu(run.program);
  notice[FRAME] = run.frame;
  loop.runSync(step.items, { threads, grain: step.grain });
}

function runStep(client: HeapClient, run: Run, index: number, pool: Pool | undefined): void {
  const { program, frame, threads } = run;
  const { words } = client;
  const step = program.steps[index];
  const slots = (frame + FRAME_SLOTS) / 4;
  if (step.kind === 'chain') {
    startChain(words, slots, step);
    return shareOut(client, run, index, Math.min(threads, step.threads), pool);
  }
  const { operands } = step;
  const args = frame + frameArguments(program);
  for (let i = 0; i < operands.length; i += 2)
    setArgument(words, args, i / 2, words[slots + operands[i]] + operands[i + 1]);
  if (step.kind === 'interpreted') return interpret(client, step, args);
  if (!step.canFault) return shareOut(client, run, index, threads, pool);

  const sizePlusOne = frame / 4 + 2;
  words[sizePlusOne] = 0;
  setArgument(words, args, operands.length / 2, frame);
  shareOut(client, run, index, threads, pool);
  if (words[sizePlusOne] !== 0)
    throw indexOutOfRange(new BigInt64Array(client.buffer, frame, 1)[0], words[sizePlusOne] - 1);
}

export function abortError(name: string, signal: AbortSignal): HeddleError {
  return new HeddleError('ABORTED', `The run of ${name} was aborted.`, { cause: signal.reason });
}

/** Runs every step on this thread, with the help of `pool`, or else of the default pool. */
export function drive(client: HeapClient, run: Run, pool?: Pool): void {
  const { program, signal } = run;
  const isTraced = domain.isTraced('kernel');
  const whole = domain.isTraced('run') ? domain.scope('run', { label: program.name }) : undefined;
  let scope;
  try {
    for (let index = 0; index < program.steps.length; index++) {
      if (signal?.aborted) throw abortError(program.name, signal);
      if (isTraced) {
        const { name, origins, flops, bytes } = program.steps[index];
        scope = domain.scope('kernel', { label: name, detail: origins, attributes: [flops, bytes] });
      }
      runStep(client, run, index, pool);
      scope?.end();
    }
  } catch (error) {
    scope?.fail(error);
    whole?.fail(error);
    throw error;
  }
  whole?.end();
}

/** The task that drives an asynchronous run. */
export function driveTask(
  memory: WebAssembly.Memory,
  address: number,
  frame: number,
  threads: number,
  isAbortable: boolean,
): void {
  const client = clientOf(memory);
  const context = currentTask();
  const signal = isAbortable ? context?.signal : undefined;
  drive(client, { program: client.programAt(address), address, frame, threads, signal }, context?.pool);
}

export const driveTaskHandle = task(MODULE, 'driveTask', driveTask);

/** Has a worker load what its first run would have to wait for. */
export function warmUpTask(memory: WebAssembly.Memory, engine: Engine): void {
  clientOf(memory).caller(engine);
}

export const warmUpTaskHandle = task(MODULE, 'warmUpTask', warmUpTask);

/** A loop body with one item for each of `threads`. Each waits for the others, so that none takes a second. */
export function loadEverywhere(
  _begin: number,
  _end: number,
  memory: WebAssembly.Memory,
  arrived: Int32Array,
  threads: number,
): void {
  clientOf(memory).caller('native');
  meet(arrived, threads);
}

export const loadEverywhereHandle = task(MODULE, 'loadEverywhere', loadEverywhere);
