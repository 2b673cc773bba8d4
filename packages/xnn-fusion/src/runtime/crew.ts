// The parallel loop through which a driver has the pool's help, with one step or with a stretch of the native runner.
import { threadId } from 'node:worker_threads';
import { getThreadPool, type Loop, participantIndex, type Pool, task } from '@heddle/tasking';
import { HeddleError } from '@heddle/types';
import { announceCpu, arrive, callAbsentees, PLACEMENT_WORDS } from './cpu-placement.js';
import { HELP_ADDRESS, LEAD_ADDRESS } from './fixed-addresses.js';
import { clientOf, HeapClient } from './heap-client.js';
import { type ChainStep, frameArguments, frameControl, type KernelStep } from './program.js';
import { DRIVER_MODULE } from './module-urls.js';
import { read, type Run } from './run.js';
import { grainOf, runPart } from './run-part.js';
import { Control, RANGE_BYTES } from './step-table.js';

// The words of a driver's notice, which tells its helpers what the current loop runs. The driver writes it before it
// starts the loop and leaves it until the loop has ended, so the loop's own synchronisation is all that it needs.
// `CONTROL` is the address of the native runner's control block, or 0 if the loop runs the items of one step.
const [PROGRAM, STEP, FRAME, THREADS, CONTROL, DRIVER, NOTICE_WORDS] = [0, 1, 2, 3, 4, 5, 6];

/** The body of the parallel loop. */
export function runItems(
  begin: number,
  end: number,
  memory: WebAssembly.Memory,
  notice: Uint32Array,
  placement: Int32Array,
): void {
  const client = clientOf(memory);
  const thread = participantIndex();
  if (thread === 0 && notice[DRIVER] !== threadId) {
    // With such a pool every thread takes itself for the first, and they would all use that one's scratch.
    throw new HeddleError(
      'FAILED_PRECONDITION',
      'The pool is from an incompatible version of @heddle/tasking. Leave it out, or install one version.',
    );
  }
  const program = notice[CONTROL] ? undefined : client.programAt(notice[PROGRAM]);
  const engine = program?.engine ?? 'native';
  // The first call loads koffi, which must be behind the gate.
  const call = client.caller(engine);
  if (engine === 'native') {
    if (thread > 0) arrive(placement, thread);
    else callAbsentees(placement, notice[THREADS]);
  }
  if (program) runPart(client, program, program.steps[notice[STEP]], notice[FRAME], thread, begin, end);
  else call(begin === 0 ? LEAD_ADDRESS : HELP_ADDRESS, notice[CONTROL], thread, thread + 1);
}

/** Names a helper's part after the step. The driver's part is the step's own `kernel` call. */
runItems.describe = (memory: WebAssembly.Memory, notice: Uint32Array) => {
  if (participantIndex() === 0 || notice[CONTROL]) return undefined;
  const { name, origins } = clientOf(memory).programAt(notice[PROGRAM]).steps[notice[STEP]];
  return { label: name, detail: origins };
};

interface Crew {
  readonly pool: Pool;
  readonly loop: Loop;
  readonly notice: Uint32Array;
  readonly placement: Int32Array;
}

/** Each thread that drives keeps one loop for all the kernels of a heap. */
const crews = new WeakMap<HeapClient, Crew>();

function crewOf(client: HeapClient, pool: Pool): Crew {
  let crew = crews.get(client);
  if (crew?.pool !== pool) {
    const notice = new Uint32Array(new SharedArrayBuffer(4 * NOTICE_WORDS));
    notice[DRIVER] = threadId;
    const placement = new Int32Array(new SharedArrayBuffer(4 * PLACEMENT_WORDS));
    const loop = pool.loopSync(task(DRIVER_MODULE, 'runItems', runItems), [client.memory, notice, placement]);
    crews.set(client, (crew = { pool, loop, notice, placement }));
  }
  return crew;
}

/** Runs a step's items, on as many threads as they are worth. */
export function shareOut(client: HeapClient, run: Run, index: number, threads: number, pool: Pool | undefined): void {
  const { program, frame } = run;
  const step = program.steps[index] as KernelStep | ChainStep;
  const [items, cycles] = [read(client, program, frame, step.items), read(client, program, frame, step.cycles)];
  const grain = grainOf(items, cycles, threads);
  if (items <= grain) return runPart(client, program, step, frame, 0, 0, items);
  const { loop, notice, placement } = crewOf(client, pool ?? getThreadPool());
  notice[PROGRAM] = run.address;
  notice[STEP] = index;
  notice[CONTROL] = 0;
  notice[THREADS] = Math.min(threads, Math.ceil(items / grain));
  if (program.engine === 'native') announceCpu(placement);
  notice[FRAME] = frame;
  loop.runSync(items, { threads, grain });
}

/** Runs steps from `index` on in the native runner, and gives the position of the step that comes next. */
export function runStretch(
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
  words[at + Control.dismisses / 4] = 1;
  if (threads === 1) client.caller('native')(LEAD_ADDRESS, control, 0, 1);
  else {
    const { loop, notice, placement } = crewOf(client, pool ?? getThreadPool());
    notice[CONTROL] = control;
    notice[THREADS] = threads;
    announceCpu(placement);
    // Whichever thread gets the first item leads.
    loop.runSync(threads, { threads });
  }
  return words[at + Control.step / 4];
}
