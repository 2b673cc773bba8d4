// Runs a program's steps. This module is all that a worker imports.
import { currentTask, getThreadPool, type Loop, participantIndex, type Pool, task } from '@heddle/tasking';
import { HeddleError } from '@heddle/types';
import { arrayOf, bytesOf } from '../graph/dtype.js';
import { computeOp, indexOutOfRange } from '../interpreter/ops.js';
import { asStrided, copyStrided } from '../interpreter/strided.js';
import { clientOf, type HeapClient } from './heap-client.js';
import { frameLayout, type InterpretedStep, type KernelStep, type Program } from './program.js';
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
const [IS_WASM, CODE, ARGS, PROGRAM, STEP, NOTICE_WORDS] = [0, 1, 2, 3, 4, 5];

/** The body of the parallel loop. */
export function runItems(begin: number, end: number, memory: WebAssembly.Memory, notice: Uint32Array): void {
  const client = clientOf(memory);
  const isTraced = domain.isTraced('items') && participantIndex() > 0;
  const step = isTraced ? client.programAt(notice[PROGRAM]).steps[notice[STEP]] : undefined;
  const scope = step && domain.scope('items', { label: step.name, detail: step.origins });
  client.caller(notice[IS_WASM] ? 'wasm' : 'native')(notice[CODE], notice[ARGS], begin, end);
  scope?.end();
}

/** Each thread that drives keeps one loop for all the kernels of a heap. */
const crews = new WeakMap<HeapClient, { pool: Pool; loop: Loop; notice: Uint32Array }>();

function crewOf(client: HeapClient, pool: Pool): { loop: Loop; notice: Uint32Array } {
  let crew = crews.get(client);
  if (crew?.pool !== pool) {
    const notice = new Uint32Array(new SharedArrayBuffer(4 * NOTICE_WORDS));
    const loop = pool.loopSync(task(MODULE, 'runItems', runItems), [client.memory, notice]);
    crews.set(client, (crew = { pool, loop, notice }));
  }
  return crew;
}

function interpret({ buffer, words }: HeapClient, { op, types }: InterpretedStep, args: number): void {
  const operands = types.map((type, i) => {
    const bytes = bytesOf(type.dtype);
    const data = new (arrayOf(type.dtype))(buffer, 0, buffer.byteLength / bytes);
    return { ...type, data, offset: words[args / 4 + i] / bytes };
  });
  const output = operands[operands.length - 1];
  copyStrided(output, asStrided(computeOp(op, operands.slice(0, -1), output)));
}

function runKernel(
  client: HeapClient,
  run: Run,
  step: KernelStep,
  index: number,
  args: number,
  pool: Pool | undefined,
): void {
  const { words } = client;
  const fault = run.frame / 4;
  if (step.canFault) {
    words[args / 4 + step.operands.length / 2] = run.frame;
    words[fault + 2] = 0;
  }
  if (run.threads > 1 && step.items > step.grain) {
    const { loop, notice } = crewOf(client, pool ?? getThreadPool());
    notice[IS_WASM] = +(run.program.engine === 'wasm');
    notice[CODE] = step.code;
    notice[ARGS] = args;
    notice[PROGRAM] = run.address;
    notice[STEP] = index;
    loop.runSync(step.items, { threads: run.threads, grain: step.grain });
  } else {
    client.caller(run.program.engine)(step.code, args, 0, step.items);
  }
  if (step.canFault && words[fault + 2] !== 0) {
    throw indexOutOfRange(new BigInt64Array(client.buffer, run.frame, 1)[0], words[fault + 2] - 1);
  }
}

export function abortError(name: string, signal: AbortSignal): HeddleError {
  return new HeddleError('ABORTED', `The run of ${name} was aborted.`, { cause: signal.reason });
}

/** Runs every step on this thread, with the help of `pool`, or else of the default pool. */
export function drive(client: HeapClient, run: Run, pool?: Pool): void {
  const { program, frame, signal } = run;
  const { words } = client;
  const layout = frameLayout(program);
  const slots = (frame + layout.slots) / 4;
  const args = frame + layout.args;
  const isTraced = domain.isTraced('kernel');
  const whole = domain.isTraced('run') ? domain.scope('run', { label: program.name }) : undefined;
  let scope;
  try {
    for (let index = 0; index < program.steps.length; index++) {
      if (signal?.aborted) throw abortError(program.name, signal);
      const step = program.steps[index];
      const { operands } = step;
      for (let i = 0, word = args / 4; i < operands.length; i += 2)
        words[word++] = words[slots + operands[i]] + operands[i + 1];
      if (isTraced)
        scope = domain.scope('kernel', {
          label: step.name,
          detail: step.origins,
          attributes: [step.flops, step.bytes],
        });
      if (step.kind === 'kernel') runKernel(client, run, step, index, args, pool);
      else interpret(client, step, args);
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
