// Starts runs in a browser. Workers take the long ones where they are up. Otherwise the calling thread does the work, in
// pieces so short that its page goes on responding.
import { inTurns, Line, takeTurn } from '@heddle/types';
import { openFrame } from './frame.js';
import { clientOf } from './heap-client.js';
import { addressOf, getHeap, type HeapBlock } from './heap.js';
import type * as Node from './launch.js';
import type { SizedProgram } from './loaded-program.js';
import { FAULT_SIZE, SHORT_CYCLES } from './program.js';
import { runPart } from './run-part.js';
import { runStep, setUpItems } from './run-step.js';
import { abortError, checkFault, readQuantity, type Run } from './run.js';
import { threadCount, warmUp } from './workers.browser.js';

/** The work between two yields: about a millisecond, or several before the browser has optimised the kernel. */
const CYCLES_PER_YIELD = 2e6;

function checkSignal({ program, signal }: Pick<Run, 'program' | 'signal'>): void {
  if (signal?.aborted) throw abortError(program.name, signal);
}

function begin({ program, address }: SizedProgram, block: HeapBlock, signal: AbortSignal | undefined): Run {
  getHeap().words[(addressOf(block) + FAULT_SIZE) / 4] = 0;
  return { program, address, frame: addressOf(block), threads: 1, signal };
}

export const launchSync: typeof Node.launchSync = (loaded, externals, { signal }) => {
  const client = clientOf(getHeap().memory);
  using block = openFrame(loaded, externals);
  const run = begin(loaded, block, signal);
  checkSignal(run);
  for (let index = 0; index < run.program.steps.length;) {
    index = runStep(client, run, index, undefined);
    checkFault(client, run, index - 1);
  }
};

/** Runs steps for as long as `mayGoOn`, and gives the position of the one that is next. */
function* driveInPieces(run: Run, mayGoOn: () => boolean): Generator<void, number> {
  const { program, frame } = run;
  const client = clientOf(getHeap().memory);
  let index = 0;
  while (index < program.steps.length && mayGoOn()) {
    const step = program.steps[index];
    if ('items' in step) {
      const items = readQuantity(client, program, frame, step.items);
      const piece = Math.ceil(
        (items * CYCLES_PER_YIELD) / Math.max(readQuantity(client, program, frame, step.cycles), 1),
      );
      setUpItems(client, run, step);
      for (let item = 0; item < items; item += piece) {
        checkSignal(run);
        yield runPart(client, program, step, frame, 0, item, Math.min(item + piece, items));
      }
      index++;
    } else {
      checkSignal(run);
      index = runStep(client, run, index, undefined);
      yield;
    }
    checkFault(client, run, index - 1);
  }
  return index;
}

/** The queue of long runs that wait for the current one. It is `undefined` when none is under way. */
let waiting: Line | undefined;

/** Calls `work` once the long runs that came earlier have ended. One that waits here holds no scratch. */
async function inOrder(name: string, signal: AbortSignal | undefined, work: () => Promise<void>): Promise<void> {
  if (waiting) await waiting.join(signal, () => abortError(name, signal as AbortSignal));
  const line = (waiting ??= new Line());
  try {
    await work();
  } finally {
    if (!line.admitNext()) waiting = undefined;
  }
}

export const launch: typeof Node.launch = async (loaded, externals, options) => {
  const { program, cycles } = loaded;
  const { signal } = options;
  checkSignal({ program, signal });
  if (cycles < SHORT_CYCLES) {
    const turn = takeTurn();
    if (turn) await turn;
    return launchSync(loaded, externals, options);
  }
  const pool = warmUp(program.engine, cycles, options);
  await inOrder(program.name, signal, async () => {
    using block = openFrame(loaded, externals);
    const run = begin(loaded, block, signal);
    const next = pool?.isUp ? 0 : await inTurns(driveInPieces(run, () => !pool?.isUp));
    if (next < program.steps.length) await pool?.drive(run, next, threadCount(options));
  });
};
