// Shares work among the workers of a thread pool. The *driver*, which is the thread that goes through a program's
// steps, keeps one parallel loop of `@heddle/tasking` and runs it again and again. Each time, the loop does one of two
// jobs: the items of one step, or a time slice of the native runner, in which the threads share many steps without
// JavaScript.
import { threadId } from 'node:worker_threads';
import { getThreadPool, type Loop, participantIndex, type Pool, task } from '@heddle/tasking';
import { HeddleError } from '@heddle/types';
import { markHelperActive, moveLateHelpers, PLACEMENT_WORDS, publishDriverCpu } from './cpu-placement.js';
import { HELP_ADDRESS, LEAD_ADDRESS } from './fixed-addresses.js';
import { clientOf, HeapClient } from './heap-client.js';
import { DRIVER_MODULE } from './module-urls.js';
import { type ChainStep, frameArguments, frameControl, type KernelStep } from './program.js';
import { grainOf, runPart } from './run-part.js';
import { readQuantity, type Run } from './run.js';
import { Control, RANGE_BYTES } from './step-table.js';

// These index the words of the *job*, which tells the helpers what the loop is to run. The driver writes the job before
// it starts the loop and does not touch it until the loop has ended, so the words need no atomic access.
const PROGRAM = 0;
const STEP = 1;
const FRAME = 2;
const THREADS = 3;
/** The address of the native runner's control block, or 0 if the loop runs the items of one step. */
const CONTROL = 4;
/** The driver's `threadId`. */
const DRIVER = 5;
const JOB_WORDS = 6;

/** The body of the parallel loop. */
export function runItems(
  begin: number,
  end: number,
  memory: WebAssembly.Memory,
  job: Uint32Array,
  placement: Int32Array,
): void {
  const client = clientOf(memory);
  const thread = participantIndex();
  if (thread === 0 && job[DRIVER] !== threadId) {
    // Only the driver may be participant 0. A pool from another version of tasking keeps its own count of participants,
    // so `participantIndex()` gives 0 on all its workers. They would all use thread 0's workspace, and corrupt the
    // results.
    throw new HeddleError(
      'FAILED_PRECONDITION',
      'The pool is from an incompatible version of @heddle/tasking. Leave it out, or install one version.',
    );
  }
  const program = job[CONTROL] ? undefined : client.programAt(job[PROGRAM]);
  const engine = program?.engine ?? 'native';
  // On a new worker this loads koffi, safely (`loading-gate.ts`). So it must come before the calls below, which use
  // koffi.
  const call = client.caller(engine);
  if (engine === 'native') {
    if (thread > 0) markHelperActive(placement, thread);
    else moveLateHelpers(placement, job[THREADS]);
  }
  if (program) runPart(client, program, program.steps[job[STEP]], job[FRAME], thread, begin, end);
  else call(begin === 0 ? LEAD_ADDRESS : HELP_ADDRESS, job[CONTROL], thread, thread + 1);
}

/** Labels a helper's share of a step in profiles. The driver's share is reported as the step's own `kernel` call. */
runItems.describe = (memory: WebAssembly.Memory, job: Uint32Array) => {
  if (participantIndex() === 0 || job[CONTROL]) return undefined;
  const { name, origins } = clientOf(memory).programAt(job[PROGRAM]).steps[job[STEP]];
  return { label: name, detail: origins };
};

interface PoolLoop {
  readonly pool: Pool;
  readonly loop: Loop;
  readonly job: Uint32Array;
  readonly placement: Int32Array;
}

/** Each thread that drives keeps one loop for all the kernels of a heap. */
const poolLoops = new WeakMap<HeapClient, PoolLoop>();

function poolLoopOf(client: HeapClient, pool: Pool): PoolLoop {
  let poolLoop = poolLoops.get(client);
  if (poolLoop?.pool !== pool) {
    const job = new Uint32Array(new SharedArrayBuffer(4 * JOB_WORDS));
    job[DRIVER] = threadId;
    const placement = new Int32Array(new SharedArrayBuffer(4 * PLACEMENT_WORDS));
    const loop = pool.loopSync(task(DRIVER_MODULE, 'runItems', runItems), [client.memory, job, placement]);
    poolLoops.set(client, (poolLoop = { pool, loop, job, placement }));
  }
  return poolLoop;
}

/** Runs a step's items, on as many of `threads` as its estimated time justifies. */
export function runInParallel(
  client: HeapClient,
  run: Run,
  index: number,
  threads: number,
  pool: Pool | undefined,
): void {
  const { program, frame } = run;
  const step = program.steps[index] as KernelStep | ChainStep;
  const [items, cycles] = [
    readQuantity(client, program, frame, step.items),
    readQuantity(client, program, frame, step.cycles),
  ];
  const grain = grainOf(items, cycles, threads);
  if (items <= grain) return runPart(client, program, step, frame, 0, 0, items);
  const { loop, job, placement } = poolLoopOf(client, pool ?? getThreadPool());
  job[PROGRAM] = run.address;
  job[STEP] = index;
  job[CONTROL] = 0;
  job[THREADS] = Math.min(threads, Math.ceil(items / grain));
  if (program.engine === 'native') publishDriverCpu(placement);
  job[FRAME] = frame;
  loop.runSync(items, { threads, grain });
}

/** Runs steps from `index` on in the native runner, for one time slice. It gives the position of the next step. */
export function runNativeSteps(
  client: HeapClient,
  { program, frame, threads: wanted }: Run,
  index: number,
  pool: Pool | undefined,
): number {
  const { words } = client;
  const threads = Math.min(wanted, program.mostThreads);
  const control = frame + frameControl(program);
  const at = control / 4;
  words.fill(0, at, at + (Control.ranges + RANGE_BYTES * threads) / 4);
  words[at + Control.table / 4] = program.stepTable;
  words[at + Control.frame / 4] = frame;
  words[at + Control.values / 4] = frame + frameArguments(program);
  words[at + Control.threads / 4] = words[at + Control.sharers / 4] = threads;
  words[at + Control.step / 4] = index;
  words[at + Control.releasesHelpers / 4] = 1;
  if (threads === 1) client.caller('native')(LEAD_ADDRESS, control, 0, 1);
  else {
    const { loop, job, placement } = poolLoopOf(client, pool ?? getThreadPool());
    job[CONTROL] = control;
    job[THREADS] = threads;
    publishDriverCpu(placement);
    // The loop has one item for each thread. The thread that takes item 0 runs the leader's code, and the others help.
    loop.runSync(threads, { threads });
  }
  return words[at + Control.step / 4];
}
