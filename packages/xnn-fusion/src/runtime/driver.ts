// The *driver* of a run is the thread that goes through the program's steps in order, and shares each one's items with
// other threads. This module is its loop, and the tasks by which a worker becomes one. It is all that a worker imports.
import { currentTask, type Pool, task, taskingDomain } from '@heddle/tasking';
import { clientOf, type HeapClient } from './heap-client.js';
import { waitAtBarrier } from './loading-gate.js';
import { DRIVER_MODULE } from './module-urls.js';
import { runItems, runNativeSteps } from './pool-loop.js';
import { type Engine, FAULT_SIZE } from './program.js';
import { runStep } from './run-step.js';
import { abortError, checkFault, readQuantity, type Run } from './run.js';
import { isJavaScriptStep } from './step-table.js';
import { domain } from './tracing.js';

export { runItems };
export { runLoneItems } from './lone-kernel.js';
export { runTrial } from './trial.js';

export const areStepsTraced = (): boolean => domain.isTraced('kernel') || taskingDomain.isTraced('help');

/** A part of a run. It starts at the step `from`, and ends before the first that `endsAt` accepts. */
interface Part {
  readonly from: number;
  readonly endsAt?: (index: number) => boolean;
  /** If set, its threads run the native steps, and the pool's do not. */
  readonly team?: { runSync(run: Run, index: number): number };
}

const WHOLE: Part = { from: 0 };

/** Runs steps on this thread, with the help of `pool`, or else of the default pool. It gives the position of the next. */
export function drive(client: HeapClient, run: Run, pool?: Pool, { from, endsAt, team }: Part = WHOLE): number {
  const { program, signal } = run;
  const isTraced = domain.isTraced('kernel');
  const whole = domain.isTraced('run')
    ? domain.scope('run', { label: program.name, detail: program.target })
    : undefined;
  // The native runner goes through many steps without JavaScript, so it cannot report each one or stop between two.
  const isNative = program.stepTable !== 0 && !areStepsTraced() && !signal && !endsAt;
  client.words[(run.frame + FAULT_SIZE) / 4] = 0;
  let scope;
  let index = from;
  try {
    while (index < program.steps.length && !endsAt?.(index)) {
      if (signal?.aborted) throw abortError(program.name, signal);
      if (isTraced) {
        const { name, origins, flops, bytes } = program.steps[index];
        scope = domain.scope('kernel', {
          label: name,
          detail: origins,
          attributes: [flops, bytes].map((x) => readQuantity(client, program, run.frame, x)),
        });
      }
      if (!isNative || isJavaScriptStep(program.steps[index], program))
        index = runStep(client, team ? { ...run, threads: 1 } : run, index, pool);
      else index = team ? team.runSync(run, index) : runNativeSteps(client, run, index, pool);
      checkFault(client, run, index - 1);
      scope?.end();
    }
  } catch (error) {
    scope?.fail(error);
    whole?.fail(error);
    throw error;
  }
  whole?.end();
  return index;
}

/** The task that drives an asynchronous run. */
export function driveTask(
  memory: WebAssembly.Memory,
  address: number,
  frame: number,
  threads: number,
  isAbortable: boolean,
  from: number,
): void {
  const client = clientOf(memory);
  const context = currentTask();
  const signal = isAbortable ? context?.signal : undefined;
  drive(client, { program: client.programAt(address), address, frame, threads, signal }, context?.pool, { from });
}

export const driveTaskHandle = task(DRIVER_MODULE, 'driveTask', driveTask);

/** Has a worker load what its first run would have to wait for. */
export function warmUpTask(memory: WebAssembly.Memory, engine: Engine): void {
  clientOf(memory).caller(engine);
}

export const warmUpTaskHandle = task(DRIVER_MODULE, 'warmUpTask', warmUpTask);

/**
 * The body of a loop that loads koffi on every thread of a pool. It has one item for each of `threads`, and each item
 * waits for all the others, so that no thread can take two.
 */
export function loadEverywhere(
  _begin: number,
  _end: number,
  memory: WebAssembly.Memory,
  arrived: Int32Array,
  threads: number,
): void {
  clientOf(memory).caller('native');
  waitAtBarrier(arrived, threads);
}

export const loadEverywhereHandle = task(DRIVER_MODULE, 'loadEverywhere', loadEverywhere);
